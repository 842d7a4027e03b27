"""Stepping one environment for display."""

from dataclasses import dataclass, replace

import numpy as np

from rlgui.algorithms.policy import Decision, Policy
from rlgui.algorithms.rollout import Rollout
from rlgui.runs.analysis.value_predictions import ValuePredictions
from rlgui.runs.evaluation import create_evaluation_rng
from rlgui.worlds.base import World
from rlgui.worlds.batch import VectorStepResult


@dataclass(frozen=True, eq=False)
class StepRecord:
    """An observation, and the action that the agent takes on it."""

    image: np.ndarray | None
    observation: np.ndarray
    """In a finite world, the state index."""
    action: np.ndarray
    scores: np.ndarray | None
    score_name: str
    episode: int
    episode_return: float
    last_return: float | None
    last_truncated: bool
    value_predictions: ValuePredictions | None
    """None for an agent that estimates no values."""
    saliency: np.ndarray | None
    is_terminal: bool = False
    """Whether this is the terminal state of a finite world. The action is then the one that led here."""


class EpisodeRunner:
    """Runs the episodes that an evaluation of one episode with the same seed starts with."""

    def __init__(self, world: World, frame_size: int, seed: int = 0) -> None:
        self._rollout = Rollout(world, frame_size, 1, create_evaluation_rng(seed), render=True)
        self._vector_env, self._is_finite = self._rollout.vector_env, world.is_finite
        self._predictions = ValuePredictions()
        self._episode, self._return, self._last_truncated = 1, 0.0, False
        self._last_return: float | None = None
        self._terminal_record: StepRecord | None = None

    def step(self, policy: Policy, discount: float, saliency: bool = False) -> StepRecord:
        """Take a step, and return the record of the state before it. `policy` may differ between calls."""
        record, predictions = self._build_record(np.array(0)), self._predictions
        decision, result = self.step_without_rendering(policy, discount)
        record = replace(
            record,
            action=decision.actions[0],
            scores=None if decision.scores is None else decision.scores[0],
            score_name=policy.score_name,
            value_predictions=None if decision.values is None else predictions,
            saliency=policy.compute_saliency(record.observation) if saliency else None,
        )
        if self._is_finite and result.terminated[0]:
            self._terminal_record = _build_terminal_record(
                replace(record, value_predictions=record.value_predictions and self._predictions), result
            )
        return record

    def step_without_rendering(self, policy: Policy, discount: float) -> tuple[Decision, VectorStepResult]:
        """Like `step`, but without rendering, which is most of a step's cost."""
        self._terminal_record = None
        decision, result = self._rollout.step(policy)
        if decision.values is not None:
            self._update_predictions(policy, float(decision.values[0]), result, discount)
        self._update_counters(result)
        return decision, result

    def step_with_terminal_record(
        self, policy: Policy, discount: float, saliency: bool = False
    ) -> StepRecord:
        """Like `step`, but a terminal state gets a record of its own."""
        record, self._terminal_record = self._terminal_record, None
        return record or self.step(policy, discount, saliency)

    def step_manually(self, action: np.ndarray | None) -> StepRecord:
        """Take the user's `action`, if there is one, and return the record of the resulting state."""
        if action is None or self._terminal_record:
            self._terminal_record = None
            return self._build_record(np.array(0))
        previous = self._build_record(action) if self._is_finite else None
        result = self._vector_env.step_manually(action[None])
        self._update_counters(result)
        if previous and result.terminated[0]:
            self._terminal_record = _build_terminal_record(previous, result)
        return self._terminal_record or self._build_record(action)

    def close(self) -> None:
        self._rollout.close()

    def _build_record(self, action: np.ndarray) -> StepRecord:
        return StepRecord(
            image=self._vector_env.render(),
            observation=self._vector_env.observations[0],
            action=action,
            scores=None,
            score_name="",
            episode=self._episode,
            episode_return=self._return,
            last_return=self._last_return,
            last_truncated=self._last_truncated,
            value_predictions=None,
            saliency=None,
        )

    def _update_counters(self, result: VectorStepResult) -> None:
        self._return = float(result.scores[0])
        if result.finished[0]:
            self._last_return, self._last_truncated = self._return, bool(result.truncated[0])
            self._episode, self._return = self._episode + 1, 0.0

    def _update_predictions(
        self, policy: Policy, value: float, result: VectorStepResult, discount: float
    ) -> None:
        """Uses the training rewards and terminations, which on Atari differ from the game's."""
        self._predictions = self._predictions.append_step(value, float(result.rewards[0]))
        if result.terminated[0]:
            self._predictions = self._predictions.end_episode(discount, 0.0)
        elif result.truncated[0]:
            # A separate generator keeps the episodes identical to those of an evaluation.
            bootstrap_values = policy.select_actions(
                result.arrivals, result.next_action_masks, np.random.default_rng(0)
            ).values
            assert bootstrap_values is not None
            self._predictions = self._predictions.end_episode(discount, float(bootstrap_values[0]))


def _build_terminal_record(previous: StepRecord, result: VectorStepResult) -> StepRecord:
    """The environment has already reset, so the image stays that of the previous step."""
    episode_return = float(result.scores[0])
    return replace(previous, observation=result.arrivals[0], episode_return=episode_return, is_terminal=True)
