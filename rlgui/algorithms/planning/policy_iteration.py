"""Policy iteration: evaluate a policy, make it greedy for those values, and repeat until it is stable.

Sutton and Barto (2018), section 4.3.
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from rlgui.algorithms.algorithm import AlgorithmConfig, Metric, saved_array
from rlgui.algorithms.planning.convergence import ConvergenceState
from rlgui.algorithms.planning.policy_evaluation import (
    EVALUATION_HELP,
    EvaluationMethod,
    EvaluationSettings,
    PolicyEvaluation,
)
from rlgui.errors import InputError
from rlgui.mdp.solver.bellman_backups import select_best_pairs
from rlgui.mdp.solver.optimal_values import has_value_increased
from rlgui.mdp.solver.policy_improvement import find_improper_states, improve_policy
from rlgui.mdp.solver.policy_solution import build_uniform_policy, get_evaluation_policy

POLICY_CHANGES = Metric("changed", "Policy changes", "states per improvement")


class PolicyIterationSettings(EvaluationSettings):
    evaluation: EvaluationMethod = Field("linear", title="Policy evaluation", description=EVALUATION_HELP)
    first_policy: Literal["random", "painted", "uniform", "first-action"] = Field(
        "random",
        title="Initial policy π₀",
        description="A random action in each state, the world's painted or loaded policy, "
        "the uniform policy, or each state's first action (in a grid, always up).",
    )


class PolicyIteration(PolicyEvaluation[PolicyIterationSettings]):
    settings_class = PolicyIterationSettings
    step_name = "step"

    def __init__(self, task: AlgorithmConfig[PolicyIterationSettings]) -> None:
        super().__init__(task)
        self.improvement_count = 0
        self._last_change_count = 0
        """The number of states whose action changed, if the last step was an improvement."""
        self._max_values = np.full(len(self.values), -np.inf)
        """Per state: the maximum so far. Once none increases, policies differ only by rounding."""

    def build_initial_policy(self) -> np.ndarray:
        mdp, model, method = self.problem.mdp, self.problem.model, self.settings.first_policy
        if method in ("painted", "uniform"):
            return get_evaluation_policy(mdp) if method == "painted" else build_uniform_policy(mdp)
        scores = np.random.default_rng(self.task.seed).random(mdp.pair_count) * (method == "random")
        return model.to_pair_mask(select_best_pairs(model, scores)).astype(float)

    def sweep(self) -> float | None:
        if self.convergence.is_done:
            return self._improve_policy()
        self._last_change_count = 0
        return self.update_values()

    def _improve_policy(self) -> float | None:
        problem, model, old_policy = self.problem, self.problem.model, self.evaluation.probabilities
        values = np.where(problem.unbounded_values == 0, self.evaluation.finite_values, 0.0)
        new_policy = model.to_pair_mask(improve_policy(problem, self.evaluation)).astype(float)
        change_count = int(model.to_state_mask(new_policy != old_policy).sum())
        # Improvement is monotonic only from a deterministic policy with finite values.
        is_monotonic = (
            not find_improper_states(problem, self.evaluation).any() and np.isin(old_policy, (0, 1)).all()
        )
        if not change_count or (is_monotonic and not has_value_increased(values, self._max_values)):
            return self._finish_with_optimal_policy()
        max_advantage = np.where(
            problem.finite_pairs, model.compute_q_values(values) - values[model.pair_state], 0.0
        ).max()
        self._max_values = (
            np.maximum(self._max_values, values) if is_monotonic else np.full(len(values), -np.inf)
        )
        self.improvement_count, self._last_change_count = self.improvement_count + 1, change_count
        self.report(POLICY_CHANGES, self.steps + 1, change_count)
        self.start_evaluation(new_policy)
        return max(float(max_advantage), 0.0)

    def _finish_with_optimal_policy(self) -> float | None:
        """Finish, replacing any tied action that only postpones termination."""
        problem, model = self.problem, self.problem.model
        if not problem.advance_solver():
            return None
        self.values = np.where(problem.unbounded_values == 0, self.values, 0.0)
        self.convergence = ConvergenceState(is_done=True)
        if not problem.are_values_converged(self.values):
            # A policy with extremely long episodes cannot be evaluated precisely enough to be improved.
            policy_values = np.where(problem.unbounded_values == 0, self.evaluation.finite_values, 0.0)
            is_stalled = not np.allclose(
                policy_values, problem.finite_values, rtol=1e-9, atol=problem.tolerance
            )
            self.values, self.convergence = (
                problem.finite_values,
                ConvergenceState(is_done=True, is_stalled=is_stalled),
            )
        optimal_mask, policy = (
            problem.solve().optimal_mask,
            select_best_pairs(model, self.evaluation.probabilities),
        )
        suboptimal = model.to_state_mask(optimal_mask) & ~model.to_state_mask(
            optimal_mask & model.to_pair_mask(policy)
        )
        self.policy_probabilities = model.to_pair_mask(
            np.where(suboptimal, model.select_first_pairs(optimal_mask), policy)
        ).astype(float)
        self.report(POLICY_CHANGES, self.steps + 1, 0)
        self.finish()
        return 0.0

    def finish(self) -> None:
        self.status = "unbounded" if self.problem.unbounded_values.any() else "converged"

    def get_unbounded_values(self) -> np.ndarray:
        return self.evaluation.unbounded_values if self.status == "running" else self.problem.unbounded_values

    def compute_best_pairs(self, values: np.ndarray) -> np.ndarray:
        return (
            super().compute_best_pairs(values)
            if self.status == "running"
            else self.problem.solve().optimal_mask
        )

    def get_status_message(self) -> str:
        count, change_count = self.improvement_count, self._last_change_count
        if self.status != "running" and self.convergence.is_stalled:
            return "Rounding error stalled the improvements, so the exact solution was used"
        if self.status != "running":
            return f"Improvement: nothing to change. Stable after {count:,} improvement{'s' * (count != 1)}"
        if change_count:
            return f"Improvement {count:,}: {change_count:,} state{'s' * (change_count != 1)} changed action"
        stage = f"Evaluation of policy {count + 1:,}" + (": done" if self.convergence.is_done else "")
        return (
            ". ".join(filter(None, (stage, super().get_status_message()))) if self.steps else "Initial policy"
        )

    def state(self) -> dict[str, np.ndarray]:
        assert self.policy_probabilities is not None
        return super().state() | {
            "policy_probabilities": self.policy_probabilities,
            "reached": self._max_values,
            "counts": np.array([self.improvement_count, self._last_change_count], np.int64),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        mdp, probabilities = (
            self.problem.mdp,
            saved_array(state, "policy_probabilities", self.evaluation.probabilities),
        )
        totals = np.bincount(mdp.pair_state, probabilities, mdp.state_count)
        if not ((probabilities >= 0).all() and np.allclose(totals, ~mdp.terminal_mask)):
            raise InputError("its array 'policy_probabilities' does not sum to 1 in every state.")
        self.start_evaluation(probabilities)
        super().restore(state)
        self._max_values = saved_array(state, "reached", self._max_values)
        self.improvement_count, self._last_change_count = saved_array(
            state, "counts", np.zeros(2, np.int64)
        ).tolist()

    def reconfigure(self, task: AlgorithmConfig[PolicyIterationSettings]) -> None:
        super().reconfigure(task)
        self._max_values, self._last_change_count = np.full(len(self.values), -np.inf), 0

    def build_policy_after_edit(self) -> np.ndarray:
        """Return the greedy policy for the transferred values."""
        model = self.problem.model
        return model.to_pair_mask(select_best_pairs(model, model.compute_q_values(self.values))).astype(float)
