"""Grid canvas with zoom, pan and a cell cursor. It emits gestures as signals and does not edit the grid."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import BAR_WIDTH
from rlgui.gui.views.grid_annotations import CellIndex, GridAnnotations
from rlgui.gui.views.grid_glyphs import (
    MIN_NUMBER_CELL_SIZE,
    paint_number,
    paint_suboptimal_marker,
    paint_teleport_link,
)
from rlgui.gui.views.grid_scene import MIN_DETAIL_CELL_SIZE, GridScene
from rlgui.session.state import SessionState
from rlgui.worlds.grid import Grid
from rlgui.worlds.grid.transitions import compute_cell_type_mask

_MAX_CELL_SIZE = 140
_CAPTION_HEIGHT = 24
_KEY_DIRECTIONS: dict[int, CellIndex] = {
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
}
_ZOOM_FACTORS: dict[int, float] = {Qt.Key.Key_Plus: 1.5, Qt.Key.Key_Equal: 1.5, Qt.Key.Key_Minus: 1 / 1.5}


class GridCanvas(QWidget):
    pressed = Signal(int, int)
    dragged = Signal(int, int)

    def __init__(self, session: SessionModel, theme: Theme, hint: str) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self.caption = hint
        """The text under the grid while the cursor is hidden."""
        self.scene = GridScene(None, None, theme)
        self.cursor_cell: CellIndex = (0, 0)
        self.agent_cell: CellIndex | None = None
        self.restart_cell: CellIndex | None = None
        """The start cell of the next episode, while the agent is drawn in its terminal cell."""
        self._is_cursor_visible = self._is_mouse_stroke = self._is_keyboard_stroke = False
        self._zoom, self._pan = 1.0, QPointF()
        self._drag_position, self._press_position = QPointF(), QPointF()
        self._frozen_area: QRectF | None = None
        """The grid's area during a stroke: an edit can resize the canvas, which must not shift the cells."""
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(240, 160)
        self.setAccessibleName("Grid")
        self.setAccessibleDescription(hint)
        theme.changed.connect(self._apply_theme)
        session.selection_changed.connect(self.update)

    def display(
        self,
        grid: Grid | None,
        session_state: SessionState,
        *,
        shows_painted_policy: bool = False,
        annotations: GridAnnotations | None = None,
    ) -> None:
        snapshot, layer, previous = session_state.snapshot, self._session.layer, self.scene
        displayed = (
            previous.grid,
            previous.snapshot,
            previous.layer,
            previous.shows_painted_policy,
            previous.annotations,
        )
        if (grid, snapshot, layer, shows_painted_policy, annotations) != displayed:
            self.scene = GridScene(grid, snapshot, self._theme, layer, shows_painted_policy, annotations)
            if self.scene.shape != previous.shape:
                self._zoom, self._pan, self.cursor_cell = 1.0, QPointF(), (0, 0)
            self.update()
        state = (
            int(session_state.agent_observation)
            if session_state.agent_observation is not None and self.scene.layout
            else None
        )
        terminal_cell = self.scene.get_state_cell(session_state.terminal_state)
        current_cell = self.scene.get_state_cell(state)
        cells = (
            (current_cell, None) if session_state.terminal_state is None else (terminal_cell, current_cell)
        )
        if cells != (self.agent_cell, self.restart_cell):
            for cell in filter(None, (*cells, self.agent_cell, self.restart_cell)):
                self.update(self.get_cell_rect(*cell).adjusted(-6, -6, 6, 6).toAlignedRect())
            self.agent_cell, self.restart_cell = cells

    def select_cell(self, row: int, column: int) -> None:
        self._session.select_state(self.scene.get_cell_state(row, column))

    def get_cell_rect(self, row: int, column: int) -> QRectF:
        cell_size = self._cell_size
        return QRectF(self._origin + QPointF(column, row) * cell_size, QSizeF(cell_size, cell_size))

    def paintEvent(self, event: QPaintEvent) -> None:
        scene, theme = self.scene, self._theme
        rows, columns = scene.shape
        visible = (
            self.get_cell_rect(0, 0).united(self.get_cell_rect(rows - 1, columns - 1)).intersected(self._area)
        )
        dirty = visible.intersected(QRectF(event.rect()))
        top, left = self._find_nearest_cell(dirty.topLeft())
        bottom, right = self._find_nearest_cell(dirty.bottomRight())
        dirty_cells_rect = self.get_cell_rect(top, left).united(self.get_cell_rect(bottom, right))
        with QPainter(self) as painter:
            self._paint_caption(painter)
            if scene.scale:
                bar = QRectF(
                    visible.right() + 14, self._area.top(), BAR_WIDTH * theme.scale, self._area.height()
                )
                margin = max(0.0, (bar.height() - max(visible.height(), 200)) / 2)
                scene.scale.paint_vertical_bar(
                    painter, bar.adjusted(0, margin, 0, -margin), scene.title, theme["muted"]
                )
            painter.setClipRect(self._area)
            painter.drawImage(
                dirty_cells_rect, scene.image, QRectF(left, top, right - left + 1, bottom - top + 1)
            )
            if self._cell_size >= MIN_DETAIL_CELL_SIZE:
                self._paint_details(painter, range(top, bottom + 1), range(left, right + 1), dirty_cells_rect)
            self.paint_overlay(painter, theme)
            self._paint_markers(painter)

    def paint_overlay(self, painter: QPainter, theme: Theme) -> None:
        """Override to paint extra features, such as walls between cells."""

    def _paint_caption(self, painter: QPainter) -> None:
        caption, area = self.caption, QRectF(self.rect())
        if self._is_cursor_visible:
            caption = self.scene.describe_cell(*self.cursor_cell)
        elif self.scene.has_suboptimal_states and self._cell_size >= MIN_DETAIL_CELL_SIZE:
            cell_size = 44 * self._theme.scale
            paint_suboptimal_marker(
                painter,
                QRectF(-0.68 * cell_size, area.bottom() - 1.07 * cell_size, cell_size, cell_size),
                self._theme["pit"],
            )
            caption = "differs from the optimal greedy policy."
            area = area.adjusted(0.45 * cell_size, 0, 0, 0)
        painter.setPen(self._theme["muted"])
        painter.drawText(area, Qt.AlignmentFlag.AlignBottom, caption)

    def _paint_details(
        self, painter: QPainter, rows: range, columns: range, dirty_cells_rect: QRectF
    ) -> None:
        cell_size, origin = self._cell_size, self._origin
        ys, xs = [origin.y() + r * cell_size for r in rows], [origin.x() + c * cell_size for c in columns]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for row, y in zip(rows, ys, strict=True):
            for column, x in zip(columns, xs, strict=True):
                self.scene.paint_cell(painter, row, column, QRectF(x, y, cell_size, cell_size))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setPen(QPen(self._theme["surface"], 2 if cell_size > 44 else 1))
        painter.drawLines([QLineF(dirty_cells_rect.left(), y, dirty_cells_rect.right(), y) for y in ys])
        painter.drawLines([QLineF(x, dirty_cells_rect.top(), x, dirty_cells_rect.bottom()) for x in xs])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._paint_teleports(painter)

    def _paint_teleports(self, painter: QPainter) -> None:
        if not (grid := self.scene.grid):
            return
        top, left = self._find_nearest_cell(self._area.topLeft())
        bottom, right = self._find_nearest_cell(self._area.bottomRight())
        visible_cells = grid.cells[top : bottom + 1, left : right + 1]
        for row, column in np.argwhere(compute_cell_type_mask(grid, "teleport")[visible_cells]) + np.array(
            [top, left]
        ):
            if target := grid.get_cell(row, column).to:
                paint_teleport_link(
                    painter,
                    self.get_cell_rect(row, column),
                    self.get_cell_rect(*target),
                    self._theme["teleport"],
                )

    def _paint_markers(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if selected := self.scene.get_state_cell(self._session.selected_state):
            margin = max(0.0, 5 - self._cell_size / 2)
            for color, width in ("surface", 7), ("text", 3):
                painter.setPen(QPen(self._theme[color], width))
                painter.drawRect(self.get_cell_rect(*selected).adjusted(-margin, -margin, margin, margin))
        if self._is_cursor_visible:
            painter.setPen(QPen(self._theme["accent"], 3))
            painter.drawRect(self.get_cell_rect(*self.cursor_cell))
        radius = max(4.0, self._cell_size * 0.28)
        painter.setPen(QPen(Qt.GlobalColor.white, min(3.5, max(1.5, radius / 6))))
        if self.restart_cell:
            painter.drawEllipse(self.get_cell_rect(*self.restart_cell).center(), radius, radius)
        if self.agent_cell:
            box, fill = self.get_cell_rect(*self.agent_cell), self._theme["accent"]
            text = self.scene.format_value_at(*self.agent_cell, self._cell_size)
            if text:
                radius = self._cell_size * 0.36
            elif self._cell_size >= MIN_NUMBER_CELL_SIZE:
                fill.setAlpha(150)  # keep the cell's symbols visible
            painter.setBrush(fill)
            painter.drawEllipse(box.center(), radius, radius)
            paint_number(painter, box, text, self._theme["on_accent"].name())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_position = self._press_position = event.position()
        self._is_keyboard_stroke = False
        self._is_mouse_stroke = event.button() == Qt.MouseButton.LeftButton and self._is_over_grid(
            event.position()
        )
        if self._is_mouse_stroke:
            self._frozen_area = self._area
            self._move_cursor(self._find_nearest_cell(event.position()))
            self.pressed.emit(*self.cursor_cell)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._frozen_area = None
        self.update()
        is_click = (event.position() - self._press_position).manhattanLength() < 4
        if event.button() == Qt.MouseButton.RightButton and is_click and self._is_over_grid(event.position()):
            self.select_cell(*self._find_nearest_cell(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        cell, buttons = self._find_nearest_cell(event.position()), event.buttons()
        if buttons & (Qt.MouseButton.RightButton | Qt.MouseButton.MiddleButton):
            self._set_pan(self._pan + event.position() - self._drag_position)
            self._drag_position = event.position()
        elif not self._is_over_grid(event.position()):
            self.leaveEvent(event)
        elif cell != self.cursor_cell or not self._is_cursor_visible:
            self._move_cursor(cell)
            if self._is_mouse_stroke and buttons & Qt.MouseButton.LeftButton:
                self.dragged.emit(*cell)

    def leaveEvent(self, event: object) -> None:
        if self._is_cursor_visible:
            self._is_cursor_visible = False
            self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom_by(1.0025 ** event.angleDelta().y(), event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        is_stroke = key in _KEY_DIRECTIONS and bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        was_stroke, self._is_keyboard_stroke = self._is_keyboard_stroke, is_stroke
        if key in _KEY_DIRECTIONS:
            if is_stroke and not was_stroke:
                self.pressed.emit(*self.cursor_cell)
            offset = QPointF(*_KEY_DIRECTIONS[key][::-1]) * self._cell_size
            self._move_cursor(
                self._find_nearest_cell(self.get_cell_rect(*self.cursor_cell).center() + offset)
            )
            if not self._area.contains(self.get_cell_rect(*self.cursor_cell)):
                self._set_pan(
                    self._pan + self._area.center() - self.get_cell_rect(*self.cursor_cell).center()
                )
            if is_stroke:
                self.dragged.emit(*self.cursor_cell)
        elif key in (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._move_cursor(self.cursor_cell)
            self.pressed.emit(*self.cursor_cell)
        elif key in _ZOOM_FACTORS or key == Qt.Key.Key_0:
            self._zoom_by(_ZOOM_FACTORS.get(key, 0.0), self.get_cell_rect(*self.cursor_cell).center())
        else:
            event.ignore()

    def _move_cursor(self, cell: CellIndex) -> None:
        self.cursor_cell, self._is_cursor_visible = cell, True
        self.update()

    def _zoom_by(self, factor: float, anchor: QPointF) -> None:
        previous_size = self._cell_size
        self._zoom = max(1.0, min(self._zoom * factor, _MAX_CELL_SIZE / self._fitted_cell_size))
        offset = anchor - self._area.center()
        self._set_pan(offset + (self._pan - offset) * (self._cell_size / previous_size))

    def _set_pan(self, pan: QPointF) -> None:
        rows, columns = self.scene.shape
        x = max(0.0, (columns * self._cell_size - self._area.width()) / 2)
        y = max(0.0, (rows * self._cell_size - self._area.height()) / 2)
        self._pan = QPointF(min(x, max(-x, pan.x())), min(y, max(-y, pan.y())))
        self.update()

    def _apply_theme(self) -> None:
        old = self.scene
        self.scene = GridScene(
            old.grid, old.snapshot, self._theme, old.layer, old.shows_painted_policy, old.annotations
        )
        self.update()

    def _find_nearest_cell(self, point: QPointF) -> CellIndex:
        offset, (rows, columns) = (point - self._origin) / self._cell_size, self.scene.shape
        return min(rows - 1, max(0, int(offset.y()))), min(columns - 1, max(0, int(offset.x())))

    def _is_over_grid(self, point: QPointF) -> bool:
        return self._area.contains(point) and self.get_cell_rect(*self._find_nearest_cell(point)).contains(
            point
        )

    @property
    def _area(self) -> QRectF:
        scale = self._theme.scale
        area = QRectF(self.rect()).adjusted(0, 4, -BAR_WIDTH * scale, -_CAPTION_HEIGHT * scale)
        return self._frozen_area or area

    @property
    def _fitted_cell_size(self) -> float:
        rows, columns = self.scene.shape
        return min(_MAX_CELL_SIZE, self._area.height() / rows, self._area.width() / columns)

    @property
    def _cell_size(self) -> float:
        cell_size = self._fitted_cell_size * self._zoom
        return math.floor(cell_size) if cell_size >= MIN_DETAIL_CELL_SIZE else cell_size

    @property
    def _origin(self) -> QPointF:
        rows, columns = self.scene.shape
        return QPointF(
            (self._area.center() + self._pan - QPointF(columns, rows) * self._cell_size / 2).toPoint()
        )
