"""Graph analysis of an MDP: end components, reachability and almost-sure reachability.

An *end component* is a strongly connected set of states and pairs that a policy can stay in forever (de
Alfaro, 1997). Sets of states and of pairs are boolean masks.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from rlgui.jit import jit
from rlgui.mdp.solver.discounted_model import DiscountedModel, SparseTransitionArrays


class EndComponents(NamedTuple):
    pairs: np.ndarray
    """The mask of pairs that belong to a maximal end component."""
    label: np.ndarray
    """Per state: the index of its component. A state outside all components has an index of its own."""


def find_end_components(model: DiscountedModel, allowed: np.ndarray) -> EndComponents:
    """Return the maximal end components that consist of `allowed` pairs."""
    inside, label = allowed & (model.termination_mass == 0), np.arange(model.state_count, dtype=np.int32)
    while inside.any():
        _prune_dead_ends(model.table, model.predecessors, model.pair_state, inside)
        offsets, successors = _build_successors(model.table, inside)
        graph = csr_array((np.ones(len(successors)), successors, offsets), (model.state_count,) * 2)
        label = connected_components(graph, connection="strong")[1]
        crossing = inside & _find_crossing_pairs(model.table, model.pair_state, label)
        if not crossing.any():
            break
        inside &= ~crossing
    return EndComponents(inside, label)


def find_reaching_states(model: DiscountedModel, allowed: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the mask of states that have a path of `allowed` pairs to the mask `targets`."""
    return np.isfinite(_compute_distances(model.predecessors, model.pair_state, allowed, targets))


def _find_terminating_states(model: DiscountedModel, allowed: np.ndarray) -> np.ndarray:
    """Return the states that are terminal or have an `allowed` pair with positive termination mass."""
    return model.to_state_mask(allowed & (model.termination_mass > 0)) | (
        np.diff(model.table.pair_offsets) == 0
    )


def find_proper_states(
    model: DiscountedModel, policy: np.ndarray, targets: np.ndarray | bool = False
) -> np.ndarray:
    """Return the mask of states from which the deterministic `policy` can terminate or reach `targets`."""
    pairs = model.to_pair_mask(policy)
    return find_reaching_states(model, pairs, _find_terminating_states(model, pairs) | targets)


def compute_progress_probabilities(
    model: DiscountedModel, allowed: np.ndarray, targets: np.ndarray | bool = False
) -> np.ndarray:
    """Return each pair's probability of getting closer, over `allowed` pairs, to termination or `targets`."""
    targets = _find_terminating_states(model, allowed) | targets
    distance = _compute_distances(model.predecessors, model.pair_state, allowed, targets)
    return _sum_progress_probabilities(model.table, distance)


def find_almost_sure_states(
    model: DiscountedModel, allowed: np.ndarray, components: EndComponents, target_states: np.ndarray
) -> np.ndarray:
    """Return the states from which `allowed` pairs terminate or reach `target_states` with probability 1.

    `components` are the end components of those pairs. With each collapsed to one state no policy can
    cycle, so a state fails only if every exit from its component can reach a failing state.
    """
    exits = allowed & ~components.pairs
    exit_counts = np.bincount(components.label[model.pair_state[exits]], minlength=model.state_count)
    exit_counts[components.label[target_states | (np.diff(model.table.pair_offsets) == 0)]] = (
        model.pair_count + 1
    )
    members = np.argsort(components.label, kind="stable")
    member_offsets = np.append(0, np.bincount(components.label, minlength=model.state_count).cumsum())
    _propagate_failure(
        model.predecessors, components.label[model.pair_state], (member_offsets, members), exits, exit_counts
    )
    return exit_counts[components.label] > 0


@jit
def _sum_progress_probabilities(table: SparseTransitionArrays, distance: np.ndarray) -> np.ndarray:
    """Return each pair's probability of terminating or of moving to a state at a smaller `distance`."""
    probability = table.termination_mass.copy()
    for state in range(len(distance)):
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            for transition in range(table.transition_offsets[pair], table.transition_offsets[pair + 1]):
                if distance[table.next_state[transition]] < distance[state]:
                    probability[pair] += table.weight[transition]
    return probability


