"""A generation of episodes that is collected incrementally, and its implementation for vector envs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.algorithms.cross_entropy.trainable_policy import TrainablePolicy
from rlgui.errors import RunError
from rlgui.worlds.base import World
from rlgui.worlds.batch import BatchOptions, SeededVectorEnv

HALT_MESSAGE = "Training stopped, and the policy of the last complete generation is kept."
_MAX_ENVS = 128
_MAX_OBSERVATION = float(np.finfo(np.float32).max)


class Generation(ABC):
    def __init__(self, episode_count: int, max_episode_steps: int) -> None:
        self.max_episode_steps = max_episode_steps
        self.returns, self.discounted_returns = np.zeros((2, episode_count))
        self.is_started = False
        self.finished_count = 0

    @abstractmethod
    def reset(self, start_ids: np.ndarray, rng: np.random.Generator) -> None:
        """Start a generation. Episodes with equal `start_ids` get the same initial state."""
        self.returns[:] = self.discounted_returns[:] = self.finished_count = 0
        self.is_started = True

    @abstractmethod
    def collect(self, steps: int, discount: float) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the steps taken, and for each episode that ended, the steps until then and its return."""

    @abstractmethod
    def build_dataset(self, episode_weights: np.ndarray) -> EliteDataset:
        """Return the steps of the episodes with a positive weight."""

    def state(self) -> dict[str, np.ndarray]:
        """Return the arrays for resuming in the middle of the generation, where that is possible."""
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Restore `state`. Without one, the generation is collected again from its start."""

    def close(self) -> None:  # noqa: B027
        """Close any environments."""


class VectorEnvGeneration(Generation):
    """Runs the episodes in parallel, in successive batches of `num_envs`."""

    def __init__(
        self, world: World, policy: TrainablePolicy, episode_count: int, max_episode_steps: int
    ) -> None:
        super().__init__(episode_count, max_episode_steps)
        self._world, self._policy = world, policy
        self._env: SeededVectorEnv | None = None
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]] = []
        """Per vector step: the episode indices, observations, actions and action masks."""

    def reset(self, start_ids: np.ndarray, rng: np.random.Generator) -> None:
        super().reset(start_ids, rng)
        self._rng, self._seeds = rng, rng.integers(2**31, size=start_ids.max() + 1)[start_ids]
        self._active_episodes, self._steps = np.empty(0, np.int64), []

    def collect(self, steps: int, discount: float) -> tuple[int, np.ndarray, np.ndarray]:
        if self._env is None:
            options = BatchOptions(step_limit=self.max_episode_steps)
            env = self._world.make_batch(min(len(self.returns), _MAX_ENVS), 0, options)
            assert isinstance(env, SeededVectorEnv)
            self._env = env
        step_count, end_steps, ended_episodes = 0, [], []
        while step_count < steps and self.finished_count < len(self.returns):
            if not len(self._active_episodes):
                self._start_episode_batch(self._env)
            step_count += len(self._active_episodes)
            ended_episodes += (ended := self._collect_step(self._env, discount))
            end_steps += [step_count] * len(ended)
        return step_count, np.array(end_steps), self.returns[ended_episodes]

    def build_dataset(self, episode_weights: np.ndarray) -> EliteDataset:
        *columns, masks = zip(*self._steps, strict=True)
        episodes, observations, actions = map(np.concatenate, columns)
        rows = np.flatnonzero(episode_weights[episodes])
        action_masks = None if masks[0] is None else np.concatenate(masks)[rows]
        return EliteDataset(observations[rows], actions[rows], episode_weights[episodes[rows]], action_masks)

    def close(self) -> None:
        if self._env:
            self._env.close()
        self._env, self._steps, self.is_started, self.finished_count = None, [], False, 0

    def _start_episode_batch(self, env: SeededVectorEnv) -> None:
        self._first_episode, self._cumulative_discount = self.finished_count, 1.0
        self._active_episodes = np.arange(
            self._first_episode, min(self._first_episode + env.num_envs, len(self.returns))
        )
        self._observations = env.reset(self._seeds[self._active_episodes].tolist())
        self._masks = None if env.action_masks is None else env.action_masks[: len(self._active_episodes)]

    def _collect_step(self, env: SeededVectorEnv, discount: float) -> list[int]:
        """Step every active episode, and return the indices of those that ended."""
        active, env_indices = self._active_episodes, self._active_episodes - self._first_episode
        if not (magnitude := np.abs(self._observations).max()) <= _MAX_OBSERVATION:
            raise RunError(
                f"{self._world.name} returned an observation that contains {magnitude:g}. {HALT_MESSAGE}"
            )
        actions = self._policy.sample_training_actions(self._observations, self._masks, active, self._rng)
        self._steps.append((active, self._observations, actions, self._masks))
        self._observations, rewards, _, dones, self._masks = env.step_subset(env_indices, actions)
        episode_returns = env.get_episode_returns(env_indices)
        self.returns[active] = self.returns[active] + rewards if episode_returns is None else episode_returns
        self.discounted_returns[active] += self._cumulative_discount * rewards
        self._cumulative_discount *= discount
        if ended := active[dones].tolist():
            self._active_episodes, self._observations = active[~dones], self._observations[~dones]
            self._masks = None if self._masks is None else self._masks[~dones]
            self.finished_count += len(ended)
        return ended
