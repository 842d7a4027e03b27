from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlgui
from rlgui.errors import InputError
from rlgui.worlds.formats.toml_format import save_world
from rlgui.worlds.graph import Graph, Transition, edits
from rlgui.worlds.graph.layout import compute_state_positions

ROWS = (
    Transition("B", "go", "C", 0.5, 8, False, 2),
    Transition("A", "go", "B", 1, 0),
    Transition("A", "quit", "A", 1, 1, True),
    Transition("B", "go", "A", 0.5, 0),
)
GRAPH = Graph(transitions=ROWS, discount=0.5, starts={"A": 1.0})
names = st.sampled_from(["A", "007", "7", "Café", 'a "b".c', "NA"])
rows = st.builds(
    Transition, names, names, names, st.floats(0, 1), st.floats(-9, 9), st.booleans(), st.floats(0, 2)
)


def test_values_and_reward_stds_align_with_states():
    mdp = GRAPH.mdp
    assert list(mdp.state_names) == ["B", "C", "A"]
    assert rlgui.solve(GRAPH).values == pytest.approx([32 / 7, 0, 16 / 7], abs=1e-6)
    assert mdp.reward[mdp.reward_std == 2].tolist() == [8]
    assert sorted(Graph.from_mdp(mdp).transitions) == sorted(ROWS)


def test_mdp_keeps_policy_and_start_distribution():
    assert edits.select_policy_action(GRAPH, ("A", "quit")).mdp.policy.tolist() == [1, 0, 1]
    assert replace(GRAPH, starts={"B": 1.0}).mdp.start.tolist() == [1, 0, 0]


def test_incomplete_graph_has_no_mdp():
    with pytest.raises(InputError, match=r"State 'B', action 'go'.*0\.5, not 1"):
        _ = edits.remove_element(GRAPH, "C").mdp


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(rows, min_size=1, max_size=8))
def test_graph_round_trips_through_file_and_rename(tmp_path_factory, rows):
    graph = edits.add_state(Graph(transitions=tuple(rows)))[0]
    graph = edits.move_node(edits.select_policy_action(graph, rows[-1].pair), rows[0].pair, (1.5, -2.0))
    path = tmp_path_factory.mktemp("graph") / "world.toml"
    save_world(graph, path)
    renamed = edits.rename_node(edits.rename_node(graph, rows[0].state, "new")[0], "new", rows[0].state)[0]
    for other in rlgui.load_world(path), renamed:
        assert (other.transitions, other.state_names) == (graph.transitions, graph.state_names)
        assert (other.positions, other.starts) == (graph.positions, graph.starts)
        assert other.get_state_policy(rows[-1].state) == graph.get_state_policy(rows[-1].state)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1, max_size=25))
def test_layout_separates_states(edges):
    graph = Graph(transitions=tuple(Transition(str(a), "go", str(b), 1) for a, b in edges))
    positions = compute_state_positions(graph)
    assert set(positions) == set(graph.state_names)
    assert all(np.hypot(*np.subtract(a, b)) > 100 for a, b in combinations(positions.values(), 2))


def test_remove_state_removes_references():
    graph = edits.select_start_state(edits.select_policy_action(GRAPH, ("A", "go")), "B", toggle=True)
    assert graph.starts == {"A": 0.5, "B": 0.5}
    remaining = edits.remove_element(graph, "A")
    assert (remaining.starts, remaining.policy, set(remaining.positions)) == ({"B": 1}, {}, {"B", "C"})


def test_rows_accept_integer_names_and_fractions():
    graph = Graph.from_dict({"transitions": [[2, "go", 1, "1/3"], [2, "go", 10, "2/3", 3]], "start": 2})
    assert graph.state_names == ("1", "2", "10")
    assert rlgui.solve(graph).values == pytest.approx([0, 2, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [["A", "go", "B"]]}, "Transition 1 must be"),
        ({"transitions": [["A", "go", "B", -0.2]]}, "Transition 1: a probability"),
        ({"transitions": [["A", "go", "B", True]]}, "Transition 1"),
        ({"transitions": [["A", "go", "B", 1, float("nan")]]}, "Transition 1: a reward"),
        ({"start": "Z"}, "start: Unknown state 'Z'"),
        ({"start": {"A": 0.5}}, "add up to 1"),
        ({"policy": {"B": "quit"}}, "policy.B: Unknown action 'quit'"),
    ],
)
def test_invalid_document_error_names_location(change, message):
    with pytest.raises(InputError, match=message):
        Graph.from_dict(GRAPH.to_dict() | change)


def test_row_edit_keeps_implied_start():
    assert edits.replace_transitions(Graph(transitions=ROWS), ROWS[1:]).start_probabilities == {"B": 1}
