"""Plots each strategy's curve with its confidence band, next to a ranking by final value."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QLabel, QWidget

from rlgui.algorithms.algorithm import Metric
from rlgui.experiments.bandit_comparison import HUMAN_LABEL
from rlgui.experiments.results import ConfidenceBand
from rlgui.gui.panels.plot import Plot
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import COLORS, BandedCurve
from rlgui.gui.widgets.common import fill_layout
from rlgui.gui.widgets.confidence_band_plot import ConfidenceBandPlot


class _BandedPlot(Plot):
    def __init__(self, metric: Metric, theme: Theme) -> None:
        super().__init__(metric, "pull", theme)
        self.bands: list[ConfidenceBand] = []

    def export(self, path: Path) -> None:
        """Export a figure with its own legend; on screen, the ranking serves as the legend."""
        figure = ConfidenceBandPlot(self.theme)
        figure.set_bands(self.plotted_metric, "pulls", self.bands)
        figure.export_as_figure(path)


class StrategyCurvesPlot(QWidget):
    """Plots the bands of `metric` from a `BanditComparison`."""

    def __init__(self, metric: Metric, theme: Theme) -> None:
        super().__init__()
        self._theme, self.plot = theme, _BandedPlot(metric, theme)
        self.plot.setMinimumHeight(140)
        self._lines: list[BandedCurve] = []
        self.ranking_label = QLabel(textFormat=Qt.TextFormat.RichText)
        self.ranking_label.setFixedWidth(
            self.fontMetrics().horizontalAdvance("━ Thompson sampling 0,000.0 ± 00.0")
        )
        self.ranking_label.setAccessibleName(f"Ranking by {metric.title}")
        fill_layout(QHBoxLayout(self), self.plot, self.ranking_label, stretched=[self.plot])
        theme.changed.connect(self._update_colors)

    def display(self, bands: list[ConfidenceBand]) -> None:
        self.plot.bands, is_regret = bands, self.plot.plotted_metric.key == "regret"
        lines, rows = self._lines, []
        while len(lines) < len(bands):
            lines.append(self.plot.add_banded_curve(COLORS[len(lines) % len(COLORS)]))
        for line in lines[len(bands) :]:
            line.clear()
        for index, (line, band) in enumerate(zip(lines, bands, strict=False)):
            color = self._theme["text"].name() if band.label == HUMAN_LABEL else COLORS[index % len(COLORS)]
            line.curve.setPen(color, width=3 if band.label == HUMAN_LABEL else 2)
            line.set_data(band.label, band.x, band.mean, band.low, band.high)
            final_value, margin = np.nan_to_num(band.mean[-1]), band.high[-1] - band.mean[-1]
            text = (
                f"{final_value:,.1f}" + f" ± {margin:,.1f}" * bool(margin)
                if is_regret
                else f"{final_value:.0%}"
            )
            cells = f"<td><b style='color: {color}'>━</b> {band.label}&nbsp;</td><td align=right>{text}</td>"
            rows.append((final_value if is_regret else -final_value, index, f"<tr>{cells}</tr>"))
        self.ranking_label.setText(
            f"<table cellspacing=2 width='100%'>{''.join(row[-1] for row in sorted(rows))}</table>"
        )

    def _update_colors(self) -> None:
        self.display(self.plot.bands)
