"""A grid's rendering: an image with one pixel per cell, and details that are painted per visible cell."""

import math
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from rlgui.algorithms.snapshot import Snapshot
from rlgui.gui.layers import (
    LAYERS,
    get_mdp,
    get_pair_slice,
    get_pair_values,
    get_state_values,
    get_suboptimal_mask,
)
from rlgui.gui.theme import Theme
from rlgui.gui.views import grid_glyphs
from rlgui.gui.views.colormap import ColorScale, get_contrasting_color, to_qimage
from rlgui.gui.views.grid_annotations import LANDMARK_COLORS, GridAnnotations
from rlgui.gui.widgets.common import format_count, format_number
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.grid import FLOOR, MOVES, Cell, Grid

MIN_DETAIL_CELL_SIZE = 16
_MIN_FULL_PRECISION_CELL_SIZE, _MIN_PROBABILITY_CELL_SIZE = 56, 100


class ActionArrow(NamedTuple):
    name: str
    direction: grid_glyphs.Direction
    weight: float


class CellInfo(NamedTuple):
    cell: Cell
    state: int | None
    value: float | None
    greedy_actions: tuple[int, ...]


class GridScene:
    """The contents of a `GridCanvas` for one snapshot.

    `grid` is the edited grid, or None for other worlds; it can be newer than `snapshot`.
    With `shows_painted_policy`, the arrows show the grid's painted policy instead of the algorithm's.
    """

    def __init__(
        self,
        grid: Grid | None,
        snapshot: Snapshot | None,
        theme: Theme,
        layer: str = "V",
        shows_painted_policy: bool = False,
        annotations: GridAnnotations | None = None,
    ) -> None:
        self.grid, self.snapshot = grid, snapshot
        self.layer, self.shows_painted_policy = layer, shows_painted_policy
        self.mdp = mdp = get_mdp(snapshot)
        self.annotations, self._landmarks = annotations, annotations.landmarks if annotations else {}
        layout = ((annotations and annotations.layout) or mdp.layout) if mdp else None
        self.shape = grid.shape if grid else layout.shape if layout else (1, 1)
        self.layout = layout if layout and layout.shape == self.shape else None
        self._values = (
            get_state_values(snapshot, layer) if snapshot and snapshot.steps and self.layout else None
        )
        self._suboptimal_mask, self._suboptimal_color = get_suboptimal_mask(snapshot), theme["pit"]
        self._pair_values: np.ndarray | None = None
        starts = np.flatnonzero(
            mdp.start if mdp and not grid and not (annotations and annotations.layout) else []
        )
        self._single_start_state = int(starts[0]) if len(starts) == 1 else None
        self._states = np.full(self.shape, -1, np.int32)
        self._unbounded_color = theme["unbounded"].rgb()
        self.scale: ColorScale | None = None
        self._pixels = np.full(self.shape, theme["floor" if grid else "wall"].rgb(), np.uint32)
        if mdp and self.layout:
            self._color_states(mdp, self.layout.cells, theme["floor"].rgb())
        for position, landmark in self._landmarks.items():
            if landmark in LANDMARK_COLORS and self.layout:
                self._pixels[position] = theme[LANDMARK_COLORS[landmark]].rgb()
        if grid:
            fixed_colors = np.array([_get_fixed_color(cell, theme) for cell in grid.legend], np.uint32)[
                grid.cells
            ]
            np.copyto(self._pixels, fixed_colors, where=fixed_colors != 0)
        self.image = to_qimage(self._pixels)

    @property
    def title(self) -> str:
        return LAYERS[self.layer].title

    @property
    def has_suboptimal_states(self) -> bool:
        return (
            self._suboptimal_mask is not None
            and self.layout is not None
            and bool(self._suboptimal_mask.any())
        )

    def _color_states(self, mdp: SparseMDP, cells: np.ndarray, floor_color: int) -> None:
        shown_states = np.flatnonzero(cells >= 0)
        cells = cells[shown_states]
        self._states.ravel()[cells], self._pixels.ravel()[cells] = shown_states, floor_color
        if self._values is None or not self.snapshot:
            return
        cell_values = np.where(mdp.terminal_mask, np.nan, self._values)
        self._pair_values = pair_values = get_pair_values(self.snapshot, self.layer)
        if pair_values is not None:
            # A cell too small for wedges is colored by the mean of its pair values.
            finite, nonterminal = np.isfinite(pair_values), ~mdp.terminal_mask
            sums = np.add.reduceat(np.where(finite, pair_values, 0), mdp.pair_offsets[:-1][nonterminal])
            with np.errstate(invalid="ignore"):
                cell_values[nonterminal] = sums / np.add.reduceat(
                    finite, mdp.pair_offsets[:-1][nonterminal], dtype=np.int32
                )
        for position, landmark in self._landmarks.items():
            if landmark in LANDMARK_COLORS:
                cell_values[self._states[position]] = np.nan
        cell_values = cell_values[shown_states]
        if pair_values is not None and len(shown_states) < mdp.state_count:
            pair_values = pair_values[np.isin(mdp.pair_state, shown_states)]
        self.scale = ColorScale.from_values(
            cell_values if pair_values is None else pair_values, self.layer == "visits"
        )
        colors = self.scale.get_colors(cell_values, self._unbounded_color)
        self._pixels.ravel()[cells] = np.where(
            mdp.terminal_mask[shown_states], np.uint32(floor_color), colors
        )

    def get_cell_state(self, row: int, column: int) -> int | None:
        has_no_state = self.grid and self.grid.get_cell(row, column).kind in ("wall", "cliff")
        return None if has_no_state or self._states[row, column] < 0 else int(self._states[row, column])

    def get_state_cell(self, state: int | None) -> tuple[int, int] | None:
        if (
            state is None
            or not self.layout
            or state >= len(self.layout.cells)
            or self.layout.cells[state] < 0
        ):
            return None
        return divmod(int(self.layout.cells[state]), self.shape[1])

    def get_cell_info(self, row: int, column: int) -> CellInfo:
        cell = self.grid.get_cell(row, column) if self.grid else FLOOR
        state = self.get_cell_state(row, column)
        if (
            state is None
            or self._values is None
            or not (self.mdp and self.snapshot)
            or self.mdp.terminal_mask[state]
        ):
            return CellInfo(cell, state, None, ())
        pairs = get_pair_slice(self.mdp, state)
        greedy_actions = (
            ()
            if self.snapshot.greedy_mask is None
            else self.mdp.pair_action[pairs][self.snapshot.greedy_mask[pairs]]
        )
        return CellInfo(cell, state, float(self._values[state]), tuple(map(int, greedy_actions)))

    def get_action_arrows(self, row: int, column: int, info: CellInfo) -> tuple[str, list[ActionArrow]]:
        """Return what the arrows represent ("painted", "greedy" or "policy") and the arrows of a cell."""
        policy_probabilities = self.snapshot.policy_probabilities if self.snapshot else None
        is_unsolved = self._values is None and policy_probabilities is None
        if self.grid and (self.shows_painted_policy or (is_unsolved and self.grid.policy is not None)):
            moves = zip(MOVES.items(), self.grid.get_action_probabilities(row, column), strict=True)
            has_actions = info.cell.kind in ("floor", "start", "teleport")
            return "painted", [ActionArrow(*move, weight) for move, weight in moves if weight and has_actions]
        if info.state is None or not (self.mdp and self.layout):
            return "", []
        names, arrows = self.mdp.action_names, self.layout.arrows
        if policy_probabilities is None:
            return "greedy", [
                ActionArrow(names[action], arrows[action], 1.0) for action in info.greedy_actions
            ]
        pairs = get_pair_slice(self.mdp, info.state)
        weights = zip(self.mdp.pair_action[pairs].tolist(), policy_probabilities[pairs].tolist(), strict=True)
        return "policy", [
            ActionArrow(names[action], arrows[action], weight) for action, weight in weights if weight
        ]

    def describe_cell(self, row: int, column: int) -> str:
        cell, state, value, _ = info = self.get_cell_info(row, column)
        parts = [f"Cell {row},{column}", *(_describe_features(cell) if self.grid else [])]
        if not self.grid and self.mdp and state is not None:
            parts = [f"State {self.mdp.state_names[state]}", self._landmarks.get((row, column), "")]
        if value is not None:
            name = "value" if self._pair_values is not None else self.title.lower()
            parts.append(f"{name} {value:.6g}" if math.isfinite(value) else f"no finite {name}")
        arrow_kind, action_arrows = self.get_action_arrows(row, column, info)
        if action_arrows:
            text = (name if weight == 1 else f"{name} {weight:.0%}" for name, _, weight in action_arrows)
            parts.append(f"{arrow_kind}: {', '.join(text)}")
        return "  ·  ".join(
            filter(None, [*parts, "differs from the optimal policy" * self.is_suboptimal(state)])
        )

    def is_suboptimal(self, state: int | None) -> bool:
        return state is not None and self._suboptimal_mask is not None and bool(self._suboptimal_mask[state])

    def format_value_at(self, row: int, column: int, cell_size: float) -> str:
        """Return the value text in the center of a cell of `cell_size` pixels, or "" if there is none."""
        value = self.get_cell_info(row, column).value
        shows_value = self._pair_values is None and cell_size >= grid_glyphs.MIN_NUMBER_CELL_SIZE
        return self._format_value(value, cell_size) if shows_value and value is not None else ""

    def _format_value(self, value: float, cell_size: float) -> str:
        return (
            format_count(value)
            if self.layer == "visits"
            else grid_glyphs.format_cell_value(value, cell_size < _MIN_FULL_PRECISION_CELL_SIZE)
        )

    def paint_cell(self, painter: QPainter, row: int, column: int, box: QRectF) -> None:
        cell, state, value, _ = info = self.get_cell_info(row, column)
        if cell.kind == "wall":
            return
        cell_size, foreground = box.width(), get_contrasting_color(int(self._pixels[row, column]))
        foreground = "#ffffff" if cell.kind in ("terminal", "cliff") else foreground
        if landmark := self._landmarks.get((row, column)):
            grid_glyphs.paint_landmark(painter, landmark, box, foreground)
            if landmark in LANDMARK_COLORS:
                return
        text, fits_number = "", cell_size >= grid_glyphs.MIN_NUMBER_CELL_SIZE
        has_wedges = self._pair_values is not None and cell.kind != "terminal"
        if value is not None and not math.isfinite(value):
            grid_glyphs.paint_hatch(painter, box, foreground, Qt.BrushStyle.BDiagPattern)
            text = "?" if math.isnan(value) else format_number(value)
        elif value is not None and state is not None and has_wedges:
            if cell_size >= grid_glyphs.MIN_WEDGE_CELL_SIZE:
                self._paint_wedges(painter, state, box)
        elif value is not None and fits_number:
            text = self._format_value(value, cell_size)
        elif not self.grid and self.mdp and state is not None and self.mdp.terminal_mask[state]:
            text = "end"
        if text:
            grid_glyphs.paint_number(painter, box, text, foreground)
        action_arrows = (
            [] if cell.to else self.get_action_arrows(row, column, info)[1]
        )  # all actions of a teleport are equal
        if action_arrows and (fits_number or not (text or cell.kind == "terminal")):
            _paint_action_arrows(
                painter,
                action_arrows,
                box,
                foreground,
                0.46 if text else 0.13 if has_wedges and fits_number else 0.38,
            )
        if cell_size >= _MIN_PROBABILITY_CELL_SIZE and not (has_wedges or self.shows_painted_policy):
            _paint_probabilities(painter, action_arrows, box, foreground)
        if state is not None and state == self._single_start_state and not landmark:
            grid_glyphs.paint_landmark(painter, "start", box, foreground)
        if cell != FLOOR:
            is_centered = not text and (cell.kind == "terminal" or (value is None and not action_arrows))
            grid_glyphs.paint_cell_symbols(painter, cell, box, foreground, is_centered)
        if self.is_suboptimal(state):
            grid_glyphs.paint_suboptimal_marker(painter, box, self._suboptimal_color)

    def _paint_wedges(self, painter: QPainter, state: int, box: QRectF) -> None:
        assert self.mdp and self.layout and self.scale and self._pair_values is not None
        pairs = get_pair_slice(self.mdp, state)
        values = self._pair_values[pairs].tolist()
        directions = [self.layout.arrows[action] for action in self.mdp.pair_action[pairs].tolist()]
        colors = [self.scale.get_color(value, self._unbounded_color) for value in values]
        grid_glyphs.paint_wedges(painter, box, directions, colors, values)