@jit
def _find_crossing_pairs(
    table: SparseTransitionArrays, pair_state: np.ndarray, label: np.ndarray
) -> np.ndarray:
    crossing = np.zeros(len(pair_state), np.bool_)
    for pair, state in enumerate(pair_state):
        for transition in range(table.transition_offsets[pair], table.transition_offsets[pair + 1]):
            crossing[pair] |= label[table.next_state[transition]] != label[state]
    return crossing


@jit
def _build_successors(table: SparseTransitionArrays, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    state_count = len(table.pair_offsets) - 1
    offsets, successors = np.zeros(state_count + 1, np.int32), np.empty(len(table.next_state), np.int32)
    last_source, count = np.full(state_count, -1), 0
    for state in range(state_count):
        for pair in range(table.pair_offsets[state], table.pair_offsets[state + 1]):
            for transition in range(table.transition_offsets[pair], table.transition_offsets[pair + 1]):
                if pairs[pair] and last_source[table.next_state[transition]] != state:
                    successors[count], last_source[table.next_state[transition]] = (
                        table.next_state[transition],
                        state,
                    )
                    count += 1
        offsets[state + 1] = count
    return offsets, successors[:count]


@jit
def _prune_dead_ends(
    table: SparseTransitionArrays, predecessors: tuple, pair_state: np.ndarray, inside: np.ndarray
) -> None:
    """Remove from `inside` every pair that can enter a state without exits, transitively, in one pass."""
    offsets, predecessor_pairs = predecessors
    state_count = len(offsets) - 1
    exits, exit_counts = (
        inside & _find_crossing_pairs(table, pair_state, np.arange(state_count).astype(np.int32)),
        np.zeros(state_count, np.int64),
    )
    for pair, state in enumerate(pair_state):
        exit_counts[state] += exits[pair]
    dead_ends = list(np.flatnonzero(exit_counts == 0))
    while dead_ends:
        state = dead_ends.pop()
        for pair in predecessor_pairs[offsets[state] : offsets[state + 1]]:
            if exits[pair]:
                exits[pair] = inside[pair] = False
                exit_counts[pair_state[pair]] -= 1
                if exit_counts[pair_state[pair]] == 0:
                    dead_ends.append(pair_state[pair])


@jit
def _compute_distances(
    predecessors: tuple, pair_state: np.ndarray, allowed: np.ndarray, target_states: np.ndarray
) -> np.ndarray:
    """Return each state's breadth-first distance to `target_states` over `allowed` pairs, or inf."""
    offsets, predecessor_pairs = predecessors
    distance, queue, head = np.where(target_states, 0.0, np.inf), list(np.flatnonzero(target_states)), 0
    while head < len(queue):
        state = queue[head]
        head += 1
        for pair in predecessor_pairs[offsets[state] : offsets[state + 1]]:
            if allowed[pair] and distance[pair_state[pair]] == np.inf:
                distance[pair_state[pair]] = distance[state] + 1
                queue.append(pair_state[pair])
    return distance


@jit
def _propagate_failure(
    predecessors: tuple, pair_label: np.ndarray, groups: tuple, exits: np.ndarray, exit_counts: np.ndarray
) -> None:
    (offsets, predecessor_pairs), (member_offsets, members) = predecessors, groups
    failed = list(np.flatnonzero(exit_counts == 0))
    while failed:
        label = failed.pop()
        for state in members[member_offsets[label] : member_offsets[label + 1]]:
            for pair in predecessor_pairs[offsets[state] : offsets[state + 1]]:
                if exits[pair]:
                    exits[pair] = False
                    exit_counts[pair_label[pair]] -= 1
                    if exit_counts[pair_label[pair]] == 0:
                        failed.append(pair_label[pair])
