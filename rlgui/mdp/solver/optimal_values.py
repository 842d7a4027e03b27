"""Optimal values to floating-point precision, for a model in which all values are finite.

Sweeps run first, since they are cheap. If they cannot bound their error, policy iteration finishes.
"""

from collections.abc import Generator, Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from rlgui.mdp.solver import bellman_backups, sweeps
from rlgui.mdp.solver.discounted_model import EPSILON, DiscountedModel, SparseTransitionArrays
from rlgui.mdp.solver.linear_system import solve_policy_values
from rlgui.mdp.solver.reachability import compute_progress_probabilities, find_proper_states
from rlgui.mdp.sparse_mdp import GridLayout

_SHORT_HORIZON, _LONG_HORIZON = 2_000, 100_000
_MAX_SMALL_STATES = 1_000
_MAX_MODIFIED_ITERATIONS, _MAX_EVALUATION_SWEEPS = 40, 50


class BoundedValueEstimate(NamedTuple):
    """Values whose error is at most `relative_error` × the magnitude of their terms + `absolute_error`."""

    values: np.ndarray
    relative_error: float
    absolute_error: float
    unique_optimal_pairs: np.ndarray | None = None
    """The optimal pair of each state, if the error bound proves that there are no ties."""


ValueIterator = Generator[tuple[np.ndarray, float], None, BoundedValueEstimate]
"""Yields the current values and their residual, and returns the final estimate."""


def iterate_optimal_values(
    model: DiscountedModel, layout: GridLayout | None, tolerance: float
) -> ValueIterator:
    if not model.reward.any():
        return BoundedValueEstimate(np.zeros(model.state_count), 0.0, 0.0)
    min_termination_mass = model.termination_mass.min()
    horizon = 1 / min_termination_mass if min_termination_mass > 0 else np.inf
    if (
        layout is None
        and 0 < min_termination_mass == model.termination_mass.max() < 1
        and np.diff(model.table.pair_offsets).all()
    ):
        estimate = yield from _run_modified_policy_iteration(model, horizon, tolerance)
        if estimate.unique_optimal_pairs is not None or (
            horizon <= _SHORT_HORIZON and _is_within_tolerance(estimate, tolerance)
        ):
            return estimate
    # From a lower bound, one Gauss-Seidel sweep propagates a reward along a whole path.
    # From an upper bound, values decrease by only one step per sweep.
    worst_reward = model.reward[model.termination_mass == min_termination_mass].min(initial=0)
    lower_bound = min(worst_reward * min(horizon, 10.0 * model.state_count), model.reward.min(initial=0))
    values = np.full(model.state_count, lower_bound)
    sweeper = _GaussSeidelSweeper(model, layout, 1e-30 * -lower_bound + 1e-290, horizon, tolerance)
    yield from sweeper.sweep_outward(values, lower_bound)
    return (yield from sweeper.converge(values)) or (yield from _run_policy_iteration(model, values, sweeper))


def _is_within_tolerance(estimate: BoundedValueEstimate, tolerance: float) -> bool:
    return estimate.relative_error * np.abs(estimate.values).max() + estimate.absolute_error <= tolerance


def _build_sweep_orders(state_count: int, layout: GridLayout | None) -> list[np.ndarray]:
    orders = [np.arange(state_count)]
    if layout is not None:
        rows, columns = np.divmod(layout.cells.astype(np.int64), layout.shape[1])
        orders.append(np.argsort(rows * layout.shape[1] - columns, kind="stable"))
    return [order[::direction].astype(np.uint32) for order in orders for direction in (1, -1)]


