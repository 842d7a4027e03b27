"""Plays the displayed episodes: the latest policy's during training, or the best policy's in a demo."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rlgui.algorithms.policy import Policy, TabularPolicy
from rlgui.runs.episode_runner import EpisodeRunner, StepRecord
from rlgui.runs.run import Run
from rlgui.session.secondary_players import HumanPlayer, SecondaryPlayer
from rlgui.session.state import Mode, StatePublisher, get_policy_weights

type ActionSelector = Callable[[np.ndarray], np.ndarray | None]
"""Maps an observation to the action of the held keys, if any."""

# Limits during training at maximum speed.
_MAX_TIME_FRACTION = 0.15
_MAX_FRAMES_PER_SECOND = 25


class PlaybackController:
    def __init__(self, publisher: StatePublisher) -> None:
        self._publisher = publisher
        self._runner: EpisodeRunner | None = None
        self._demo_policy: Policy | None = None
        self._secondary_player: SecondaryPlayer | None = None
        self.next_step_time = 0.0
        self.has_failed = False
        """Whether the latest step raised, as a plug-in's `render` may. Training then continues without it."""

    def step(self, run: Run, skipped_steps: int = 0) -> None:
        """Take `skipped_steps` steps without rendering, then take and publish one."""
        player, self.has_failed = self._secondary_player, True
        self._publisher.publish(
            step_record=None if player and player.state.is_alone else self._step_agent(run, skipped_steps),
            secondary_player=replace(player.state, step_record=player.step(run)) if player else None,
        )
        self.has_failed = False

    def step_if_due(self, run: Run, speed: float, is_time_limited: bool) -> None:
        """With `is_time_limited`, a fast episode skips frames, and an expensive one slows down."""
        if (now := time.perf_counter()) >= self.next_step_time:
            is_time_limited &= self._runner is not None
            steps = math.ceil(speed / _MAX_FRAMES_PER_SECOND) if is_time_limited else 1
            self.step(run, steps - 1)
            min_interval = (time.perf_counter() - now) / _MAX_TIME_FRACTION if is_time_limited else 0
            self.next_step_time = max(self.next_step_time + steps / speed, now + min_interval)

    def handle_key(self, run: Run, select_action: ActionSelector, is_pressed: bool) -> None:
        """Apply the human player's key press or release."""
        player, state = self._secondary_player, self._publisher.state
        record = state.secondary_player.step_record if state.secondary_player else None
        if not (isinstance(player, HumanPlayer) and record) or state.validation_error:
            return
        if (action := select_action(record.observation)) is not None:
            player.set_action(action, is_pressed=is_pressed)
        if is_pressed and not player.state.is_turn_based:
            self._publisher.publish(mode=Mode.DEMO_PLAYING)
        elif is_pressed and (action is not None or record.is_terminal):
            self.step(run)

    def add_saliency(self, run: Run) -> None:
        """Add saliency to the published step, for a paused episode."""
        if record := self._publisher.state.step_record:
            saliency = self._get_policy(run).compute_saliency(record.observation)
            self._publisher.publish(step_record=replace(record, saliency=saliency))

    def reset(self, secondary_player: SecondaryPlayer | None = None) -> None:
        """Restart both players' episodes, so that they have the same seed and initial state."""
        self.close()
        self._secondary_player, self.has_failed = secondary_player, False
        self._publisher.publish(step_record=None, secondary_player=None)

    def close(self) -> None:
        """Release the environments. The next step starts a new episode."""
        runner, self._runner, self._demo_policy = self._runner, None, None
        if runner:
            runner.close()
        if self._secondary_player:
            self._secondary_player.close()

    def _step_agent(self, run: Run, skipped_steps: int) -> StepRecord:
        policy = self._get_policy(run)
        if self._runner is None:
            with self._publisher.show_activity("Starting the episode"):
                self._runner = EpisodeRunner(run.world, policy.frame_size, run.task.seed)
        for _ in range(skipped_steps):
            self._runner.step_without_rendering(policy, run.task.discount)
        needs_saliency = self._publisher.state.visualization_request == "saliency"
        return self._runner.step_with_terminal_record(policy, run.task.discount, needs_saliency)

    def _get_policy(self, run: Run) -> Policy:
        if not self._publisher.state.is_demo:
            return run.algorithm.policy()
        rewound = self._publisher.state.rewound_snapshot
        weights = get_policy_weights(rewound) if rewound else None
        if rewound and rewound.mdp and rewound.q_values is not None and weights is not None:
            return TabularPolicy(rewound.mdp, weights, rewound.q_values)
        # Nothing is learned during a demo, and a large table's policy is too slow to build at every step.
        self._demo_policy = self._demo_policy or run.algorithm.get_best_policy()
        return self._demo_policy
