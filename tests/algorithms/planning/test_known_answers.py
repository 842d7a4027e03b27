"""Planners on problems with known answers: textbook examples and numerical edge cases."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import rlgui
from rlgui import MDP
from rlgui.worlds.grid import GOAL, WALL, Cell, Grid

CORNERS = replace(Grid.blank(4, 4), step_reward=-1).painted(([0, 3], [0, 3]), Cell("terminal"))


@pytest.fixture(params=["fast-solver", "value-iteration", "q-value-iteration", "policy-iteration"])
def solve(request):
    return lambda world, discount, **options: rlgui.solve(world, request.param, discount=discount, **options)


def make_gambler(goal, heads):
    return MDP.from_dict(
        {
            cash: {
                stake: [(heads, cash + stake, float(cash + stake == goal)), (1 - heads, cash - stake, 0)]
                for stake in range(min(cash, goal - cash) + 1)
                if 0 < cash < goal
            }
            for cash in range(goal + 1)
        }
    )


def test_values_at_discount_zero_and_one(solve):
    assert solve(CORNERS, 1).values[:4].tolist() == [0, -1, -2, -3]
    assert solve(CORNERS, 0).values.tolist() == [0] + [-1] * 14 + [0]


def test_unreachable_cell_is_reported_as_unbounded(solve):
    solution = solve(CORNERS.painted(([0, 1], [2, 3]), WALL), 1)
    assert solution.status == "unbounded"
    assert solution.summary()["unbounded"] == {"0,3": "-inf"}
    assert solution.summary()["values"]["1,2"] == -3
    assert "0,3" in solution.status_message


def test_positive_cycle_affects_only_states_that_reach_it(solve):
    table = {
        "a": {"go": [(1, "loop", -5)]},
        "loop": {"stay": [(1, "loop", 1)]},
        "b": {"go": [(1, "b", 2, True)]},
    }
    assert solve(MDP.from_dict(table), 1).values.tolist() == [np.inf, np.inf, 2]


@pytest.mark.parametrize(
    ("cycle_reward", "exit_reward", "values"),
    [(-2, -10, [-9, -10]), (-1, 0, [1, 0]), (-1, -10, [np.nan] * 2), (-0.999999, 0, [np.inf] * 2)],
)
def test_mixed_sign_cycle_values(solve, cycle_reward, exit_reward, values):
    table = {
        "a": {"on": [(1, "b", 1)]},
        "b": {"on": [(1, "a", cycle_reward)], "leave": [(1, "b", exit_reward, True)]},
    }
    np.testing.assert_allclose(solve(MDP.from_dict(table), 1).values, values, atol=1e-6)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-12])
def test_gambler_ties_are_independent_of_tolerance(solve, tolerance):
    solution = solve(make_gambler(100, 0.4), 1, tolerance=tolerance)
    assert solution.values[50] == pytest.approx(0.4, abs=tolerance)
    assert solution.best_actions["51"] == ["1", "49"]
    assert solution.best_actions["64"] == ["11", "14", "36"]
    assert not any("0" in stakes for stakes in solution.best_actions.values())


def test_forest_values(solve):
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    forest = MDP.from_arrays(np.array([wait, [[1, 0, 0]] * 3]), np.array([[0, 0], [0, 1], [4, 2]]))
    np.testing.assert_allclose(solve(forest, 0.9).values, [26.244, 29.484, 33.484], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("reward", "discount"), [(0, 0.9), (1, 0.9), (1, 0.999999), (1e15, 0.9), (-1, 1 - 1e-12)]
)
def test_constant_reward_values(solve, reward, discount):
    solution = solve(replace(Grid.blank(3, 3), step_reward=reward, slip=0.3), discount)
    assert solution.status == "converged"
    np.testing.assert_allclose(solution.values, reward / (1 - discount), rtol=1e-15, atol=1e-6)
    assert solution.best_pairs.all()


def test_small_residual_does_not_imply_convergence(solve):
    mdp = MDP.from_dict({"a": {"wait": [(1 - 1e-9, "a", 0), (1e-9, "a", 1, True)]}})
    assert solve(mdp, 1).values[0] == pytest.approx(1, abs=1e-6)


def test_gap_below_tolerance_is_not_tied(solve):
    table = {"a": {"less": [(1, "a", 1, True)], "more": [(1, "a", 1 + 1e-10, True)]}}
    assert solve(MDP.from_dict(table), 0.9).best_actions == {"a": ["more"]}


def test_zero_step_reward_policy_is_proper(solve):
    solution = solve(Grid.blank(3, 3).painted((2, 2), GOAL), 1)
    assert solution.best_actions["0,0"] == ["right", "down"]
    assert solution.best_actions["0,2"] == ["down"]


def test_gymnasium_start_values(solve):
    assert solve("FrozenLake8x8-v1", 0.99).start_value == pytest.approx(0.414640, abs=2e-6)
    assert solve("CliffWalking-v1", 1).start_value == pytest.approx(-13)
    assert solve("Taxi-v4", 1).start_value == pytest.approx(7.93)


def test_memory_is_linear_in_transitions():
    mdp = replace(Grid.blank(300, 300), slip=0.2, step_reward=-1).painted((70, 200), GOAL).mdp
    rlgui.solve(CORNERS, discount=1)
    tracemalloc.start()
    status = rlgui.solve(mdp, discount=0.99).status
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == "converged"
    assert peak < 150 * len(mdp.next_state)


def test_repeatable_reward_makes_grid_unbounded(solve):
    grid = replace(Grid.blank(60, 60), slip=0.2, step_reward=-0.04).painted((9, 9), Cell(reward=2))
    assert np.isposinf(solve(grid, 1).values).all()


@pytest.mark.parametrize(
    ("algorithm", "length"), [("fast-solver", 2_000), ("value-iteration", 2_000), ("policy-iteration", 100)]
)
def test_long_random_walk_with_zero_reward_self_loop(algorithm, length):
    walk = {
        position: {
            "wait": [(1, position, 0)],
            "step": [(0.5, position - 1, 0), (0.5, position + 1, float(position + 1 == length))],
        }
        for position in range(1, length)
    }
    solution = rlgui.solve(MDP.from_dict(walk | {0: {}, length: {}}), algorithm, discount=1)
    np.testing.assert_allclose(solution.values[:-1], np.arange(length) / length, rtol=0, atol=1e-6)
    assert all(solution.best_actions[str(position)] == ["step"] for position in walk)


@pytest.mark.parametrize("discount", [0.875, 0.99, 1 - 2**-10])
def test_combined_error_is_within_tolerance(solve, discount):
    table = {
        0: {0: [(0.75, 0, -1), (0.25, 2, -1)]},
        1: {0: [(1, 1, 1)]},
        2: {0: [(1, 2, -1)], 1: [(1, 2, 1)]},
    }
    assert abs(solve(MDP.from_dict(table), discount).values[1] - 1 / (1 - discount)) <= 1e-6
