"""Sweeps of the Bellman optimality backup, over a sparse table or a faster dense stencil."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from rlgui.jit import jit
from rlgui.mdp.solver.bellman_backups import UNSIGNED_ONE, backup_pair
from rlgui.mdp.solver.discounted_model import EPSILON, SparseTransitionArrays

_STENCIL_ACTIONS, _STENCIL_NEIGHBORS = 4, 5
_BAND_LAYERS, _BAND_BACKUPS_PER_CALL, _MAX_STALLED_SWEEPS = 48, 500_000, 100


class Stencil(NamedTuple):
    """Dense blocks for states with few actions and neighbors. Consecutive equal states share a block."""

    neighbors: np.ndarray
    block_offsets: np.ndarray
    blocks: np.ndarray
    """Flattened blocks with a column per action: a row of weights per neighbor, then a row of rewards."""


def build_sweep_table(table: SparseTransitionArrays) -> SparseTransitionArrays | Stencil:
    """Return a stencil if every state fits one, as in a grid, and otherwise `table`."""
    return _build_stencil(table) or table


@jit
def _build_stencil(table: SparseTransitionArrays) -> Stencil | None:
    state_count, block_count = len(table.pair_offsets) - 1, 0
    neighbors, block_offsets = (
        np.empty((state_count, _STENCIL_NEIGHBORS), np.uint32),
        np.empty(state_count, np.uint32),
    )
    blocks = np.empty((state_count, (_STENCIL_NEIGHBORS + 1) * _STENCIL_ACTIONS))
    for state in range(state_count):
        first_pair, neighbor_count = np.int64(table.pair_offsets[state]), 0
        action_count = np.int64(table.pair_offsets[state + 1]) - first_pair
        if action_count > _STENCIL_ACTIONS:
            return None
        neighbors[state], blocks[block_count] = state, 0.0
        for action in range(_STENCIL_ACTIONS if action_count else 0):
            reward = table.reward[first_pair + action] if action < action_count else -np.inf
            blocks[block_count, _STENCIL_NEIGHBORS * _STENCIL_ACTIONS + action] = reward
        for action in range(action_count):
            for transition in range(
                table.transition_offsets[first_pair + action],
                table.transition_offsets[first_pair + action + 1],
            ):
                slot = 0
                while slot < neighbor_count and neighbors[state, slot] != table.next_state[transition]:
                    slot += 1
                if slot == _STENCIL_NEIGHBORS:
                    return None
                neighbors[state, slot], neighbor_count = (
                    table.next_state[transition],
                    max(neighbor_count, slot + 1),
                )
                blocks[block_count, slot * _STENCIL_ACTIONS + action] += table.weight[transition]
        is_new_block = block_count == 0
        for entry in range(blocks.shape[1]):
            is_new_block |= blocks[block_count, entry] != blocks[block_count - 1, entry]
        block_count += is_new_block
        block_offsets[state] = (block_count - 1) * blocks.shape[1]
    return Stencil(neighbors.ravel(), block_offsets, blocks[:block_count].copy().ravel())


def _backup_sparse_state(table: Any, state: Any, values: Any) -> float:
    start, stop = table.pair_offsets[state], table.pair_offsets[state + UNSIGNED_ONE]
    value = -np.inf if stop > start else 0.0
    for pair in range(start, stop):
        value = max(value, backup_pair(table, pair, values))
    return value


def _backup_stencil_state(table: Any, state: Any, values: Any) -> float:
    index, blocks, start = np.uint64, table.blocks, table.block_offsets[state]
    row = start + index(_STENCIL_NEIGHBORS * _STENCIL_ACTIONS)
    a, b, c, d = blocks[row], blocks[row + index(1)], blocks[row + index(2)], blocks[row + index(3)]
    for slot in range(_STENCIL_NEIGHBORS):
        value = values[table.neighbors[state * index(_STENCIL_NEIGHBORS) + index(slot)]]
        row = start + index(slot * _STENCIL_ACTIONS)
        a += blocks[row] * value
        b += blocks[row + index(1)] * value
        c += blocks[row + index(2)] * value
        d += blocks[row + index(3)] * value
    return max(max(a, b), max(c, d))


def _backup_state(table: Any, state: Any, values: Any) -> float:
    raise TypeError("_backup_state is only callable from a compiled kernel.")


@overload(_backup_state, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _select_backup_implementation(table: Any, state: Any, values: Any) -> Callable:
    return _backup_stencil_state if table.instance_class is Stencil else _backup_sparse_state


@jit
def sweep(table: SparseTransitionArrays | Stencil, values: np.ndarray, new_values: np.ndarray) -> float:
    """Back up every state and return the residual. The sweep is Gauss-Seidel if `new_values` is `values`."""
    residual = 0.0
    for state in range(np.uint32(len(values))):
        value = _backup_state(table, state, values)
        residual = max(residual, abs(value - values[state]))
        new_values[state] = value
    return residual


@jit(fastmath={"contract"})
def sweep_stale_states(
    table: SparseTransitionArrays | Stencil,
    predecessors: tuple,
    order: np.ndarray,
    values: np.ndarray,
    stale: np.ndarray,
    min_change: float,
) -> float:
    """Back up the `stale` states in place, mark the predecessors of changed ones, and return the residual.

    A change within rounding error or below `min_change` is skipped, so the residual reaches exactly 0.
    """
    predecessor_offsets, predecessor_states = predecessors
    residual = 0.0
    for state in order:
        if not stale[state]:
            continue
        stale[state] = False
        value = _backup_state(table, state, values)
        change = abs(value - values[state])
        if change > 4 * EPSILON * abs(value) + min_change:
            values[state], residual = value, max(residual, change)
            for index in range(predecessor_offsets[state], predecessor_offsets[state + UNSIGNED_ONE]):
                stale[predecessor_states[index]] = True
    return residual


@jit
def build_distance_layers(predecessors: tuple, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the states by breadth-first distance to the mask `sources`, as (offsets, states)."""
    predecessor_offsets, predecessor_states = predecessors
    visited, order, offsets = sources.copy(), np.empty(len(sources), np.uint32), [0]
    count = sources.sum()
    order[:count] = np.flatnonzero(sources)
    while offsets[-1] < count:
        offsets.append(count)
        for state in order[offsets[-2] : offsets[-1]]:
            for index in range(predecessor_offsets[state], predecessor_offsets[state + UNSIGNED_ONE]):
                if not visited[predecessor_states[index]]:
                    visited[predecessor_states[index]], order[count] = True, predecessor_states[index]
                    count += 1
    return np.array(offsets), order[:count]


