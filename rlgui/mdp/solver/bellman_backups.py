"""Compiled Bellman backups: V(s) ← max over a of r(s, a) + γ Σ p(s' | s, a) V(s').

A *chain* is a table with exactly one pair per state: the Markov chain of a deterministic policy.
"""

import numpy as np

from rlgui.jit import jit
from rlgui.mdp.solver.discounted_model import DiscountedModel, SparseTransitionArrays

UNSIGNED_ONE = np.uint32(1)  # adding a plain 1 would make an index signed


@jit(inline="always")
def backup_pair(table: SparseTransitionArrays, pair: int, values: np.ndarray) -> float:
    """Return the Q-value of `pair` under `values`."""
    q = table.reward[pair]
    for transition in range(table.transition_offsets[pair], table.transition_offsets[pair + UNSIGNED_ONE]):
        q += table.weight[transition] * values[table.next_state[transition]]
    return q


@jit
def sweep_greedy(table: SparseTransitionArrays, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values after one synchronous sweep, and the greedy pair of each state (-1 for none)."""
    new_values, policy = np.zeros(len(values)), np.full(len(values), -1)
    for state in range(len(values)):
        best_q, best_pair = -np.inf, np.int64(-1)
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            q = backup_pair(table, pair, values)
            best_pair = np.int64(pair) if q > best_q else best_pair
            best_q = max(best_q, q)
        if best_pair >= 0:
            new_values[state], policy[state] = best_q, best_pair
    return new_values, policy


@jit
def sweep_q_values(
    table: SparseTransitionArrays,
    pairs: np.ndarray,
    values: np.ndarray,
    new_values: np.ndarray,
    q_values: np.ndarray,
) -> float:
    """Back up `q_values` for the mask `pairs`, write max Q to `new_values`, and return the residual."""
    residual = 0.0
    for state in range(len(values)):
        best_q = -np.inf
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            if pairs[pair]:
                q = backup_pair(table, pair, values)
                residual, best_q = max(residual, abs(q - q_values[pair])), max(best_q, q)
                q_values[pair] = q
        best_q = best_q if best_q > -np.inf else 0.0
        residual, new_values[state] = max(residual, abs(best_q - values[state])), best_q
    return residual


@jit
def allocate_chain(table: SparseTransitionArrays) -> SparseTransitionArrays:
    """Allocate a chain in which each state has capacity for the transitions of any of its pairs."""
    state_count = len(table.pair_offsets) - 1
    transition_offsets = np.zeros(state_count + 1, np.uint32)
    for state in range(state_count):
        capacity = np.uint64(0)
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            capacity = max(
                capacity, table.transition_offsets[pair + UNSIGNED_ONE] - table.transition_offsets[pair]
            )
        transition_offsets[state + 1] = transition_offsets[state] + capacity
    next_state, weight = np.zeros(transition_offsets[-1], np.uint32), np.zeros(transition_offsets[-1])
    pair_offsets = np.arange(state_count + 1).astype(np.uint32)
    return SparseTransitionArrays(
        pair_offsets, transition_offsets, next_state, weight, np.zeros(state_count), np.ones(state_count)
    )


@jit
def update_greedy_policy(
    table: SparseTransitionArrays,
    values: np.ndarray,
    states: np.ndarray,
    policy: np.ndarray,
    action_gap: np.ndarray,
    chain: SparseTransitionArrays,
) -> int:
    """Make `policy` and its `chain` greedy in `states`, and return the number of changed states.

    `action_gap` receives the difference between the best and the second-best Q-value of each state.
    """
    change_count, is_zero = 0, not values.any()
    for state in states:
        best_q, second_q, best_pair = -np.inf, -np.inf, np.int64(-1)
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            q = table.reward[pair] if is_zero else backup_pair(table, pair, values)
            best_pair = np.int64(pair) if q > best_q else best_pair
            best_q, second_q = max(best_q, q), max(second_q, min(best_q, q))
        action_gap[state] = best_q - second_q
        if best_pair != policy[state]:
            change_count += 1
            policy[state], chain.reward[state], chain.termination_mass[state] = (
                best_pair,
                table.reward[best_pair],
                table.termination_mass[best_pair],
            )
            slot = np.uint64(chain.transition_offsets[state])
            for transition in range(
                table.transition_offsets[best_pair], table.transition_offsets[best_pair + 1]
            ):
                chain.next_state[slot], chain.weight[slot] = (
                    table.next_state[transition],
                    table.weight[transition],
                )
                slot += UNSIGNED_ONE
            for unused in range(slot, np.uint64(chain.transition_offsets[state + 1])):
                chain.weight[unused] = 0.0
    return change_count


@jit
def build_policy_chain(table: SparseTransitionArrays, policy: np.ndarray) -> SparseTransitionArrays:
    """Return the chain of `policy`. A state whose pair is -1 terminates with reward 0."""
    state_count = len(policy)
    transition_offsets, reward, termination_mass = (
        np.zeros(state_count + 1, np.uint32),
        np.zeros(state_count),
        np.ones(state_count),
    )
    for state, pair in enumerate(policy):
        transition_offsets[state + 1] = transition_offsets[state]
        if pair >= 0:
            transition_offsets[state + 1] += (
                table.transition_offsets[pair + 1] - table.transition_offsets[pair]
            )
            reward[state], termination_mass[state] = table.reward[pair], table.termination_mass[pair]
    next_state, weight = np.empty(transition_offsets[-1], np.uint32), np.empty(transition_offsets[-1])
    for state, pair in enumerate(policy):
        source = np.uint64(table.transition_offsets[max(pair, 0)])
        for transition in range(transition_offsets[state], transition_offsets[state + 1]):
            next_state[transition], weight[transition] = table.next_state[source], table.weight[source]
            source += UNSIGNED_ONE
    return SparseTransitionArrays(
        np.arange(state_count + 1).astype(np.uint32),
        transition_offsets,
        next_state,
        weight,
        reward,
        termination_mass,
    )


@jit
def sweep_chain(
    chain: SparseTransitionArrays, values: np.ndarray, new_values: np.ndarray
) -> tuple[float, float]:
    """Run one synchronous sweep of `chain`, and return the minimum and maximum change in value."""
    min_change, max_change = np.inf, -np.inf
    for state in range(np.uint32(len(values))):
        value = new_values[state] = backup_pair(chain, state, values)
        min_change, max_change = (
            min(min_change, value - values[state]),
            max(max_change, value - values[state]),
        )
    return min_change, max_change


@jit
def sweep_relative_values(
    chain: SparseTransitionArrays, values: np.ndarray, gain: float
) -> tuple[float, float]:
    """Run one Gauss-Seidel sweep with `gain` subtracted, and return the mean and span of the changes."""
    min_change, max_change, total = np.inf, -np.inf, 0.0
    for state in range(np.uint32(len(values))):
        value = backup_pair(chain, state, values) - gain
        change, values[state] = value - values[state], value
        min_change, max_change, total = min(min_change, change), max(max_change, change), total + change
    return total / len(values), max_change - min_change


@jit
def eliminate_self_loops(table: SparseTransitionArrays) -> SparseTransitionArrays:
    """Return a table with the same solution, in which each action repeats until it leaves its state."""
    transition_offsets, reward, termination_mass = (
        np.zeros_like(table.transition_offsets),
        table.reward.copy(),
        table.termination_mass.copy(),
    )
    next_state, weight = np.empty_like(table.next_state), np.empty_like(table.weight)
    count = np.uint64(0)
    for state in range(len(table.pair_offsets) - 1):
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            start, exit_mass, has_self_loop = count, termination_mass[pair], False
            for transition in range(
                table.transition_offsets[pair], table.transition_offsets[pair + UNSIGNED_ONE]
            ):
                if table.next_state[transition] == state:
                    has_self_loop = True
                else:
                    next_state[count], weight[count] = table.next_state[transition], table.weight[transition]
                    exit_mass += weight[count]
                    count += UNSIGNED_ONE
            transition_offsets[pair + UNSIGNED_ONE] = count
            if exit_mass == 0:
                reward[pair] = -np.inf
            elif has_self_loop:
                reward[pair] /= exit_mass
                termination_mass[pair] /= exit_mass
                for transition in range(start, count):
                    weight[transition] /= exit_mass
    return SparseTransitionArrays(
        table.pair_offsets, transition_offsets, next_state[:count], weight[:count], reward, termination_mass
    )


@jit
def compute_advantages(
    table: SparseTransitionArrays, values: np.ndarray, remainder: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Q - V per pair for V = `values` + `remainder`, and the magnitude of the summed terms.

    Summing value differences avoids the cancellation that Q - V suffers when the values are large.
    """
    advantage, magnitude = np.empty(len(table.reward)), np.empty(len(table.reward))
    for state in range(len(values)):
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            terminated_value = table.termination_mass[pair] * (values[state] + remainder[state])
            total, term_magnitude = (
                table.reward[pair] - terminated_value,
                abs(table.reward[pair]) + abs(terminated_value),
            )
            for transition in range(
                table.transition_offsets[pair], table.transition_offsets[pair + UNSIGNED_ONE]
            ):
                next_state = table.next_state[transition]
                difference = (values[next_state] - values[state]) + (remainder[next_state] - remainder[state])
                total += table.weight[transition] * difference
                term_magnitude += table.weight[transition] * abs(difference)
            advantage[pair], magnitude[pair] = total, term_magnitude
    return advantage, magnitude


@jit
def find_greedy_pairs(pair_offsets: np.ndarray, scores: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Return the mask of pairs whose finite score is their state's maximum, within a per-pair `tolerance`."""
    greedy_mask = np.zeros(len(scores), np.bool_)
    for state in range(len(pair_offsets) - 1):
        threshold = -np.inf
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            if np.isfinite(scores[pair]):
                threshold = max(threshold, scores[pair] - tolerance[pair])
        for pair in range(pair_offsets[state], pair_offsets[state + 1]):
            greedy_mask[pair] = np.isfinite(scores[pair]) and scores[pair] + tolerance[pair] >= threshold
    return greedy_mask


@jit
def estimate_value_magnitudes(chain: SparseTransitionArrays, values: np.ndarray) -> np.ndarray:
    """Estimate the magnitude of the terms behind each value, which sets its rounding error."""
    magnitude = np.maximum(np.abs(values), np.abs(chain.reward))
    for iteration in range(4):
        for index in range(len(values)):
            state = len(values) - 1 - index if iteration % 2 else index
            inherited = 0.0
            for transition in range(chain.transition_offsets[state], chain.transition_offsets[state + 1]):
                inherited += chain.weight[transition] * magnitude[chain.next_state[transition]]
            magnitude[state] = max(magnitude[state], inherited)
    return magnitude


@jit
def apply_gauss_seidel(chain: SparseTransitionArrays, rewards: np.ndarray) -> np.ndarray:
    """Approximate the values of `rewards` on `chain` by one symmetric Gauss-Seidel iteration from zero."""
    values = np.zeros(len(rewards))
    for is_reversed in (False, True):
        for index in range(len(values)):
            state = len(values) - 1 - index if is_reversed else index
            total = rewards[state]
            for transition in range(chain.transition_offsets[state], chain.transition_offsets[state + 1]):
                total += chain.weight[transition] * values[chain.next_state[transition]]
            values[state] = total
    return values


def select_best_pairs(model: DiscountedModel, scores: np.ndarray) -> np.ndarray:
    """Return each state's first pair with the highest finite score, or -1."""
    return model.select_first_pairs(
        find_greedy_pairs(model.table.pair_offsets, scores, np.zeros_like(scores))
    )
