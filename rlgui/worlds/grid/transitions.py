"""The next state and the reward of a move in each direction from each cell of a grid, before slipping."""

import math

import numpy as np

from rlgui.errors import InputError
from rlgui.worlds.grid.definition import MOVES, Cell, GridDefinition

RESTART = -1
"""The next state of a move into a cliff, which returns the agent to a start state."""
_DISPLACEMENTS = np.array(list(MOVES.values()), np.int32)


def compute_cell_type_mask(grid: GridDefinition, *cell_types: str) -> np.ndarray:
    """Return whether each legend entry has one of `cell_types`."""
    return np.array([cell.kind in cell_types for cell in grid.legend])


def compute_moves(
    grid: GridDefinition, cells: np.ndarray, origins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return next states (or `RESTART`) and indices into `build_reward_table`, both of shape (origins, 4).

    Args:
        grid: The grid.
        cells: The flat cell index of every state.
        origins: The flat cell indices of the states that have actions.
    """
    legend_size, legend_indices = len(grid.legend), grid.cells.ravel()[origins]
    # Padding the map with walls lets its edge be handled like any other wall.
    is_wall = np.pad(compute_cell_type_mask(grid, "wall")[grid.cells], 1, constant_values=True).ravel()
    width, sources = grid.shape[1] + 2, _to_padded_indices(grid, origins)
    targets = sources[:, None] + (_DISPLACEMENTS[:, 0] * width + _DISPLACEMENTS[:, 1])
    is_bump = is_wall.take(targets)
    np.copyto(targets, sources[:, None], where=is_bump)

    winds = np.array([cell.wind for cell in grid.legend], np.int32)
    if len(windy := np.flatnonzero(np.count_nonzero(winds, axis=1)[legend_indices])):
        for direction, displacement in enumerate(_DISPLACEMENTS):
            shift = winds[legend_indices[windy]] + displacement
            shifted = _shift_positions(sources[windy], shift, int(displacement[1] != 0), is_wall, width)
            targets[windy, direction] = shifted
            is_bump[windy, direction] = (shifted == sources[windy]) & shift.any(axis=1)

    # The reward table's order: entering each legend entry, leaving each, staying in the cell, bumping.
    reward_index = np.pad(grid.cells, 1).astype(np.int32).take(targets)
    np.copyto(reward_index, 2 * legend_size, where=targets == sources[:, None])
    reward_index += is_bump
    exits = np.flatnonzero(compute_cell_type_mask(grid, "teleport", "terminal")[legend_indices])
    reward_index[exits] = legend_size + legend_indices[exits, None].astype(np.int32)
    targets[exits] = _to_padded_indices(grid, _resolve_teleports(grid, origins[exits]))[:, None]

    cell_state = np.full(len(is_wall), RESTART, np.int32)
    cell_state[_to_padded_indices(grid, cells)] = np.arange(len(cells))
    return cell_state.take(targets), reward_index.astype(np.min_scalar_type(2 * legend_size + 1))


def _to_padded_indices(grid: GridDefinition, cells: np.ndarray) -> np.ndarray:
    columns = grid.shape[1]
    return (cells + 2 * (cells // columns) + columns + 3).astype(np.int32)


def _shift_positions(
    positions: np.ndarray, shift: np.ndarray, first_axis: int, is_wall: np.ndarray, width: int
) -> np.ndarray:
    """Move `positions` by `shift`, along `first_axis` and then the other axis, stopping at walls."""
    for axis in first_axis, 1 - first_axis:
        stride, distance = np.sign(shift[:, axis]) * (width, 1)[axis], abs(shift[:, axis])
        for step in range(int(distance.max())):
            positions = np.where(
                (step < distance) & ~is_wall[positions + stride], positions + stride, positions
            )
    return positions


def _get_teleport_target(grid: GridDefinition, cell: Cell) -> Cell | None:
    if cell.to is None or not all(0 <= index < size for index, size in zip(cell.to, grid.shape, strict=True)):
        return None
    return None if (target := grid.get_cell(*cell.to)).kind == "wall" else target


def _resolve_teleports(grid: GridDefinition, cells: np.ndarray) -> np.ndarray:
    """Replace each teleport in `cells` by its destination. A terminal cell maps to itself."""
    columns, legend_indices = grid.shape[1], grid.cells.ravel()[cells]
    targets = [
        c.to[0] * columns + c.to[1] if c.to and _get_teleport_target(grid, c) else -1 for c in grid.legend
    ]
    destinations = np.where(
        compute_cell_type_mask(grid, "teleport")[legend_indices], np.array(targets)[legend_indices], cells
    )
    if (destinations < 0).any():
        row, column = divmod(int(cells[destinations.argmin()]), columns)
        raise InputError(f"The teleport at {row},{column} leads into a wall or off the map.")
    return destinations


def build_reward_table(grid: GridDefinition) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of every possible step reward."""
    bump_reward = grid.step_reward if grid.bump_reward is None else grid.bump_reward
    entry_rewards = [
        _sum_rewards(grid, [cell] if _is_rewarded_on_entry(grid, cell) else []) for cell in grid.legend
    ]
    exit_rewards = [_compute_exit_reward(grid, cell) for cell in grid.legend]
    table = np.array([*entry_rewards, *exit_rewards, (grid.step_reward, 0.0), (bump_reward, 0.0)], np.float64)
    if not np.isfinite(table).all():
        raise InputError("Every reward in a grid must be a finite number.")
    return table[:, 0], table[:, 1]


def _is_rewarded_on_entry(grid: GridDefinition, cell: Cell) -> bool:
    return cell.kind != "teleport" and (cell.kind != "terminal" or grid.terminal_reward == "entry")


def _compute_exit_reward(grid: GridDefinition, cell: Cell) -> tuple[float, float]:
    if cell.kind == "terminal":
        return cell.reward or 0.0, cell.reward_std
    target = _get_teleport_target(grid, cell)
    return _sum_rewards(grid, [cell, target] if target and _is_rewarded_on_entry(grid, target) else [cell])


def _sum_rewards(grid: GridDefinition, cells: list[Cell]) -> tuple[float, float]:
    """Return the mean and the standard deviation of a step that collects the rewards of `cells`."""
    rewards = [cell.reward for cell in cells if cell.reward is not None]
    step_reward = grid.step_reward if grid.cell_reward == "adds" or not rewards else 0.0
    return step_reward + sum(rewards), math.hypot(*(cell.reward_std for cell in cells))
