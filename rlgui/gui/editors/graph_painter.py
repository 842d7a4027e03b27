"""Paints a graph in the textbook's notation: circles for states, dots for actions, squares if terminal."""

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen, QPolygonF

from rlgui.gui.editors.graph_annotations import GraphAnnotations
from rlgui.gui.editors.graph_geometry import (
    DOT_RADIUS,
    LINE_HEIGHT,
    GraphGeometry,
    format_transition_label,
    normalize_vector,
)
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import get_contrasting_color
from rlgui.gui.views.grid_glyphs import paint_suboptimal_marker
from rlgui.gui.widgets.common import format_number, resize_font
from rlgui.worlds.graph import Pair
from rlgui.worlds.graph.edits import GraphElement

FONT_SIZE = 15
Q_VALUE_PLACEHOLDER = " −00.00"
"""Reserves space for the Q-value in an action's label, so that labels stay in position as values change."""
_CENTERED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip


def to_point(z: complex) -> QPointF:
    return QPointF(z.real, z.imag)


def _create_centered_rect(center: complex, width: float, height: float) -> QRectF:
    return QRectF(center.real - width / 2, center.imag - height / 2, width, height)


@lru_cache(maxsize=2048)
def _build_arrow_polygons(points: bytes, size: float) -> tuple[QPolygonF, QPolygonF]:
    curve = np.frombuffer(points, complex)
    tip = curve[-1]
    shaft = curve[: 1 + max(np.flatnonzero(abs(curve - tip) > size), default=0)]
    back = normalize_vector(shaft[-1] - tip) * size
    head = [to_point(tip + back * corner) for corner in (0, 1 + 0.38j, 0.85, 1 - 0.38j)]
    return QPolygonF([*map(to_point, shaft), to_point(tip + 0.8 * back)]), QPolygonF(head)


