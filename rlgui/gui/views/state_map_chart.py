"""Paints a state map: values or visits on the left, the policy on the right, and the agent on both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QWidget

from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import ColorScale, to_qimage
from rlgui.gui.views.grid_glyphs import create_pixmap
from rlgui.gui.widgets.chart import COLORS
from rlgui.gui.widgets.common import resize_font, set_accessible_text
from rlgui.runs.analysis.observation_dimensions import Dimension
from rlgui.runs.analysis.state_map import StateMap, StateSpaceSlice
from rlgui.worlds.base import World

_Align = Qt.AlignmentFlag
_ACTION_COLORS = np.array([QColor(color).rgb() for color in (*COLORS, "#f0e442")], np.uint32)
_LEFT_MARGIN, _TOP_MARGIN, _BOTTOM_MARGIN, _GAP = 62, 24, 92, 22


class _Heatmap(NamedTuple):
    title: str
    image: QImage
    scale: ColorScale | None = None
    legend: Sequence[tuple[str, int]] = ()


class StateMapChart(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.state_map: StateMap | None = None
        self.heatmaps: list[_Heatmap] = []
        self.agent: tuple[float, float] | None = None
        """The agent's x and y as fractions of the axes."""
        self._world: World | None = None
        self._layer = "V"
        self._background: QPixmap | None = None
        self.setMinimumSize(400, 240)
        set_accessible_text(self, "Maps", "The dot is the agent's observation, projected onto the two axes")
        theme.changed.connect(self._rebuild_heatmaps)

    def display(
        self, world: World, state_map: StateMap | None, layer: str, coordinates: np.ndarray | None
    ) -> None:
        if (state_map, layer) != (self.state_map, self._layer):
            self._world, self.state_map, self._layer = world, state_map, layer
            self._rebuild_heatmaps()
        agent = None
        if state_map and coordinates is not None:
            x_dimension, y_dimension = state_map.state_slice.x_dimension, state_map.state_slice.y_dimension
            agent = (
                _to_fraction(x_dimension, x_dimension.read(coordinates)),
                _to_fraction(y_dimension, y_dimension.read(coordinates)),
            )
        if agent != self.agent:
            self.agent = agent
            self.update()

    def _rebuild_heatmaps(self) -> None:
        state_map, missing_color = self.state_map, self._theme["floor"].rgb()
        self.heatmaps, self._background = [], None
        if state_map and self._world:
            if state_map.visits is not None and self._layer == "visits":
                visits = np.where(state_map.visits > 0, state_map.visits, np.nan)
                self.heatmaps.append(
                    _build_heatmap(
                        "Visits", visits, ColorScale.from_values(visits, is_logarithmic=True), missing_color
                    )
                )
            elif state_map.values is not None:
                self.heatmaps.append(
                    _build_heatmap(
                        "Value", state_map.values, ColorScale.from_values(state_map.values), missing_color
                    )
                )
            self.heatmaps.append(_build_policy_heatmap(self._world, state_map.actions, missing_color))
        self.update()

    def resizeEvent(self, event: object) -> None:
        self._background = None

    def paintEvent(self, event: QPaintEvent) -> None:
        # The agent moves on every repaint; the cached background changes only a few times per second.
        self._background = self._background or self._render_background()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background)
            if self.agent:
                painter.scale(self._theme.scale, self._theme.scale)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(Qt.GlobalColor.black, 2))
                painter.setBrush(Qt.GlobalColor.white)
                for box in self._compute_boxes():
                    offset = QPointF(self.agent[0] * box.width(), -self.agent[1] * box.height())
                    painter.drawEllipse(box.bottomLeft() + offset, 6, 6)

    def _compute_boxes(self) -> list[QRectF]:
        """Return the heatmaps' rectangles, before the theme's scale is applied."""
        count, size = len(self.heatmaps), self.size() / self._theme.scale
        width = (size.width() - _LEFT_MARGIN - _GAP * count) / max(1, count)
        height = min(size.height() - _TOP_MARGIN - _BOTTOM_MARGIN, 1.3 * width)
        top = _TOP_MARGIN + (size.height() - _TOP_MARGIN - _BOTTOM_MARGIN - height) / 2
        return [QRectF(_LEFT_MARGIN + index * (width + _GAP), top, width, height) for index in range(count)]

    def _render_background(self) -> QPixmap:
        background = create_pixmap(self.size(), self.devicePixelRatioF(), self._theme["surface"])
        if self.state_map and (boxes := self._compute_boxes()):
            with QPainter(background) as painter:
                painter.scale(self._theme.scale, self._theme.scale)
                for heatmap, box in zip(self.heatmaps, boxes, strict=True):
                    self._paint_heatmap(painter, heatmap, box, self.state_map.state_slice)
                _paint_y_axis(painter, boxes[0], self.state_map.state_slice.y_dimension)
        return background

    def _paint_heatmap(
        self, painter: QPainter, heatmap: _Heatmap, box: QRectF, state_slice: StateSpaceSlice
    ) -> None:
        painter.drawImage(box, heatmap.image)
        painter.setPen(self._theme["text"])
        painter.setFont(resize_font(self.font(), 14, bold=True))
        painter.drawText(box.adjusted(0, -22, 0, 0), _Align.AlignHCenter, heatmap.title)
        painter.setFont(resize_font(self.font(), 12))
        painter.setPen(self._theme["muted"])
        for value in _compute_ticks(state_slice.x_dimension):
            center = box.left() + _to_fraction(state_slice.x_dimension, value) * box.width()
            painter.drawText(
                QRectF(center - 30, box.bottom() + 3, 60, 16), _Align.AlignCenter, _format_tick(value)
            )
        label_rect = QRectF(box.left(), box.bottom() + 20, box.width(), 18)
        painter.drawText(label_rect, _Align.AlignCenter, state_slice.x_dimension.name)
        legend_rect = label_rect.translated(0, 28)
        if heatmap.scale:
            heatmap.scale.paint_horizontal_bar(painter, legend_rect, self._theme["muted"])
        _paint_legend(painter, legend_rect, heatmap.legend)


