"""Takes snapshots of a run often enough to display and rewind it, but not so often as to slow it."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

from rlgui.algorithms.common.diagnostics import OptimalityMetrics, TDUpdate
from rlgui.algorithms.snapshot import Snapshot
from rlgui.runs.analysis.timeline import Timeline
from rlgui.runs.history import Series
from rlgui.runs.run import Run
from rlgui.session.state import Progress

PUBLISH_INTERVAL_SECONDS = 1 / 30
_SERIES_INTERVAL_SECONDS = 0.3
_MAX_STATES_FOR_EVERY_SWEEP = 2_500


class ProgressTracker:
    def __init__(self, run: Run) -> None:
        self._run, self._is_planner = run, run.spec.capabilities.is_planner
        self.saved_seconds = run.seconds
        self.next_update_time = self._next_series_time = 0.0
        self._series: Mapping[str, Series] = {}
        self._metrics: Mapping[str, float | None] = {}
        self._was_warming_up = False
        self.clear_timeline()

    @property
    def records_every_sweep(self) -> bool:
        """Whether the run is a planner in a world small enough for a snapshot of each sweep."""
        return self._is_planner and self._run.world.mdp.state_count <= _MAX_STATES_FOR_EVERY_SWEEP

    def clear_timeline(self) -> None:
        """Call after a change of world or settings: the past sweeps belong to another problem."""
        self.timeline = Timeline()
        self._snapshot: Snapshot | None = None
        self._terminal_states: dict[str, int] | None = None

    def advance_run(self, steps: int) -> None:
        """Advance the run by `steps`, with a snapshot at each sweep that the timeline retains."""
        run, end_step = self._run, self._run.steps + steps
        if not self.records_every_sweep:
            run.advance_slice(steps)
            return
        while run.steps < end_step and not run.done:
            run.advance(max(1, min(end_step, self.timeline.next_retained_step) - run.steps))
            self._take_snapshot()

    def compute_progress(self, target_step: int, speed: float | None = None) -> Progress:
        """Describe the run. While it trains at `speed` steps per second, the curves may be slightly old."""
        run, algorithm, start_time = self._run, self._run.algorithm, time.perf_counter()
        snapshot = self._take_snapshot()
        if speed is None or start_time >= self._next_series_time:
            self._series, self._next_series_time = run.history.series(), start_time + _SERIES_INTERVAL_SECONDS
            # `get_metrics` would repeat the exact evaluation behind `OptimalityMetrics`.
            self._metrics = {} if snapshot.get_extra(OptimalityMetrics) else algorithm.get_metrics()
        progress = Progress(
            snapshot=snapshot,
            series=self._series,
            status=algorithm.status,
            step_name=algorithm.step_name,
            hardware=algorithm.hardware,
            is_warming_up=algorithm.is_warming_up,
            steps_per_second=run.steps_per_second,
            target_step=target_step,
            episodes=run.history.episodes,
            mean_return=run.history.mean_return,
            seconds=run.seconds,
            unsaved_seconds=run.seconds - self.saved_seconds,
            discount=run.task.discount,
            timeline=self.timeline.index,
            metrics=self._metrics,
            supports_manual_control=algorithm.supports_manual_control,
            terminal_state=None if speed == math.inf else self._find_terminal_state(snapshot),
            best_step=algorithm.get_best_step(),
        )
        is_throttled = speed not in (None, math.inf)
        interval = PUBLISH_INTERVAL_SECONDS if is_throttled or self._is_planner else _SERIES_INTERVAL_SECONDS
        # An expensive snapshot is taken less often, so that it uses at most a tenth of the time.
        self.next_update_time = start_time + max(interval, 10 * (time.perf_counter() - start_time))
        return progress

    def _find_terminal_state(self, snapshot: Snapshot) -> int | None:
        update, mdp = snapshot.get_extra(TDUpdate), snapshot.mdp
        if not (update and update.terminated and mdp):
            return None
        if self._terminal_states is None:
            states = set(mdp.next_state[mdp.terminated].tolist())
            self._terminal_states = {mdp.state_names[state]: state for state in states}
        return self._terminal_states.get(update.next_state)

    def _take_snapshot(self) -> Snapshot:
        run, snapshot = self._run, self._snapshot
        # Refilling a replay buffer changes the status message without counting steps.
        if (
            snapshot
            and snapshot.steps == run.steps
            and not (self._was_warming_up or run.algorithm.is_warming_up)
        ):
            return snapshot
        self._was_warming_up, snapshot = run.algorithm.is_warming_up, run.snapshot()
        if not run.world.is_finite:  # per-bin arrays have no view or export: the state maps query the policy
            snapshot = Snapshot(snapshot.steps, snapshot.status_message, extras=snapshot.extras)
        elif snapshot.mdp is None:
            snapshot = replace(snapshot, mdp=run.world.mdp)  # to draw the agent on the world's map
        if self._is_planner:
            self.timeline.add(snapshot)
        self._snapshot = snapshot
        return snapshot
