"""The thread that runs one comparison. The window polls its reports; it emits no signals."""

import time
from typing import NamedTuple

from PySide6.QtCore import QThread

from rlgui.algorithms.registry import find_algorithm
from rlgui.experiments.config import ExperimentConfig
from rlgui.experiments.results import AXES, ConfidenceBand, ExperimentResults
from rlgui.experiments.runner import ExperimentRunner
from rlgui.session.commands import format_error
from rlgui.session.preloading import preload_algorithm
from rlgui.worlds.registry import WorldSource

_REPORT_SECONDS = 0.3
_MAX_REPORT_TIME_FRACTION = 0.1


class ComparisonReport(NamedTuple):
    """Everything that the window draws, computed off the GUI thread."""

    results: ExperimentResults
    curves: dict[tuple[str, str], list[ConfidenceBand]]
    """By metric and axis."""
    table: tuple[list[str], list[list[str]]]
    step_name: str


class ComparisonThread(QThread):
    """When it is restarted after a stop, it runs the missing seeds."""

    def __init__(self, world: WorldSource, config: ExperimentConfig) -> None:
        super().__init__()
        self.world, self.config = world, config
        self.report: ComparisonReport | None = None
        self.progress_fraction, self.error_message = 0.0, ""
        self.seconds = 0.0
        """Time spent in its runs, summed over restarts."""
        self._runner: ExperimentRunner | None = None
        self._next_report_time = self._start_time = 0.0
        self.setStackSize(16 << 20)  # macOS gives threads too small a stack for LLVM and torch

    def run(self) -> None:
        self.error_message = ""
        try:
            for name in self.config.algorithms:
                preload_algorithm(find_algorithm(name))
            self._runner = self._runner or ExperimentRunner(self.world, self.config)
            self._start_time = time.perf_counter() - self.seconds
            self._runner.run(self._on_progress)
        except Exception as error:
            self.error_message = format_error(error)
        self._publish_report()

    def _on_progress(self, progress_fraction: float) -> bool:
        now = time.perf_counter()
        self.progress_fraction, self.seconds = progress_fraction, now - self._start_time
        if now >= self._next_report_time:
            self._publish_report()
            self._next_report_time = now + max(
                _REPORT_SECONDS, (time.perf_counter() - now) / _MAX_REPORT_TIME_FRACTION
            )
        return self.isInterruptionRequested()

    def _publish_report(self) -> None:
        if self._runner is None:
            return
        results = self._runner.results
        if self.report is None or results.finished_count != self.report.results.finished_count:
            curves = {(key, str(by)): results.curves(key, by) for key in results.metrics for by in AXES}
            names = {find_algorithm(name).load_class().step_name for name in self.config.algorithms}
            self.report = ComparisonReport(
                results, curves, results.format_table(), names.pop() if len(names) == 1 else "step"
            )
