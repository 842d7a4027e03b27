"""The undiscounted case, γ = 1: which states have a finite value, and which tied actions are proper.

The *gain* of a cycle is its average reward per step. A cycle has positive gain, negative gain, only zero
rewards, or nonzero rewards that cancel, so that its return *oscillates*.
"""

from typing import NamedTuple

import numpy as np

from rlgui.mdp.solver import bellman_backups
from rlgui.mdp.solver.discounted_model import EPSILON, DiscountedModel
from rlgui.mdp.solver.linear_system import solve_policy_values
from rlgui.mdp.solver.optimal_values import build_proper_policy, make_policy_proper
from rlgui.mdp.solver.reachability import (
    EndComponents,
    compute_progress_probabilities,
    find_almost_sure_states,
    find_end_components,
    find_proper_states,
    find_reaching_states,
)

_ZERO_GAIN_TOLERANCE = 1024 * EPSILON


class EndComponentAnalysis(NamedTuple):
    unbounded_values: np.ndarray
    """Per state: +inf, -inf or NaN (undefined), and 0 where the value may be finite."""
    zero_reward_components: EndComponents
    oscillating: np.ndarray
    """The mask of states on cycles that have zero gain but nonzero rewards."""
    convergent: np.ndarray
    """The mask of bounded states that can almost surely terminate or enter a zero-reward component."""


def analyze_end_components(model: DiscountedModel) -> EndComponentAnalysis:
    all_pairs = np.ones(model.pair_count, bool)
    components = find_end_components(model, all_pairs)
    zero_reward_components = find_end_components(model, components.pairs & (model.reward == 0))
    positive_gain, oscillating = _classify_components(model, components)
    zero_reward_states = model.to_state_mask(zero_reward_components.pairs)
    bounded_below = find_almost_sure_states(
        model, all_pairs, components, positive_gain | oscillating | zero_reward_states
    )
    unbounded_values = np.where(bounded_below, 0.0, -np.inf)
    if positive_gain.any():
        # If a return of +∞ is reachable only at the risk of a return of -∞, the expectation is undefined.
        unbounded_values[find_reaching_states(model, all_pairs, positive_gain)] = np.nan
        safe_pairs = ~model.find_pairs_entering(~bounded_below)
        unbounded_values[find_reaching_states(model, safe_pairs, positive_gain)] = np.inf
    convergent = unbounded_values == 0
    if oscillating.any():
        convergent &= find_almost_sure_states(model, all_pairs, components, zero_reward_states)
    return EndComponentAnalysis(
        unbounded_values, zero_reward_components, oscillating & (unbounded_values == 0), convergent
    )


def find_closed_pairs(model: DiscountedModel, states: np.ndarray) -> np.ndarray:
    """Return the mask of pairs that start in the mask `states` and cannot leave it."""
    return states[model.pair_state] & ~model.find_pairs_entering(~states)


def build_finite_submodel(
    model: DiscountedModel, components: EndComponents, states: np.ndarray, stop_states: np.ndarray
) -> tuple[DiscountedModel, np.ndarray]:
    """Return the submodel on `states`, and each state's representative in it.

    Each of the zero-reward `components` collapses into one state that, like `stop_states`, may terminate.
    """
    state_of_label = np.empty(model.state_count, np.int32)
    state_of_label[components.label] = np.arange(model.state_count)
    representatives, stop_mask = (state_of_label[components.label], np.zeros(model.state_count, bool))
    stop_mask[representatives[states & (stop_states | model.to_state_mask(components.pairs))]] = True
    pairs = find_closed_pairs(model, states) & ~components.pairs
    return (
        model if pairs.all() and not stop_mask.any() else model.restrict(pairs, stop_mask, representatives)
    ), representatives


def remove_improper_ties(
    model: DiscountedModel, tied: np.ndarray, optimal_zero_reward_pairs: np.ndarray
) -> np.ndarray:
    """Remove the `tied` pairs that only postpone termination, so that any remaining choice is optimal.

    `optimal_zero_reward_pairs` are those by which staying in a zero-reward component forever is optimal.
    """
    components = find_end_components(model, tied)
    if not components.pairs.any():
        return tied
    can_terminate = find_almost_sure_states(model, tied, components, np.zeros(model.state_count, bool))
    tied = tied & ~(can_terminate[model.pair_state] & model.find_pairs_entering(~can_terminate))
    optimal_zero_reward_pairs = optimal_zero_reward_pairs & ~can_terminate[model.pair_state]
    probability = compute_progress_probabilities(model, tied, model.to_state_mask(optimal_zero_reward_pairs))
    cycling = tied & (components if can_terminate.all() else find_end_components(model, tied)).pairs
    scores = np.where(cycling & (probability > 0), probability, -np.inf)
    most_progress = bellman_backups.find_greedy_pairs(
        model.table.pair_offsets, scores, np.full(len(scores), 1e-12)
    )
    optimal_mask = (tied & ~cycling) | most_progress | optimal_zero_reward_pairs
    return optimal_mask | (tied & ~model.to_state_mask(optimal_mask)[model.pair_state])


