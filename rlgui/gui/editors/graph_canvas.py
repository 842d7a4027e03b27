"""Graph canvas with zoom and pan. It emits gestures as signals and does not edit the graph."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QFontMetricsF,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from rlgui.gui.editors.graph_annotations import GraphAnnotations
from rlgui.gui.editors.graph_geometry import GraphGeometry
from rlgui.gui.editors.graph_painter import FONT_SIZE, Q_VALUE_PLACEHOLDER, GraphPainter, to_point
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import BAR_WIDTH
from rlgui.gui.widgets.common import resize_font
from rlgui.worlds.graph import Graph, Node, Pair
from rlgui.worlds.graph.edits import GraphElement, contains_element, get_element_state

_Key, _Button = Qt.Key, Qt.MouseButton
_DIRECTIONS: dict[int, complex] = {_Key.Key_Left: -1, _Key.Key_Right: 1, _Key.Key_Up: -1j, _Key.Key_Down: 1j}
_ZOOM_FACTORS: dict[int, float] = {_Key.Key_Plus: 1.25, _Key.Key_Equal: 1.25, _Key.Key_Minus: 0.8}
_FOOTER_HEIGHT = 20
_NUDGE_DISTANCE = 10


class GraphCanvas(QWidget):
    selection_requested = Signal(object)
    activated = Signal(object, object, bool)
    """A click or Space. Arguments: the element or None, the position or None, and whether Shift is held."""
    double_clicked = Signal(object, object)
    moved = Signal(object, object, object)
    """Arguments: the node, its new position, and a token that merges one gesture into one undo step."""
    linked = Signal(object, object)
    """An arrow was dragged out. Arguments: the source node and the end position."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.annotations = GraphAnnotations(Graph(), None, "V")
        self.graph_geometry = GraphGeometry(Graph(), len, {}, None)
        self.selected: GraphElement | None = None
        self.link_source: Node | None = None
        """The source node of the arrow being drawn."""
        self.drag_mode = "move"
        """What dragging a node does: "move" it, "link" it to another, or "pan" the view."""
        self.hint = ""
        self.agent: tuple[str | None, Pair | None] = None, None
        self._camera: tuple[complex, float] | None = None
        self._is_camera_manual = self._was_fitted_before_drag = False
        self._drag: tuple[GraphElement | None, complex, object] | None = None
        self._pointer, self._has_dragged = 0j, False
        self._hovered: GraphElement | None = None
        self._geometry_key: tuple = ()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumHeight(140)
        self.setAccessibleName("Graph")
        theme.changed.connect(self.update)

    def display(self, annotations: GraphAnnotations) -> None:
        graph, self.annotations, self._hovered = annotations.graph, annotations, None
        self.link_source = self.link_source if contains_element(graph, self.link_source) else None
        self.select(self.selected)
        self._fit_if_clipped()

    def select(self, element: GraphElement | None) -> None:
        graph, annotations = self.annotations.graph, self.annotations
        self.selected = element = element if contains_element(graph, element) else None
        action_labels = {
            pair: annotations.format_action_label(pair) + Q_VALUE_PLACEHOLDER * bool(annotations.pair_values)
            for pair in graph.probability_sums
        }
        focused_state = None if element is None else get_element_state(graph, element)
        if self._geometry_key != (key := (graph, action_labels, focused_state)):
            metrics = QFontMetricsF(resize_font(self.font(), FONT_SIZE, bold=True))
            is_dragging = (
                self._drag
                and self._has_dragged
                and graph.transitions == self.graph_geometry.graph.transitions
            )
            previous = self.graph_geometry if is_dragging and self.graph_geometry.is_dense else None
            self.graph_geometry = GraphGeometry(
                graph, metrics.horizontalAdvance, action_labels, focused_state, previous
            )
            self._geometry_key = () if previous else key
        self.setAccessibleDescription(self.hint if element is None else annotations.describe_element(element))
        self.update()

    def show_agent(self, state: str | None, pair: Pair | None) -> None:
        if self.agent != (state, pair):
            self.agent = state, pair
            self.update()

    def fit_to_view(self) -> None:
        """Fit the whole graph to the widget until the user zooms or pans."""
        self._camera, self._is_camera_manual = None, False
        self.update()

    def _fit_if_clipped(self) -> None:
        """Keep the camera fixed during editing, unless the graph no longer fits."""
        viewport = QRectF(self.rect().adjusted(-8, -8, 8, 8 - self._footer_height))
        is_fixed = self._is_camera_manual or self._drag or not self.graph_geometry.states
        if not is_fixed and not all(
            viewport.contains(self.to_screen(corner)) for corner in self.graph_geometry.compute_bounds()
        ):
            self.fit_to_view()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (
            self._camera
            and (event.size() - event.oldSize()).width()
            and not (self._is_camera_manual or self._drag)
        ):
            self.fit_to_view()
        self._fit_if_clipped()

    def to_screen(self, position: complex) -> QPointF:
        origin, zoom = self._get_camera()
        return to_point(origin + position * zoom)

    @property
    def _footer_height(self) -> int:
        return round(_FOOTER_HEIGHT * self._theme.scale)

    @property
    def _color_bar_width(self) -> float:
        return BAR_WIDTH * self._theme.scale

    def _get_camera(self) -> tuple[complex, float]:
        """Return the scene origin in pixels and the zoom factor."""
        if self._camera:
            return self._camera
        low, high = self.graph_geometry.compute_bounds()
        viewport = complex(self.width() - self._color_bar_width + 10, self.height() - self._footer_height)
        size = high - low + 20 + 16j
        zoom = max(
            0.02,
            min(
                viewport.real / size.real, viewport.imag / size.imag, 1.5 if self.graph_geometry.dots else 1.0
            ),
        )
        return viewport / 2 - zoom * (low + high) / 2, zoom

    def _to_scene(self, pixel: QPointF) -> complex:
        origin, zoom = self._get_camera()
        return (complex(pixel.x(), pixel.y()) - origin) / zoom

    def _zoom_by(self, factor: float, pixel: QPointF) -> None:
        self._is_camera_manual = True
        zoom = min(6.0, max(0.02, self._get_camera()[1] * factor))
        self._camera = complex(pixel.x(), pixel.y()) - self._to_scene(pixel) * zoom, zoom
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        (origin, zoom), muted = self._get_camera(), self._theme["muted"]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.save()
            painter.setClipRect(self.rect().adjusted(0, 0, 0, -self._footer_height))
            painter.translate(to_point(origin))
            painter.scale(zoom, zoom)
            graph_painter = GraphPainter(painter, self._theme, self.graph_geometry, self.annotations)
            if self.link_source is not None:
                end = (
                    self._pointer
                    if self._drag or self.selected is None
                    else self.graph_geometry.get_position(self.selected)
                )
                pen = QPen(self._theme["accent"], 2, Qt.PenStyle.DashLine)
                graph_painter.paint_arrow(
                    np.array([self.graph_geometry.get_position(self.link_source), end]), pen
                )
            graph_painter.paint(self.selected, *self.agent)
            painter.restore()
            if self.annotations.scale:
                bar = QRectF(
                    self.width() - self._color_bar_width + 14,
                    4,
                    self._color_bar_width,
                    min(260, self.height() - self._footer_height - 8),
                )
                painter.fillRect(bar, self._theme["surface"])
                self.annotations.scale.paint_vertical_bar(painter, bar, self.annotations.title, muted)
            painter.setPen(muted)
            if not self.graph_geometry.states:
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.hint
                )
            else:
                text = (
                    self.hint if self._hovered is None else self.annotations.describe_element(self._hovered)
                )
                painter.drawText(0, self.height() - self._footer_height // 4, text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._was_fitted_before_drag = self._camera is None
        self._camera = self._get_camera()  # selecting can open a panel, which must not shift the graph
        self._pointer, self._has_dragged = self._to_scene(event.position()), False
        element = (
            self.graph_geometry.find_element(self._pointer) if event.button() == _Button.LeftButton else None
        )
        self._drag = (
            element,
            self._pointer - (0 if element is None else self.graph_geometry.get_position(element)),
            object(),
        )
        if event.button() == _Button.LeftButton:
            self.selection_requested.emit(element)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = self._to_scene(event.position())
        if self._drag is None:
            self._hovered = self.graph_geometry.find_element(position)
        elif self._has_dragged or abs(position - self._pointer) * self._get_camera()[1] > 4:
            self._has_dragged, (origin, zoom) = True, self._get_camera()
            element, offset, gesture = self._drag
            if element is None or isinstance(element, int) or self.drag_mode == "pan":
                self._is_camera_manual = True
                self._camera = origin + (position - self._pointer) * zoom, zoom
            elif self.drag_mode == "link":
                self.link_source, self._pointer = element, position
            else:
                self.moved.emit(element, position - offset, gesture)
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        if drag is None or event.button() != _Button.LeftButton:
            return
        position = self._to_scene(event.position())
        if not self._has_dragged:
            if self.drag_mode == "move" and self._was_fitted_before_drag and not self._is_camera_manual:
                self.fit_to_view()  # a click that only selects must not fix the camera
            self.activated.emit(
                drag[0], position, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            )
        elif self.link_source is not None and self.link_source == drag[0]:
            self.link_source = None
            self.linked.emit(drag[0], position)
        elif not self._geometry_key:
            self.select(self.selected)  # the layout during the drag was incremental
        self._fit_if_clipped()
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.drag_mode != "move" or event.button() != _Button.LeftButton:
            self.mousePressEvent(event)
            return
        self._camera, position = self._get_camera(), self._to_scene(event.position())
        self.double_clicked.emit(self.graph_geometry.find_element(position), position)

    def leaveEvent(self, event: QEvent) -> None:
        self._hovered = None
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom_by(1.0015 ** event.angleDelta().y(), event.position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, is_shift_held = event.key(), bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if key in _DIRECTIONS and is_shift_held and isinstance(self.selected, str | tuple):
            position = self.graph_geometry.get_position(self.selected) + _NUDGE_DISTANCE * _DIRECTIONS[key]
            self.moved.emit(self.selected, position, ("nudge", self.selected))
        elif key in _DIRECTIONS and self.selected is not None:
            self._navigate_to(self.graph_geometry.find_neighbor(self.selected, _DIRECTIONS[key]))
        elif key in (*_DIRECTIONS, _Key.Key_PageDown, _Key.Key_PageUp) and (
            elements := self.graph_geometry.elements
        ):
            step = -1 if key == _Key.Key_PageUp else 1
            self._navigate_to(
                elements[
                    0 if self.selected is None else (elements.index(self.selected) + step) % len(elements)
                ]
            )
        elif key == _Key.Key_Space:
            self.activated.emit(self.selected, None, is_shift_held)
        elif key == _Key.Key_Escape:
            self.link_source = None
            self.selection_requested.emit(None)
        elif key in _ZOOM_FACTORS:
            self._zoom_by(_ZOOM_FACTORS[key], QRectF(self.rect()).center())
        elif key == _Key.Key_0:
            self.fit_to_view()
        else:
            event.ignore()

    def _navigate_to(self, element: GraphElement | None) -> None:
        if element is None:
            return
        self.selection_requested.emit(element)
        self._hovered, position = element, self.graph_geometry.get_position(element)
        if not self.rect().contains(self.to_screen(position).toPoint()):
            zoom = self._get_camera()[1]
            self._camera = complex(self.width(), self.height()) / 2 - position * zoom, zoom
