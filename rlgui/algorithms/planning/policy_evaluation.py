"""Policy evaluation: V(s) ← Σ π(a | s) Σ p(s', r | s, a) [r + γ V(s')], by sweeps or as one linear system.

Sutton and Barto (2018), section 4.1.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.algorithms.planning.convergence import ConvergenceState, IterativePlanner, SweepSettings
from rlgui.mdp.solver.policy_solution import PolicyEvaluationProblem, get_evaluation_policy

EvaluationMethod = Literal["sweeps", "linear"]
EVALUATION_HELP = "Evaluate a policy by sweeps until they converge, or in one step by a linear solve."


class EvaluationSettings(SweepSettings):
    live: ClassVar[frozenset[str]] = SweepSettings.live | {"evaluation"}

    evaluation: EvaluationMethod = Field("sweeps", title="Policy evaluation", description=EVALUATION_HELP)


class PolicyEvaluation[SettingsT: EvaluationSettings](IterativePlanner[SettingsT]):
    settings_class: ClassVar[type[EvaluationSettings]] = EvaluationSettings

    def __init__(self, task: AlgorithmConfig[SettingsT]) -> None:
        super().__init__(task)
        self.start_evaluation(self.build_initial_policy())

    def build_initial_policy(self) -> np.ndarray:
        return get_evaluation_policy(self.problem.mdp)

    def start_evaluation(self, probabilities: np.ndarray) -> None:
        """Start to evaluate the policy with `probabilities` per pair, from the current `values`."""
        self.policy_probabilities, self.convergence = probabilities, ConvergenceState()
        self.evaluation: PolicyEvaluationProblem = PolicyEvaluationProblem(self.problem, probabilities)

    def update_values(self) -> float | None:
        if self.settings.evaluation == "sweeps":
            return self.backup_states(self.evaluation)
        previous, self.values = self.values, self.evaluation.finite_values
        self.convergence = ConvergenceState(is_done=True)
        return float(np.abs(self.values - previous).max())

    def get_unbounded_values(self) -> np.ndarray:
        return self.evaluation.unbounded_values

    def compute_best_pairs(self, values: np.ndarray) -> np.ndarray:
        """Return the pairs that an improvement would select. After convergence, exact values decide ties."""
        return self.compute_greedy_mask(
            self.evaluation.solve().values if self.convergence.is_done else values
        )

    def reconfigure(self, task: AlgorithmConfig[SettingsT]) -> None:
        is_edited, probabilities = task.world.mdp is not self.problem.mdp, self.policy_probabilities
        super().reconfigure(task)
        self.start_evaluation(
            self.build_policy_after_edit() if is_edited or probabilities is None else probabilities
        )

    def build_policy_after_edit(self) -> np.ndarray:
        return self.build_initial_policy()
