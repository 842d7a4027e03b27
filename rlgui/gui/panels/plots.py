"""A plot for each metric that the run has reported."""

import time
from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QGridLayout, QHBoxLayout, QScrollArea, QVBoxLayout

from rlgui.algorithms.algorithm import RETURN, Metric
from rlgui.algorithms.registry import IMPORTED
from rlgui.gui.panels.plot import Overlay, Plot, has_finite_points
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import Card, create_label, create_text_button, fill_layout, set_accessible_text
from rlgui.runs.history import Series
from rlgui.session.state import Progress, SessionState, describe_settings

_MAX_DEFERRAL_SECONDS = 1.5
_LARGE_PLOTS = 2


class PlotsPanel(QScrollArea):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(widgetResizable=True)
        self._session, self._theme = session, theme
        self.plots: dict[tuple[Metric, str], Plot] = {}
        self._current: Mapping[str, Series] | None = None
        self._stale: dict[Plot, Series | None] = {}
        self._progress: Progress | None = None
        self._placeholder = create_label(style="muted", wrap=True)
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._placeholder.setMargin(24)
        page = Card()
        self.overlay_checkbox = set_accessible_text(
            QCheckBox("Previous runs"), "Previous runs", "Overlay the curves of previous runs"
        )
        self.overlay_checkbox.setChecked(True)
        self.overlay_checkbox.toggled.connect(self._refresh)
        self.clear_button = create_text_button("Clear", "Clear previous runs", "Remove their curves")
        self.clear_button.clicked.connect(
            lambda: session.submit_command(
                lambda worker_session: worker_session.publisher.publish(previous_runs=())
            )
        )
        self._overlay_state: tuple = ()
        self._grid = QGridLayout()
        bar = fill_layout(
            QHBoxLayout(),
            self.overlay_checkbox,
            self.clear_button,
            stretched=[self.overlay_checkbox],
            margins=(12, 0, 8, 0),
        )
        fill_layout(QVBoxLayout(page), bar, self._grid, stretched=[self._grid], spacing=0)
        self._grid.setContentsMargins(2, 4, 10, 4)
        self._grid.setSpacing(2)
        self._grid.addWidget(self._placeholder, 0, 0, 1, 2)
        self._visible_plots: list[Plot] = []
        self._enlarged_key = RETURN.key
        self.setWidget(page)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        session.changed.connect(self._refresh)
        session.idle.connect(self._refresh)

    def _refresh(self) -> None:
        session_state = self._session.state
        self._placeholder.setText(_format_placeholder(session_state))
        series, unit = (
            (session_state.progress.series, session_state.progress.step_name)
            if session_state.progress
            else ({}, "")
        )
        overlay_state = (
            session_state.previous_runs,
            session_state.resolved_config,
            self.overlay_checkbox.isChecked(),
        )
        if series is not self._current or overlay_state != self._overlay_state:
            self._update_plots(session_state, series, unit, overlay_state)
        has_new_progress, self._progress = (
            session_state.progress is not self._progress,
            session_state.progress,
        )
        stale_plots = list(self._stale)
        if session_state.is_training:
            # Repaint at most one plot per frame, and defer it while the views repaint too.
            now = time.perf_counter() - has_new_progress * _MAX_DEFERRAL_SECONDS
            stale_plots = sorted(
                (plot for plot in stale_plots if plot.next_repaint_time <= now),
                key=lambda plot: plot.next_repaint_time,
            )[:1]
        for plot in stale_plots:
            plot.set_series(self._stale.pop(plot))

    def _update_plots(
        self, session_state: SessionState, series: Mapping[str, Series], unit: str, overlay_state: tuple
    ) -> None:
        """Show a plot for each of `series`, and record which ones are stale."""
        required_plots: dict[tuple[Metric, str], Series | None] = {
            (curve.metric, unit): curve for curve in series.values() if has_finite_points(curve)
        }
        for control in self.overlay_checkbox, self.clear_button:
            control.setVisible(bool(session_state.previous_runs))
        previous_runs = session_state.previous_runs if self.overlay_checkbox.isChecked() else ()
        if previous_runs and not required_plots:  # until this run has curves, show the overlays alone
            required_plots = {
                (curve.metric, unit): None
                for curve in previous_runs[-1].series.values()
                if has_finite_points(curve)
            }
        for key in [key for key in required_plots if key not in self.plots]:
            self.plots[key] = Plot(*key, self._theme)
            self.plots[key].clicked.connect(partial(self._enlarge_plot, key[0].key))
        visible_plots = [self.plots[key] for key in required_plots]
        if visible_plots != self._visible_plots or overlay_state != self._overlay_state:
            self._visible_plots, self._overlay_state = visible_plots, overlay_state
            *names, current_name = _list_legend_labels(session_state)
            labeled_runs = list(enumerate(zip(names, previous_runs, strict=False)))
            for plot, curve in zip(visible_plots, required_plots.values(), strict=True):
                metric_key, plot.series = (
                    plot.plotted_metric.key,
                    curve,
                )  # drawn now, so that it is never empty
                plot.run_name = current_name
                plot.set_overlays(
                    [
                        Overlay(i, name, run.series[metric_key])
                        for i, (name, run) in labeled_runs
                        if metric_key in run.series
                    ]
                )
            self._arrange_plots()
        self._placeholder.setVisible(not required_plots)
        self._current = series
        self._stale = {
            plot: curve
            for plot, curve in zip(visible_plots, required_plots.values(), strict=True)
            if plot.is_outdated(curve)
        }

    def _enlarge_plot(self, key: str) -> None:
        if len(self._visible_plots) > _LARGE_PLOTS:
            self._enlarged_key = key
            self._arrange_plots()

    def _arrange_plots(self) -> None:
        """Give each plot a row. With more than `_LARGE_PLOTS`, all but the first go two to a row."""
        for plot in self.plots.values():
            self._grid.removeWidget(plot)
            plot.hide()
        for row in range(self._grid.rowCount()):
            self._grid.setRowStretch(row, 0)
        ranked = sorted(
            self._visible_plots,
            key=lambda p: (p.plotted_metric.key != self._enlarged_key, p.plotted_metric.key != RETURN.key),
        )
        for index, plot in enumerate(ranked):
            compact = index > 0 and len(ranked) > _LARGE_PLOTS
            row, column = divmod(index + 1, 2) if compact else (index, 0)
            self._grid.addWidget(plot, row, column, 1, 1 if compact else 2)
            self._grid.setRowStretch(row, 2 if compact else 3)
            self._grid.setColumnStretch(column, 1)
            plot.is_compact, plot.has_legend = compact, index == 0
            plot.apply_theme()
            plot.show()


