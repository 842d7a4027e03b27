"""The grid editor's tools and brush shapes. To add a tool, add a row to `TOOLS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rlgui.gui.views.grid_annotations import CellIndex
from rlgui.worlds.grid import FLOOR, MOVES, START, UNIFORM, WALL, Cell, Grid, GridIndex

Options = Mapping[str, Any]


class BrushStroke(NamedTuple):
    cells: GridIndex
    options: Options
    pointer: CellIndex


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    key: str
    icon_name: str
    color: str
    tooltip: str
    paint: Callable[[Grid, BrushStroke], Grid] | None
    options: Options = field(default_factory=dict)
    """The default of each option that the tool uses."""
    uses_shape: bool = True
    """Whether the brush, rectangle or fill shape applies; otherwise only the pressed cell is painted."""


def _replace_cells(cell: Cell, grid: Grid, stroke: BrushStroke) -> Grid:
    return grid.painted(stroke.cells, replace(cell, **stroke.options))


def _merge_cells(attributes: Options, grid: Grid, stroke: BrushStroke) -> Grid:
    """Set `attributes` and keep the rest, since a start, a reward, wind and slip can share a cell."""
    return grid.map_cells(
        stroke.cells, lambda cell: replace(cell if _is_open(cell) else FLOOR, **attributes, **stroke.options)
    )


def _update_open_cells(grid: Grid, index: GridIndex, **attributes: Any) -> Grid:
    return grid.map_cells(index, lambda cell: replace(cell, **attributes) if _is_open(cell) else cell)


def _is_open(cell: Cell) -> bool:
    return cell.kind in ("floor", "start")


def _paint_wind(grid: Grid, stroke: BrushStroke) -> Grid:
    wind = tuple(step * stroke.options["strength"] for step in MOVES[stroke.options["direction"]])
    return _update_open_cells(grid, stroke.cells, wind=wind)


def _paint_slip(grid: Grid, stroke: BrushStroke) -> Grid:
    return _update_open_cells(grid, stroke.cells, slip=stroke.options["slip"])


def _paint_teleport(grid: Grid, stroke: BrushStroke) -> Grid:
    return _replace_cells(Cell("teleport", to=stroke.pointer), grid, stroke)


def _paint_policy(grid: Grid, stroke: BrushStroke) -> Grid:
    action = stroke.options["action"]
    weights = tuple(stroke.options[move] if action == "mixed" else float(action == move) for move in MOVES)
    return grid.with_policy(stroke.cells, weights if any(weights) else UNIFORM)


def _build_reward_options(reward: float) -> Options:
    return {"reward": reward, "reward_std": 0.0}


_paint_terminal = partial(_replace_cells, Cell("terminal"))
_paint_cliff = partial(_replace_cells, Cell("cliff"))
_paint_start, _paint_reward = partial(_merge_cells, {"kind": START.kind}), partial(_merge_cells, {})
_WIND_OPTIONS = {"direction": "up", "strength": 1}
_POLICY_OPTIONS = {"action": "right", "up": 1.0, "right": 1.0, "down": 0.0, "left": 0.0}

INSPECT = Tool(
    "Inspect", "I", "magnify", "text", "Click a state to see its Bellman backup", None, uses_shape=False
)
POLICY = Tool(
    "Policy", "P", "arrow-decision", "text", "The policy to evaluate", _paint_policy, _POLICY_OPTIONS
)
TOOLS = [
    Tool("Wall", "1", "wall", "muted", "A cell that cannot be entered", partial(_replace_cells, WALL)),
    Tool("Start", "2", "map-marker", "accent", "A start state", _paint_start),
    Tool(
        "Goal",
        "3",
        "flag",
        "goal",
        "Terminal, with reward",
        _paint_terminal,
        _build_reward_options(1.0),
    ),
    Tool(
        "Pit",
        "4",
        "skull",
        "pit",
        "Terminal, with penalty",
        _paint_terminal,
        _build_reward_options(-1.0),
    ),
    Tool("Reward", "5", "star", "text", "Reward on every entry", _paint_reward, _build_reward_options(-0.5)),
    Tool(
        "Cliff",
        "6",
        "slope-downhill",
        "pit",
        "Penalty and restart",
        _paint_cliff,
        _build_reward_options(-100.0),
    ),
    Tool(
        "Teleport",
        "7",
        "transfer",
        "text",
        "Drag to the destination",
        _paint_teleport,
        _build_reward_options(0.0),
        uses_shape=False,
    ),
    Tool("Wind", "8", "weather-windy", "text", "Shifts each move", _paint_wind, _WIND_OPTIONS),
    Tool("Slip", "9", "snowflake", "text", "Slip probability of the cell", _paint_slip, {"slip": 0.5}),
    POLICY,
    Tool("Erase", "E", "eraser", "text", "Reset to floor", partial(_replace_cells, FLOOR)),
    INSPECT,
]


def get_line_indices(start: CellIndex, end: CellIndex) -> tuple[np.ndarray, ...]:
    """Return a NumPy index of the cells from `start` to `end`, since a fast drag skips cells."""
    count = max(abs(a - b) for a, b in zip(start, end, strict=True)) + 1
    return tuple(np.linspace(start, end, count).round().astype(int).T)


def get_rectangle_indices(corner: CellIndex, opposite: CellIndex) -> tuple[slice, ...]:
    return tuple(slice(min(a, b), max(a, b) + 1) for a, b in zip(corner, opposite, strict=True))


def compute_flood_fill_mask(grid: Grid, index: CellIndex) -> np.ndarray:
    """Return a mask of the 4-connected region of cells equal to the one at `index`."""
    from scipy import ndimage  # imported lazily to keep start-up fast

    equal_mask = np.array([cell == grid.get_cell(*index) for cell in grid.legend])[grid.cells]
    labels = ndimage.label(equal_mask)[0]
    return labels == labels[index]
