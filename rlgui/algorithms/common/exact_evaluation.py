"""Comparison of learned values and policies with the exact solution of a finite world.

An algorithm stops at each `get_next_evaluation_step` and reports `list_curve_points(evaluate(...))`. Those
steps depend only on the step count, so the curves do not depend on how `advance` was called.
Snapshots use `get_cached_metrics`.
"""

import time
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from rlgui.algorithms.algorithm import Metric
from rlgui.algorithms.common.diagnostics import OptimalityMetrics
from rlgui.mdp.solver.bellman_backups import find_greedy_pairs
from rlgui.mdp.solver.optimal_solution import OptimalControlProblem, OptimalSolution
from rlgui.mdp.solver.policy_solution import PolicyEvaluationProblem
from rlgui.mdp.sparse_mdp import SparseMDP

VALUE_ERROR = Metric("value_error", "Value error", "root mean square error")
POLICY_VALUE = Metric("policy_value", "Policy value", "discounted return from the start")

_TOLERANCE = 1e-6
_MAX_SMALL_OUTCOMES = 200_000
"""A small MDP can be solved between two frames of the window."""
_MAX_MEDIUM_OUTCOMES = 2_000_000
"""A medium MDP can be solved incrementally, in time slices that do not delay Pause."""
_STEPS_PER_OUTCOME = 8
"""Sets a medium MDP's evaluation interval, so that one interval takes about as long as solving it."""
_SECONDS_PER_EVALUATION, _SECONDS_PER_OUTCOME = 3e-3, 5e-7
_MAX_TIME_FRACTION = 0.05
"""The fraction of a long run's time that evaluation may take."""


