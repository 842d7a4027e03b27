"""Saving over a hand-written world file changes only what was edited."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgui import Graph, InputError, load_world, save_world
from rlgui.worlds.bandit.world import Arm
from rlgui.worlds.formats.toml_format import update_world_file
from rlgui.worlds.graph import Transition, edits
from rlgui.worlds.grid import FLOOR, GOAL, PIT, START, WALL, Cell

PARAMETRIC = '# my notes\nkind="gambler"\nname="Lecture 3"\ngoal=6\nheads=0.55\ndiscount=1  # episodic\n'
MAZE = 'kind = "maze"  # generated\nrows = 5\ncolumns = 5\n'
GRID = '''# Homework 2
kind = "grid"
name = "Room"
description = 'Find the treasure'
discount = 1  # episodic
map = """
  S . ~
  . $ G
"""

[legend]  # symbols
"~" = { reward = -5 }  # swamp
"$" = { reward = -5 }
"G" = { kind = "terminal", reward = 7 }
'''
GRAPH = """kind = "graph"
name = "Machine"
transitions = [
    # state, action, next state, probability, reward
    ["good", "run", "good", "2/3", 10],  # usual
    ["good", "run", "worn", "1/3", 10],
    # repairs
    ["worn", "repair", "good", 1],  # free
]
"""
BANDIT = """kind = "bandit"
name = "Shop"
drift = 0  # steady

[[arms]]
name = "old"  # control
mean = 1

[[arms]]
name = "new"
mean = 2  # a guess
"""


def edit_file(tmp_path, text, edit):
    path = tmp_path / "world.toml"
    path.write_bytes(text.encode())
    save_world(edit(load_world(path)), path)
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    "text", [PARAMETRIC, MAZE, GRID, GRAPH, BANDIT, "\ufeff" + GRID.replace("\n", "\r\n")]
)
def test_unedited_world_saves_identical_bytes(tmp_path, text):
    assert edit_file(tmp_path, text, lambda world: world) == text


@pytest.mark.parametrize("text", [PARAMETRIC, GRID, "\ufeff" + GRID.replace("\n", "\r\n")])
def test_discount_edit_changes_one_value(tmp_path, text):
    saved = edit_file(tmp_path, text, lambda world: replace(world, discount=0.5))
    assert saved == text.replace("1  # episodic", "0.5  # episodic")


def test_painting_keeps_symbols_and_spacing(tmp_path):
    saved = edit_file(
        tmp_path, GRID, lambda grid: grid.painted((0, 1), grid.get_cell(0, 2)).painted((1, 0), GOAL)
    )
    expected = GRID.replace("S . ~", "S ~ ~").replace(". $ G", "A $ G")
    assert saved == expected + 'A = {kind = "terminal", reward = 1.0}\n'


def test_transition_edit_keeps_comments_and_fractions(tmp_path):
    saved = edit_file(
        tmp_path,
        GRAPH,
        lambda g: replace(g, transitions=(g.transitions[0]._replace(reward=8.5), *g.transitions[1:])),
    )
    assert saved == GRAPH.replace('"2/3", 10]', '"2/3", 8.5]')


def test_arm_edit_keeps_comments(tmp_path):
    saved = edit_file(
        tmp_path, BANDIT, lambda b: replace(b, arms=(b.arms[0], Arm("new", 2.5), Arm("third", 3)))
    )
    assert saved.startswith(BANDIT.replace("mean = 2", "mean = 2.5"))
    assert load_world(tmp_path / "world.toml").arms[2] == Arm("third", 3)


def test_implicit_arm_names_survive_deletion(tmp_path):
    saved = edit_file(
        tmp_path, 'kind = "bandit"  # mine\narms = [1, 2, 3]\n', lambda b: replace(b, arms=b.arms[1:])
    )
    assert "# mine" in saved
    assert load_world(tmp_path / "world.toml").arms == (Arm("2", 2), Arm("3", 3))


@pytest.mark.parametrize(
    ("text", "edit"),
    [
        (PARAMETRIC, lambda graph: edits.remove_element(graph, "1")),
        (MAZE, lambda grid: grid.painted((2, 2), PIT)),
    ],
)
def test_parametric_file_rejects_structural_edit(tmp_path, text, edit):
    (path := tmp_path / "formula.toml").write_text(text)
    assert update_world_file(edit(load_world(path)), path) is None


def test_different_world_overwrites_file(tmp_path):
    assert "Homework" not in edit_file(tmp_path, GRID, lambda _: load_world("cliff"))
    assert load_world(tmp_path / "world.toml").name == "world"


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".npz", ".safetensors"])
def test_suffix_of_another_format_is_refused(tmp_path, suffix):
    with pytest.raises(InputError, match=r"must end in \.toml"):
        save_world(load_world("cliff"), tmp_path / f"world{suffix}")
    assert not list(tmp_path.iterdir())


def test_control_characters_round_trip(tmp_path):
    text = "".join(map(chr, range(160))) + '"""\\\n'
    save_world(Graph(transitions=(Transition(text, "a", "b", 1.0),), description=text), tmp_path / "a.toml")
    graph = load_world(tmp_path / "a.toml")
    assert (graph.description, graph.transitions[0].state) == (text, text)


