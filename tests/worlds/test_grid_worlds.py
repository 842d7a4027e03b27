"""The bundled grids against the values of Sutton and Barto, Russell and Norvig, and Berkeley's CS188."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import rlgui
from rlgui.worlds.parametric.grid_generators import generate_lake, generate_maze

RANDOM_VALUES_5X5 = [
    [3.308996, 8.789292, 4.427619, 5.322368, 1.492179],
    [1.521588, 2.992318, 2.25014, 1.907572, 0.547403],
    [0.050822, 0.738171, 0.673113, 0.358186, -0.403141],
    [-0.973592, -0.435495, -0.354882, -0.585605, -1.183075],
    [-1.857701, -1.345231, -1.229267, -1.422918, -1.975179],
]
OPTIMAL_VALUES_5X5 = [
    [21.977485, 24.419428, 21.977485, 19.419428, 17.477485],
    [19.779737, 21.977485, 19.779737, 17.801763, 16.021587],
    [17.801763, 19.779737, 17.801763, 16.021587, 14.419428],
    [16.021587, 17.801763, 16.021587, 14.419428, 12.977485],
    [14.419428, 16.021587, 14.419428, 12.977485, 11.679737],
]
RANDOM_VALUES_4X4 = [
    [0.0, -14.0, -20.0, -22.0],
    [-14.0, -18.0, -20.0, -20.0],
    [-20.0, -20.0, -18.0, -14.0],
    [-22.0, -20.0, -14.0, 0.0],
]
OPTIMAL_VALUES_4X4 = [
    [0.0, -1.0, -2.0, -3.0],
    [-1.0, -2.0, -3.0, -2.0],
    [-2.0, -3.0, -2.0, -1.0],
    [-3.0, -2.0, -1.0, 0.0],
]
OPTIMAL_VALUES_4X3 = [
    [0.811558, 0.867808, 0.917808, 1.0],
    [0.761558, None, 0.660274, -1.0],
    [0.705308, 0.655308, 0.611416, 0.387925],
]
OPTIMAL_VALUES_4X3_EXIT = [
    [0.644969, 0.74438, 0.847766, 1.0],
    [0.566314, None, 0.571859, -1.0],
    [0.490684, 0.430844, 0.475471, 0.277296],
]


def to_grid_array(grid, values):
    table = np.full(grid.shape, np.nan)
    table.ravel()[grid.mdp.layout.cells] = values
    return table


def approx_table(table):
    return pytest.approx(np.array(table, float), abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gridworld-5x5", OPTIMAL_VALUES_5X5),
        ("gridworld-4x4", OPTIMAL_VALUES_4X4),
        ("4x3-exit", OPTIMAL_VALUES_4X3_EXIT),
    ],
)
def test_optimal_values(name, expected):
    grid = rlgui.load_world(name)
    assert to_grid_array(grid, rlgui.solve(grid).values) == approx_table(expected)


@pytest.mark.parametrize(
    ("name", "expected"), [("gridworld-5x5", RANDOM_VALUES_5X5), ("gridworld-4x4", RANDOM_VALUES_4X4)]
)
def test_random_policy_values(name, expected):
    grid = rlgui.load_world(name)
    mdp, values = grid.mdp, np.zeros(grid.mdp.state_count)
    origins = np.repeat(mdp.pair_state, np.diff(mdp.outcome_offsets))
    for _ in range(600):
        targets = mdp.probability * (mdp.reward + grid.discount * values[mdp.next_state])
        values = np.bincount(origins, targets / 4, mdp.state_count)
    assert to_grid_array(grid, values) == approx_table(expected)


def test_undiscounted_reward_conventions_differ_only_at_terminals():
    grid = rlgui.load_world("4x3")
    assert to_grid_array(grid, rlgui.solve(replace(grid, terminal_reward="exit")).values) == approx_table(
        OPTIMAL_VALUES_4X3
    )
    on_entry = np.array(OPTIMAL_VALUES_4X3, float)
    on_entry[:2, 3] = 0
    assert to_grid_array(grid, rlgui.solve(grid).values) == approx_table(on_entry)


@pytest.mark.parametrize(("name", "value"), [("windy", -15), ("cliff", -13)])
def test_start_value_equals_shortest_path_cost(name, value):
    grid = rlgui.load_world(name)
    assert to_grid_array(grid, rlgui.solve(grid).values)[3, 0] == pytest.approx(value)


def test_cliff_returns_to_start_without_termination():
    env = rlgui.load_world("cliff").make_env()
    start, _ = env.reset(seed=0)
    assert env.step(1)[:3] == (start, -100, False)


@given(st.integers(1, 20), st.integers(3, 20), st.integers(0, 2**32))
def test_maze_is_spanning_tree(rows, columns, seed):
    grid = generate_maze(rows, columns, seed)
    free = np.array([cell.kind != "wall" for cell in grid.legend])[grid.cells]
    edge_count = (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum()
    assert (ndimage.label(free)[1], edge_count, grid.mdp.terminal_mask.sum()) == (1, free.sum() - 1, 1)
    assert np.array_equal(grid.cells, generate_maze(rows, columns, seed).cells)


@given(st.integers(1, 20), st.integers(2, 20), st.integers(0, 2**32), st.floats(0, 1))
def test_lake_goal_is_reachable(rows, columns, seed, holes):
    grid = generate_lake(rows, columns, seed, holes)
    ice = np.array([cell.kind != "terminal" or cell.reward == 1 for cell in grid.legend])[grid.cells]
    components = ndimage.label(ice)[0]
    assert components[0, 0] == components[-1, -1] > 0
