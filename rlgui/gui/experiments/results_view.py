"""A comparison's curves and table, with the choice of what to plot, and export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QHBoxLayout,
    QMenu,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
)

from rlgui.algorithms.algorithm import RETURN
from rlgui.errors import InputError
from rlgui.experiments.results import AXES, ExperimentResults
from rlgui.gui.experiments.comparison_thread import ComparisonReport
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import (
    STRETCH,
    STYLE_MARGINS,
    Card,
    create_action,
    create_label,
    fill_layout,
    set_accessible_text,
)
from rlgui.gui.widgets.confidence_band_plot import ConfidenceBandPlot, create_variant_pen
from rlgui.gui.widgets.plot_export import export_plot
from rlgui.gui.widgets.prompts import ask_save_path

_ROW_HEIGHT, _MAX_VISIBLE_ROWS = 24, 6


class ResultsView(Card):
    error_occurred = Signal(str)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.report: ComparisonReport | None = None
        self.exported_report: ComparisonReport | None = None
        self.requested_metric = RETURN.key
        self.plot = ConfidenceBandPlot(theme)
        self.metrics = set_accessible_text(QComboBox(), "Metric", "The metric to plot")
        self.metrics.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.metrics.activated.connect(self._select_metric)
        self.axis = set_accessible_text(
            QComboBox(), "Axis", "Plot against steps, or against each run's training time"
        )
        self.axis.addItems(AXES)
        self.axis.activated.connect(self._draw_curves)
        self.zoom = set_accessible_text(
            QCheckBox("&Zoom in"), "Zoom in", "Fit the y range to the curves after their first fifth"
        )
        self.zoom.toggled.connect(self._draw_curves)
        self.export = set_accessible_text(
            QPushButton("&Export"), "Export", "Save the plot, the curves or the table"
        )
        self.export.setMenu(self._create_export_menu())
        self.table = set_accessible_text(
            QTableWidget(), "Results", "Means over the seeds, with their 95% intervals"
        )
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setTabKeyNavigation(False)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.table.horizontalHeader().setStyleSheet("QHeaderView { background: transparent; }")
        controls = create_label("Plot"), self.metrics, create_label("by"), self.axis, self.zoom
        row = fill_layout(QHBoxLayout(), *controls, STRETCH, self.export)
        fill_layout(
            QVBoxLayout(self), row, self.plot, self.table, stretched=[self.plot], margins=STYLE_MARGINS
        )
        self.set_report(None)

    def set_report(self, report: ComparisonReport | None) -> None:
        self.report, metrics = report, report.results.metrics if report else {}
        if list(metrics) != [self.metrics.itemData(index) for index in range(self.metrics.count())]:
            self.metrics.clear()
            for key, metric in metrics.items():
                self.metrics.addItem(metric.title, key)
            self.metrics.setCurrentIndex(max(0, self.metrics.findData(self.requested_metric)))
        for control in self.metrics, self.axis, self.zoom, self.export:
            control.setEnabled(bool(metrics))
        self._fill_table(*(report.table if report else ([], [])))
        self._draw_curves()

    def _select_metric(self) -> None:
        self.requested_metric = self.metrics.currentData()
        self._draw_curves()

    def _draw_curves(self) -> None:
        report, key, by = self.report, self.metrics.currentData(), self.axis.currentText()
        if report and key:
            x_label = f"{report.step_name}s" if by == "steps" else by
            self.plot.set_bands(
                report.results.metrics[key], x_label, report.curves[key, by], self.zoom.isChecked()
            )
        else:
            self.plot.set_bands(RETURN, by, [])

    def _fill_table(self, headers: list[str], rows: list[list[str]]) -> None:
        table = self.table
        table.setColumnCount(len(headers))
        table.setRowCount(len(rows))
        table.setHorizontalHeaderLabels(headers)
        table.setVisible(bool(rows))
        for index, row in enumerate(rows):
            table.setItem(index, 0, QTableWidgetItem(_create_swatch(index), row[0]))
            for column, text in enumerate(row[1:], 1):
                cell = QTableWidgetItem(f"  {text.replace('-', '−')} ")
                cell.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                table.setItem(index, column, cell)
        table.resizeColumnsToContents()
        table.setFixedHeight(_ROW_HEIGHT * min(len(rows), _MAX_VISIBLE_ROWS) + 40)

    def _create_export_menu(self) -> QMenu:
        menu, plot = QMenu(self), partial(export_plot, self.plot)
        for text, name, suffix, write in (
            ("Plot as &PNG…", "plot", "png", plot),
            ("Plot as &SVG…", "plot", "svg", plot),
            ("Plot as P&DF…", "plot", "pdf", plot),
            ("&Curves as CSV…", "curves", "csv", lambda path: self._results.export_curves(path)),
            ("&Table as CSV…", "results", "csv", lambda path: self._results.export_table(path)),
        ):
            menu.addAction(
                create_action(menu, text, "", partial(self._export_with_dialog, name, suffix, write))
            )
        return menu

    @property
    def _results(self) -> ExperimentResults:
        assert self.report
        return self.report.results

    def _export_with_dialog(self, name: str, suffix: str, write: Callable[[Path], object]) -> None:
        def save(path: Path) -> None:
            try:
                write(path)
                self.exported_report = self.report
            except InputError as error:
                self.error_occurred.emit(str(error))

        ask_save_path(self, "Export", "", f"{self._results.world}-{name}", f".{suffix}", save)


def _create_swatch(index: int) -> QIcon:
    pixmap = QPixmap(16, 16)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setPen(create_variant_pen(index))
        painter.drawLine(0, 8, 16, 8)
    return QIcon(pixmap)