class GraphPainter:
    def __init__(
        self, painter: QPainter, theme: Theme, geometry: GraphGeometry, annotations: GraphAnnotations
    ) -> None:
        self._painter, self._theme, self._geometry, self._annotations = painter, theme, geometry, annotations
        self._graph, self._font = geometry.graph, resize_font(painter.font(), FONT_SIZE)
        self._bold_font = resize_font(self._font, FONT_SIZE, bold=True)

    def paint(self, selected: GraphElement | None, agent_state: str | None, next_pair: Pair | None) -> None:
        geometry = self._geometry
        if selected is not None:
            self._paint_selection(selected)
        for index, transition in enumerate(self._graph.transitions):
            self.paint_arrow(geometry.arrows[index], self._get_pen(transition.pair))
        for pair, dot in geometry.dots.items():
            self._painter.setPen(self._get_pen(pair))
            self._painter.drawLine(to_point(geometry.states[pair[0]]), to_point(dot))
        self._paint_label_backgrounds()
        for pair, dot in geometry.dots.items():
            self._paint_action_dot(pair, dot)
        for name, direction in geometry.start_directions.items():
            endpoints = geometry.states[name] + direction * (geometry.radius + np.array([32, 1]))
            self.paint_arrow(endpoints, QPen(self._theme["text"], 2.6))
            if (probability := self._graph.start_probabilities[name]) < 1:
                self._paint_text(
                    endpoints[0] + 14 * direction, f"{probability:.2g}", self._theme["text"], self._font
                )
        for name, center in geometry.states.items():
            self._paint_state(name, center)
        for element, (center, width) in geometry.labels.items():
            if isinstance(element, int):
                self._paint_transition_label(element, center)
            else:
                self._paint_action_label(element, center, width)
        if agent_state in geometry.states:
            self._paint_agent(
                geometry.states[agent_state], geometry.dots.get(next_pair) if next_pair else None
            )

    def paint_arrow(self, curve: np.ndarray, pen: QPen) -> None:
        shaft, head = _build_arrow_polygons(curve.astype(complex).tobytes(), 9 + 1.5 * pen.widthF())
        self._painter.setPen(pen)
        self._painter.drawPolyline(shaft)
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(pen.color())
        self._painter.drawPolygon(head)

    def _paint_label_backgrounds(self) -> None:
        background = self._theme["surface"]
        background.setAlphaF(0.85)
        for center, width in self._geometry.labels.values():
            self._painter.fillRect(_create_centered_rect(center, width - 2, LINE_HEIGHT - 3), background)

    def _get_pen(self, pair: Pair) -> QPen:
        if pair in self._graph.invalid_sums:
            return QPen(self._theme["pit"], 2, Qt.PenStyle.DashLine)
        if pair in self._annotations.greedy_pairs:
            return QPen(self._theme["accent"], 2.8)
        return QPen(self._theme["faint" if self._geometry.is_dense else "muted"], 1.3)

    def _paint_selection(self, element: GraphElement) -> None:
        color = self._theme["accent"]
        color.setAlphaF(0.28)
        if isinstance(element, int):
            self._painter.setPen(QPen(color, 10, c=Qt.PenCapStyle.RoundCap))
            self._painter.drawPolyline([to_point(z) for z in self._geometry.arrows[element]])
            return
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(color)
        is_square = isinstance(element, str) and not self._graph.available_actions[element]
        self._paint_shape(
            self._geometry.get_position(element),
            (self._geometry.radius if isinstance(element, str) else DOT_RADIUS) + 8,
            is_square,
        )

    def _paint_shape(self, center: complex, radius: float, is_square: bool) -> None:
        if is_square:
            self._painter.drawRoundedRect(_create_centered_rect(center, 1.7 * radius, 1.7 * radius), 6, 6)
        else:
            self._painter.drawEllipse(to_point(center), radius, radius)

    def _get_value_color(self, value: float | None, default_color: str) -> QColor:
        scale, color = self._annotations.scale, self._theme[default_color]
        if value is None or scale is None:
            return color
        return QColor(scale.get_color(value, color.rgb()))

    def _get_action_color_name(self, pair: Pair) -> str:
        if pair in self._graph.invalid_sums:
            return "pit"
        return "accent" if pair in self._annotations.greedy_pairs else "text"

    def _paint_action_dot(self, pair: Pair, center: complex) -> None:
        self._painter.setPen(QPen(self._theme["muted" if self._annotations.pair_values else "surface"], 1.5))
        self._painter.setBrush(
            self._get_value_color(self._annotations.pair_values.get(pair), self._get_action_color_name(pair))
        )
        self._paint_shape(center, DOT_RADIUS + 0.5, False)
        if self._annotations.policy.get(pair) and len(self._graph.available_actions[pair[0]]) > 1:
            self._painter.setPen(QPen(self._theme["goal"], 3, c=Qt.PenCapStyle.FlatCap))
            span_angle = round(16 * 360 * self._annotations.policy[pair])
            self._painter.drawArc(
                _create_centered_rect(center, 2 * DOT_RADIUS + 6, 2 * DOT_RADIUS + 6), 16 * 90, -span_angle
            )

    def _paint_state(self, name: str, center: complex) -> None:
        is_terminal, radius = not self._graph.available_actions[name], self._geometry.radius
        value = None if is_terminal else self._annotations.values.get(name)
        fill = self._get_value_color(
            None if self._annotations.pair_values else value, "floor" if is_terminal else "surface"
        )
        self._painter.setPen(QPen(self._theme["text"], 1.8))
        self._painter.setBrush(fill)
        self._paint_shape(center, radius, is_terminal)
        foreground = QColor(get_contrasting_color(fill.rgb()))
        max_width = (1.55 if is_terminal else 1.75) * radius
        font_size = FONT_SIZE * min(
            1.0, max_width / max(1.0, QFontMetricsF(self._bold_font).horizontalAdvance(name))
        )
        font = resize_font(self._font, max(10, int(font_size)), bold=True)
        elided_name = QFontMetricsF(font).elidedText(name, Qt.TextElideMode.ElideMiddle, max_width + 2)
        self._paint_text(center - (0 if value is None else 8j), elided_name, foreground, font)
        if value is not None:
            self._paint_text(
                center + 10j,
                self._annotations.format_value(value),
                foreground,
                resize_font(self._font, FONT_SIZE - 1),
            )
        if name in self._annotations.suboptimal_states:
            paint_suboptimal_marker(
                self._painter, _create_centered_rect(center, 2.1 * radius, 2.1 * radius), self._theme["pit"]
            )

    def _paint_action_label(self, pair: Pair, center: complex, width: float) -> None:
        font = QFont(self._bold_font if pair in self._annotations.greedy_pairs else self._font)
        font.setItalic(True)
        if (pair_value := self._annotations.pair_values.get(pair)) is not None:
            badge_width = QFontMetricsF(self._font).horizontalAdvance(Q_VALUE_PLACEHOLDER)
            fill = self._get_value_color(pair_value, "floor")
            badge_center = center + (width - badge_width) / 2
            self._painter.setPen(Qt.PenStyle.NoPen)
            self._painter.setBrush(fill)
            self._painter.drawRoundedRect(
                _create_centered_rect(badge_center, badge_width - 4, LINE_HEIGHT), 5, 5
            )
            self._paint_text(
                badge_center,
                format_number(pair_value),
                QColor(get_contrasting_color(fill.rgb())),
                resize_font(self._font, 14),
            )
            center -= (badge_width + 4) / 2
        self._paint_text(
            center,
            self._annotations.format_action_label(pair),
            self._theme[self._get_action_color_name(pair)],
            font,
        )

    def _paint_transition_label(self, index: int, center: complex) -> None:
        transition = self._graph.transitions[index]
        probability, reward = format_transition_label(transition)
        left, right = (
            QFontMetricsF(font).horizontalAdvance(text)
            for font, text in ((self._font, probability), (self._bold_font, reward))
        )
        is_unbalanced = transition.pair in self._graph.invalid_sums
        self._paint_text(
            center - right / 2, probability, self._theme["pit" if is_unbalanced else "text"], self._font
        )
        self._paint_text(
            center + left / 2,
            reward,
            self._theme["pit" if transition.reward < 0 else "goal"],
            self._bold_font,
        )

    def _paint_agent(self, center: complex, dot: complex | None) -> None:
        """Paint a marker on the outline of the agent's state, facing its next action."""
        direction = -1j if dot is None else normalize_vector(dot - center)
        self._painter.setPen(QPen(self._theme["pit"], 4))
        self._painter.setBrush(Qt.BrushStyle.NoBrush)
        self._paint_shape(center, self._geometry.radius + 3, False)
        self._painter.setPen(QPen(self._theme["surface"], 2))
        self._painter.setBrush(self._theme["pit"])
        self._paint_shape(center + direction * (self._geometry.radius + 5), 10, False)

    def _paint_text(self, center: complex, text: str, color: QColor, font: QFont) -> None:
        self._painter.setFont(font)
        self._painter.setPen(color)
        self._painter.drawText(
            _create_centered_rect(center, 400, LINE_HEIGHT), _CENTERED | Qt.TextFlag.TextSingleLine, text
        )