@jit
def sweep_band(
    table: SparseTransitionArrays | Stencil,
    predecessors: tuple,
    layers: tuple,
    inner_layer: int,
    values: np.ndarray,
    stale: np.ndarray,
    min_change: float,
) -> tuple[int, float]:
    """Sweep a band of `layers` for a bounded time, moving it outward as its inner layer converges.

    Return the new inner layer, or -1 if the band has stalled, and the residual.
    """
    offsets, order = layers
    layer_count, residual, backup_count, furthest_layer, stalled_sweeps = (
        len(offsets) - 1,
        0.0,
        0,
        inner_layer,
        0,
    )
    while inner_layer < layer_count and (backup_count < _BAND_BACKUPS_PER_CALL or stalled_sweeps):
        band = order[offsets[inner_layer] : offsets[min(inner_layer + _BAND_LAYERS, layer_count)]]
        residual = max(residual, sweep_stale_states(table, predecessors, band, values, stale, min_change))
        backup_count += len(band)
        inner_layer = max(inner_layer - 1, 0)
        while (
            inner_layer < layer_count
            and not stale[order[offsets[inner_layer] : offsets[inner_layer + 1]]].any()
        ):
            inner_layer += 1
        furthest_layer, stalled_sweeps = (
            max(furthest_layer, inner_layer),
            0 if inner_layer > furthest_layer else stalled_sweeps + 1,
        )
        if stalled_sweeps > _MAX_STALLED_SWEEPS:
            return -1, residual
    return inner_layer, residual


@jit
def build_predecessors(table: SparseTransitionArrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the states that have a transition to each state, as (offsets, states)."""
    state_count = len(table.pair_offsets) - 1
    offsets, predecessors = np.zeros(state_count + 2, np.uint32), np.empty(0, np.uint32)
    for is_filling in (False, True):
        last_predecessor = np.full(state_count, -1, np.int32)
        for state in range(state_count):
            pairs = table.pair_offsets[state], table.pair_offsets[state + 1]
            for transition in range(table.transition_offsets[pairs[0]], table.transition_offsets[pairs[1]]):
                next_state = table.next_state[transition]
                if last_predecessor[next_state] != state:
                    last_predecessor[next_state] = state
                    if is_filling:
                        predecessors[offsets[next_state + 1]] = state
                    offsets[next_state + 2 - is_filling] += 1
        if not is_filling:
            offsets = offsets.cumsum().astype(np.uint32)
            predecessors = np.empty(offsets[-1], np.uint32)
    return offsets[:-1], predecessors
