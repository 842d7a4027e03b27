"""The exact solution of an MDP at a discount: the reference for every planner and learner."""

from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from rlgui.mdp.solver import bellman_backups
from rlgui.mdp.solver.discounted_model import EPSILON, DiscountedModel, SparseTransitionArrays
from rlgui.mdp.solver.optimal_values import BoundedValueEstimate, ValueIterator, iterate_optimal_values
from rlgui.mdp.solver.sweeps import Stencil, build_sweep_table
from rlgui.mdp.solver.undiscounted import (
    EndComponentAnalysis,
    analyze_end_components,
    build_finite_submodel,
    find_closed_pairs,
    remove_improper_ties,
)
from rlgui.mdp.sparse_mdp import SparseMDP

_TRANSITIONS_PER_SLICE = 10_000_000


class OptimalSolution(NamedTuple):
    values: np.ndarray
    """Per state: +inf, -inf or NaN where there is no finite value."""
    optimal_mask: np.ndarray
    """Per pair. A state with no finite value has no optimal pair."""


class OptimalControlProblem:
    def __init__(
        self, mdp: SparseMDP, discount: float, tolerance: float, model: DiscountedModel | None = None
    ) -> None:
        self.mdp, self.discount, self.tolerance = mdp, discount, tolerance
        # Half of the tolerance is for the solver's error, and half for a planner's distance from its result.
        self._max_error = tolerance / 2
        self._model = model
        self.solution: OptimalSolution | None = None
        self._iterator: Iterator[tuple[np.ndarray, float]] | None = None

    @cached_property
    def model(self) -> DiscountedModel:
        """The discounted model, built on first use because opening or saving a run does not need it."""
        return self._model or DiscountedModel.from_mdp(self.mdp, self.discount)

    @cached_property
    def component_analysis(self) -> EndComponentAnalysis | None:
        return analyze_end_components(self.model) if self.discount == 1 else None

    @cached_property
    def unbounded_values(self) -> np.ndarray:
        """Per state: +inf, -inf or NaN where it has no finite value, and otherwise 0."""
        if self.component_analysis is None:
            return np.zeros(self.mdp.state_count)
        if self.component_analysis.oscillating.any():
            values = self.solve().values
            return np.where(np.isfinite(values), 0.0, values)
        return self.component_analysis.unbounded_values

    @cached_property
    def finite_pairs(self) -> np.ndarray:
        """The mask of pairs that neither start in nor can enter a state with no finite value."""
        return find_closed_pairs(self.model, self.unbounded_values == 0)

    @cached_property
    def sweep_table(self) -> SparseTransitionArrays | Stencil:
        """The table for sweeps, restricted to `finite_pairs`."""
        finite = self.unbounded_values == 0
        if finite.all():
            return build_sweep_table(self.model.table)
        return build_sweep_table(self.model.restrict(self.finite_pairs, np.zeros_like(finite)).table)

    @cached_property
    def finite_values(self) -> np.ndarray:
        """The exact values, with 0 in place of those that are not finite."""
        return np.nan_to_num(self.solve().values, posinf=0, neginf=0)

    def are_values_converged(self, values: np.ndarray) -> bool:
        return bool(np.abs(values - self.finite_values).max() <= self._max_error)

    def are_q_values_converged(self, q_values: np.ndarray) -> bool:
        errors = np.abs(q_values - self.model.compute_q_values(self.finite_values))
        return bool(errors.max(initial=0, where=self.finite_pairs) <= self._max_error)

    def advance_solver(self) -> bool:
        """Run the solver for one short slice, so that Pause stays responsive. Return True once solved."""
        if self.solution is None:
            # An exception exhausts the generator, so it is stored again only after a complete slice.
            iterator, self._iterator = self._iterator or self.iterate_solver(), None
            for _ in islice(
                iterator, max(1, _TRANSITIONS_PER_SLICE // (len(self.model.table.next_state) + 1))
            ):
                pass
            self._iterator = iterator if self.solution is None else None
        return self.solution is not None

    def solve(self) -> OptimalSolution:
        while self.solution is None:
            self.advance_solver()
        return self.solution

    def iterate_solver(self) -> Iterator[tuple[np.ndarray, float]]:
        """Compute `solution`, yielding the current values and their residual after each iteration."""
        if self.solution is not None:
            return
        model, analysis = self.model, self.component_analysis
        if analysis is None:
            estimate = yield from iterate_optimal_values(model, self.mdp.layout, self._max_error)
            self.solution = OptimalSolution(estimate.values, find_optimal_pairs(model, estimate)[0])
            return
        estimate = yield from self._iterate_undiscounted_values(analysis)
        tied, error = find_optimal_pairs(model, estimate)
        yield np.nan_to_num(estimate.values, posinf=0, neginf=0), 0.0
        zero_reward_pairs = (
            analysis.zero_reward_components.pairs & (estimate.values <= error)[model.pair_state]
        )
        self.solution = OptimalSolution(
            estimate.values, remove_improper_ties(model, tied, zero_reward_pairs & tied)
        )

    def _iterate_undiscounted_values(
        self, analysis: EndComponentAnalysis
    ) -> Generator[tuple[np.ndarray, float], None, BoundedValueEstimate]:
        estimate = yield from self._iterate_submodel_values(
            analysis, analysis.convergent, np.zeros_like(analysis.convergent)
        )
        values = np.where(analysis.convergent, estimate.values, np.nan)
        bounded = analysis.unbounded_values == 0
        if analysis.oscillating.any():
            # An oscillating return has no limit. That matters only where its peaks exceed the best limit.
            peak_values = (
                yield from self._iterate_submodel_values(analysis, bounded, analysis.oscillating)
            ).values
            scale = np.abs(peak_values).max(initial=np.abs(self.model.reward).max())
            values[peak_values - values > 1e-12 * scale] = np.nan
        return estimate._replace(values=np.where(bounded, values, analysis.unbounded_values))

    def _iterate_submodel_values(
        self, analysis: EndComponentAnalysis, states: np.ndarray, stop_states: np.ndarray
    ) -> ValueIterator:
        submodel, representatives = build_finite_submodel(
            self.model, analysis.zero_reward_components, states, stop_states
        )
        iterator = iterate_optimal_values(submodel, self.mdp.layout, self._max_error)
        while True:
            try:
                values, residual = next(iterator)
            except StopIteration as stop:
                return stop.value._replace(values=stop.value.values[representatives])
            yield values[representatives], residual


def find_optimal_pairs(
    model: DiscountedModel, estimate: BoundedValueEstimate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of pairs that are greedy within the error of `estimate`, and that error per state."""
    if estimate.unique_optimal_pairs is not None:
        return model.to_pair_mask(estimate.unique_optimal_pairs), np.zeros(model.state_count)
    finite = np.isfinite(estimate.values)
    values, q_values = np.where(finite, estimate.values, 0.0), model.compute_q_values(estimate.values)
    if not finite.all():
        q_values[~finite[model.pair_state]] = np.nan
    magnitude = np.abs(values)
    if model.reward.min(initial=0) < 0 < model.reward.max(initial=0):
        magnitude = bellman_backups.estimate_value_magnitudes(
            bellman_backups.build_policy_chain(
                model.table, bellman_backups.sweep_greedy(model.table, values)[1]
            ),
            values,
        )
    error = estimate.relative_error * magnitude + estimate.absolute_error
    tolerance = model.transition_matrix @ error + 4 * EPSILON * np.abs(model.reward)
    return bellman_backups.find_greedy_pairs(model.table.pair_offsets, q_values, tolerance), error
