from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rlgui.errors import InputError
from rlgui.worlds.finite.world import deserialize_mdp
from rlgui.worlds.formats.toml_format import deserialize_world, serialize_world
from rlgui.worlds.grid import FLOOR, GOAL, PIT, START, WALL, Cell, Grid

LEGEND = (
    *(FLOOR, WALL, START, GOAL, PIT, Cell("floor", 0.5, 2.0), Cell("terminal"), Cell("start", -2.0)),
    *(Cell("cliff", -9.0), Cell("teleport", 3.0, to=(0, 0)), Cell(slip=0.5), Cell(slip=0.0)),
    *(Cell(wind=(-1, 0)), Cell(wind=(1, -2))),
)
DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

unvalidated_grids = st.builds(
    Grid,
    cells=arrays(
        np.uint16,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.integers(0, len(LEGEND) - 1),
        fill=st.nothing(),
    ),
    legend=st.just(LEGEND),
    slip=st.sampled_from([0.0, 0.2, 1.0]),
    step_reward=st.sampled_from([0.0, -0.25]),
    bump_reward=st.sampled_from([None, -7.0]),
    cell_reward=st.sampled_from(["replaces", "adds"]),
    terminal_reward=st.sampled_from(["entry", "exit"]),
)
grids = unvalidated_grids.filter(
    lambda grid: np.isin(grid.cells, [0, 2, 5, 7]).any() and grid.get_cell(0, 0) != WALL
)


def find_cells(grid, *kinds):
    return [position for position in np.ndindex(grid.shape) if grid.get_cell(*position).kind in kinds]


def find_start_cells(grid):
    return find_cells(grid, "start") or find_cells(grid, "floor", "teleport")


def apply_move(grid, position, move):
    shift = np.add(move, grid.get_cell(*position).wind)
    for axis in (0, 1) if move[0] else (1, 0):
        for _ in range(abs(shift[axis])):
            ahead = list(position)
            ahead[axis] += np.sign(shift[axis])
            if tuple(ahead) in np.ndindex(grid.shape) and grid.get_cell(*ahead) != WALL:
                position = tuple(ahead)
    return position, shift.any()


def compute_entry_outcomes(grid, position, probability, reward_cells):
    cell = grid.get_cell(*position)
    terminated = cell.kind == "terminal" and grid.terminal_reward == "entry"
    if terminated or cell.kind in ("floor", "start", "cliff"):
        reward_cells = [*reward_cells, cell]
    rewards = [source.reward for source in reward_cells if source.reward is not None]
    reward = sum(rewards) + (0 if rewards and grid.cell_reward == "replaces" else grid.step_reward)
    targets = find_start_cells(grid) if cell.kind == "cliff" else [position]
    reward_std = max([0, *(source.reward_std for source in reward_cells)])
    return {(f"{r},{c}", reward, reward_std, terminated): probability / len(targets) for r, c in targets}


def compute_reference_outcomes(grid, row, column, action):
    cell, name = grid.get_cell(row, column), f"{row},{column}"
    if action == "exit":
        return {(name, cell.reward or 0, 0, True): 1}
    if cell.kind == "teleport":
        return compute_entry_outcomes(grid, cell.to, 1, [cell])
    (down, right), slip = DIRECTIONS[action], grid.slip if cell.slip is None else cell.slip
    outcomes = Counter()
    for move, probability in (
        ((down, right), 1 - slip),
        ((right, down), slip / 2),
        ((-right, -down), slip / 2),
    ):
        position, has_shift = apply_move(grid, (row, column), move)
        if position != (row, column):
            outcomes.update(compute_entry_outcomes(grid, position, probability, []))
        else:
            outcomes[name, (has_shift and grid.bump_reward) or grid.step_reward, 0, False] += probability
    return dict(+outcomes)


