"""The base class of planners: a value table with its snapshots, checkpoints and transfer after an edit."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from rlgui.algorithms.algorithm import Algorithm, AlgorithmConfig, Metric, saved_array
from rlgui.algorithms.policy import Policy, TabularPolicy
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.mdp.solver.discounted_model import EPSILON
from rlgui.mdp.solver.optimal_solution import OptimalControlProblem, find_optimal_pairs
from rlgui.mdp.solver.optimal_values import BoundedValueEstimate
from rlgui.mdp.sparse_mdp import SparseMDP

RESIDUAL = Metric("residual", "Residual", "largest change in a value", logarithmic=True)
_MAX_NAMED_STATES = 3


class PlannerSettings(Settings):
    live: ClassVar[frozenset[str]] = frozenset({"budget", "tolerance"})

    budget: int = Field(
        10**9,
        ge=1,
        title="Sweep limit",
        description="The maximum number of sweeps. The planner stops earlier when it converges.",
        json_schema_extra={"hidden": True},
    )
    tolerance: float = Field(
        1e-6, gt=0, title="Tolerance θ", description="The maximum absolute error of a converged value."
    )


class Planner[PlannerSettingsT: PlannerSettings](Algorithm[PlannerSettingsT]):
    """A dynamic programming method. Subclasses implement `sweep`, which updates `values`.

    `problem` holds the MDP, its discounted model and its exact solution.
    """

    step_name = "sweep"
    is_planner = True
    resumes_exactly = True

    def __init__(self, task: AlgorithmConfig[PlannerSettingsT]) -> None:
        super().__init__(task)
        self.problem = OptimalControlProblem(task.world.mdp, task.discount, task.settings.tolerance)
        self.values = np.zeros(self.problem.mdp.state_count)
        """Per state, always finite. Snapshots add `get_unbounded_values()`."""
        self.policy_probabilities: np.ndarray | None = None
        """Per pair: the policy that `values` evaluate, or None if they estimate the optimal values."""
        self._is_verifying = False

    @abstractmethod
    def sweep(self) -> float | None:
        """Run one sweep, call `finish` if it was the last, and return the largest change in a value.

        Return None, with nothing changed, while `problem` is still computing its exact solution.
        """

    def advance(self, steps: int) -> None:
        residuals: list[float] = []
        for _ in range(steps):
            if self.status != "running":
                break
            residual = self.sweep()
            self._is_verifying = residual is None
            if residual is None:
                break
            residuals.append(residual)
            self.steps += 1
        if residuals:
            # A logarithmic axis cannot show 0.
            plotted = np.where(residuals, residuals, min(self.settings.tolerance, EPSILON))
            self.report(RESIDUAL, np.arange(self.steps - len(plotted), self.steps) + 1, plotted)

    def finish(self) -> None:
        """Set `status` to converged, or to unbounded if some state has no finite value."""
        self.status = "unbounded" if self.get_unbounded_values().any() else "converged"

    def get_unbounded_values(self) -> np.ndarray:
        """Return +inf, -inf or NaN for each state with no finite value, and 0 for the others."""
        return self.problem.unbounded_values

    def compute_best_pairs(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of greedy pairs while running, and of the exactly optimal ones afterward."""
        return (
            self.compute_greedy_mask(values)
            if self.status == "running"
            else self.problem.solve().optimal_mask
        )

    def compute_greedy_mask(self, values: np.ndarray) -> np.ndarray:
        return find_optimal_pairs(self.problem.model, BoundedValueEstimate(values, 32 * EPSILON, 0.0))[0]

    def get_status_message(self) -> str:
        """Describe the last sweep for the status bar."""
        return ""

    def snapshot(self) -> Snapshot:
        snapshot = self.get_partial_snapshot()
        if snapshot.q_values is None and snapshot.values is not None:
            return replace(snapshot, q_values=self.problem.model.compute_q_values(snapshot.values))
        return snapshot

    def get_partial_snapshot(self) -> Snapshot:
        """Return a snapshot without the Q-values derived from `values`, which cost a whole sweep."""
        mdp = self.problem.mdp
        values = self.values + self.get_unbounded_values() if self.steps else self.values.copy()
        message = "Checking against the exact solution" if self._is_verifying else self.get_status_message()
        return Snapshot(
            steps=self.steps,
            status_message=". ".join(filter(None, (message, describe_unbounded_states(mdp, values)))),
            mdp=mdp,
            values=values,
            greedy_mask=self.compute_best_pairs(values),
            policy_probabilities=self.policy_probabilities,
        )

    def policy(self) -> Policy:
        snapshot = self.snapshot()
        assert snapshot.greedy_mask is not None and snapshot.q_values is not None
        return TabularPolicy(
            self.problem.mdp,
            snapshot.greedy_mask if snapshot.policy_probabilities is None else snapshot.policy_probabilities,
            snapshot.q_values,
        )

    def state(self) -> dict[str, np.ndarray]:
        return {"values": self.values.copy(), "finished": np.array([self.status != "running"])}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.values = np.nan_to_num(saved_array(state, "values", self.values), posinf=0, neginf=0)
        if saved_array(state, "finished", np.array([False]))[0]:
            self.finish()

    def reconfigure(self, task: AlgorithmConfig[PlannerSettingsT]) -> None:
        problem = OptimalControlProblem(task.world.mdp, task.discount, task.settings.tolerance)
        self.values = transfer_values(self.values, self.problem.mdp, problem.mdp)
        self.task, self.problem, self.status, self._is_verifying = task, problem, "running", False


def transfer_values(values: np.ndarray, old: SparseMDP, new: SparseMDP) -> np.ndarray:
    """Map `values` from `old` to `new`, by cell or by state name. New and terminal states get 0."""
    if new is old:
        return values
    if (
        old.layout
        and new.layout
        and all(np.bincount(layout.cells).max() == 1 for layout in (old.layout, new.layout))
    ):
        grid_values = np.zeros(np.maximum(old.layout.shape, new.layout.shape))
        grid_values[np.divmod(old.layout.cells, old.layout.shape[1])] = values
        new_values = grid_values[np.divmod(new.layout.cells, new.layout.shape[1])]
    else:
        value_of_name = dict(zip(old.state_names, values.tolist(), strict=True))
        new_values = np.array([value_of_name.get(name, 0.0) for name in new.state_names])
    return np.where(new.terminal_mask, 0.0, new_values)


def describe_unbounded_states(mdp: SparseMDP, values: np.ndarray) -> str:
    """Name the first few states whose value is +∞, −∞ or undefined."""
    parts = []
    for label, predicate in (("+∞", np.isposinf), ("−∞", np.isneginf), ("undefined", np.isnan)):
        if len(states := np.flatnonzero(predicate(values))):
            names = "; ".join(mdp.state_names[int(state)] for state in states[:_MAX_NAMED_STATES])
            suffix = (
                f" and {len(states) - _MAX_NAMED_STATES:,} more" if len(states) > _MAX_NAMED_STATES else ""
            )
            parts.append(f"{label} at {names}{suffix}")
    return f"No finite value: {'. '.join(parts)}" if parts else ""
