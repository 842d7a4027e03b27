"""Policy evaluation and policy iteration, step by step, against Sutton and Barto's chapter 4."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import poisson

from rlgui import MDP, Run, load_run, solve
from rlgui.worlds.grid import GOAL, WALL, Grid
from tests.algorithms.planning.test_known_answers import CORNERS
from tests.mdp.test_solver_exactness import PLANNERS

# The top two rows; the others are their mirror image.
VALUES_AFTER_SWEEPS = {
    1: [0, -1, -1, -1, -1, -1, -1, -1],
    2: [0, -1.75, -2, -2, -1.75, -2, -2, -2],
    3: [0, -2.4375, -2.9375, -3, -2.4375, -2.875, -3, -2.9375],
    10: [0, -6.13797, -8.352356, -8.967316, -6.13797, -7.737396, -8.427826, -8.352356],
}
UNIFORM_VALUES = [0, -14, -20, -22, -14, -18, -20, -20]
OPTIMAL_VALUES = [0, -1, -2, -3, -1, -2, -3, -2]
SLIPPERY = replace(Grid.blank(5, 6), slip=0.3, step_reward=-0.1).painted((1, 4), GOAL)


def assert_corner_grid_values(values, top_rows):
    np.testing.assert_allclose(values, top_rows + top_rows[::-1], rtol=0, atol=1e-6)


def test_uniform_policy_sweeps_match_textbook():
    run = Run(CORNERS, "policy-evaluation", discount=1)
    for sweeps, top_rows in VALUES_AFTER_SWEEPS.items():
        assert_corner_grid_values(run.train(sweeps - run.steps).snapshot().values, top_rows)
    assert_corner_grid_values(run.train().snapshot().values, UNIFORM_VALUES)
    assert (run.snapshot().policy_probabilities == 0.25).all()


def test_in_place_sweep_uses_updated_values():
    run = Run(CORNERS, "policy-evaluation", discount=1, sweeps="in-place").train(1)
    assert run.snapshot().values[:4].tolist() == [0, -1, -1.25, -1.3125]


def test_linear_evaluation_takes_one_step():
    solution = solve(CORNERS, "policy-evaluation", discount=1, evaluation="linear")
    assert (solution.status, solution.sweeps) == ("converged", 1)
    assert_corner_grid_values(solution.values, UNIFORM_VALUES)
    assert solution.best_actions["1,1"] == ["up", "left"]


def test_policy_evaluation_acts_with_evaluated_policy():
    run = Run(CORNERS, "policy-evaluation", discount=1).train()
    actions = run.algorithm.policy().decide(np.full(400, 1), np.random.default_rng(0)).actions
    assert np.bincount(actions).min() > 60


@pytest.mark.parametrize("evaluation", ["linear", "sweeps"])
def test_improper_initial_policy_converges(evaluation):
    run = Run(CORNERS, "policy-iteration", discount=1, first_policy="first-action", evaluation=evaluation)
    snapshot = run.train(1).snapshot()
    assert {
        snapshot.mdp.action_names[a] for a in snapshot.mdp.pair_action[snapshot.policy_probabilities > 0]
    } == {"up"}
    assert snapshot.values[4] == -1
    assert np.isneginf(snapshot.values[1:4]).all()
    assert_corner_grid_values(run.train().snapshot().values, OPTIMAL_VALUES)
    assert run.algorithm.status == "converged"


def test_policy_iteration_finds_tied_zero_reward_cycle():
    table = {
        "a": {"leave": [(1, "a", -1, True)], "on": [(1, "b", 0)]},
        "b": {"leave": [(1, "b", -1, True)], "on": [(1, "a", 0)]},
    }
    solution = solve(MDP.from_dict(table), "policy-iteration", discount=1, first_policy="first-action")
    assert solution.values.tolist() == [0, 0]


def test_evaluation_and_improvement_are_separate_steps():
    run = Run(SLIPPERY, "policy-iteration")
    first, evaluated, improved = run.snapshot(), run.train(1).snapshot(), run.train(1).snapshot()
    assert evaluated.status_message == "Evaluation of policy 1: done"
    assert (evaluated.policy_probabilities == first.policy_probabilities).all()
    assert (evaluated.values != first.values).any()
    changed = (improved.policy_probabilities > evaluated.policy_probabilities).sum()
    assert improved.status_message == f"Improvement 1: {changed} states changed action"
    assert (improved.values == evaluated.values).all()
    assert evaluated.greedy_mask[improved.policy_probabilities > 0].all()


def test_seed_determines_initial_policy():
    first = [
        Run(SLIPPERY, "policy-iteration", seed=seed).snapshot().policy_probabilities for seed in (0, 0, 1)
    ]
    assert (first[0] == first[1]).all()
    assert (first[0] != first[2]).any()


def build_location_model(requests, returns):
    """Return one location's transition matrix over its number of cars, and its expected revenue."""
    transitions, revenue, counts = np.zeros((21, 21)), np.zeros(21), np.arange(60)
    for cars in range(21):
        rented = np.minimum(counts, cars)
        probabilities = np.outer(poisson.pmf(counts, requests), poisson.pmf(counts, returns))
        np.add.at(transitions[cars], np.minimum((cars - rented)[:, None] + counts, 20), probabilities)
        revenue[cars] = 10 * poisson.pmf(counts, requests) @ rented
    return transitions, revenue