@given(grids)
def test_table_matches_reference_implementation(grid):
    mdp, positions = grid.mdp, find_cells(grid, "floor", "start", "terminal", "teleport")
    assert list(mdp.state_names) == [f"{row},{column}" for row, column in positions]
    assert (mdp.probability > 0).all()
    for state, position in enumerate(positions):
        terminal_actions = ["exit"] if grid.terminal_reward == "exit" else []
        actions = [mdp.action_names[action] for action in mdp.pair_action[mdp.pair_state == state]]
        assert actions == (
            terminal_actions if grid.get_cell(*position).kind == "terminal" else list(DIRECTIONS)
        )
    for pair in range(mdp.pair_count):
        actual = Counter()
        for i in range(mdp.outcome_offsets[pair], mdp.outcome_offsets[pair + 1]):
            name = mdp.state_names[mdp.next_state[i]]
            actual[name, mdp.reward[i], mdp.reward_std[i], mdp.terminated[i]] += mdp.probability[i]
        action = mdp.action_names[mdp.pair_action[pair]]
        assert dict(actual) == pytest.approx(
            compute_reference_outcomes(grid, *positions[mdp.pair_state[pair]], action)
        )


@given(unvalidated_grids, st.tuples(*[st.integers(0, 3)] * 4).filter(any))
def test_grid_with_policy_round_trips(grid, weights):
    grid = grid.with_policy(np.s_[:, 0], weights).with_policy((0, 0), (0, 0, 1, 0))
    restored = deserialize_world(serialize_world(grid))
    assert (restored.bump_reward, restored.terminal_reward) == (grid.bump_reward, grid.terminal_reward)
    for position in np.ndindex(grid.shape):
        assert restored.get_cell(*position) == grid.get_cell(*position)
        assert restored.get_action_probabilities(*position) == pytest.approx(
            grid.get_action_probabilities(*position)
        )


def test_policy_survives_resize():
    grid = replace(Grid.blank(1, 2), terminal_reward="exit").painted((0, 0), GOAL)
    grid = grid.with_policy(np.s_[:], (1, 0, 0, 3)).resize(1, 3)
    assert grid.mdp.policy.tolist() == [1, 0.25, 0, 0, 0.75, 0.25, 0.25, 0.25, 0.25]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"policy": ">"}, "policy is 1×1, but the map is 1×2"),
        ({"policy": ">?"}, "Line 1 of the policy, cell 2"),
        ({"policy": "aa", "policy_legend": {"a": {"up": 0.5}}}, "policy_legend.a.*add up to 0.5"),
        ({"legend": {"a": {"kind": "teleport"}}}, "legend.a.*go together"),
        ({"legend": {"a": {"wind": {"north": 1}}}}, "legend.a.wind.north"),
    ],
)
def test_invalid_policy_or_legend_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        deserialize_world({"kind": "grid", "map": "S."} | values)


@given(grids)
def test_grid_mdp_round_trips(grid):
    restored = deserialize_world(serialize_world(grid))
    assert all(
        restored.get_cell(*position) == grid.get_cell(*position) for position in np.ndindex(grid.shape)
    )
    table = deserialize_mdp(restored.mdp.to_record())
    assert list(table.state_names) == list(grid.mdp.state_names)
    for key in ("start", "next_state", "probability", "reward", "terminated"):
        assert np.array_equal(getattr(table, key), getattr(grid.mdp, key))


@given(grids)
def test_start_distribution_is_uniform_over_start_cells(grid):
    actual = {grid.mdp.state_names[state]: grid.mdp.start[state] for state in np.flatnonzero(grid.mdp.start)}
    assert actual == pytest.approx(
        {f"{r},{c}": 1 / len(find_start_cells(grid)) for r, c in find_start_cells(grid)}
    )


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (Grid.blank(2, 2).painted(np.s_[:], WALL), "no cell to start on"),
        (replace(Grid.blank(2, 2), slip=1.5), "slip must be from 0 to 1"),
        (Grid.blank(2, 2).painted((0, 0), Cell("floor", np.nan)), "finite"),
        (Grid.blank(2, 2).painted((1, 0), Cell("teleport", to=(0, 2))), "teleport at 1,0 leads"),
    ],
)
def test_invalid_grid_error_names_cause(grid, message):
    with pytest.raises(InputError, match=message):
        _ = grid.mdp