def _paint_action_arrows(
    painter: QPainter, action_arrows: list[ActionArrow], box: QRectF, foreground: str, length: float
) -> None:
    cell_size, max_weight = box.width(), max(arrow.weight for arrow in action_arrows)
    likely = [arrow for arrow in action_arrows if arrow.weight >= max_weight / 20]
    if arrows := tuple(
        (direction, round(weight / max_weight, 1)) for _, direction, weight in likely if any(direction)
    ):
        sprite = grid_glyphs.render_arrow_sprite(
            arrows, int(cell_size), foreground, length, painter.device().devicePixelRatioF()
        )
        painter.drawPixmap(box.topLeft(), sprite)
    if names := [
        name for name, direction, weight in action_arrows if not any(direction) and weight == max_weight
    ]:
        is_below = length > 0.4 or arrows
        position = (
            box.adjusted(1, cell_size * 0.6, -1, -cell_size * 0.08) if is_below else box.adjusted(1, 0, -1, 0)
        )
        grid_glyphs.paint_text(
            painter, position, names[0] + "…" * (len(names) > 1), max(10, cell_size * 0.17), foreground
        )


def _paint_probabilities(
    painter: QPainter, action_arrows: list[ActionArrow], box: QRectF, foreground: str
) -> None:
    """Paint a stochastic policy's action probabilities next to its arrowheads."""
    cell_size = box.width()
    for _, (down, right), weight in action_arrows:
        if 0.05 <= weight <= 0.95 and abs(down) + abs(right) == 1:
            position = QRectF(0, 0, cell_size * 0.26, cell_size * 0.16)
            offset = QPointF(0.35 * right, -0.21) if right else QPointF(-0.23, 0.4 * down)
            position.moveCenter(box.center() + offset * cell_size)
            grid_glyphs.paint_text(painter, position, f"{weight:.0%}", cell_size * 0.11, foreground)


def _describe_features(cell: Cell) -> list[str]:
    features = [
        "teleport to {},{}".format(*cell.to) if cell.to else cell.kind,
        grid_glyphs.format_reward(cell) and f"reward {grid_glyphs.format_reward(cell)}",
        grid_glyphs.format_wind(cell) and f"wind {grid_glyphs.format_wind(cell)}",
        "" if cell.slip is None else f"slip {cell.slip:g}",
    ]
    return list(filter(None, features))


def _get_fixed_color(cell: Cell, theme: Theme) -> int:
    """Return the cell's color, or 0 if it is colored by its value."""
    if cell.kind == "terminal":
        return theme["end" if not cell.reward else "pit" if cell.reward < 0 else "goal"].rgb()
    return theme[cell.kind].rgb() if cell.kind in ("wall", "cliff") else 0