def test_car_rental_takes_four_improvements():
    (first_transitions, first_revenue), (second_transitions, second_revenue) = (
        build_location_model(3, 3),
        build_location_model(4, 2),
    )
    first, second = np.divmod(np.arange(441), 21)
    transitions, rewards = [], []
    for moved in [0, -5, -4, -3, -2, -1, 1, 2, 3, 4, 5]:
        a, b = np.clip(first - moved, 0, 20), np.clip(second + moved, 0, 20)
        transitions.append((first_transitions[a, :, None] * second_transitions[b, None, :]).reshape(441, 441))
        possible = (moved <= first) & (-moved <= second)
        rewards.append(np.where(possible, first_revenue[a] + second_revenue[b] - 2 * abs(moved), -1e3))
    world = MDP.from_arrays(np.array(transitions), np.array(rewards).T, 0.9)
    run = Run(world, "policy-iteration", first_policy="first-action").train()
    assert run.history.series()["changed"].values.tolist() == [318, 272, 79, 8, 0]
    assert "4 improvements" in run.snapshot().status_message
    assert run.snapshot().values[[0, 220, 440]] == pytest.approx([421.41406, 574.94832, 636.98961], abs=1e-5)


def test_q_value_iteration_reports_stored_q_values():
    run = Run(CORNERS, "q-value-iteration", discount=1)
    assert not run.snapshot().q_values.any()
    assert (run.train(1).snapshot().q_values == -1).all()
    exact = solve(SLIPPERY, tolerance=1e-12).q_values
    np.testing.assert_allclose(
        solve(SLIPPERY, "q-value-iteration", tolerance=1e-3).q_values, exact, rtol=0, atol=1e-3
    )


@pytest.mark.parametrize(("name", "options"), [*PLANNERS[1:], ("policy-evaluation", {})])
def test_resume_is_exact_at_any_step(name, options, tmp_path):
    uninterrupted = Run(SLIPPERY, name, discount=0.9, **options).train()
    for steps in {1, 2, uninterrupted.steps // 2, uninterrupted.steps - 1, uninterrupted.steps}:
        Run(SLIPPERY, name, discount=0.9, **options).train(steps).save(tmp_path / "run.safetensors")
        resumed = load_run(tmp_path / "run.safetensors").train()
        assert (resumed.steps, resumed.snapshot().status_message) == (
            uninterrupted.steps,
            uninterrupted.snapshot().status_message,
        )
        np.testing.assert_array_equal(resumed.snapshot().q_values, uninterrupted.snapshot().q_values)


def test_policy_evaluation_tracks_edit():
    run, edited = Run(SLIPPERY, "policy-evaluation").train(), SLIPPERY.painted((2, 2), WALL)
    run.change(edited, 0.8)
    exact = solve(edited, "policy-evaluation", discount=0.8, evaluation="linear").values
    np.testing.assert_allclose(run.train().snapshot().values, exact, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["value-iteration", "q-value-iteration", "policy-iteration"])
def test_time_sliced_verification_adds_no_steps(name, monkeypatch):
    uninterrupted = Run(SLIPPERY, name).train()
    monkeypatch.setattr("rlgui.mdp.solver.optimal_solution._TRANSITIONS_PER_SLICE", 1)
    run = Run(SLIPPERY, name)
    run.advance(10**6)
    assert not run.done
    assert run.snapshot().status_message == "Checking against the exact solution"
    assert run.train().steps == uninterrupted.steps
    np.testing.assert_array_equal(run.snapshot().values, uninterrupted.snapshot().values)