class _GaussSeidelSweeper:
    """Gauss-Seidel sweeps in alternating state orders, over the states whose successors have changed."""

    def __init__(
        self,
        model: DiscountedModel,
        layout: GridLayout | None,
        min_change: float,
        horizon: float,
        tolerance: float,
    ) -> None:
        self._model, self._min_change, self._horizon, self._tolerance = model, min_change, horizon, tolerance
        table = bellman_backups.eliminate_self_loops(model.table)
        self._table, self._predecessors = sweeps.build_sweep_table(table), sweeps.build_predecessors(table)
        self._sweep_orders = _build_sweep_orders(model.state_count, layout)
        self._max_sweeps = 50 + int((2 if layout else 0.5) * model.state_count**0.5)

    def sweep_outward(self, values: np.ndarray, lower_bound: float) -> Iterator[tuple[np.ndarray, float]]:
        """Converge `values`, all at `lower_bound`, in order of distance from the best terminating pairs.

        Distant states depend on nearer ones. If terminating pairs are common, the dependencies are local
        and plain sweeps are faster, so this does nothing.
        """
        model = self._model
        terminating_pairs = np.flatnonzero(model.termination_mass > model.termination_mass.min())
        if model.state_count <= _MAX_SMALL_STATES or not 0 < len(terminating_pairs) < model.pair_count / 50:
            return
        advantage = model.reward[terminating_pairs] - model.termination_mass[terminating_pairs] * lower_bound
        sources = np.zeros(model.state_count, bool)
        best_pairs = terminating_pairs[advantage >= 0.75 * advantage.max()]
        sources[np.searchsorted(model.table.pair_offsets, best_pairs, "right") - 1] = True
        layers = sweeps.build_distance_layers(self._predecessors, sources)
        stale, inner_layer = np.ones(len(values), bool), 0
        while 0 <= inner_layer < len(layers[0]) - 1:
            inner_layer, residual = sweeps.sweep_band(
                self._table, self._predecessors, layers, inner_layer, values, stale, self._min_change
            )
            yield values, residual

    def converge(
        self, values: np.ndarray
    ) -> Generator[tuple[np.ndarray, float], None, BoundedValueEstimate | None]:
        """Sweep `values` in place. Return an estimate if they converge provably close to the optimum."""
        residual = np.inf
        for residual in self._iterate_sweeps(self._table, values, self._min_change):
            yield values, residual
        if residual > 0:
            return None
        horizon = (
            self._horizon
            if self._horizon <= _SHORT_HORIZON
            else (yield from self._bound_episode_length(values))
        )
        if horizon is None:
            return None
        estimate = BoundedValueEstimate(values, (32 + 4 * horizon) * EPSILON, self._min_change * horizon)
        return estimate if _is_within_tolerance(estimate, self._tolerance) else None

    def _iterate_sweeps(
        self, table: SparseTransitionArrays | sweeps.Stencil, values: np.ndarray, min_change: float
    ) -> Iterator[float]:
        stale = np.ones(len(values), bool)
        for order in islice(cycle(self._sweep_orders), self._max_sweeps):
            residual = sweeps.sweep_stale_states(table, self._predecessors, order, values, stale, min_change)
            yield residual
            if residual == 0:
                return

    def _bound_episode_length(
        self, values: np.ndarray
    ) -> Generator[tuple[np.ndarray, float], None, float | None]:
        """Bound the expected episode length of any near-greedy policy, over which rounding errors add up."""
        model = self._model
        if model.state_count <= _MAX_SMALL_STATES:
            return None
        advantage = bellman_backups.compute_advantages(model.table, values, np.zeros_like(values))[0]
        near_greedy = advantage >= -8 * EPSILON * _LONG_HORIZON * np.abs(values).max()
        step_table = bellman_backups.eliminate_self_loops(
            model.table._replace(reward=np.where(near_greedy, 1.0, -np.inf))
        )
        steps, residual = np.zeros_like(values), np.inf
        for residual in self._iterate_sweeps(sweeps.build_sweep_table(step_table), steps, 0.25):  # noqa: B007
            yield values, 0.0
        max_steps = steps.max() / 0.75
        return max_steps if residual == 0 and max_steps <= _LONG_HORIZON else None


def _run_modified_policy_iteration(model: DiscountedModel, horizon: float, tolerance: float) -> ValueIterator:
    """Run modified policy iteration on a continuing task (Puterman, 1994, sections 6.5 and 6.6).

    Only the relative values must converge, which is fast in a well-mixed chain; MacQueen's bounds then
    give the common offset. A state's action is recomputed only once its action gap may have closed.
    """
    values, action_gap = np.zeros(model.state_count), np.zeros(model.state_count)
    policy, gap_threshold, max_reward = np.full(model.state_count, -1), 0.0, np.abs(model.reward).max()
    chain, new_values = bellman_backups.allocate_chain(model.table), np.empty_like(values)
    for _ in range(_MAX_MODIFIED_ITERATIONS):
        change_count = bellman_backups.update_greedy_policy(
            model.table, values, np.flatnonzero(action_gap <= gap_threshold), policy, action_gap, chain
        )
        min_change, max_change = bellman_backups.sweep_chain(chain, values, new_values)
        magnitude = np.abs(new_values).max()
        span, resolution = max_change - min_change, 16 * EPSILON * magnitude
        extrapolated = new_values + (horizon - 1) * (max_change - span / 2)
        error = horizon * (span + resolution) / 2 + 4 * EPSILON * np.abs(extrapolated).max()
        if error <= tolerance and action_gap.min() > 2 * error:
            return BoundedValueEstimate(extrapolated, 0.0, error, policy)
        if span <= 2 * resolution:
            return BoundedValueEstimate(
                extrapolated, (32 + 4 * horizon) * EPSILON, 64 * EPSILON * min(max_reward, magnitude)
            )
        yield extrapolated, float(span)
        # A precise evaluation is wasted while much of the policy is still changing.
        target_span = max(
            span * change_count / len(policy) / 2, min(2 * tolerance / horizon, span / 4), resolution / 2
        )
        mean = new_values.mean()
        previous, values = values, new_values - mean
        _evaluate_relative_values(chain, values, mean - previous.mean() * (1 - 1 / horizon), target_span)
        action_gap -= np.ptp(values - previous)
        gap_threshold = 2 * tolerance
    return BoundedValueEstimate(extrapolated, 0.0, np.inf)


