"""The data of a grid world, its cells and the parameters of its dynamics, and the edits of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Literal, Self

import numpy as np

from rlgui.errors import InputError
from rlgui.worlds.finite.world import FiniteWorld

MAX_SIDE = 2_000
MAX_WIND = 9
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

CellType = Literal["floor", "wall", "start", "terminal", "cliff", "teleport"]
GridIndex = tuple | slice | np.ndarray
"""A NumPy index into the map. Rows and columns count from 0, and are never negative."""
ActionProbabilities = tuple[float, ...]
"""The probability of each of `MOVES`."""
_RANGE_TYPES = (slice, EllipsisType)
UNIFORM: ActionProbabilities = (0.25, 0.25, 0.25, 0.25)


@dataclass(frozen=True)
class Cell:
    kind: CellType = "floor"
    reward: float | None = None
    """Received on entry; for a teleport, or a terminal cell with an exit action, on leaving."""
    reward_std: float = 0.0
    slip: float | None = None
    """Overrides the grid's `slip` for moves from this cell."""
    wind: tuple[int, int] = (0, 0)
    """The displacement (down, right) added to every move from this cell."""
    to: tuple[int, int] | None = None
    """The row and column that a teleport leads to."""


FLOOR = Cell()
WALL = Cell("wall")
START = Cell("start")
GOAL = Cell("terminal", 1.0)
PIT = Cell("terminal", -1.0)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GridDefinition(FiniteWorld):
    """The fields and edits of `Grid`, from which its transition table and its document are built."""

    is_editable = True

    cells: np.ndarray
    """Rows × columns of uint16 indices into `legend`."""
    legend: tuple[Cell, ...] = (FLOOR,)
    slip: float = 0.0
    """The probability that a move goes sideways instead, split equally between the two sides."""
    step_reward: float = 0.0
    cell_reward: Literal["replaces", "adds"] = "replaces"
    """Whether a cell's reward replaces `step_reward` or adds to it."""
    bump_reward: float | None = None
    """Replaces `step_reward` when a wall or the edge blocks a move."""
    terminal_reward: Literal["entry", "exit"] = "entry"
    """Whether a terminal cell's reward is received on entry, or by its only action, exit."""
    policy: np.ndarray | None = None
    """Rows × columns of uint16 indices into `policy_legend`, or None if no policy is painted."""
    policy_legend: tuple[ActionProbabilities, ...] = (UNIFORM,)
    """The first is always `UNIFORM`, which unpainted cells follow."""

    @classmethod
    def blank(cls, rows: int, columns: int) -> Self:
        """Create a grid of `rows` × `columns` floor cells."""
        check_grid_size(rows, columns)
        return cls(name="untitled", cells=np.zeros((rows, columns), np.uint16), discount=0.9)

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.cells.shape[1]

    def get_cell(self, row: int, column: int) -> Cell:
        return self.legend[self.cells[row, column]]

    def get_action_probabilities(self, row: int, column: int) -> ActionProbabilities:
        return UNIFORM if self.policy is None else self.policy_legend[self.policy[row, column]]

    def has_same_cells(self, other: GridDefinition) -> bool:
        """Whether the cells and the policy are equal, index for index."""
        return (
            (self.legend, self.policy_legend) == (other.legend, other.policy_legend)
            and np.array_equal(self.cells, other.cells)
            and np.array_equal(np.asarray(self.policy), np.asarray(other.policy))
        )

    def painted(self, where: GridIndex, cell: Cell) -> Self:
        """Return a copy with `cell` at `where`.

        Args:
            where: (row, column), or any NumPy index into the map, such as `np.s_[:, 0]`.
            cell: A `Cell`, such as `WALL`, `START` or `GOAL`.
        """
        return self.map_cells(where, lambda _: cell)

    def map_cells(self, where: GridIndex, transform: Callable[[Cell], Cell]) -> Self:
        """Return a copy with `transform` applied to every cell at `where`."""
        legend, cells, where = list(self.legend), self.cells.copy(), self._validate_index(where)
        new_indices = np.zeros(len(legend), np.uint16)
        for index in np.unique(cells[where]):
            if (cell := transform(legend[index])) not in legend:
                legend.append(cell)
            new_indices[index] = index if cell == legend[index] else legend.index(cell)
        cells[where] = new_indices[cells[where]]
        return replace(self, cells=cells, legend=tuple(legend))

    def with_policy(self, where: GridIndex, weights: ActionProbabilities) -> Self:
        """Return a copy whose policy at `where` takes each of `MOVES` in proportion to its weight."""
        if len(weights) != len(MOVES) or min(weights) < 0 or not 0 < sum(weights) < np.inf:
            raise InputError("A policy needs a weight for up, right, down and left, with one above 0.")
        probabilities = tuple(weight / sum(weights) for weight in weights)
        policy_legend = (
            self.policy_legend
            if probabilities in self.policy_legend
            else (*self.policy_legend, probabilities)
        )
        policy = np.zeros(self.shape, np.uint16) if self.policy is None else self.policy.copy()
        policy[self._validate_index(where)] = policy_legend.index(probabilities)
        return replace(self, policy=policy if policy.any() else None, policy_legend=policy_legend)

    def _validate_index(self, where: GridIndex) -> tuple:
        """Reject negative indices, which NumPy would wrap, and read the list [row, column] as one cell."""
        index = tuple(where) if isinstance(where, tuple | list) else (where,)
        try:
            self.cells[index]
            if not any((np.asarray(part) < 0).any() for part in index if not isinstance(part, _RANGE_TYPES)):
                return index
        except IndexError, TypeError, ValueError:
            pass
        rows, columns = self.shape
        raise InputError(
            f"Cell {where!r:.60} is outside the {rows}×{columns} grid: "
            f"expected a row from 0 to {rows - 1} and a column from 0 to {columns - 1}."
        )

    def resize(self, rows: int, columns: int) -> Self:
        """Return a copy cropped or padded with floor at the bottom and the right."""
        check_grid_size(rows, columns)
        old_rows, old_columns = self.shape
        padding = [(0, max(0, rows - old_rows)), (0, max(0, columns - old_columns))]
        cells = np.pad(self.cells[:rows, :columns], padding)
        policy = None if self.policy is None else np.pad(self.policy[:rows, :columns], padding)
        padded = replace(self, cells=cells, policy=policy)
        return padded.painted(np.s_[old_rows:], FLOOR).painted(np.s_[:, old_columns:], FLOOR)


def check_grid_size(rows: int, columns: int) -> None:
    if not (1 <= rows <= MAX_SIDE and 1 <= columns <= MAX_SIDE):
        raise InputError(
            f"A grid is from 1×1 to {MAX_SIDE:,}×{MAX_SIDE:,}; this one is {rows:,}×{columns:,}."
        )