def _classify_components(model: DiscountedModel, components: EndComponents) -> tuple[np.ndarray, np.ndarray]:
    """Return the states of end components with positive gain, and those of oscillating cycles.

    The signs of the rewards decide most components. One with both signs becomes an optimal stopping
    problem: policy iteration from "stop everywhere" reaches a policy that never stops if and only if some
    cycle has positive gain.
    """

    def select_components(pairs: np.ndarray) -> np.ndarray:
        return np.isin(components.label, components.label[model.pair_state[pairs]])

    positive_pairs = components.pairs & (model.reward > 0)
    if not positive_pairs.any():
        return (np.zeros(model.state_count, bool),) * 2
    positive_gain = select_components(
        positive_pairs & find_end_components(model, components.pairs & (model.reward >= 0)).pairs
    )
    while (mixed := select_components(positive_pairs) & ~positive_gain).any():
        stopping_model = model.restrict(components.pairs & mixed[model.pair_state], stop_states=mixed)
        never_stops, values = _solve_optimal_stopping(stopping_model, components.label)
        if not never_stops.any():
            return positive_gain, _find_oscillating_states(stopping_model, values)
        positive_gain |= np.isin(components.label, components.label[never_stops])
    return positive_gain, np.zeros(model.state_count, bool)


def _solve_optimal_stopping(model: DiscountedModel, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return states that are shown to have positive gain, and the values: optimal if there are none."""
    policy, values = (model.select_first_pairs(model.termination_mass > 0), np.zeros(model.state_count))
    while True:
        previous_policy = policy
        for _ in range(8):
            new_values, greedy = bellman_backups.sweep_greedy(model.table, values)
            magnitude = np.abs(values) + np.abs(model.reward[greedy])
            is_improved = new_values - values > _ZERO_GAIN_TOLERANCE * magnitude
            policy, values = np.where(is_improved, greedy, policy), np.where(is_improved, new_values, values)
        never_stops = ~find_proper_states(model, policy)
        if never_stops.any() or (policy == previous_policy).all():
            return never_stops, values
        if (positive_gain := _find_positive_cycles(model, label, values)).any():
            return positive_gain, values
        values = solve_policy_values(model, policy, values)[0]


def _find_positive_cycles(model: DiscountedModel, label: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each component's highest-valued state, if an excursion from it has a positive return.

    With stochastic transitions this decides long before the policy has ceased to stop in every state.
    """
    value_order, best_state_of_label = (np.argsort(values, kind="stable"), np.empty(model.state_count, int))
    best_state_of_label[label[value_order]] = value_order
    anchors = best_state_of_label[label] == np.arange(model.state_count)
    continuing = model.termination_mass == 0
    excursion_model = model.restrict(
        continuing & ~anchors[model.pair_state], stop_states=np.zeros_like(anchors)
    )
    proper_policy = build_proper_policy(excursion_model)
    policy = np.where(
        values > 0, bellman_backups.sweep_greedy(excursion_model.table, values)[1], proper_policy
    )
    excursion_values = solve_policy_values(
        excursion_model, make_policy_proper(excursion_model, policy, proper_policy), np.zeros_like(values)
    )[0]
    threshold = 1e-9 * max(np.abs(excursion_values).max(), np.abs(model.reward).max())
    return anchors & model.to_state_mask(continuing & (model.compute_q_values(excursion_values) > threshold))


def _find_oscillating_states(model: DiscountedModel, values: np.ndarray) -> np.ndarray:
    advantage, magnitude = bellman_backups.compute_advantages(model.table, values, np.zeros_like(values))
    components = find_end_components(
        model, advantage >= -4 * _ZERO_GAIN_TOLERANCE * (magnitude + values[model.pair_state])
    )
    return np.isin(
        components.label, components.label[model.pair_state[components.pairs & (model.reward != 0)]]
    )
