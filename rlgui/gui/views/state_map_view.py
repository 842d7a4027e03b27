"""Value and policy maps over two selected dimensions of a low-dimensional observation space."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QHBoxLayout, QVBoxLayout

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.state_map_chart import StateMapChart
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import create_label, fill_layout, set_accessible_text
from rlgui.runs.analysis.observation_dimensions import Dimension, list_dimensions, to_coordinates
from rlgui.runs.analysis.state_map import StateSpaceSlice
from rlgui.session.state import SessionState
from rlgui.worlds.base import World


class StateMapView(View):
    title = "Maps"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self._world: World | None = None
        self._fixed_values: dict[Dimension, float] = {}
        self._state_slice: StateSpaceSlice | None = None
        self.chart = StateMapChart(theme)
        self.x_box = self._create_dimension_box("x axis", "The dimension on the horizontal axis")
        self.y_box = self._create_dimension_box("y axis", "The dimension on the vertical axis")
        self.fixed_box = self._create_dimension_box("Fixed dimension", "A dimension that is on neither axis")
        self.fixed_value_box = set_accessible_text(
            QDoubleSpinBox(), "Fixed value", "The value of the fixed dimension"
        )
        self.fixed_value_box.setKeyboardTracking(False)
        self.fixed_value_box.valueChanged.connect(self._set_fixed_value)
        self._fixed_widgets = create_label("  Fix"), self.fixed_box, create_label("at"), self.fixed_value_box
        widgets = create_label("x"), self.x_box, create_label("  y"), self.y_box, *self._fixed_widgets
        row = fill_layout(QHBoxLayout(), *widgets, stretched=[self.x_box, self.y_box, self.fixed_box])
        fill_layout(QVBoxLayout(self), row, self.chart, stretched=[self.chart], margins=(0, 4, 0, 0))

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return bool(session_state.progress and not world.is_bandit and list_dimensions(world))

    @property
    def visualization_request(self) -> StateSpaceSlice | None:
        return self._state_slice

    def refresh(self, world: World, session_state: SessionState) -> None:
        if world is not self._world:
            self._set_world(world)
        observation = (
            None
            if session_state.exceeds_animation_speed and session_state.visitation
            else session_state.agent_observation
        )
        coordinates = None if observation is None else to_coordinates(world, observation)
        self.chart.display(world, session_state.state_map, self.session.layer, coordinates)

    def _create_dimension_box(self, name: str, tooltip: str) -> QComboBox:
        box = set_accessible_text(QComboBox(), name, tooltip)
        box.setMinimumWidth(70)
        box.activated.connect(lambda: self._on_dimension_selected(box))
        return box

    def _set_world(self, world: World) -> None:
        self._world = world
        self._fixed_values = {dimension: dimension.default_value for dimension in list_dimensions(world)}
        for index, box in enumerate((self.x_box, self.y_box)):
            box.clear()
            box.addItems([dimension.name for dimension in self._fixed_values])
            box.setCurrentIndex(index)
        for widget in self._fixed_widgets:
            widget.setVisible(len(self._fixed_values) > 2)
        self._on_dimension_selected(self.x_box)

    def _on_dimension_selected(self, changed: QComboBox) -> None:
        dimensions = list(self._fixed_values)
        if self.x_box.currentIndex() == self.y_box.currentIndex() and (previous := self._state_slice):
            other, swapped = (
                (self.y_box, previous.x_dimension)
                if changed is self.x_box
                else (self.x_box, previous.y_dimension)
            )
            other.setCurrentIndex(dimensions.index(swapped))
        self._request_map()
        assert self._state_slice
        if changed is not self.fixed_box:
            self.fixed_box.clear()
            self.fixed_box.addItems([dimension.name for dimension, _ in self._state_slice.fixed_values])
        if self._state_slice.fixed_values:
            self._show_fixed_value(*self._state_slice.fixed_values[self.fixed_box.currentIndex()])

    def _show_fixed_value(self, dimension: Dimension, value: float) -> None:
        with QSignalBlocker(self.fixed_value_box):
            self.fixed_value_box.setDecimals(0 if dimension.is_integer else 3)
            self.fixed_value_box.setRange(dimension.low, dimension.high)
            self.fixed_value_box.setSingleStep(
                1 if dimension.is_integer else (dimension.high - dimension.low) / 20
            )
            self.fixed_value_box.setValue(value)

    def _set_fixed_value(self, value: float) -> None:
        assert self._state_slice
        self._fixed_values[self._state_slice.fixed_values[self.fixed_box.currentIndex()][0]] = value
        self._request_map()

    def _request_map(self) -> None:
        dimensions = list(self._fixed_values)
        axes = dimensions[self.x_box.currentIndex()], dimensions[self.y_box.currentIndex()]
        self._state_slice = StateSpaceSlice(
            *axes, tuple(item for item in self._fixed_values.items() if item[0] not in axes)
        )
        self.session.request_visualization(self._state_slice)
