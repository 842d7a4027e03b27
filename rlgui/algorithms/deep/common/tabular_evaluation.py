"""A network's policy and values in a finite world, tabulated and compared with the exact solution."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rlgui.algorithms.algorithm import Metric
from rlgui.algorithms.common.exact_evaluation import (
    POLICY_VALUE,
    ExactEvaluator,
    compute_greedy_mask,
    list_curve_points,
)
from rlgui.algorithms.deep.common.networks import NetworkPolicy
from rlgui.algorithms.snapshot import Snapshot
from rlgui.mdp.sparse_mdp import SparseMDP

_BATCH_SIZE = 8_192
_STEP_SECONDS = 2e-5
_MAX_TIME_FRACTION = 0.1
"""The fraction of the time that tabulating for snapshots may take."""
_STOCHASTIC_POLICY_VALUE = replace(POLICY_VALUE, title="Value of the stochastic policy")


class TabularEvaluator:
    def __init__(self, mdp: SparseMDP, discount: float) -> None:
        self._mdp = mdp
        self.exact = ExactEvaluator(mdp, discount, step_seconds=_STEP_SECONDS)
        self._cached_snapshot: Snapshot | None = None
        self._next_refresh_time = 0.0

    def compute_curve_points(self, policy: NetworkPolicy) -> Iterator[tuple[Metric, float]]:
        table = self._tabulate(policy, 0)
        for metric, value in list_curve_points(self.exact.evaluate(*self._get_values_and_policy(table))):
            yield (
                (_STOCHASTIC_POLICY_VALUE if metric is POLICY_VALUE and policy.is_stochastic else metric),
                value,
            )

    def compute_metrics(self, policy: NetworkPolicy) -> dict[str, float | None]:
        if not self.exact.is_solution_available:
            return {}
        return self.exact.compute_metrics(*self._get_values_and_policy(self._tabulate(policy, 0)))

    def get_snapshot(self, policy: NetworkPolicy, steps: int) -> Snapshot:
        """In a large world, the tables may come from a slightly earlier step."""
        start_time = time.perf_counter()
        if (
            self._cached_snapshot is None
            or self._mdp.state_count <= _BATCH_SIZE
            or start_time >= self._next_refresh_time
        ):
            table = self._tabulate(policy, steps)
            metrics = self.exact.get_cached_metrics(*self._get_values_and_policy(table))
            self._cached_snapshot = replace(table, extras=(metrics,) if metrics else ())
            self._next_refresh_time = start_time + (time.perf_counter() - start_time) / _MAX_TIME_FRACTION
        return replace(self._cached_snapshot, steps=steps)

    def _get_values_and_policy(self, table: Snapshot) -> tuple[np.ndarray | None, np.ndarray | None]:
        # Aliased states share one estimate, which cannot converge to each state's own value.
        values = None if self._mdp.aliased else table.values
        return values, table.greedy_mask if table.policy_probabilities is None else table.policy_probabilities

    def _tabulate(self, policy: NetworkPolicy, steps: int) -> Snapshot:
        mdp, rng = self._mdp, np.random.default_rng(0)
        batches = np.array_split(np.arange(mdp.state_count), -(-mdp.state_count // _BATCH_SIZE))
        _, scores, estimates = zip(*(policy.decide(states, rng) for states in batches), strict=True)
        pair_scores = np.nan_to_num(
            np.concatenate(scores)[mdp.pair_state, mdp.pair_action].astype(np.float64)
        )
        values = (
            None
            if estimates[0] is None
            else np.where(mdp.terminal_mask, 0, np.concatenate(estimates, dtype=float))
        )
        return Snapshot(
            steps,
            mdp=mdp,
            values=values,
            greedy_mask=compute_greedy_mask(mdp.pair_offsets, pair_scores),
            q_values=None if policy.is_stochastic else pair_scores,
            policy_probabilities=pair_scores if policy.is_stochastic else None,
        )
