"""The policy improvement step, at any discount.

For γ < 1 it is the greedy policy. For γ = 1 that is not enough: an improper policy has no finite Q-values
to compare, and staying in a zero-reward cycle only ever ties with leaving it.
"""

import numpy as np

from rlgui.mdp.solver.bellman_backups import select_best_pairs
from rlgui.mdp.solver.discounted_model import DiscountedModel
from rlgui.mdp.solver.optimal_solution import OptimalControlProblem
from rlgui.mdp.solver.optimal_values import compute_greedy_policy
from rlgui.mdp.solver.policy_solution import PolicyEvaluationProblem
from rlgui.mdp.solver.reachability import (
    compute_progress_probabilities,
    find_proper_states,
    find_reaching_states,
)
from rlgui.mdp.solver.undiscounted import find_closed_pairs


def find_improper_states(problem: OptimalControlProblem, evaluation: PolicyEvaluationProblem) -> np.ndarray:
    """Return the states with a finite optimal value from which the policy can reach an unbounded one."""
    if problem.component_analysis is None:
        return np.zeros(problem.mdp.state_count, bool)
    unbounded = (problem.unbounded_values != 0) | (evaluation.unbounded_values != 0)
    return find_reaching_states(problem.model, evaluation.probabilities > 0, unbounded) & (
        problem.unbounded_values == 0
    )


def improve_policy(problem: OptimalControlProblem, evaluation: PolicyEvaluationProblem) -> np.ndarray:
    """Return the improved pair of each state. Ties keep the current pair, so policies cannot cycle."""
    model, values = problem.model, evaluation.finite_values
    policy = select_best_pairs(model, evaluation.probabilities)
    if problem.component_analysis is None:
        return compute_greedy_policy(model, policy, values, evaluation.remainder)
    improper = find_improper_states(problem, evaluation)
    components = problem.component_analysis.zero_reward_components
    proper = (problem.unbounded_values == 0) & ~improper
    proper_model = DiscountedModel(
        model.table._replace(reward=np.where(find_closed_pairs(model, proper), model.reward, -np.inf))
    )
    new_policy = np.where(
        proper, compute_greedy_policy(proper_model, policy, values, evaluation.remainder), policy
    )
    # Rounding can rank a zero-reward cycle above its exit, which would forfeit the reward beyond it.
    assert evaluation.component_analysis is not None
    recurrent = evaluation.model.to_state_mask(evaluation.component_analysis.zero_reward_components.pairs)
    new_policy = np.where(find_proper_states(model, new_policy, recurrent), new_policy, policy)
    zero_reward_policy = model.select_first_pairs(components.pairs)
    if improper.any():
        probability = compute_progress_probabilities(model, problem.finite_pairs, zero_reward_policy >= 0)
        proper_policy = select_best_pairs(model, np.where(problem.finite_pairs, probability, -np.inf))
        return np.where(
            improper, np.where(zero_reward_policy >= 0, zero_reward_policy, proper_policy), new_policy
        )
    # Staying in a zero-reward component returns 0, which is better if all its values are negative.
    is_nonnegative = np.isin(
        components.label, components.label[values >= -1e-12 * np.abs(model.reward).max(initial=0)]
    )
    return np.where(
        proper & (zero_reward_policy >= 0) & ~is_nonnegative & (new_policy == policy).all(),
        zero_reward_policy,
        new_policy,
    )
