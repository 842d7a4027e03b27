"""Pages that compare bandit strategies with each other and with the user. The worker runs the strategies."""

import random
import time
from functools import cache, partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from rlgui.algorithms.bandits.arm_statistics import BEST_PULLS, REGRET, ArmStatistics
from rlgui.experiments.bandit_comparison import BanditComparison, InteractiveBanditComparison
from rlgui.experiments.results import ConfidenceBand
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.bandit.arms_chart import ArmsChart, create_empty_statistics
from rlgui.gui.views.bandit.strategy_curves_plot import StrategyCurvesPlot
from rlgui.gui.widgets.common import create_label, fill_layout, format_number, set_accessible_text
from rlgui.gui.widgets.fields import create_number_field
from rlgui.worlds.bandit.world import Bandit

_SLICE_SECONDS = 0.05
_REPAINT_SECONDS = 0.3


def _get_strategy_settings(session: SessionModel) -> dict[str, dict[str, Any]]:
    """Return the settings of the strategy selected in the settings panel, keyed by its name."""
    config = session.state.resolved_config
    return (
        {config.spec.name: config.settings.to_dict()}
        if config and config.spec.capabilities.is_bandit_strategy
        else {}
    )


def _fill_page(page: QWidget, controls: list[QWidget], *plots: QWidget) -> None:
    """Lay out `controls` in a row above `plots`. The first control takes the spare width."""
    row = fill_layout(QHBoxLayout(), *controls, stretched=controls[:1])
    fill_layout(QVBoxLayout(page), row, *plots, stretched=plots, margins=(0, 4, 0, 0))


class StrategyComparisonPage(QWidget):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session, self._bandit = session, Bandit.blank()
        self._run_count, self._seed, self._next_update_time = 200, 0, 0.0
        self._comparison_token: object | None = None
        self.runs = create_number_field(1, 10_000, 100, lambda runs: setattr(self, "_run_count", runs))
        self.runs.set_value(self._run_count)
        self.button = set_accessible_text(
            QPushButton("Compare"),
            "Compare strategies",
            "Start a comparison on new bandit instances, or stop it",
        )
        self.button.clicked.connect(self._toggle_comparison)
        self.status_label = create_label(style="muted", wrap=True)
        self.regret = StrategyCurvesPlot(REGRET, theme)
        self.best_pulls = StrategyCurvesPlot(BEST_PULLS, theme)
        runs = set_accessible_text(
            self.runs.widget, "Runs", "Number of independent runs that each curve averages"
        )
        _fill_page(
            self, [self.status_label, create_label("Runs"), runs, self.button], self.regret, self.best_pulls
        )

    @property
    def is_running(self) -> bool:
        return self._comparison_token is not None

    def display(self, bandit: Bandit) -> None:
        self._bandit, self._seed = bandit, 0
        metric_name = (
            "Bayesian regret, over bandits sampled from the prior" if bandit.drawn else "Mean regret"
        )
        self.status_label.setText(
            f"{metric_name}, with a 95% confidence band. The selected strategy uses your settings."
        )
        self._show_curves(None)
        self._start_comparison()

    def _toggle_comparison(self) -> None:
        if self.is_running:
            self._stop_comparison()
        else:
            self._seed += 1
            self._start_comparison()

    def _stop_comparison(self) -> None:
        self._comparison_token = None
        self.button.setText("Compare")

    def _start_comparison(self) -> None:
        token = self._comparison_token = object()
        self.button.setText("Stop")
        bandit, settings = self._bandit, _get_strategy_settings(self._session)
        # The first call, which creates the runs, happens on the worker thread.
        get_comparison = cache(partial(BanditComparison, bandit, self._run_count, self._seed, settings))

        def run_time_slice(_: object) -> BanditComparison:
            comparison, deadline = get_comparison(), time.perf_counter() + _SLICE_SECONDS
            while not comparison.is_done and time.perf_counter() < deadline:
                comparison.run_slice()
            return comparison

        def on_success(comparison: BanditComparison) -> None:
            if self._comparison_token is not token:
                return
            is_finished = comparison.is_done or self._session.world is not bandit
            if is_finished or time.perf_counter() > self._next_update_time:
                self._show_curves(comparison)
            if is_finished:
                self._stop_comparison()
            else:
                self._session.submit_command(run_time_slice, on_success, on_error)

        def on_error(_: BaseException) -> None:
            if self._comparison_token is token:
                self._stop_comparison()

        self._session.submit_command(run_time_slice, on_success, on_error)

    def _show_curves(self, comparison: BanditComparison | None) -> None:
        self._next_update_time = time.perf_counter() + _REPAINT_SECONDS
        for plot, metric in (self.regret, REGRET), (self.best_pulls, BEST_PULLS):
            plot.display(comparison.get_bands(metric.key) if comparison else [])


class _ManualEpisode:
    comparison: InteractiveBanditComparison | None = None
    """Created on the worker thread at the first pull, with the settings selected at that time."""


class ManualPlayPage(QWidget):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session, self._bandit = session, Bandit.blank()
        self._episode = _ManualEpisode()
        tooltip = "Click an arm to pull it, press its number, or select it with ← → and press Enter."
        self.chart = ArmsChart(theme, tooltip, is_interactive=True)
        self.regret = StrategyCurvesPlot(REGRET, theme)
        self.chart.pulled.connect(self._pull_arm)
        self.status_label = create_label(wrap=True)
        self.means_checkbox = set_accessible_text(
            QCheckBox("Show means"), "Show means", "Show the true means"
        )
        self.means_checkbox.toggled.connect(lambda: self._show_statistics(self.chart.arm_statistics))
        self.restart_button = set_accessible_text(
            QPushButton("New episode"), "New episode", "Restart with a new random seed"
        )
        self.restart_button.clicked.connect(lambda: self.display(self._bandit))
        _fill_page(
            self, [self.status_label, self.means_checkbox, self.restart_button], self.chart, self.regret
        )
        self.setFocusProxy(self.chart)

    def display(self, bandit: Bandit) -> None:
        self._bandit, self._episode = bandit, _ManualEpisode()
        self._show_statistics(create_empty_statistics(np.full(len(bandit.arms), np.nan)))
        self.regret.display([])
        self.status_label.setText(
            "Click an arm to pull it. Every strategy pulls when you do, with the same random seed."
        )

    def _show_statistics(self, arm_statistics: ArmStatistics | None) -> None:
        if arm_statistics:
            self.chart.display(
                self._bandit.action_labels, arm_statistics, shows_means=self.means_checkbox.isChecked()
            )

    def _pull_arm(self, arm: int) -> None:
        bandit, episode, settings = self._bandit, self._episode, _get_strategy_settings(self._session)

        def pull_on_worker(_: object) -> tuple[float, ArmStatistics, list[ConfidenceBand]]:
            if episode.comparison is None:
                episode.comparison = InteractiveBanditComparison(bandit, random.getrandbits(32), settings)
            comparison = episode.comparison
            return comparison.pull(arm), comparison.get_arm_statistics(), comparison.get_bands(REGRET.key)

        def on_success(result: tuple[float, ArmStatistics, list[ConfidenceBand]]) -> None:
            if episode is self._episode:
                reward, statistics, bands = result
                self._show_statistics(statistics)
                self.regret.display(bands)
                total = format_number(np.nansum(statistics.estimates * statistics.counts))
                self.status_label.setText(
                    f"Pull {statistics.counts.sum():,.0f}: reward {format_number(reward)} "
                    f"from “{bandit.arms[arm].name}”. Total {total}."
                )

        self._session.submit_command(pull_on_worker, on_success)
