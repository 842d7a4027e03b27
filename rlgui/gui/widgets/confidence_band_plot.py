"""Mean curves with their 95% bands, and a legend."""

import html
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QPen

from rlgui.algorithms.algorithm import RETURN, Metric
from rlgui.experiments.results import ConfidenceBand
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import COLORS, BandedCurve, Chart

_STYLES = (Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine, Qt.PenStyle.DashDotLine)
_LINE_SAMPLES = ("━━", "╍╍")
_MAX_LEGEND_ENTRIES, _SAMPLE_WIDTH = 12, 50


def create_variant_pen(index: int) -> QPen:
    style_index, color_index = divmod(index, len(COLORS))
    return pg.mkPen(COLORS[color_index], width=2, style=_STYLES[style_index % len(_STYLES)])


class ConfidenceBandPlot(Chart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, RETURN.title, RETURN.unit, "steps")
        self.bands: Sequence[ConfidenceBand] = ()
        self._lines: list[BandedCurve] = []
        self._legend = pg.LabelItem(justify="center")
        self.getPlotItem().layout.addItem(self._legend, 4, 1)
        self.getPlotItem().layout.setContentsMargins(4, 4, 16, 4)
        self.setMinimumHeight(220)
        self.apply_theme()

    def set_bands(
        self, metric: Metric, x_label: str, bands: Sequence[ConfidenceBand], zoom: bool = False
    ) -> None:
        """Draw `bands`. With `zoom`, the y range ignores the first fifth of each curve."""
        self.bands = bands
        tail_values: list[np.ndarray] = []
        if (metric.title, metric.unit, x_label) != (self.title, *self._units.values()):
            self.title, self._units = metric.title, {"left": metric.unit, "bottom": x_label}
            self.getAxis("left").setLogMode(metric.logarithmic)
            self.setAccessibleName(f"Plot of {metric.title}")
            self.apply_theme()
        while len(self._lines) < len(bands):
            pen = create_variant_pen(len(self._lines))
            self._lines.append(self.add_banded_curve(pen.color()))
            self._lines[-1].curve.setPen(pen)
            self._lines[-1].curve.setSegmentedLineMode("auto")  # dashes need one unbroken path
        for line in self._lines[len(bands) :]:
            line.clear()
        for line, band in zip(self._lines, bands, strict=False):
            rows = (np.log10(y) if metric.logarithmic else y for y in (band.mean, band.low, band.high))
            line.set_data(band.label, band.x, *rows)
            tail_values += [edge.yData[len(band.x) // 5 :] for edge in (line.low, line.high)]
        self.enableAutoRange()
        if zoom and tail_values and np.isfinite(y_values := np.concatenate(tail_values)).any():
            self.setYRange(np.nanmin(y_values), np.nanmax(y_values), padding=0.15)
        for side in self._units:
            self.getAxis(side).setStyle(showValues=bool(bands))
        self._update_legend()

    def apply_theme(self) -> None:
        super().apply_theme()
        self.setToolTip("Each line is the mean over the seeds, and its band the 95% interval of that mean")
        self._update_legend()

    def _update_legend(self) -> None:
        """Above `_MAX_LEGEND_ENTRIES` variants, the results table serves as the legend."""
        labels = [band.label for band in self.bands] if len(self.bands) <= _MAX_LEGEND_ENTRIES else []
        max_width = max(map(self.fontMetrics().horizontalAdvance, labels), default=0) + _SAMPLE_WIDTH
        columns = max(1, min(len(labels), (self.width() - 100) // max_width))
        cells = [
            f"<td><span style='color: {create_variant_pen(index).color().name()}'>"
            f"{_LINE_SAMPLES[index // len(COLORS)]}</span> {html.escape(label)}&nbsp;&nbsp;&nbsp;</td>"
            for index, label in enumerate(labels)
        ]
        rows = (
            f"<tr>{''.join(cells[start_index : start_index + columns])}</tr>"
            for start_index in range(0, len(cells), columns)
        )
        color = self.theme["text"].name()
        has_gaps = any(np.isnan(band.mean).any() for band in self.bands)
        note = f"<tr><td colspan='{columns}'>Gaps: some seeds have no finite value</td></tr>" * has_gaps
        self._legend.setText(f"<table style='color: {color}'>{''.join(rows)}{note}</table>")