class ExactEvaluator:
    """Solves `mdp` on first use, and compares estimates with the solution.

    Args:
        mdp: The MDP in which the algorithm trains.
        discount: γ.
        policy_probabilities: Per pair, for prediction: the policy whose values are the solution.
        step_seconds: The approximate duration of a training step. Slower steps get shorter intervals.
        is_bounded: Whether the algorithm calls `evaluate_bounded`, which allows shorter intervals.
    """

    def __init__(
        self,
        mdp: SparseMDP,
        discount: float,
        policy_probabilities: np.ndarray | None = None,
        step_seconds: float = 3e-8,
        is_bounded: bool = False,
    ) -> None:
        self.mdp, self._discount, self._policy_probabilities = mdp, discount, policy_probabilities
        self._is_small = len(mdp.next_state) <= _MAX_SMALL_OUTCOMES
        evaluation_seconds = _SECONDS_PER_EVALUATION + _SECONDS_PER_OUTCOME * len(mdp.next_state)
        self._max_interval = max(1, int(evaluation_seconds / _MAX_TIME_FRACTION / step_seconds))
        if is_bounded and _MAX_SMALL_OUTCOMES < len(mdp.next_state) <= _MAX_MEDIUM_OUTCOMES:
            self._max_interval = _STEPS_PER_OUTCOME * len(mdp.next_state)
        self._min_interval = min(self._max_interval, max(32, mdp.pair_count, mdp.pair_count**2 // 1_000))
        self._cached_policy_value: tuple[np.ndarray, float | None] | None = None
        self._next_evaluation_time = 0.0

    @property
    def is_solution_available(self) -> bool:
        """Whether the solution is cached or quick to compute. `evaluate` computes it in any case."""
        return self._is_small or "_solution" in self.__dict__

    def get_next_evaluation_step(self, steps: int) -> int:
        """Return the first evaluation step after `steps`. The interval grows with `steps`."""
        interval = 1 << (min(self._max_interval, max(self._min_interval, steps // 4)).bit_length() - 1)
        return (steps // interval + 1) * interval

    def evaluate(self, values: np.ndarray | None, weights: np.ndarray | None) -> OptimalityMetrics:
        """Compare estimates with the solution.

        Args:
            values: The learned state values, or None if the algorithm has none.
            weights: Per pair, proportional to the policy's probabilities, such as a greedy mask.
                None for prediction.
        """
        if weights is not None and not (
            self._cached_policy_value and np.array_equal(weights, self._cached_policy_value[0])
        ):
            start_time = time.perf_counter()
            self._cached_policy_value = weights.copy(), self._compute_policy_value(weights)
            self._next_evaluation_time = start_time + min(
                2.0, (time.perf_counter() - start_time) / _MAX_TIME_FRACTION
            )
        return self._compare_with_solution(values, weights)

    def compute_metrics(
        self, values: np.ndarray | None, weights: np.ndarray | None
    ) -> dict[str, float | None]:
        """Return `evaluate` in the form of `Algorithm.get_metrics`, with None for a non-finite value."""
        metrics = self.evaluate(values, weights)
        results = {} if values is None else {"value_error": metrics.value_error}
        results["policy_value"] = metrics.policy_value
        if weights is not None:
            results |= dict.fromkeys(("optimal_value", "best_value"), metrics.optimal_value)
        return results

    def evaluate_bounded(self, values: np.ndarray | None, weights: np.ndarray | None) -> OptimalityMetrics:
        """Call `evaluate`, but skip the policy evaluation of a larger MDP, which would delay Pause."""
        return (self.evaluate if self._is_small else self._compare_with_solution)(values, weights)

    def get_cached_metrics(
        self, values: np.ndarray | None, weights: np.ndarray | None
    ) -> OptimalityMetrics | None:
        """Return metrics cheaply. The policy value may be seconds old, or from the last evaluation step.

        Each call advances the solution of a medium MDP. A larger one has no metrics before `evaluate`.
        """
        if (start_time := time.perf_counter()) >= self._next_evaluation_time:
            if self._is_small:
                return self.evaluate(values, weights)
            if (
                not self.is_solution_available
                and self._policy_probabilities is None
                and len(self.mdp.next_state) <= _MAX_MEDIUM_OUTCOMES
            ):
                if self._problem.advance_solver():
                    return self._compare_with_solution(values, weights)
                self._next_evaluation_time = 2 * time.perf_counter() - start_time
        return self._compare_with_solution(values, weights) if self.is_solution_available else None

    @cached_property
    def _problem(self) -> OptimalControlProblem:
        problem_factory = _get_cached_problem if self._is_small else OptimalControlProblem
        return problem_factory(self.mdp, self._discount, _TOLERANCE)

    @cached_property
    def _solution(self) -> OptimalSolution:
        problem = (
            self._problem
            if self._policy_probabilities is None
            else PolicyEvaluationProblem(self._problem, self._policy_probabilities)
        )
        return problem.solve()

    @cached_property
    def _learnable_mask(self) -> np.ndarray:
        """The reachable non-terminal states with a finite value: no others can be learned."""
        mdp = self.mdp
        outcome_pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
        is_continuing = (
            ~mdp.terminated
            if self._policy_probabilities is None
            else ~mdp.terminated & (self._policy_probabilities > 0)[outcome_pair]
        )
        edges = mdp.pair_state[outcome_pair[is_continuing]], mdp.next_state[is_continuing]
        graph = csr_array((np.ones(len(edges[0])), edges), (mdp.state_count,) * 2)
        distances = dijkstra(graph, indices=np.flatnonzero(mdp.start), unweighted=True, min_only=True)
        return np.isfinite(distances) & ~mdp.terminal_mask & np.isfinite(self._solution.values)

    def _compare_with_solution(
        self, values: np.ndarray | None, weights: np.ndarray | None
    ) -> OptimalityMetrics:
        mdp, solution, learnable_mask = self.mdp, self._solution, self._learnable_mask
        value_error = suboptimal_mask = None
        optimal_value = policy_value = self._compute_start_value(solution.values)
        if values is not None and learnable_mask.any():
            value_error = _convert_if_finite(
                np.sqrt(np.mean((values[learnable_mask] - solution.values[learnable_mask]) ** 2))
            )
        if weights is not None:
            is_suboptimal = compute_greedy_mask(mdp.pair_offsets, weights) & ~solution.optimal_mask
            suboptimal_mask = learnable_mask & (
                np.bincount(mdp.pair_state, is_suboptimal, mdp.state_count) > 0
            )
            policy_value = self._cached_policy_value[1] if self._cached_policy_value else None
        return OptimalityMetrics(solution.values, suboptimal_mask, value_error, policy_value, optimal_value)

    def _compute_policy_value(self, weights: np.ndarray) -> float | None:
        pair_state = self.mdp.pair_state
        # A state with no weight is uniform over its actions, as in `TabularPolicy`.
        weights = weights + (np.bincount(pair_state, weights) == 0)[pair_state].astype(np.float64)
        probabilities = weights / np.bincount(pair_state, weights)[pair_state]
        return self._compute_start_value(PolicyEvaluationProblem(self._problem, probabilities).solve().values)

    def _compute_start_value(self, values: np.ndarray) -> float | None:
        starts = self.mdp.start > 0
        with np.errstate(invalid="ignore"):
            return _convert_if_finite(self.mdp.start[starts] @ values[starts])


def compute_greedy_mask(pair_offsets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the mask of the pairs that have their state's highest score."""
    return find_greedy_pairs(
        pair_offsets.astype(np.uint32), np.array(scores, np.float64), np.zeros(len(scores))
    )


def list_curve_points(metrics: OptimalityMetrics) -> Iterator[tuple[Metric, float]]:
    """Yield the curve points of `metrics`. A policy without a finite value has no point."""
    if metrics.value_error is not None:
        yield VALUE_ERROR, metrics.value_error
    if metrics.suboptimal_mask is not None and metrics.policy_value is not None:
        yield POLICY_VALUE, metrics.policy_value


_get_cached_problem = lru_cache(maxsize=4)(OptimalControlProblem)


def _convert_if_finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