def _build_heatmap(title: str, values: np.ndarray, scale: ColorScale, missing_color: int) -> _Heatmap:
    return _Heatmap(title, to_qimage(scale.get_colors(values, missing_color)[::-1]), scale)


def _build_policy_heatmap(world: World, actions: np.ndarray, missing_color: int) -> _Heatmap:
    if isinstance(space := world.spaces[1], Box):
        bounds = np.append(actions, [space.low.flat[0], space.high.flat[0]])
        title = "Mean action" if space.low.size == 1 else "Mean of action 0"
        return _build_heatmap(title, actions, ColorScale.from_values(bounds), missing_color)
    colors = np.resize(_ACTION_COLORS, len(world.action_labels))
    tie_mask = np.isnan(actions)
    pixels = np.where(tie_mask, np.uint32(missing_color), colors[np.where(tie_mask, 0, actions).astype(int)])
    legend = [
        *zip(world.action_labels, colors.tolist(), strict=True),
        *[("all tied", missing_color)] * bool(tie_mask.any()),
    ]
    return _Heatmap("Preferred action", to_qimage(pixels[::-1]), legend=legend)


def _paint_legend(painter: QPainter, area: QRectF, legend: Sequence[tuple[str, int]]) -> None:
    position = area.topLeft()
    for name, color in legend:
        width = 26 + painter.fontMetrics().horizontalAdvance(name)
        if position.x() + width > area.right() + 10:
            position = QPointF(area.left(), position.y() + 18)
        painter.fillRect(QRectF(position.x(), position.y(), 12, 12), QColor(color))
        painter.drawText(position + QPointF(16, 11), name)
        position += QPointF(width, 0)


def _paint_y_axis(painter: QPainter, box: QRectF, y_dimension: Dimension) -> None:
    for value in _compute_ticks(y_dimension):
        center = box.bottom() - _to_fraction(y_dimension, value) * box.height()
        position = QRectF(0, center - 8, box.left() - 5, 16)
        painter.drawText(position, _Align.AlignRight | _Align.AlignVCenter, _format_tick(value))
    painter.translate(0, box.bottom())
    painter.rotate(-90)
    painter.drawText(QRectF(0, 0, box.height(), 18), _Align.AlignCenter, y_dimension.name)


def _to_fraction(dimension: Dimension, value: float) -> float:
    low, high = dimension.edges
    return min(1.0, max(0.0, (value - low) / (high - low)))


def compute_tick_step(span: float, max_step_count: int) -> float:
    """Return a step of 1, 2 or 5 times a power of 10 that covers `span` in at most `max_step_count` steps."""
    power = 10 ** np.floor(np.log10(span / 6))
    return next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= max_step_count)


def _compute_ticks(dimension: Dimension) -> np.ndarray:
    span = dimension.high - dimension.low
    if dimension.is_integer and span <= 20:
        return np.arange(dimension.low, dimension.high + 1)
    stride = compute_tick_step(span, 7)
    return stride * np.arange(np.ceil(dimension.low / stride + 0.05), dimension.high / stride - 0.05)


def _format_tick(value: float) -> str:
    return f"{value:z.4g}".replace("-", "−")
