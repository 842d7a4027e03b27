"""The transitions between modes: what Run, Pause, Step, Reset and Demo do.

What happens on pressing Run:

1. GUI thread: `RunToolBar` calls `SessionModel.toggle_running`, which submits a command to the `CommandLoop`.
2. Worker thread: that command calls `RunController.start`, which sets `Mode.TRAINING`.
3. Between commands, the loop calls `run_scheduled_work`. In that mode, `TrainingScheduler.advance_if_due`
   trains for one time slice (`Run.advance_slice`) and publishes a `SessionState` with the new `Progress`.
4. GUI thread: a timer calls `SessionModel.poll_worker`, which reads that state and emits `changed`. The views
   and panels repaint from it.
5. At the target step, or at `pause`, the scheduler sets `Mode.PAUSED`; at convergence, `Mode.FINISHED`.
"""

import math
import time

from rlgui.algorithms.registry import IMPORTED
from rlgui.runs.analysis.state_map import StateSpaceSlice
from rlgui.runs.run import Run
from rlgui.session.playback_controller import PlaybackController
from rlgui.session.reconfiguration import resolve_config
from rlgui.session.run_persistence import RunPersistence
from rlgui.session.secondary_players import HumanPlayer, SecondaryPlayer
from rlgui.session.state import (
    Mode,
    RunConfig,
    SessionState,
    StatePublisher,
    VisualizationRequest,
)
from rlgui.session.state_map_updater import StateMapUpdater
from rlgui.session.training_scheduler import TrainingScheduler

_MAX_HUMAN_SPEED = 30


