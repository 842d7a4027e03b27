"""The transition table of a grid.

A move goes ahead with probability 1 - slip, and to each side with probability slip / 2. The same outcomes are
allocated for every action, and those with probability 0 are then dropped.
"""

from typing import NamedTuple

import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import GridLayout
from rlgui.mdp.state_names import make_cell_names
from rlgui.mdp.transitions import check_transition_count
from rlgui.system_resources import check_memory
from rlgui.worlds.finite.world import MDP
from rlgui.worlds.grid.definition import MOVES, GridDefinition
from rlgui.worlds.grid.transitions import RESTART, build_reward_table, compute_cell_type_mask, compute_moves
from rlgui.worlds.schemas import WorldSchema

_BYTES_PER_OUTCOME = 40


class _Outcomes(NamedTuple):
    offsets: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward_index: np.ndarray
    """An index into `build_reward_table`, which is far smaller than the mean and standard deviation."""


def build_grid_mdp(grid: GridDefinition) -> MDP:
    cells = np.flatnonzero(~compute_cell_type_mask(grid, "wall", "cliff")[grid.cells])
    legend_indices = grid.cells.ravel()[cells]
    start, has_exit_action = _build_start_distribution(grid, legend_indices), grid.terminal_reward == "exit"
    is_terminal = compute_cell_type_mask(grid, "terminal")[legend_indices]
    has_actions = ~is_terminal | has_exit_action
    # The exit action occupies the slot of its state's first move.
    action_mask = ~is_terminal[has_actions, None] | (np.arange(len(MOVES)) == 0)
    pair_offsets = np.append(
        0, np.where(is_terminal, int(has_exit_action), len(MOVES)).cumsum(dtype=np.int64)
    )
    exit_pairs = pair_offsets[:-1][is_terminal & has_actions]
    pair_action = np.tile(np.arange(len(MOVES), dtype=np.int32), len(action_mask))[action_mask.ravel()]
    pair_action[exit_pairs] = len(MOVES)
    policy = None
    if grid.policy is not None:
        policy = np.array(grid.policy_legend, np.float64)[grid.policy.ravel()[cells[has_actions]]][
            action_mask
        ]
        policy[exit_pairs] = 1.0

    outcomes = _expand_restarts(
        _build_outcomes(grid, cells, cells[has_actions], action_mask), np.flatnonzero(start)
    )
    terminated = (~has_actions)[outcomes.next_state]
    terminated[outcomes.offsets[exit_pairs]] = True
    reward_means, reward_stds = build_reward_table(grid)
    actions = MOVES | {"exit": (0, 0)} if has_exit_action else MOVES
    return MDP(
        **WorldSchema.extract_metadata(grid),
        state_names=make_cell_names(cells, grid.shape[1]),
        action_names=tuple(actions),
        start=start,
        pair_offsets=pair_offsets,
        pair_action=pair_action,
        outcome_offsets=outcomes.offsets,
        next_state=outcomes.next_state,
        probability=outcomes.probability,
        reward=reward_means[outcomes.reward_index],
        reward_std=reward_stds[outcomes.reward_index] if reward_stds.any() else np.empty(0),
        terminated=terminated,
        layout=GridLayout(grid.shape, cells, tuple(actions.values())),
        policy=policy,
    )


def _build_outcomes(
    grid: GridDefinition, cells: np.ndarray, origins: np.ndarray, action_mask: np.ndarray
) -> _Outcomes:
    legend_indices = grid.cells.ravel()[origins]
    turns, probabilities = _compute_slip_distributions(grid, legend_indices)
    check_memory("This grid", action_mask.size * len(turns) * _BYTES_PER_OUTCOME, "Use a smaller one.")
    is_possible = (probabilities > 0).take(legend_indices, axis=0)
    selection = (
        slice(None)
        if action_mask.all() and is_possible.all()
        else (action_mask[..., None] & is_possible[:, None]).ravel()
    )
    outcome_counts = np.count_nonzero(probabilities, axis=1)[legend_indices].repeat(len(MOVES))[
        action_mask.ravel()
    ]
    # The direction after slipping, for each outcome of each action.
    directions = ((np.arange(len(MOVES))[:, None] + turns) % len(MOVES)).ravel()
    next_state, reward_index = compute_moves(grid, cells, origins)
    return _Outcomes(
        np.append(0, outcome_counts.cumsum(dtype=np.int64)),
        next_state.take(directions, axis=1).ravel()[selection],
        np.tile(probabilities, len(MOVES)).take(legend_indices, axis=0).ravel()[selection],
        reward_index.take(directions, axis=1).ravel()[selection],
    )


def _compute_slip_distributions(
    grid: GridDefinition, legend_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the quarter turns that can occur in the grid, and their probabilities for each legend entry."""
    slips = np.array([grid.slip if cell.slip is None else cell.slip for cell in grid.legend], np.float64)
    if len(invalid := slips[~((slips >= 0) & (slips <= 1))]):
        raise InputError(f"slip must be from 0 to 1, not {invalid[0]}.")
    slips[compute_cell_type_mask(grid, "teleport", "terminal")] = 0
    probabilities = np.column_stack([1 - slips, slips / 2, slips / 2])
    is_used = probabilities[np.flatnonzero(np.bincount(legend_indices))].any(axis=0)
    return np.array([0, -1, 1])[is_used], probabilities[:, is_used]


def _build_start_distribution(grid: GridDefinition, legend_indices: np.ndarray) -> np.ndarray:
    for cell_types in ("start",), ("floor", "teleport"):
        if (is_start := compute_cell_type_mask(grid, *cell_types)[legend_indices]).any():
            return is_start / is_start.sum()
    raise InputError("The grid has no cell to start on: every cell is a wall, a cliff or terminal.")


def _expand_restarts(outcomes: _Outcomes, start_states: np.ndarray) -> _Outcomes:
    """Split each `RESTART` outcome into one outcome per start state."""
    offsets, next_state, probability, reward_index = outcomes
    restarts = np.flatnonzero(next_state == RESTART)
    next_state[restarts] = start_states[-1]
    if len(start_states) == 1 or not len(restarts):
        return outcomes
    check_transition_count(len(next_state) + len(restarts) * (len(start_states) - 1))
    insertions = np.repeat(restarts, len(start_states) - 1)
    probability[restarts] /= len(start_states)
    return _Outcomes(
        offsets + np.searchsorted(insertions, offsets),
        np.insert(next_state, insertions, np.tile(start_states[:-1], len(restarts))),
        np.insert(probability, insertions, probability[insertions]),
        np.insert(reward_index, insertions, reward_index[insertions]),
    )
