"""Exact policy evaluation: a control problem in which each state has one action, the policy average."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from rlgui.mdp.solver.discounted_model import EPSILON, DiscountedModel
from rlgui.mdp.solver.linear_system import solve_policy_values
from rlgui.mdp.solver.optimal_solution import OptimalControlProblem, OptimalSolution
from rlgui.mdp.sparse_mdp import SparseMDP


class PolicyEvaluationProblem(OptimalControlProblem):
    """The Markov reward process of a policy with the given `probabilities` per pair."""

    def __init__(self, problem: OptimalControlProblem, probabilities: np.ndarray) -> None:
        super().__init__(
            problem.mdp,
            problem.discount,
            problem.tolerance,
            _average_over_policy(problem.model, probabilities),
        )
        self.probabilities = probabilities
        self.remainder = np.zeros(problem.mdp.state_count)
        """Once solved: the part of each value below float64 resolution."""

    @cached_property
    def unbounded_values(self) -> np.ndarray:
        if self.component_analysis is None:
            return np.zeros(self.mdp.state_count)
        return np.where(
            self.component_analysis.convergent | (self.component_analysis.unbounded_values != 0),
            self.component_analysis.unbounded_values,
            np.nan,
        )

    def iterate_solver(self) -> Iterator[tuple[np.ndarray, float]]:
        # Excluding the states that never terminate keeps the system nonsingular at γ = 1.
        transient_pairs = (
            self.finite_pairs
            if self.component_analysis is None
            else self.finite_pairs & ~self.component_analysis.zero_reward_components.pairs
        )
        values, self.remainder = solve_policy_values(
            self.model, self.model.select_first_pairs(transient_pairs), self.remainder
        )
        self.solution = OptimalSolution(values + self.unbounded_values, self.finite_pairs)
        yield from ()


def build_uniform_policy(mdp: SparseMDP) -> np.ndarray:
    return 1 / np.diff(mdp.pair_offsets)[mdp.pair_state]


def get_evaluation_policy(mdp: SparseMDP) -> np.ndarray:
    """Return `mdp.policy`, or the uniform policy if there is none."""
    return build_uniform_policy(mdp) if mdp.policy is None else mdp.policy


def _average_over_policy(model: DiscountedModel, probabilities: np.ndarray) -> DiscountedModel:
    support = np.flatnonzero(probabilities)
    nonterminal = np.flatnonzero(model.to_state_mask(probabilities > 0))
    shape = model.state_count, model.pair_count
    policy_matrix = csr_array((probabilities[support], (model.pair_state[support], support)), shape)[
        nonterminal
    ]
    reward = policy_matrix @ model.reward
    # Rewards that cancel must sum to exactly 0: at γ = 1 a rounding error would accumulate without bound.
    reward[np.abs(reward) < 8 * EPSILON * (policy_matrix @ np.abs(model.reward))] = 0
    return DiscountedModel.from_pairs(
        nonterminal, policy_matrix @ model.transition_matrix, reward, policy_matrix @ model.termination_mass
    )