class RunController:
    def __init__(
        self, publisher: StatePublisher, playback: PlaybackController, persistence: RunPersistence
    ) -> None:
        self._publisher, self.playback, self._persistence = publisher, playback, persistence
        self._state_map_updater = StateMapUpdater(publisher)
        self.training: TrainingScheduler | None = None

    @property
    def run(self) -> Run | None:
        return self.training.run if self.training else None

    @property
    def _state(self) -> SessionState:
        return self._publisher.state

    def start(self) -> None:
        """Play the demo, or else train for another budget. A finished run is reset first."""
        if self._state.validation_error:
            return
        if self._state.is_demo or self._is_imported:
            self.set_demo(True)
            self._publisher.publish(mode=Mode.DEMO_PLAYING)
            return
        if self.run is None or self.run.done:
            self.reset()
        if self.training:
            self.training.start()

    def pause(self) -> None:
        if self._state.is_demo:
            self._publisher.publish(mode=Mode.DEMO_PAUSED)
        elif self.training:
            self.training.stop()

    def step(self) -> None:
        if self.training and not self._state.validation_error:
            if self._state.is_running:
                self.pause()
            if not self._state.is_demo:
                self.training.step()
            if self._has_playback(self.training.run):
                self.playback.step(self.training.run)

    def reset(self) -> None:
        """Restart the demo's episode, or else replace the run with an untrained one."""
        if self.run and self._state.is_demo:
            self.playback.close()
            self.playback.step(self.run)
        elif self._is_imported:
            self.set_demo(True)
        elif self._state.resolved_config and self._state.world:
            config = self._state.resolved_config.config
            with self._publisher.show_activity("Preparing"):
                self.replace_run(config.create_run(self._state.world), config)

    def set_demo(self, is_demo: bool) -> None:
        if self.training and is_demo != self._state.is_demo:
            self.playback.reset()
            self.training.stop()
            if is_demo:
                self._publisher.publish(mode=Mode.DEMO_PLAYING)
            self.reset_speed()

    def set_secondary_player(self, player: SecondaryPlayer | None) -> None:
        """Start a demo with `player` beside the agent. A human player's episode waits for the first key."""
        if self.run and not self._state.validation_error:
            self.set_demo(True)
            self.playback.reset(player)
            with self._publisher.show_activity("Starting the episode"):
                self.playback.step(self.run)
            speed = self.run.world.steps_per_second
            if isinstance(player, HumanPlayer):
                self._publisher.publish(mode=Mode.DEMO_PAUSED, speed=min(speed, _MAX_HUMAN_SPEED))
            else:
                self._publisher.publish(mode=Mode.DEMO_PLAYING, speed=speed)

    def set_speed(self, speed: float) -> None:
        self.playback.next_step_time = 0.0
        if self.training:
            self.training.next_slice_time = 0.0
        self._publisher.publish(speed=speed)

    def reset_speed(self) -> None:
        """Select the default speed for the run and the mode."""
        if training := self.training:
            self.set_speed(
                training.run.world.steps_per_second if self._state.is_demo else training.default_speed
            )

    def rewind(self, step: int) -> None:
        if self.training:
            if self._state.is_training:
                self.training.stop()
            self.training.rewind(step)

    def override_action(self, action: int) -> None:
        if self.training and not (self._state.is_demo or self._state.validation_error):
            self.training.override_action(action)

    def request_visualization(self, generation: int, request: VisualizationRequest) -> None:
        if generation == self._state.generation:
            self._publisher.publish(visualization_request=request)
            if request == "saliency" and self.run:
                self.playback.add_saliency(self.run)

    def run_scheduled_work(self) -> float | None:
        """Do the work that is due. Return the seconds until more is due, or None while paused."""
        state, training, deadline = self._state, self.training, math.inf
        if state.validation_error or not training:
            return None
        if state.is_training:
            training.advance_if_due()
            deadline = training.next_slice_time
        self._state_map_updater.update_map(training.run)
        if not state.is_running:
            return None
        if self._has_playback(training.run):
            speed = state.speed if state.is_demo else training.run.world.steps_per_second
            self.playback.step_if_due(training.run, speed, state.is_training and state.speed == math.inf)
            deadline = min(deadline, self.playback.next_step_time)
        return max(0.0, deadline - time.perf_counter())

    def abort(self) -> None:
        """Pause after an error, without calling the run, which may be its cause."""
        self._publisher.publish(mode=Mode.DEMO_PAUSED if self._state.is_demo else Mode.PAUSED)

    def replace_run(self, run: Run, config: RunConfig) -> None:
        """Make `run`, which was created from `config`, the open run, paused."""
        resolved_config = resolve_config(run, config)
        if self.run is None:  # so that the form can correct a setting that fails below
            self._publisher.publish(resolved_config=resolved_config)
        self.close_environments()  # first, since the new run may need the old one's memory
        self.playback.reset()
        training = progress = None
        if not self._state.validation_error:
            run.algorithm  # noqa: B018 (building it validates the settings)
            training = TrainingScheduler(run, self._publisher, config.settings.get("budget"))
        self.set_training(training)
        try:
            progress = training.compute_progress() if training else None
        finally:  # if a plug-in's snapshot fails, the old run's progress must not stay
            self._publisher.publish(
                resolved_config=resolved_config,
                progress=progress,
                mode=Mode.PAUSED,
                rewound_snapshot=None,
            )
        if training and not run.world.is_finite:
            self.playback.step(run)

    def set_training(self, training: TrainingScheduler | None) -> None:
        self._persistence.replace_run(training)
        self.training = training

    def close_environments(self) -> None:
        """Release the environments of the run and the playback. Their next steps reopen them."""
        self.playback.close()
        if self.run:
            self.run.close()

    @property
    def _is_imported(self) -> bool:
        """An imported agent can only play: a reset would discard its weights."""
        return self.run is not None and self.run.spec is IMPORTED

    def _has_playback(self, run: Run) -> bool:
        """Return whether a separate episode is displayed. It is not if the learning agent is in view."""
        state = self._state
        has_map = run.world.is_finite or isinstance(state.visualization_request, StateSpaceSlice)
        is_agent_in_view = run.world.is_bandit or (state.visitation and has_map)
        return state.is_demo or not (state.is_planner or is_agent_in_view or self.playback.has_failed)