def _evaluate_relative_values(
    chain: SparseTransitionArrays, values: np.ndarray, gain: float, target_span: float
) -> None:
    """Sweep the `values` of `chain` until their changes, each near `gain`, span at most `target_span`.

    Gauss-Seidel sweeps are faster, but only while the gain is subtracted and the chain mixes well.
    """
    previous = np.inf
    for _ in range(_MAX_EVALUATION_SWEEPS):
        mean_change, span = bellman_backups.sweep_relative_values(chain, values, gain)
        if span <= target_span:
            return
        if span > 0.8 * previous:
            break
        # About half of a state's successors are already updated, which amplifies an error in the gain.
        gain, previous = gain + mean_change / 2, span
    intermediate = np.empty_like(values)
    for _ in range(_MAX_EVALUATION_SWEEPS // 2):
        bellman_backups.sweep_chain(chain, values, intermediate)
        min_change, max_change = bellman_backups.sweep_chain(chain, intermediate, values)
        if max_change - min_change <= target_span:
            return


def _run_policy_iteration(
    model: DiscountedModel, values: np.ndarray, sweeper: _GaussSeidelSweeper
) -> ValueIterator:
    policy = make_policy_proper(model, bellman_backups.sweep_greedy(model.table, values)[1])
    use_sweeps, max_values = model.state_count > _MAX_SMALL_STATES, np.full(model.state_count, -np.inf)
    while True:
        values, remainder = solve_policy_values(model, policy, values)
        magnitude = np.abs(values).max()
        new_policy = compute_greedy_policy(model, policy, values, remainder)
        if (new_policy == policy).all() or not has_value_increased(values, max_values):
            return BoundedValueEstimate(values, 32 * EPSILON, 1e-28 * magnitude)
        max_values = np.maximum(max_values, values)
        yield values, float(np.abs(bellman_backups.sweep_greedy(model.table, values)[0] - values).max())
        if use_sweeps:
            # Sweeps propagate an improvement beyond one step, at a fraction of the cost of a linear solve.
            swept_values = values.copy()
            if estimate := (yield from sweeper.converge(swept_values)):
                return estimate
            if use_sweeps := (swept_values - values).max() > 1e-12 * magnitude:
                new_policy = compute_greedy_policy(
                    model, new_policy, swept_values, np.zeros_like(swept_values)
                )
        policy = make_policy_proper(model, new_policy, fallback=policy)


def has_value_increased(values: np.ndarray, previous: np.ndarray) -> bool:
    """Return whether any of `values` exceeds `previous` by more than rounding error."""
    return bool((values > previous + 4 * EPSILON * np.abs(values) + 1e-28 * np.abs(values).max()).any())


def compute_greedy_policy(
    model: DiscountedModel, policy: np.ndarray, values: np.ndarray, remainder: np.ndarray
) -> np.ndarray:
    """Return the greedy policy. A state keeps its pair unless another is better beyond rounding error."""
    advantage, magnitude = bellman_backups.compute_advantages(model.table, values, remainder)
    tolerance = 16 * EPSILON * magnitude + 1e-30 * np.abs(values).max()
    greedy_mask = bellman_backups.find_greedy_pairs(model.table.pair_offsets, advantage, tolerance)
    return np.where((policy < 0) | greedy_mask[policy], policy, model.select_first_pairs(greedy_mask))


def make_policy_proper(
    model: DiscountedModel, policy: np.ndarray, fallback: np.ndarray | None = None
) -> np.ndarray:
    """Replace `policy` with `fallback`, or a proper policy, in the states where it cannot terminate."""
    if model.termination_mass.all():
        return policy
    if (is_proper := find_proper_states(model, policy)).all():
        return policy
    return np.where(is_proper, policy, build_proper_policy(model) if fallback is None else fallback)


def build_proper_policy(model: DiscountedModel) -> np.ndarray:
    """Select in each state the pair that is most likely to reduce the distance to termination."""
    return bellman_backups.select_best_pairs(
        model, compute_progress_probabilities(model, np.ones(model.pair_count, bool))
    )
