"""Selection of a run's best model, since a network's performance does not improve monotonically.

Periodically a frozen copy runs evaluation episodes, and may become the checkpoint. The episodes advance a
little with every training step, so a run still pauses immediately, and the result does not depend on how its
steps were split. Where episodes are very long, the latest training episodes are the evaluation instead.

When the best model is requested, the latest weights and the checkpoint run the same new episodes. That
changes nothing that training reads, and removes the advantage of a checkpoint with an overestimated mean.
"""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from rlgui.algorithms.algorithm import AlgorithmConfig, saved_array
from rlgui.algorithms.common.best_model_selection import should_replace_best
from rlgui.algorithms.deep.acceleration.flat_parameters import (
    copy_parameters,
    create_frozen_copy,
    get_flat_weights,
    get_named_weights,
)
from rlgui.algorithms.deep.common.preprocessing import has_image_observations
from rlgui.algorithms.deep.devices import load_tensors, to_arrays
from rlgui.algorithms.policy import Policy
from rlgui.algorithms.rollout import EvaluationEpisodes
from rlgui.errors import InputError, RunError
from rlgui.worlds.base import World

_MAX_EVALUATION_STEPS_PER_STEP = 32
_NO_CHECKPOINT = -1
_PERIODIC_SEED_SALT, _FINAL_SEED_SALT = b"judge", b"final"
# Limits of an evaluation that the user waits for. They count steps, since a timeout would not be repeatable.
_MAX_BLOCKING_STEPS = 200_000
_MAX_BLOCKING_IMAGE_EPISODES, _MAX_BLOCKING_IMAGE_STEPS = 6, 9_000


class BestModelSource(IntEnum):
    """Which of the checkpoint and the latest weights is the best model. Files store the values."""

    CHECKPOINT = 0
    LATEST = 1
    UNDECIDED = 2


class SelectedModel[NetworkT: nn.Module](NamedTuple):
    network: NetworkT
    step: int


def get_blocking_limits(task: AlgorithmConfig) -> tuple[int, int]:
    """Return the episode count, and the steps of each, for an evaluation that the user waits for."""
    count, total_steps = task.settings.evaluation_episodes, _MAX_BLOCKING_STEPS
    if has_image_observations(task.world):
        count, total_steps = min(count, _MAX_BLOCKING_IMAGE_EPISODES), _MAX_BLOCKING_IMAGE_STEPS
    return count, total_steps // count


def evaluate_policy(world: World, policy: Policy, count: int, seed: list[int], max_steps: int) -> np.ndarray:
    """Return the returns of `count` episodes, each truncated after `max_steps` steps."""
    with closing(EvaluationEpisodes(world, policy, count, np.random.default_rng(seed))) as episodes:
        episodes.advance(max_steps)
        return episodes.env_returns


