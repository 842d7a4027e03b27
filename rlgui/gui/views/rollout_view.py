"""Shows an episode: the rendered environment, the return so far, and a bar for each action."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Space
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

from rlgui.gui.layers import get_mdp
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.value_prediction_chart import ValuePredictionChart
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import fill_layout, resize_font
from rlgui.runs.episode_runner import StepRecord
from rlgui.session.state import SessionState
from rlgui.worlds.base import World
from rlgui.worlds.graph import Graph

_Align = Qt.AlignmentFlag
_SIDEBAR_WIDTH = 200
_PROTOCOL_HEIGHT = 40
_MAX_ALIGNED_BARS = 6


class ActionBar(NamedTuple):
    name: str
    value: float
    start: float
    end: float
    """`start` and `end` are fractions of the full width."""
    is_selected: bool


class RolloutView(View):
    title = "Rollout"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.render_widget, self.prediction_chart = _AnnotatedRenderWidget(theme), ValuePredictionChart(theme)
        fill_layout(
            QVBoxLayout(self), self.render_widget, self.prediction_chart, stretched=[self.render_widget]
        )

    @property
    def step_record(self) -> StepRecord | None:
        return self.render_widget.step_record

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        if session_state.secondary_player and session_state.secondary_player.is_alone:
            return False
        if not world.is_finite:
            return not world.is_bandit
        mdp = get_mdp(session_state.snapshot)
        has_map = isinstance(world, Graph) or bool(mdp and mdp.layout)
        return (
            session_state.step_record is not None
            and not session_state.validation_error
            and (session_state.step_record.image is not None or not has_map)
        )

    def refresh(self, world: World, session_state: SessionState) -> None:
        self.render_widget.display(world, session_state)
        predictions = session_state.step_record.value_predictions if session_state.step_record else None
        self.prediction_chart.setVisible(bool(predictions))
        if predictions:
            self.prediction_chart.display(predictions, is_throttled=session_state.is_running)


def build_action_bars(record: StepRecord, labels: Sequence[str], space: Space) -> tuple[str, list[ActionBar]]:
    """Return a title, and a bar for each discrete action or each component of a continuous action."""
    if isinstance(space, Box):
        values = np.ravel(record.action)
        magnitudes = np.maximum(abs(space.low), abs(space.high)).ravel()
        ends = 0.5 + 0.5 * (values / np.where(np.isfinite(magnitudes), magnitudes, 1)).clip(-1, 1)
        components = enumerate(zip(values, ends, strict=True))
        return "Selected action", [
            ActionBar(f"action {i}", value, 0.5, end, True) for i, (value, end) in components
        ]
    if record.scores is None or not np.isfinite(record.scores).any():
        return "", []
    available_actions = np.flatnonzero(np.isfinite(record.scores))
    bar_title, ends = "Action probabilities", record.scores[available_actions]
    if "probabilit" not in record.score_name.lower():
        # Q-values differ far less than their magnitude, so the bars span the minimum to the maximum.
        bar_title = f"{record.score_name[:1].upper()}{record.score_name[1:]}s (longest is best)"
        ends = 0.12 + 0.88 * (ends - ends.min()) / (np.ptp(ends) or 1)
    return bar_title, [
        ActionBar(labels[action], record.scores[action], 0, end, action == record.action)
        for action, end in zip(available_actions.tolist(), ends, strict=True)
    ]


class RenderWidget(QWidget):
    """Shows the rendered environment, or the observation as text if there is no image."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.theme = theme
        self.step_record: StepRecord | None = None
        self._state_names: Sequence[str] = ()
        self.setAccessibleName("Rollout")

    def show_step(self, record: StepRecord, state_names: Sequence[str]) -> None:
        if record is not self.step_record:
            self.step_record, self._state_names = record, state_names
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.step_record:
            with QPainter(self) as painter:
                self._paint_image(painter, self.step_record, QRectF(self.rect()).adjusted(0, 0, -1, -1))

    def _paint_image(self, painter: QPainter, record: StepRecord, area: QRectF) -> QRectF:
        if record.image is None:
            observation_text = np.array2string(np.asarray(record.observation), precision=3, threshold=40)
            if self._state_names:
                observation_text = f"state {self._state_names[int(record.observation)]}"
            painter.drawText(
                area, _Align.AlignCenter | Qt.TextFlag.TextWordWrap, f"Observation:\n{observation_text}"
            )
            return area
        pixels = np.ascontiguousarray(record.image, np.uint8)
        height, width, _ = pixels.shape
        size = QSizeF(width, height).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio)
        image_rect = QRectF(area.topLeft(), size)
        image_rect.moveCenter(area.center())
        # Upscaled pixel art stays sharp without smoothing; a downscaled image needs it.
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, size.width() < 1.5 * width)
        image = QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
        painter.drawImage(
            image_rect, image.convertToFormat(QImage.Format.Format_RGB32)
        )  # RGB32 scales faster
        painter.setPen(self.theme["border"])
        painter.drawRect(image_rect)
        return image_rect