def _format_placeholder(session_state: SessionState) -> str:
    if session_state.resolved_config is None:
        return ""
    if (spec := session_state.resolved_config.spec) is IMPORTED:
        return "This agent was trained by another tool, so it has no curves here."
    ending = (
        "Its curves will appear here." if session_state.is_running else "Press Run to see its curves here."
    )
    if session_state.is_demo:
        ending = "It has no curves yet."
    return f"{spec.title}\n\n{spec.summary}\n\n{ending}"


def _list_legend_labels(session_state: SessionState) -> list[str]:
    """Return the previous runs' labels, then the current one's: the algorithm and differing settings."""
    runs = [(run.name, run.settings) for run in session_state.previous_runs]
    resolved = session_state.resolved_config
    runs.append(
        (resolved.spec.title, describe_settings(resolved.settings, resolved.discount, resolved.config.seed))
        if resolved
        else ("", {})
    )
    names = []
    for algorithm, settings in runs:
        sibling_settings = [other_settings for name, other_settings in runs if name == algorithm]
        differences = [
            f"{key.replace('_', ' ')} {value}"
            for key, value in settings.items()
            if any(other.get(key, value) != value for other in sibling_settings)
        ]
        names.append(", ".join([algorithm, *differences[:2]]))
    return [*(f"{number}. {name}" for number, name in enumerate(names[:-1], 1)), names[-1]]
