import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.common.exact_evaluation import (
    POLICY_VALUE,
    VALUE_ERROR,
    ExactEvaluator,
    list_curve_points,
)
from rlgui.worlds.finite.world import MDP


@given(st.integers(0, 10**6))
def test_policy_value_matches_dense_solve(seed):
    rng = np.random.default_rng(seed)
    transitions, rewards, weights = (
        rng.dirichlet(np.ones(5), (3, 5)),
        rng.normal(size=(5, 3)),
        rng.random((5, 3)),
    )
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    values = np.linalg.solve(
        np.eye(5) - 0.9 * np.einsum("sa,ast->st", probabilities, transitions),
        (probabilities * rewards).sum(1),
    )
    optimal_values = np.zeros(5)
    for _ in range(300):
        optimal_values = (q_values := rewards + 0.9 * (transitions @ optimal_values).T).max(axis=1)
    metrics = ExactEvaluator(MDP.from_arrays(transitions, rewards), 0.9).evaluate(
        optimal_values + 2, weights.ravel()
    )
    assert (metrics.policy_value, metrics.optimal_value, metrics.value_error) == pytest.approx(
        (values[0], optimal_values[0], 2), abs=1e-5
    )
    assert metrics.suboptimal_mask.tolist() == (weights.argmax(axis=1) != q_values.argmax(axis=1)).tolist()


def test_unreachable_states_and_infinite_values_are_excluded():
    actions = {"out": [(1, "end", -2)], "wait": [(1, "here", -1)]}
    evaluator = ExactEvaluator(MDP.from_dict({"here": actions, "island": actions, "end": {}}), 1)
    exit_mask = np.array([True, False, False, True])
    terminating, looping = (
        evaluator.evaluate(np.array([-5.0, 99, 0]), weights) for weights in (exit_mask, ~exit_mask)
    )
    assert dict(list_curve_points(terminating)) == pytest.approx({VALUE_ERROR: 3, POLICY_VALUE: -2})
    assert dict(list_curve_points(looping)) == pytest.approx({VALUE_ERROR: 3})
    assert (terminating.suboptimal_mask.tolist(), looping.suboptimal_mask.tolist()) == (
        [False] * 3,
        [True, False, False],
    )


def test_medium_mdp_is_solved_incrementally(monkeypatch):
    monkeypatch.setattr("rlgui.algorithms.common.exact_evaluation._MAX_SMALL_OUTCOMES", 0)
    evaluator, values, wait_weights = (
        ExactEvaluator(rlgui.load_world("forest").mdp, 0.9),
        np.zeros(3),
        np.tile([1.0, 0], 3),
    )
    assert not evaluator.is_solution_available
    assert evaluator.get_cached_metrics(values, wait_weights).optimal_value == pytest.approx(26.244)
    assert list(dict(list_curve_points(evaluator.evaluate_bounded(values, wait_weights)))) == [VALUE_ERROR]
    assert evaluator.evaluate(values, wait_weights).policy_value == pytest.approx(26.244)


@given(st.integers(0, 10**10), st.floats(0, 1, exclude_max=True))
def test_next_evaluation_step_is_split_invariant(steps, fraction):
    evaluator = ExactEvaluator(rlgui.load_world("forest").mdp, 0.9)
    evaluation_step = evaluator.get_next_evaluation_step(steps)
    assert evaluation_step > steps
    assert (
        evaluator.get_next_evaluation_step(steps + int(fraction * (evaluation_step - steps)))
        == evaluation_step
    )
