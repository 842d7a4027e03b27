"""Q-value iteration: Q(s, a) ← Σ p(s', r | s, a) [r + γ max over a' of Q(s', a')], for every pair in turn.

Sutton and Barto (2018), exercise 4.10.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rlgui.algorithms.algorithm import AlgorithmConfig, saved_array
from rlgui.algorithms.planning.convergence import IterativePlanner, SweepSettings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.mdp.solver.bellman_backups import find_greedy_pairs, sweep_q_values
from rlgui.mdp.solver.discounted_model import EPSILON


class QValueIteration(IterativePlanner[SweepSettings]):
    """`values` holds the maximum of `q_values` in each state."""

    settings_class = SweepSettings

    def __init__(self, task: AlgorithmConfig[SweepSettings]) -> None:
        super().__init__(task)
        self.q_values = np.zeros(self.problem.model.pair_count)

    def update_values(self) -> float | None:
        problem, values, q_values = self.problem, self.values.copy(), self.q_values.copy()
        source_values = values if self.settings.sweeps == "in-place" else self.values
        residual = sweep_q_values(problem.model.table, problem.finite_pairs, source_values, values, q_values)
        convergence = self.convergence.record_sweep(
            problem, residual, lambda: problem.are_q_values_converged(q_values)
        )
        if convergence is None:
            return None
        if convergence.is_stalled:
            values, q_values = problem.finite_values, problem.model.compute_q_values(problem.finite_values)
        self.values, self.q_values, self.convergence = values, q_values, convergence
        return residual

    def get_partial_snapshot(self) -> Snapshot:
        snapshot, problem = super().get_partial_snapshot(), self.problem
        assert snapshot.values is not None
        backed_up = problem.model.compute_q_values(snapshot.values)
        q_values = np.where(problem.finite_pairs if self.steps else True, self.q_values, backed_up)
        if self.status != "running":
            return replace(snapshot, q_values=q_values)
        greedy_mask = find_greedy_pairs(
            problem.model.table.pair_offsets, q_values, 32 * EPSILON * np.abs(self.q_values)
        )
        return replace(snapshot, q_values=q_values, greedy_mask=greedy_mask)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"q_values": self.q_values.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.q_values = np.nan_to_num(saved_array(state, "q_values", self.q_values), posinf=0, neginf=0)

    def reconfigure(self, task: AlgorithmConfig[SweepSettings]) -> None:
        is_edited = task.world.mdp is not self.problem.mdp
        super().reconfigure(task)
        if is_edited:
            self.q_values = self.problem.model.compute_q_values(self.values)
