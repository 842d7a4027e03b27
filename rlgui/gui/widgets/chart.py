"""The base class of the window's plots: axes, theme and export."""

import html
import textwrap
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import QApplication, QMenu

from rlgui.errors import InputError
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_action, format_tooltip
from rlgui.gui.widgets.prompts import Button, ask_save_path, create_message_box

COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
"""The Okabe–Ito palette, which is color-blind-safe."""
_FIGURE_SIZE = 760, 480
_COMPACT_WIDTH = 128
_MAX_SMOOTH_VARIATION = 12


class BandedCurve(NamedTuple):
    curve: pg.PlotCurveItem
    low: pg.PlotCurveItem
    high: pg.PlotCurveItem

    def set_data(self, name: str, x: np.ndarray, mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """Set the data. The band collapses onto `mean` wherever `low` or `high` is not finite."""
        self.curve.setData(x, mean, name=name)
        for edge, y_values in (self.low, low), (self.high, high):
            edge.setData(x, np.where(np.isfinite(y_values), y_values, mean), connect="finite")

    def clear(self) -> None:
        self.set_data("", *np.empty((4, 0)))


class _Curve(pg.PlotCurveItem):
    def paint(self, painter: QPainter, *args: object) -> None:
        """Scale the pen: its width is in device pixels, which gives hairlines on a high-DPI screen."""
        pen = self.opts["pen"]
        self.opts["pen"] = scaled_pen = QPen(pen)
        scaled_pen.setWidthF(1 if self._is_noisy() else pen.widthF() * painter.device().devicePixelRatioF())
        super().paint(painter, *args)
        self.opts["pen"] = pen

    def _is_noisy(self) -> bool:
        """A wide pen's cost grows with the path length, and a noisy curve is clearer with a thin one."""
        y_values = np.empty(0) if self.yData is None else self.yData[np.isfinite(self.yData)]
        return len(y_values) > 1 and np.abs(np.diff(y_values)).sum() > _MAX_SMOOTH_VARIATION * np.ptp(
            y_values
        )


class _Axis(pg.AxisItem):
    has_integer_ticks = False
    """Whether ticks fall only on integers."""

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        levels = super().tickSpacing(low, high, size)
        return [(1.0, 0.0)] if self.has_integer_ticks and levels and levels[0][0] < 2 else levels

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            return [f"{float(f'{10.0**value:.3g}'):g}" for value in values]
        size = max(map(abs, values), default=0)
        unit, suffix = (1e6, "M") if size >= 1e6 else (1e3, "k") if size >= 1e4 else (1, "")
        return [f"{value / unit:zg}{suffix if value else ''}" for value in values]

    def logTickValues(self, low: float, high: float, size: float, ticks: list) -> list:
        """Return powers of ten if the range contains several, and otherwise round numbers."""
        stride = max(1, int(np.ceil((high - low) * 28 / max(size, 1))))
        powers = [float(p) for p in range(int(np.ceil(low)), int(np.floor(high)) + 1) if p % stride == 0]
        if len(powers) > 1 or low == high:
            return [(stride, powers)]
        y_values = np.log10([1, 2, 5] * 3) + np.floor(low) + np.repeat([0, 1, 2], 3)
        if high - low < 0.8:
            spacing = self.tickSpacing(10**low, 10**high, size)[0][0]
            y_values = np.log10(spacing * np.arange(np.ceil(10**low / spacing), 10**high / spacing))
        return [(1, [height for height in y_values.tolist() if low <= height <= high])]


class Chart(pg.PlotWidget):
    def __init__(self, theme: Theme, title: str, left: str, bottom: str) -> None:
        axes = {side: _Axis(side, maxTickLength=0) for side in ("left", "bottom")}
        super().__init__(axisItems=axes, enableMenu=False)
        self.theme, self.title, self._units = theme, title, {"left": left, "bottom": bottom}
        self.is_compact = False
        """Whether it is too small for axis labels, and shows its unit under its title."""
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAccessibleName(f"Plot of {title}")
        self.setToolTip(format_tooltip(f"{title}: {left}, against {bottom}. Right-click to export."))
        for axis in axes.values():
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=0, tickTextOffset=5)
        axes["left"].setGrid(110)
        theme.changed.connect(self.apply_theme)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self.window())
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.add_export_actions(menu)
        menu.popup(event.globalPos())

    def add_export_actions(self, menu: QMenu) -> None:
        from rlgui.gui.widgets.plot_export import FORMATS  # it imports SciPy

        for file_format, text in FORMATS.items():
            ask_path = partial(
                ask_save_path,
                self.window(),
                "Export",
                "",
                self.title.lower(),
                f".{file_format}",
                self._export_or_warn,
            )
            menu.addAction(
                create_action(menu, f"Export {text.lower()} ({file_format.upper()})…", "", ask_path)
            )

    def export(self, path: Path) -> None:
        from rlgui.gui.widgets.plot_export import export_plot

        export_plot(self, path)

    def export_as_figure(self, path: Path) -> None:
        """Export a chart that was created only for that, at a figure's size, and then delete it."""
        self.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        self.resize(*_FIGURE_SIZE)
        self.show()
        self.apply_theme()
        self.grab()  # the first paint determines the ranges and the axes
        try:
            Chart.export(self, path)
        finally:
            self.hide()
            self.deleteLater()

    def _export_or_warn(self, path: Path) -> None:
        try:
            self.export(path)
        except InputError as error:
            create_message_box(self.window(), "Export failed", str(error), {Button.Ok: None}).open()

    def add_curve(self) -> pg.PlotCurveItem:
        curve = _Curve(connect="finite", antialias=True)
        curve.setSegmentedLineMode("on")  # a wide pen on one long path is a hundred times slower
        self.addItem(curve)
        return curve

    def add_banded_curve(self, color: str | QColor) -> BandedCurve:
        low, high, fill_color = pg.PlotCurveItem(), pg.PlotCurveItem(), QColor(color)
        fill_color.setAlpha(55)
        self.addItem(pg.FillBetweenItem(low, high, fill_color))
        return BandedCurve(self.add_curve(), low, high)

    def update_ranges(self) -> None:
        """Call after a change of data. A range that changes during a paint event would trigger another."""
        self.scene().prepareForPaint()

    def apply_theme(self) -> None:
        theme = self.theme
        self.setBackground(theme["surface"])
        self.set_title()
        for side, text in self._units.items():
            axis = self.getAxis(side)
            axis.setPen(theme["border"])
            axis.setTextPen(theme["muted"])
            axis.setLabel(
                html.escape(text), **{"color": theme["muted"].name(), "font-size": self.get_point_size(8)}
            )
            axis.showLabel(not self.is_compact)
            font = self.font()
            font.setPointSizeF(theme.scale * (7 if self.is_compact else QApplication.font().pointSizeF()))
            axis.setTickFont(font)
        self.getAxis("left").setWidth(theme.scale * (38 if self.is_compact else 70))

    def get_point_size(self, size: int) -> str:
        return f"{size * self.theme.scale:.0f}pt"

    def set_title(self, suffix: str = "") -> None:
        """Show the title, followed by the rich text `suffix`."""
        item = self.getPlotItem()
        lines = (
            textwrap.wrap(self.title, 19, max_lines=2, placeholder="…") if self.is_compact else [self.title]
        )
        text = f"<b>{'<br>'.join(map(html.escape, lines))}</b>{suffix}"
        compact_height = 3 + 13 * len(lines)
        if self.is_compact and not suffix:
            compact_height += 12
            font = QApplication.font()
            font.setPointSize(7)
            unit = QFontMetrics(font).elidedText(
                self._units["left"], Qt.TextElideMode.ElideRight, _COMPACT_WIDTH
            )
            style = f"color: {self.theme['muted'].name()}; font-size: {self.get_point_size(7)}"
            text += f"<br><span style='{style}'>{html.escape(unit)}</span>"
        item.setTitle(text, color=self.theme["text"], size=self.get_point_size(8 if self.is_compact else 10))
        height = self.theme.scale * (compact_height if self.is_compact else 24)
        item.titleLabel.setMaximumHeight(height)
        item.layout.setRowFixedHeight(0, height)
