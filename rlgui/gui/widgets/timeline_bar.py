"""The slider that rewinds through the sweeps, with a marker at the last change of policy."""

from bisect import bisect_left

from PySide6.QtCore import QPointF, QSignalBlocker, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QHBoxLayout, QSlider, QToolButton, QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_label, fill_layout, set_accessible_text
from rlgui.runs.analysis.timeline import TimelineIndex

_HANDLE_WIDTH = 14


class _MarkedSlider(QSlider):
    def __init__(self, theme: Theme) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._theme = theme
        self.marker_position: int | None = None
        self.setMinimumHeight(28)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.marker_position is not None and self.maximum():
            x = _HANDLE_WIDTH / 2 + (self.width() - _HANDLE_WIDTH) * self.marker_position / self.maximum()
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(self._theme["pit"])
                painter.drawPolygon([QPointF(x - 5, 0), QPointF(x + 5, 0), QPointF(x, 8)])


class TimelineBar(QWidget):
    def __init__(self, model: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._model, self._index = model, TimelineIndex()
        self.position = create_label(style="muted")
        self.position.setMinimumWidth(130)
        self.slider = set_accessible_text(
            _MarkedSlider(theme), "Timeline", "Drag to rewind; Step then goes forward"
        )
        self.slider.valueChanged.connect(lambda position: model.rewind(self._index.steps[position]))
        self.change = set_accessible_text(
            theme.set_icon(QToolButton(), "menu-down", "pit"),
            "Last change of policy",
            "Rewind to the last change of policy",
        )
        self.change.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.change.clicked.connect(self._rewind_to_policy_change)
        fill_layout(
            QHBoxLayout(self),
            self.position,
            self.slider,
            self.change,
            stretched=[self.slider],
        )
        self.hide()
        model.changed.connect(self._refresh)

    def _rewind_to_policy_change(self) -> None:
        if change := self._index.policy_change:
            self._model.rewind(change[1])

    def _refresh(self) -> None:
        state = self._model.state
        progress, snapshot = state.progress, state.snapshot
        self.setVisible(bool(progress and progress.timeline.steps))
        if not (progress and snapshot and progress.timeline.steps):
            return
        self._index = steps, change = progress.timeline
        self.position.setText(f"{progress.step_name.capitalize()} {snapshot.steps:,} of {steps[-1]:,}")
        self.change.setVisible(change is not None)
        if change:
            # If sweeps were not recorded, only an upper bound of the change's sweep is known.
            preposition = "at" if change[1] - change[0] == 1 else "by"
            self.change.setText(f"Last policy change {preposition} {change[1]:,}")
        self.slider.setEnabled(len(steps) > 1)
        self.slider.marker_position = steps.index(change[1]) if change else None
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(len(steps) - 1)
            if not self.slider.isSliderDown() and (self._model.is_synchronized or state.is_running):
                self.slider.setValue(bisect_left(steps, snapshot.steps))
        self.slider.update()
