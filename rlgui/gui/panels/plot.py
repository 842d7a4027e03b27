"""One metric's curve, with those of previous runs."""

import html
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent

from rlgui.algorithms.algorithm import RETURN, Metric
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import COLORS, Chart
from rlgui.runs.history import Series

_REPAINT_SECONDS, _COMPACT_REPAINT_SECONDS = 0.5, 1.0
_MIN_SMOOTHED_POINTS = 40
_LEGEND_WIDTH = 260
_CURRENT_RUN_LABEL = "This run"
_OVERLAY_COLORS = (*COLORS[1:5], "#8a8f98")  # blue is reserved for the current run


class Overlay(NamedTuple):
    color_index: int
    name: str
    series: Series


def has_finite_points(series: Series) -> bool:
    return bool(np.isfinite(_compute_y_values(series)).any())


class Plot(Chart):
    clicked = Signal()

    def __init__(self, metric: Metric, step_name: str, theme: Theme) -> None:
        super().__init__(theme, metric.title, metric.unit, f"{step_name}s")
        self.plotted_metric, self._step_name = metric, step_name  # `metric` would hide a method that Qt calls
        self.series: Series | None = None
        self.overlays: list[Overlay] = []
        self.next_repaint_time, self.legend_width = 0.0, _LEGEND_WIDTH
        self.run_name, self.has_legend = "", True
        self.getAxis("bottom").has_integer_ticks = True
        self._raw_curve = pg.PlotCurveItem(connect="finite")
        self.addItem(self._raw_curve)
        self._overlay_curves: list[pg.PlotCurveItem] = []
        self.curve, self._single_point = self.add_curve(), pg.ScatterPlotItem(size=7, pen=None)
        self.curve.setZValue(1)
        self.addItem(self._single_point)
        self.legend_label = pg.LabelItem(justify="left")
        self.getPlotItem().layout.addItem(self.legend_label, 4, 1)
        self.getAxis("left").setLogMode(metric.logarithmic)
        self.apply_theme()

    def apply_theme(self) -> None:
        super().apply_theme()
        self.setCursor(Qt.CursorShape.PointingHandCursor if self.is_compact else Qt.CursorShape.ArrowCursor)
        self._raw_curve.setPen(self.theme["selected"])
        self._single_point.setBrush(self.theme["accent"])
        self.curve.setPen(self.theme["accent"], width=2 * self.theme.scale)
        self._update_legend()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit()

    def is_outdated(self, series: Series | None) -> bool:
        displayed = self.series
        if displayed is None or series is None:
            return displayed is not series
        return not (
            np.array_equal(displayed.steps, series.steps)
            and np.array_equal(displayed.values, series.values, True)
        )

    def set_series(self, series: Series | None) -> None:
        """Draw `series`. With None, only the overlays remain."""
        self.series = series
        self.next_repaint_time = time.perf_counter() + (
            _COMPACT_REPAINT_SECONDS if self.is_compact else _REPAINT_SECONDS
        )
        steps, values = (series.steps, _compute_y_values(series)) if series else (np.empty(0), np.empty(0))
        self._raw_curve.setData(*((steps, values) if series and _needs_smoothing(series) else ([], [])))
        finite = np.flatnonzero(np.isfinite(values))
        self._single_point.setData(*((steps[finite], values[finite]) if len(finite) == 1 else ([], [])))
        if len(finite) == 1 and not self.overlays:
            step, value = steps[finite[0]], values[finite[0]]
            self.setRange(xRange=(0, 2 * step), yRange=(value - 1, value + 1))
        else:
            self.enableAutoRange()
        self.curve.setData(*(_compute_curve(series) if series else ([], [])))
        self.update_ranges()

    def set_overlays(self, overlays: list[Overlay]) -> None:
        self.overlays = overlays
        for curve in self._overlay_curves:
            self.removeItem(curve)
        self._overlay_curves = [self.add_curve() for _ in overlays]
        for curve, overlay in zip(self._overlay_curves, overlays, strict=True):
            curve.setData(
                *_compute_curve(overlay.series), pen=pg.mkPen(_OVERLAY_COLORS[overlay.color_index], width=1.5)
            )
        self._update_legend()
        self.set_series(self.series)

    def export(self, path: Path) -> None:
        """Write every unsmoothed point as CSV, or an image at a fixed size, by the suffix of `path`."""
        if path.suffix.lower() == ".csv":
            self._write_points(path)
            return
        figure = Plot(self.plotted_metric, self._step_name, self.theme)
        figure.legend_width, figure.run_name = 2 * _LEGEND_WIDTH, self.run_name
        figure.set_series(self.series)
        figure.set_overlays(self.overlays)
        figure.export_as_figure(path)

    def _write_points(self, path: Path) -> None:
        from rlgui.experiments.results import write_csv  # it imports SciPy

        curves = [
            (_CURRENT_RUN_LABEL, self.series),
            *((overlay.name, overlay.series) for overlay in self.overlays),
        ]
        rows = [
            (name, int(step), seconds, value)
            for name, series in curves
            if series
            for step, seconds, value in zip(*(part.tolist() for part in series[1:]), strict=True)
        ]
        write_csv(path, ["run", f"{self._step_name}s", "seconds", self.plotted_metric.key], rows)

    def _elide_name(self, name: str) -> str:
        max_width = self.legend_width * self.theme.scale
        return self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, round(max_width))

    def _update_legend(self) -> None:
        entries = [(_OVERLAY_COLORS[overlay.color_index], overlay.name) for overlay in self.overlays]
        current = self.theme["accent"].name(), ": ".join(filter(None, [_CURRENT_RUN_LABEL, self.run_name]))
        entries = [current, *entries] if entries and self.has_legend else []
        lines = (
            f"<span style='color: {color}'>━━</span> {html.escape(self._elide_name(name))}"
            for color, name in entries
        )
        self.legend_label.setText("<br>".join(lines), color=self.theme["text"], size=self.get_point_size(8))
        height = (14 * len(entries) + 6) * self.theme.scale if entries else 0
        self.legend_label.setMinimumSize(0, 0)
        self.legend_label.setMaximumHeight(height)
        self.getPlotItem().layout.setRowFixedHeight(4, height)
        self.setMinimumSize(1, round((108 if self.is_compact else 150) * self.theme.scale + height))


def _compute_y_values(series: Series) -> np.ndarray:
    values = series.values
    return np.log10(np.where(values > 0, values, np.nan)) if series.metric.logarithmic else values


def _needs_smoothing(series: Series) -> bool:
    return series.metric.key == RETURN.key and len(series.values) >= _MIN_SMOOTHED_POINTS


def _compute_curve(series: Series) -> tuple[np.ndarray, np.ndarray]:
    values = (
        _compute_running_mean(_compute_y_values(series))
        if _needs_smoothing(series)
        else _compute_y_values(series)
    )
    indices = np.unique(np.append(np.arange(0, len(values), max(1, len(values) // 250)), len(values) - 1))
    return series.steps[indices], values[indices]


def _compute_running_mean(values: np.ndarray) -> np.ndarray:
    weights = np.ones(len(values) // 20)
    return (np.convolve(values, weights) / np.convolve(np.ones(len(values)), weights))[: len(values)]
