"""The run's main metrics, in large type."""

import math

import numpy as np
from PySide6.QtWidgets import QGridLayout, QSizePolicy

from rlgui.algorithms.common.diagnostics import OptimalityMetrics
from rlgui.algorithms.snapshot import Snapshot
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import Card, create_label, format_tooltip
from rlgui.session.state import Progress

_BLANK = [("Steps", "–"), ("", ""), ("", "")]
_COLUMNS, _ROWS = 3, 3
_TOOLTIPS = {
    "Policy value": "The exact start-state value of the agent's policy, without exploration. "
    "A dash means that it is not finite, as for an improper policy, or not yet computed",
    "Exact value": "The start-state value of the exact solution",
    "Not optimal": "States whose preferred action differs from the optimal policy without exploration",
    "Value error": "The root mean square of learned minus exact values",
    "Best pulls": "The fraction of all pulls that selected the best arm",
    "Group needed": "The sample size per arm that the true means require",
}
_CAPTIONS = {"needed_group_size": "Group needed"}
_PERCENTAGE_KEYS = {"best_pulls"}


class SummaryPanel(Card):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._displayed: tuple = ()
        self.tiles = [
            (create_label(style="muted"), create_label(style="figure")) for _ in range(_COLUMNS * _ROWS)
        ]
        grid = QGridLayout(self)
        grid.setContentsMargins(12, 8, 8, 8)
        grid.setVerticalSpacing(0)
        for index, tile in enumerate(self.tiles):
            row, column = divmod(index, _COLUMNS)
            grid.setColumnStretch(column, 1)
            tile[0].setContentsMargins(0, 6 if row else 0, 0, 0)
            for line, label in enumerate(tile):
                label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
                label.setVisible(row == 0)
                grid.addWidget(label, 2 * row + line, column)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session_state = self._session.state
        if (session_state.progress, session_state.snapshot) == self._displayed:
            return
        self._displayed = progress, snapshot = session_state.progress, session_state.snapshot
        metrics = (
            _list_main_metrics(progress, snapshot, session_state.is_planner)
            if progress and snapshot
            else _BLANK
        )
        if progress and snapshot and not session_state.is_planner:
            metrics = metrics + _list_extra_metrics(progress, snapshot)
        for index, (caption, value_label) in enumerate(self.tiles):
            name, text = metrics[index] if index < len(metrics) else ("", "")
            for label, content in (caption, name), (value_label, text):
                label.setText(content)
                label.setVisible(index < len(metrics))
                label.setToolTip(format_tooltip(_TOOLTIPS.get(name, "")))
        protocol = session_state.world.training_protocol if session_state.world else ""
        self.setToolTip(format_tooltip(f"The mean return is over the last 100 training episodes. {protocol}"))


def _list_main_metrics(progress: Progress, snapshot: Snapshot, is_planner: bool) -> list[tuple[str, str]]:
    steps = f"{progress.step_name.capitalize()}s", _format_count(snapshot.steps)
    if snapshot.mdp and snapshot.values is not None and is_planner:
        starts = np.flatnonzero(snapshot.mdp.start)
        value = (snapshot.mdp.start[starts] * snapshot.values[starts]).sum()
        start = f"{value:z.4g}" if np.isfinite(value) else "none"
        return [steps, ("Start value", start), ("States", _format_count(snapshot.mdp.state_count))]
    mean = _format_value(progress.mean_return)
    return [steps, ("Mean return", mean), ("Episodes", _format_count(progress.episodes))]


def _list_extra_metrics(progress: Progress, snapshot: Snapshot) -> list[tuple[str, str]]:
    """Return the optimality metrics if the snapshot has them, and else the algorithm's own metrics."""
    if optimality := snapshot.get_extra(OptimalityMetrics):
        metrics = [("Policy value", optimality.policy_value), ("Exact value", optimality.optimal_value)]
        if snapshot.mdp and snapshot.mdp.aliased:  # no policy over aliased states can reach the optimum
            return [("Policy value", _format_value(optimality.policy_value))]
        if optimality.suboptimal_mask is None:
            return [
                (name, _format_value(value))
                for name, value in (metrics[1], ("Value error", optimality.value_error))
            ]
        suboptimal = "Not optimal", _format_count(int(optimality.suboptimal_mask.sum()))
        return [*((name, _format_value(value)) for name, value in metrics), suboptimal]
    results = {key: value for key, value in progress.metrics.items() if not key.endswith("_margin")}
    return [_format_metric(key, value) for key, value in results.items()]


def _format_metric(key: str, value: float | None) -> tuple[str, str]:
    text = f"{value:.1%}" if key in _PERCENTAGE_KEYS and value is not None else _format_value(value)
    return _CAPTIONS.get(key, key.replace("_", " ").capitalize()), text


def _format_value(value: float | None) -> str:
    if value is None:
        return "–"
    return _format_count(round(value)) if 1e3 <= abs(value) < math.inf else f"{value:z.4g}"


def _format_count(count: int) -> str:
    return f"{count:,}" if count < 1e6 else f"{count / 1e6:.4g} M"