class BestModelSelector[NetworkT: nn.Module]:
    def __init__(self, network: NetworkT, create_policy: Callable[[NetworkT], Policy]) -> None:
        self._latest, self._create_policy = network, create_policy
        self._best, self._candidate = create_frozen_copy(network), create_frozen_copy(network)
        self._best_mean_return = torch.full((), -torch.inf, dtype=torch.float64)
        self._best_step, self._candidate_step = torch.tensor(_NO_CHECKPOINT), 0
        self._preference = BestModelSource.LATEST
        self._selection: SelectedModel[NetworkT] | None = None
        self._episodes: EvaluationEpisodes | None = None
        self._training_returns: deque[float] = deque()
        self.blocking_steps = 0
        """The evaluation steps that may still run before a resumed run trains."""
        self.state_tensors = get_flat_weights(self._best), self._best_mean_return, self._best_step
        """What a rollback must restore: weights can become the checkpoint just after they have diverged."""

    def select_best(self, task: AlgorithmConfig, step: int) -> SelectedModel[NetworkT]:
        """Return the best model at `step`. It is cached until `clear_selection`."""
        if self._selection is None:
            self._selection = (
                SelectedModel(self._latest, step)
                if self._is_latest_best(task, step)
                else SelectedModel(self._best, int(self._best_step))
            )
        return self._selection

    def clear_selection(self) -> None:
        self._selection = None

    def discard_checkpoint(self) -> None:
        self.close()
        self.clear_selection()
        self._best_mean_return.fill_(-torch.inf)
        self._best_step.fill_(_NO_CHECKPOINT)

    def begin_resume_evaluation(self, task: AlgorithmConfig, step: int) -> None:
        """Make the weights that training stopped with a candidate.

        They are evaluated before training continues, or a series of short resumes would finish no evaluation.
        """
        if task.settings.evaluate_every and task.settings.best_model_criterion == "evaluation":
            self._begin_evaluation(task, step)
            self.blocking_steps = get_blocking_limits(task)[1]

    def run_blocking_step(self) -> float | None:
        """Return the mean return if this step ends the evaluation."""
        self.blocking_steps -= 1
        return self._advance_evaluation(1)

    def on_step(
        self, task: AlgorithmConfig, previous_step: int, step: int, episode_returns: np.ndarray
    ) -> float | None:
        """Handle a training step that finished `episode_returns`. Return the mean if an evaluation ends."""
        settings, period = task.settings, task.settings.evaluate_every
        if not period:  # or a checkpoint from before evaluations were disabled would stay the best forever
            self.discard_checkpoint()
            return None
        is_due = step // period > previous_step // period
        if settings.best_model_criterion == "training":
            mean_return = self._add_training_returns(episode_returns, settings.evaluation_episodes, step)
            return mean_return if is_due else None
        self._preference = BestModelSource.UNDECIDED
        if self._episodes is None:
            if not is_due:
                return None
            self._begin_evaluation(task, step)
        # Enough steps that even episodes of maximum length end before the next evaluation is due.
        evaluation_steps = -(-(step - previous_step) * min(task.world.max_episode_steps, 2_000) // period)
        return self._advance_evaluation(min(evaluation_steps, _MAX_EVALUATION_STEPS_PER_STEP))

    def get_state(self) -> dict[str, np.ndarray]:
        """Return what resuming needs, without running any episode."""
        network = self._latest if self._best_step == _NO_CHECKPOINT else self._best
        return self._to_state(SelectedModel(network, int(self._best_step)), self._preference)

    def get_inference_state(self, task: AlgorithmConfig, step: int) -> dict[str, np.ndarray]:
        """Return a state whose checkpoint is the best model."""
        return self._to_state(self.select_best(task, step), BestModelSource.CHECKPOINT)

    def restore(self, state: Mapping[str, np.ndarray], step: int) -> None:
        # A file without these two uses its stored checkpoint, and does not record that checkpoint's step.
        state = {"best_step": np.array(step), "best_preference": np.array(0)} | dict(state)
        scalars = {"best_score": self._best_mean_return, "best_step": self._best_step}
        load_tensors(state, get_named_weights(self._best, "best") | scalars)
        preference = int(saved_array(state, "best_preference", np.array(0)))
        if preference not in BestModelSource or not _NO_CHECKPOINT <= self._best_step <= step:
            raise InputError("its array 'best_step' or 'best_preference' is out of range.")
        self._preference = BestModelSource(preference)
        self.clear_selection()

    def close(self) -> None:
        if self._episodes:
            self._episodes.close()
        self._episodes, self.blocking_steps = None, 0
        self._training_returns.clear()

    def _to_state(
        self, checkpoint: SelectedModel[NetworkT], preference: BestModelSource
    ) -> dict[str, np.ndarray]:
        tensors = get_named_weights(checkpoint.network, "best") | {"best_score": self._best_mean_return}
        counts = {"best_step": np.array(checkpoint.step), "best_preference": np.array(preference.value)}
        return to_arrays(tensors) | counts

    def _is_latest_best(self, task: AlgorithmConfig, step: int) -> bool:
        if self._best_step == _NO_CHECKPOINT or self._preference == BestModelSource.LATEST:
            return True
        networks = self._latest, self._best
        if self._preference == BestModelSource.CHECKPOINT or torch.equal(*map(get_flat_weights, networks)):
            return False
        (count, max_steps), seed = get_blocking_limits(task), [task.seed, step, *_FINAL_SEED_SALT]
        try:
            latest_returns, checkpoint_returns = (
                evaluate_policy(task.world, self._create_policy(network), count, seed, max_steps)
                for network in networks
            )
        except RunError:  # a failing environment must not prevent an export
            return False
        return should_replace_best(latest_returns - checkpoint_returns, 0)

    def _add_training_returns(self, episode_returns: np.ndarray, window_size: int, step: int) -> float | None:
        """Return the mean of the last `window_size` training episodes, or None if there are fewer."""
        window = self._training_returns = deque([*self._training_returns, *episode_returns], window_size)
        if len(window) < window_size:
            self._preference = BestModelSource.UNDECIDED
            return None
        if len(episode_returns):
            # The best mean is here the maximum of very many, so its upward bias is larger.
            is_accepted = self._update_checkpoint(
                SelectedModel(self._latest, step), np.array(window), standard_errors=2
            )
            self._preference = BestModelSource.LATEST if is_accepted else BestModelSource.CHECKPOINT
        return sum(window) / window_size

    def _begin_evaluation(self, task: AlgorithmConfig, step: int) -> None:
        copy_parameters(self._latest, self._candidate)
        self._candidate_step = step
        policy, count = self._create_policy(self._candidate), task.settings.evaluation_episodes
        rng = np.random.default_rng([task.seed, step, *_PERIODIC_SEED_SALT])
        self._episodes = EvaluationEpisodes(task.world, policy, count, rng)

    def _advance_evaluation(self, max_steps: int) -> float | None:
        assert self._episodes
        if not self._episodes.advance(max_steps):
            return None
        returns = self._episodes.env_returns
        self.close()
        self._update_checkpoint(
            SelectedModel(self._candidate, self._candidate_step), returns, standard_errors=1
        )
        return float(returns.mean())

    def _update_checkpoint(
        self, candidate: SelectedModel[NetworkT], returns: np.ndarray, standard_errors: int
    ) -> bool:
        """Make `candidate` the checkpoint if its `returns` are high enough, and return whether they are."""
        is_accepted = should_replace_best(returns, float(self._best_mean_return), standard_errors)
        if is_accepted:
            copy_parameters(candidate.network, self._best)
            self._best_step.fill_(candidate.step)
            self._best_mean_return.clamp_(min=float(returns.mean()))
        return is_accepted
