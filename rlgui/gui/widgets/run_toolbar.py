"""The toolbar with Run, Step, Reset, Demo and the speed slider."""

import math

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QSlider, QToolBar, QToolButton, QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_action, create_label, format_tooltip, set_accessible_text
from rlgui.session.state import SPEEDS

_DEMO_TOOLTIP = "Stop training and watch the best agent play"
_STEER_TOOLTIP = "Move the learning agent with the arrow and number keys"
_WALK_TOOLTIP = "Watch an agent follow the displayed policy"


class RunToolBar(QToolBar):
    def __init__(self, model: SessionModel, theme: Theme) -> None:
        super().__init__("Run controls", movable=False, iconSize=QSize(20, 20))
        self.setObjectName("run_controls")
        self._model, self._theme = model, theme
        self._cache_key: tuple = ()
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggleViewAction().setVisible(False)
        self.run = create_action(self, "Run", "Run or pause", model.toggle_running, "F5")
        self.step = create_action(self, "Step", "Take one step", model.step, "F6")
        self.reset = create_action(self, "Reset", "Restart with the current settings", model.reset, "F7")
        self.demo = create_action(
            self, "Demo", _DEMO_TOOLTIP, lambda: model.set_demo(self.demo.isChecked()), "F8", checkable=True
        )
        self.steer = create_action(
            self,
            "Steer",
            _STEER_TOOLTIP,
            lambda: model.set_manual_control(self.steer.isChecked()),
            "F9",
            checkable=True,
        )
        for action, icon_name in (self.steer, "gamepad"), (self.step, "skip-next"), (self.reset, "restore"):
            theme.set_icon(action, icon_name)
        self.slider = set_accessible_text(
            QSlider(Qt.Orientation.Horizontal), "Speed", "From one step per second to the maximum"
        )
        self.slider.setFixedWidth(220)
        self.slider.setMaximum(len(SPEEDS) - 1)
        self.slider.setPageStep(2)
        self.slider.valueChanged.connect(lambda index: model.set_speed(SPEEDS[index]))
        self._speed_label = create_label(style="muted")
        self.run_actions = [self.run, self.step, self.reset, self.demo, self.steer]
        for group in self.run_actions[:3], self.run_actions[3:]:
            self.addActions(group)
            self.addSeparator()
        for widget in create_label("Speed  "), self.slider, self._speed_label:
            self.addWidget(widget)
        for action in self.run_actions:
            self.widgetForAction(action).setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.widgetForAction(self.run).setObjectName("primary")
        model.changed.connect(self._refresh)
        self._refresh()

    def add_trailing_actions(self, actions: list[QAction]) -> None:
        """Add right-aligned `actions`. With large fonts they show only icons, so that they still fit."""
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(spacer)
        self.addActions(actions)
        buttons = [
            button for action in actions if isinstance(button := self.widgetForAction(action), QToolButton)
        ]
        for button in buttons:
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)

        def update_button_style() -> None:
            is_scaled = self._theme.scale > 1
            for button in buttons:
                button.setToolButtonStyle(
                    Qt.ToolButtonStyle.ToolButtonIconOnly if is_scaled else self.toolButtonStyle()
                )

        self._theme.changed.connect(update_button_style)

    def _refresh(self) -> None:
        state = self._model.state
        self.steer.setVisible(
            bool(state.progress and state.progress.supports_manual_control and not state.is_demo)
        )
        self.steer.setChecked(self._model.has_manual_control)
        unit = state.progress.step_name if state.progress and not state.is_demo else "step"
        cache_key = (
            state.mode,
            state.speed,
            unit,
            state.progress is None,
            state.is_planner,
            bool(state.validation_error),
            is_turn_based := bool(state.secondary_player and state.secondary_player.is_turn_based),
        )
        if cache_key == self._cache_key:
            return
        self._cache_key = cache_key
        self.run.setText("Pause" if state.is_running else "Play" if state.is_demo else "Run")
        self._theme.set_icon(self.run, "pause" if state.is_running else "play", "on_accent")
        self.run.setIconVisibleInMenu(False)
        self.demo.setChecked(state.is_demo)
        self.demo.setEnabled(state.is_demo or (state.progress is not None and not state.validation_error))
        self.demo.setText("Walk" if state.is_planner else "Demo")
        self.demo.setToolTip(format_tooltip(f"{_WALK_TOOLTIP if state.is_planner else _DEMO_TOOLTIP} (F8)"))
        self._theme.set_icon(self.demo, "walk" if state.is_planner else "television-play")
        for action in self.run, self.step:
            action.setEnabled(not (state.validation_error or is_turn_based))
        self._speed_label.setText(
            "  maximum" if state.speed == math.inf else f"  {state.speed:,.0f} {unit}s/s"
        )
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(next(i for i, speed in enumerate(SPEEDS) if speed >= state.speed))