class _AnnotatedRenderWidget(RenderWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self.bar_title, self._protocol_text = "", ""
        self.bars: list[ActionBar] = []
        self.setMinimumSize(400, 200)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def display(self, world: World, session_state: SessionState) -> None:
        if session_state.step_record is not self.step_record:
            self.step_record = session_state.step_record
            if self.step_record and session_state.world:
                self.bar_title, self.bars = build_action_bars(
                    self.step_record, session_state.action_labels, session_state.world.spaces[1]
                )
            self._state_names = mdp.state_names if (mdp := get_mdp(session_state.snapshot)) else ()
            self._protocol_text = (
                f"Evaluation protocol: {world.evaluation_protocol}." if world.evaluation_protocol else ""
            )
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        scale = self.theme.scale
        widget_rect = QRectF(0, 0, self.width() / scale, self.height() / scale)
        area = widget_rect.adjusted(0, 6, 0, -_PROTOCOL_HEIGHT if self._protocol_text else 0)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self.theme["surface"])
            painter.scale(scale, scale)
            painter.setFont(QApplication.font())
            painter.setPen(self.theme["muted"])
            if self.step_record is None:
                painter.drawText(area, _Align.AlignCenter, "Starting the environment…")
                return
            painter.drawText(widget_rect, _Align.AlignBottom | Qt.TextFlag.TextWordWrap, self._protocol_text)
            image_rect = self._paint_image(
                painter, self.step_record, area.adjusted(0, 0, -_SIDEBAR_WIDTH - 20, 0)
            )
            top = image_rect.top() if len(self.bars) <= _MAX_ALIGNED_BARS else area.top()
            sidebar = QRectF(image_rect.right() + 20, top, _SIDEBAR_WIDTH, area.bottom() - top)
            self._paint_return(painter, self.step_record, sidebar)
            self._paint_bars(painter, sidebar.adjusted(0, 112, 0, 0))

    def _paint_return(self, painter: QPainter, record: StepRecord, area: QRectF) -> None:
        painter.setPen(self.theme["muted"])
        painter.drawText(area, f"Return in episode {record.episode:,}")
        if record.last_return is not None:
            suffix = " (truncated)" if record.last_truncated else ""
            painter.drawText(area.translated(0, 70), f"Last: {record.last_return:,.5g}{suffix}")
        painter.setPen(self.theme["text"])
        painter.setFont(resize_font(self.font(), 38, bold=True))
        painter.drawText(area.translated(0, 18), f"{record.episode_return:,.5g}")
        painter.setFont(QApplication.font())

    def _paint_bars(self, painter: QPainter, area: QRectF) -> None:
        painter.setPen(self.theme["muted"])
        painter.drawText(area, self.bar_title)
        row_height = max(12.0, min(42.0, (area.height() - 26) / max(1, len(self.bars))))
        painter.setFont(resize_font(self.font(), min(13, max(9, row_height * 0.58))))
        for row, (name, value, start, end, is_selected) in enumerate(self.bars):
            box = QRectF(
                area.left(),
                area.top() + 26 + row * row_height,
                area.width(),
                row_height - max(row_height // 8, row_height - 31),
            )
            thickness = max(2.0, box.height() - 20)
            bar = QRectF(box.left(), box.bottom() - thickness, box.width(), thickness)
            painter.fillRect(bar, self.theme["hover"])
            bar.adjust(box.width() * min(start, end), 0, box.width() * (max(start, end) - 1), 0)
            painter.fillRect(bar, self.theme["accent" if is_selected else "faint"])
            painter.setPen(self.theme["text" if is_selected else "muted"])
            painter.drawText(box, _Align.AlignLeft, name)
            painter.drawText(box, _Align.AlignRight, f"{value:z.3f}".replace("-", "−"))
