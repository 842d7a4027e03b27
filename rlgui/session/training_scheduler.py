"""Advances one run in time slices, at the selected speed, up to its target step.

Together with `run_controller.py`, this file is what happens on pressing Run.
"""

import math
import time

from rlgui.runs.run import Run
from rlgui.runs.time_slicing import TimeSlicer
from rlgui.session.progress_tracker import PUBLISH_INTERVAL_SECONDS, ProgressTracker
from rlgui.session.state import FOLLOWABLE_SPEED, SPEEDS, Mode, Progress, StatePublisher

_BLOCKING_SOLVE_SECONDS = 0.15
_TABULAR_RUN_SECONDS = 40
_MAX_VISITS_PER_SECOND = 5  # per state-action pair


class TrainingScheduler:
    def __init__(self, run: Run, publisher: StatePublisher, initial_budget: int | None) -> None:
        self.run, self._publisher = run, publisher
        self.initial_budget = initial_budget
        """The budget that the user had set, if any, when the run was created."""
        self.progress_tracker, self._time_slicer = ProgressTracker(run), TimeSlicer()
        self.last_step_config = run.task
        """The configuration of the latest step. A setting changed since then is meant for the next run."""
        self.next_slice_time = 0.0
        self.update_target_step()

    @property
    def default_speed(self) -> float:
        """The maximum, unless the run would then end before the user could watch it."""
        run, capabilities = self.run, self.run.spec.capabilities
        if self.progress_tracker.records_every_sweep:
            return FOLLOWABLE_SPEED
        is_tabular = capabilities.is_bandit_strategy or (run.world.is_finite and not capabilities.uses_torch)
        if capabilities.is_planner or not is_tabular:
            return math.inf
        min_speed = run.settings.budget / _TABULAR_RUN_SECONDS
        if self._publisher.state.visitation:
            min_speed = min(min_speed, _MAX_VISITS_PER_SECOND * run.world.mdp.pair_count)
        return next(speed for speed in SPEEDS if speed >= min_speed)

    def update_target_step(self) -> None:
        self._target_step = self.run.steps + self.run.remaining_steps

    def start(self) -> None:
        self.update_target_step()
        self._publisher.publish(mode=Mode.TRAINING, rewound_snapshot=None)

    def stop(self) -> None:
        mode = Mode.FINISHED if self.run.done else Mode.PAUSED
        self._publisher.publish(progress=self.compute_progress(), mode=mode)

    def solve(self) -> None:
        """Run to the end at maximum speed. A quick solve publishes no intermediate values."""
        self.update_target_step()
        deadline = time.perf_counter() + _BLOCKING_SOLVE_SECONDS
        while not self._has_reached_target and time.perf_counter() < deadline:
            self._run_slice(math.inf, is_solving=True)
        mode = Mode.FINISHED if self.run.done else Mode.PAUSED if self._has_reached_target else Mode.SOLVING
        self._publisher.publish(progress=self.compute_progress(), mode=mode, rewound_snapshot=None)

    def advance_if_due(self) -> None:
        """Run one time slice, and publish the progress if the window is due for an update."""
        if (start_time := time.perf_counter()) < self.next_slice_time:
            return
        is_solving, start_step = self._publisher.state.mode is Mode.SOLVING, self.run.steps
        speed = math.inf if is_solving else self._publisher.state.speed
        self._run_slice(speed, is_solving)
        self.next_slice_time = start_time + (self.run.steps - start_step) / speed
        if self._has_reached_target:
            self.stop()
        elif speed <= FOLLOWABLE_SPEED or time.perf_counter() >= self.progress_tracker.next_update_time:
            self._publisher.publish(progress=self.progress_tracker.compute_progress(self._target_step, speed))

    def step(self) -> None:
        """Move to the timeline's next sweep if it is rewound, and otherwise train for one step."""
        if rewound := self._publisher.state.rewound_snapshot:
            steps = self.progress_tracker.timeline.index.steps
            self.rewind(min(step for step in steps if step > rewound.steps))
        elif not self.run.done:
            self._advance(1)
            self._publisher.publish(progress=self.compute_progress())

    def override_action(self, action: int) -> None:
        """Take `action` now. While training, the next automatic step waits for a full interval."""
        self.run.override_action(action)
        self._advance(1)
        self.next_slice_time = time.perf_counter() + 1 / self._publisher.state.speed
        self._publisher.publish(progress=self.compute_progress())

    def rewind(self, step: int) -> None:
        timeline = self.progress_tracker.timeline
        snapshot = timeline.get_snapshot(step) if step < self.run.steps and timeline.index.steps else None
        self._publisher.publish(
            rewound_snapshot=snapshot if snapshot and snapshot.steps < self.run.steps else None
        )

    def set_saved_seconds(self, seconds: float) -> None:
        """Record that `seconds` of the run's training time are in a file of the user's."""
        self.progress_tracker.saved_seconds = seconds
        self._publisher.publish(progress=self.compute_progress())

    def compute_progress(self) -> Progress:
        return self.progress_tracker.compute_progress(self._target_step)

    @property
    def _has_reached_target(self) -> bool:
        return self.run.done or self.run.steps >= self._target_step

    def _run_slice(self, speed: float, is_solving: bool) -> None:
        max_steps = min(self._target_step - self.run.steps, speed * PUBLISH_INTERVAL_SECONDS)
        self._time_slicer.run_slice(lambda steps: self._advance(steps, is_solving), max(1, int(max_steps)))

    def _advance(self, steps: int, is_solving: bool = False) -> None:
        self.last_step_config = self.run.task
        advance = self.run.advance_slice if is_solving else self.progress_tracker.advance_run
        if self.run.steps:
            advance(steps)
        else:
            with self._publisher.show_activity("Preparing"):  # the first step may compile kernels
                advance(steps)