CELLS = st.sampled_from([FLOOR, WALL, START, GOAL, PIT, Cell("floor", -5), Cell("floor", 3, wind=(1, 0))])
POSITIONS = st.tuples(st.integers(0, 1), st.integers(0, 2))
ACTION_WEIGHTS = st.tuples(st.integers(1, 7), *[st.integers(0, 7)] * 3)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(
        st.tuples(POSITIONS, CELLS, POSITIONS, ACTION_WEIGHTS, st.integers(3, 4)), min_size=1, max_size=3
    )
)
def test_grid_edits_round_trip_with_comments(tmp_path_factory, edits):
    (path := tmp_path_factory.mktemp("grid") / "world.toml").write_text(GRID)
    grid = load_world(path)
    for position, cell, policy_position, action_weights, column_count in edits:
        grid = (
            grid.painted(position, cell).with_policy(policy_position, action_weights).resize(2, column_count)
        )
        save_world(grid, path)
        reopened = load_world(path)
        assert (reopened.name, reopened.shape) == ("Room", grid.shape)
        for index in range(2 * column_count):
            position = divmod(index, column_count)
            assert reopened.get_cell(*position) == grid.get_cell(*position)
            assert reopened.get_action_probabilities(*position) == pytest.approx(
                grid.get_action_probabilities(*position)
            )
    assert all(comment in path.read_text() for comment in ("# Homework 2", "# symbols", "# swamp"))


STATES = st.sampled_from(["good", "worn", "a b", "1"])
ROWS = st.builds(
    Transition, STATES, st.just("run"), STATES, st.just(0.5), st.floats(-9, 9), st.booleans(), st.just(0.0)
)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), ROWS, ACTION_WEIGHTS), min_size=1, max_size=3)
)
def test_graph_edits_round_trip_with_comments(tmp_path_factory, edits):
    (path := tmp_path_factory.mktemp("graph") / "world.toml").write_text(GRAPH)
    graph = load_world(path)
    for index, deleted_count, row, action_weights in edits:
        rows = (*graph.transitions[:index], row, *graph.transitions[index + deleted_count :])
        graph = replace(graph, transitions=rows, positions={row.state: (float(index), 1.0)})
        graph = replace(
            graph,
            policy={
                transition.pair: weight / 7 for transition, weight in zip(rows, action_weights, strict=False)
            },
        )
        save_world(graph, path)
        reopened = load_world(path)
        assert (reopened.name, reopened.transitions, reopened.positions) == ("Machine", rows, graph.positions)
        assert reopened.start_probabilities == graph.start_probabilities
    assert "# state, action" in path.read_text()
