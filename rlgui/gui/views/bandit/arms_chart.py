"""A column per arm: its true mean, the estimate, and the confidence bound or posterior."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from rlgui.algorithms.bandits.arm_statistics import ArmStatistics
from rlgui.gui.theme import Theme
from rlgui.gui.views.state_map_chart import compute_tick_step
from rlgui.gui.widgets.common import set_accessible_text

_CENTERED = Qt.AlignmentFlag.AlignCenter
_OUTLINE_POINTS = 41
_MIN_LABELED_COLUMN_WIDTH = 26  # pixels


def create_empty_statistics(means: np.ndarray) -> ArmStatistics:
    """Return the statistics before the first pull. NaN in `means` stands for an unknown mean."""
    return ArmStatistics(means, np.full(len(means), np.nan), np.zeros(len(means)))


class ArmsChart(QWidget):
    pulled = Signal(int)

    def __init__(self, theme: Theme, tooltip: str, *, is_interactive: bool = False) -> None:
        super().__init__()
        self._theme, self._is_interactive = theme, is_interactive
        self.names: tuple[str, ...] = ()
        self.arm_statistics: ArmStatistics | None = None
        self._shows_means, self._cursor, self._value_range = True, 0, (0.0, 1.0)
        self.active_arm: int | None = None
        """The arm that a demo is pulling."""
        set_accessible_text(self, "Arms", tooltip)
        self.setMinimumHeight(150)
        if is_interactive:
            self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            self.setCursor(Qt.CursorShape.PointingHandCursor)

    def display(
        self,
        names: tuple[str, ...],
        arm_statistics: ArmStatistics,
        *,
        shows_means: bool = True,
        active_arm: int | None = None,
    ) -> None:
        if (names, arm_statistics, shows_means, active_arm) == (
            self.names,
            self.arm_statistics,
            self._shows_means,
            self.active_arm,
        ):
            return
        self.names, self.arm_statistics = names, arm_statistics
        self._shows_means, self.active_arm = shows_means, active_arm
        self._cursor = min(self._cursor, len(names) - 1)
        arrays = [
            np.zeros(1),
            arm_statistics.estimates,
            arm_statistics.low,
            arm_statistics.high,
            arm_statistics.means if shows_means else None,
        ]
        values = np.concatenate([array for array in arrays if array is not None])
        low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
        high = high if high > low else low + 1
        self._value_range = low - (high - low) * 0.06, high + (high - low) * 0.06
        self.update()

    def get_column_rect(self, arm: int) -> QRectF:
        area = self._area
        width = area.width() / len(self.names)
        return QRectF(area.left() + arm * width, area.top(), width, area.height())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        arm = int(
            (event.position().x() / self._theme.scale - self._area.left())
            / self._area.width()
            * len(self.names)
            // 1
        )
        if (
            self._is_interactive
            and event.button() == Qt.MouseButton.LeftButton
            and 0 <= arm < len(self.names)
        ):
            self._cursor = arm
            self.pulled.emit(arm)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._cursor = (self._cursor + (1 if key == Qt.Key.Key_Right else -1)) % len(self.names)
            self.update()
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Down):
            self.pulled.emit(self._cursor)
        elif Qt.Key.Key_0 <= key <= Qt.Key.Key_9 and (arm := (key - Qt.Key.Key_1) % 10) < len(self.names):
            self._cursor = arm
            self.pulled.emit(arm)
        else:
            event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.arm_statistics is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.scale(self._theme.scale, self._theme.scale)
            for arm in range(len(self.names)):
                self._paint_column(painter, self.arm_statistics, arm)
            self._paint_axis(painter)
            self._paint_legend(painter, self.arm_statistics)
            painter.setClipRect(self._area)
            for arm in range(len(self.names)):
                self._paint_estimate(painter, self.arm_statistics, arm)

    @property
    def _area(self) -> QRectF:
        """The plot area, before the theme's scale is applied."""
        return QRectF(QPointF(), self.size() / self._theme.scale).adjusted(70, 24, -4, -38)

    def _to_y(self, value: float) -> float:
        low, high = self._value_range
        return self._area.bottom() - (value - low) / (high - low) * self._area.height()

    def _paint_axis(self, painter: QPainter) -> None:
        area, (low, high) = self._area, self._value_range
        step = compute_tick_step(high - low, 6)
        for value in np.arange(np.ceil(low / step), high / step) * step:
            y = self._to_y(value)
            painter.setPen(self._theme["border"])
            painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
            painter.setPen(self._theme["muted"])
            painter.drawText(QRectF(16, y - 9, 52, 18), _CENTERED, f"{value:z.4g}")
        painter.drawText(QRectF(16, area.bottom() + 19, 52, 18), _CENTERED, "pulls")
        painter.save()
        painter.rotate(-90)
        painter.drawText(QRectF(-area.bottom(), 0, area.height(), 16), _CENTERED, "mean reward")
        painter.restore()

    def _paint_legend(self, painter: QPainter, arm_statistics: ArmStatistics) -> None:
        x, estimate = self._area.left(), "● sample mean" if self._is_interactive else "● estimate"
        entries = [("━ true mean", "pit")] * self._shows_means + [(estimate, "accent")]
        for text, color in entries + [(f"┃ {arm_statistics.interval_name}", "accent")] * bool(
            arm_statistics.interval_name
        ):
            painter.setPen(self._theme[color])
            painter.drawText(QPointF(x, 15), text)
            x += painter.fontMetrics().horizontalAdvance(text) + 18

    def _paint_column(self, painter: QPainter, arm_statistics: ArmStatistics, arm: int) -> None:
        box = self.get_column_rect(arm)
        if box.width() < _MIN_LABELED_COLUMN_WIDTH:
            return
        is_highlighted = arm == self.active_arm or (self.hasFocus() and arm == self._cursor)
        painter.fillRect(box.adjusted(3, 0, -3, 0), self._theme["selected" if is_highlighted else "window"])
        count = arm_statistics.counts[arm]
        for row, text in enumerate((self.names[arm], f"{count:,.0f}" if np.isfinite(count) else "–")):
            painter.setPen(self._theme["muted" if row else "text"])
            text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
            painter.drawText(
                QRectF(box.left(), box.bottom() + 2 + 17 * row, box.width(), 18), _CENTERED, text
            )

    def _paint_estimate(self, painter: QPainter, arm_statistics: ArmStatistics, arm: int) -> None:
        box, accent = self.get_column_rect(arm), self._theme["accent"]
        x, half_width = box.center().x(), min(box.width() * 0.4, 60)
        if (outline := _compute_posterior_density(arm_statistics, arm)) is not None:
            heights, widths = [self._to_y(value) for value in outline[0]], outline[1] * half_width
            sides = [[QPointF(x + s * w, y) for w, y in zip(widths, heights, strict=True)] for s in (1, -1)]
            fill = self._theme["accent"]
            fill.setAlpha(70)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(fill)
            painter.drawPolygon(QPolygonF(sides[0] + sides[1][::-1]))
        if self._shows_means and np.isfinite(y := self._to_y(arm_statistics.means[arm])):
            painter.setPen(QPen(self._theme["pit"], 3))
            painter.drawLine(QPointF(x - half_width, y), QPointF(x + half_width, y))
        painter.setPen(QPen(accent, 2))
        if (
            arm_statistics.low is not None
            and arm_statistics.high is not None
            and np.isfinite(arm_statistics.high[arm])
        ):
            ends = self._to_y(arm_statistics.low[arm]), self._to_y(arm_statistics.high[arm])
            painter.drawLine(QPointF(x, ends[0]), QPointF(x, ends[1]))
            for y in ends:
                painter.drawLine(QPointF(x - 4, y), QPointF(x + 4, y))
        if np.isfinite(y := self._to_y(arm_statistics.estimates[arm])):
            painter.setBrush(accent)
            painter.drawEllipse(QPointF(x, y), min(4, half_width), min(4, half_width))


def _compute_posterior_density(
    arm_statistics: ArmStatistics, arm: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return candidate means of `arm`, and the posterior density at each relative to its maximum."""
    z_scores, center = np.linspace(-3.5, 3.5, _OUTLINE_POINTS), arm_statistics.estimates[arm]
    if arm_statistics.beta_parameters is not None:
        alpha, beta = (shape[arm] for shape in arm_statistics.beta_parameters)
        std = np.sqrt(center * (1 - center) / (alpha + beta + 1))
        values = (center + std * z_scores).clip(1e-9, 1 - 1e-9)
        log_density = (alpha - 1) * np.log(values) + (beta - 1) * np.log1p(-values)
        return values, np.exp(log_density - log_density.max())
    if arm_statistics.posterior_stds is not None and np.isfinite(arm_statistics.posterior_stds[arm]):
        return center + arm_statistics.posterior_stds[arm] * z_scores, np.exp(-(z_scores**2) / 2)
    return None
