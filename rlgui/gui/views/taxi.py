"""Shows Taxi's 500 states 25 at a time: the map of one trip (a passenger location and a destination)."""

from collections.abc import Sequence

import numpy as np
from gymnasium.envs.toy_text import TaxiEnv
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QVBoxLayout

from rlgui.gui.layers import get_mdp
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import get_contrasting_color
from rlgui.gui.views.grid_annotations import GridAnnotations
from rlgui.gui.views.grid_canvas import GridCanvas
from rlgui.gui.views.grid_glyphs import paint_text
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import STRETCH, create_label, fill_layout, set_accessible_text
from rlgui.mdp.sparse_mdp import GridLayout
from rlgui.session.state import SessionState
from rlgui.worlds.base import World
from rlgui.worlds.gymnasium.world import GymnasiumWorld

_GRID_SIZE = 5
_LOCATIONS = {"Red": "#e03131", "Green": "#2f9e44", "Yellow": "#ffd43b", "Blue": "#1c7ed6"}
_ARROWS = ((1, 0), (-1, 0), (0, 1), (0, -1), (0, 0), (0, 0))
_TRIP_COUNT = (len(_LOCATIONS) + 1) * len(_LOCATIONS)
"""A state is (cell × 5 + passenger) × 4 + destination, where passenger 4 is in the taxi."""


def _build_annotations(trip: int) -> GridAnnotations:
    cells, trips = np.divmod(np.arange(_GRID_SIZE * _GRID_SIZE * _TRIP_COUNT), _TRIP_COUNT)
    return GridAnnotations(
        layout=GridLayout((_GRID_SIZE, _GRID_SIZE), np.where(trips == trip, cells, -1), _ARROWS)
    )


def _get_taxi_env(world: World) -> TaxiEnv | None:
    env = world.reference_env.unwrapped if isinstance(world, GymnasiumWorld) else None
    return env if isinstance(env, TaxiEnv) else None


class _TaxiCanvas(GridCanvas):
    env: TaxiEnv | None = None
    passenger = destination = 0

    def paint_overlay(self, painter: QPainter, theme: Theme) -> None:
        if self.env is None:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        boxes = [self.get_cell_rect(*cell) for cell in np.argwhere(self.env.desc[1:-1, 2:-1:2] == b"|")]
        walls = [QLineF(box.topRight(), box.bottomRight()) for box in boxes]
        for color, width in ("surface", 11), ("text", 6):
            painter.setPen(QPen(theme[color], width, c=Qt.PenCapStyle.FlatCap))
            painter.drawLines(walls)
        for location, ((name, color), cell) in enumerate(zip(_LOCATIONS.items(), self.env.locs, strict=True)):
            box = self.get_cell_rect(*cell)
            cell_size = box.width()
            badge = QRectF(box.topLeft() + QPointF(cell_size, cell_size) * 0.06, box.size() * 0.24)
            _paint_badge(painter, badge, name[0], QColor(color))
            for text, target in ("from", self.passenger), ("to", self.destination):
                if location == target:
                    tag = QRectF(
                        box.right() - cell_size * 0.38, badge.top(), cell_size * 0.33, cell_size * 0.2
                    )
                    _paint_badge(painter, tag, text, QColor("white"))


def _paint_badge(painter: QPainter, box: QRectF, text: str, color: QColor) -> None:
    painter.setPen(QPen(QColor("white"), 1.5))
    painter.setBrush(color)
    painter.drawRoundedRect(box, 4, 4)
    paint_text(painter, box, text, box.height() * 0.72, get_contrasting_color(color.rgb()))


class TaxiView(View):
    title = "Map"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self._trip_annotations = [_build_annotations(trip) for trip in range(_TRIP_COUNT)]
        self.canvas = _TaxiCanvas(
            session, theme, "Each cell is a position of the taxi. Click one to inspect it."
        )
        self.canvas.pressed.connect(self.canvas.select_cell)
        self.passenger = self._create_combo_box(
            "Passenger", [*(f"at {location}" for location in _LOCATIONS), "in the taxi"]
        )
        self.destination = self._create_combo_box("Destination", list(_LOCATIONS))
        self.destination.setCurrentIndex(1)
        self.follow_checkbox = set_accessible_text(
            QCheckBox("Follow the taxi"), "Follow the taxi", "Show the current passenger and destination"
        )
        self.follow_checkbox.setChecked(True)
        self.follow_checkbox.clicked.connect(self._refresh_map)
        widgets = create_label("Passenger"), self.passenger, create_label("  Destination"), self.destination
        row = fill_layout(QHBoxLayout(), *widgets, STRETCH, self.follow_checkbox)
        fill_layout(QVBoxLayout(self), row, self.canvas, stretched=[self.canvas], margins=(0, 4, 0, 0))

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return _get_taxi_env(world) is not None and get_mdp(session_state.snapshot) is not None

    def refresh(self, world: World, session_state: SessionState) -> None:
        is_too_fast = session_state.exceeds_animation_speed and session_state.visitation is not None
        if (
            self.follow_checkbox.isChecked()
            and session_state.agent_observation is not None
            and not is_too_fast
        ):
            passenger, destination = divmod(
                int(session_state.agent_observation) % _TRIP_COUNT, len(_LOCATIONS)
            )
            self.passenger.setCurrentIndex(passenger)
            self.destination.setCurrentIndex(destination)
        canvas = self.canvas
        canvas.env = _get_taxi_env(world)
        canvas.passenger, canvas.destination = self.passenger.currentIndex(), self.destination.currentIndex()
        annotations = self._trip_annotations[canvas.passenger * len(_LOCATIONS) + canvas.destination]
        canvas.display(None, session_state, annotations=annotations)
        if session_state.terminal_state is not None:  # a terminal state is on no trip's map
            canvas.agent_cell = divmod(session_state.terminal_state // _TRIP_COUNT, _GRID_SIZE)
            canvas.update()

    def _create_combo_box(self, name: str, items: Sequence[str]) -> QComboBox:
        box = set_accessible_text(QComboBox(), name, f"Show the map for this {name.lower()}")
        box.addItems(items)
        box.activated.connect(self._on_trip_selected)
        return box

    def _on_trip_selected(self) -> None:
        self.follow_checkbox.setChecked(False)
        self._refresh_map()

    def _refresh_map(self) -> None:
        if world := self.session.world:
            self.refresh(world, self.session.state)
