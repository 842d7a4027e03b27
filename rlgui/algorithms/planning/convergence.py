"""The stopping rule of iterative planners, and the base class that applies it.

A small residual does not prove that the values are accurate, so it only triggers a comparison with the
exact solution. Sweeps that have stalled take the exact solution instead.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlgui.algorithms.algorithm import AlgorithmConfig, saved_array
from rlgui.algorithms.planning.planner import Planner, PlannerSettings
from rlgui.mdp.solver.optimal_solution import OptimalControlProblem
from rlgui.mdp.solver.sweeps import sweep

_MAX_STALLED_SWEEPS = 1_000


class SweepSettings(PlannerSettings):
    live: ClassVar[frozenset[str]] = PlannerSettings.live | {"sweeps"}

    sweeps: Literal["synchronous", "in-place"] = Field(
        "synchronous",
        title="Sweeps",
        description="A synchronous (Jacobi) sweep backs up from the previous sweep's values. "
        "An in-place (Gauss-Seidel) sweep uses each new value at once.",
    )


class ConvergenceState(NamedTuple):
    """The progress of a series of sweeps. Checkpoints store the fields in this order."""

    reference_residual: float = np.inf
    """The residual when it last halved."""
    sweeps_since_halving: float = 0
    is_done: bool = False
    is_stalled: bool = False

    def record_sweep(
        self, problem: OptimalControlProblem, residual: float, is_converged: Callable[[], bool]
    ) -> ConvergenceState | None:
        """Return the state after one more sweep, or None while the exact solution is still being computed.

        Args:
            problem: The problem that is being solved.
            residual: The largest change in a value during the sweep.
            is_converged: Compares the new values with the exact solution of `problem`.
        """
        has_halved = residual < self.reference_residual / 2
        state = (
            ConvergenceState(residual)
            if has_halved
            else ConvergenceState(self.reference_residual, self.sweeps_since_halving + 1)
        )
        # A reward propagates one cell per sweep, and the residual may stay constant while it crosses a grid.
        max_sweeps = _MAX_STALLED_SWEEPS + 4 * problem.mdp.state_count**0.5
        is_stalled = residual == 0 or state.sweeps_since_halving > max_sweeps
        if not is_stalled and residual * problem.discount > problem.tolerance:
            return state
        if not problem.advance_solver():
            return None
        if is_converged():
            return state._replace(is_done=True)
        return state._replace(is_done=is_stalled, is_stalled=is_stalled)


class IterativePlanner[SettingsT: SweepSettings](Planner[SettingsT]):
    """A planner that calls `update_values` until its `convergence` state is done."""

    convergence = ConvergenceState()

    @abstractmethod
    def update_values(self) -> float | None:
        """Update `values` and `convergence` once, and return the residual as `sweep` does."""

    def sweep(self) -> float | None:
        residual = self.update_values()
        if self.convergence.is_done:
            self.finish()
        return residual

    def backup_states(self, problem: OptimalControlProblem) -> float | None:
        """Implement `update_values` as one Bellman backup of `problem` in every state."""
        is_in_place = self.settings.sweeps == "in-place"
        values = self.values.copy() if is_in_place else np.empty_like(self.values)
        residual = sweep(problem.sweep_table, values if is_in_place else self.values, values)
        state = self.convergence.record_sweep(problem, residual, lambda: problem.are_values_converged(values))
        if state is None:
            return None
        self.values, self.convergence = problem.finite_values if state.is_stalled else values, state
        return residual

    def get_status_message(self) -> str:
        return "The sweeps stalled, so the exact solution was used" if self.convergence.is_stalled else ""

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"convergence": np.array(self.convergence, float)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self.convergence = ConvergenceState(
            *saved_array(state, "convergence", np.array(self.convergence, float))
        )

    def reconfigure(self, task: AlgorithmConfig[SettingsT]) -> None:
        super().reconfigure(task)
        self.convergence = ConvergenceState()
