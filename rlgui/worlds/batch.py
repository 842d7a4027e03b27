"""Vector environments: several copies of a world, stepped together and reset automatically."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlgui.errors import RunError
from rlgui.worlds.env_adapter import EnvAdapter


@dataclass(frozen=True)
class BatchOptions:
    """The options of `World.make_batch`.

    Args:
        frame_size: The width and height of an Atari frame, in pixels.
        render: Whether `VectorEnv.render` returns an image of the first environment.
        evaluation: Whether to apply `World.evaluation_protocol`, as evaluations and demos do.
        frame_stack: False gives only the newest Atari frame, for an agent that stacks frames itself.
        step_limit: A truncation limit, lower or higher, in place of `World.max_episode_steps`. Not for Atari.
    """

    frame_size: int = 84
    render: bool = False
    evaluation: bool = False
    frame_stack: bool = True
    step_limit: int | None = None


class VectorStepResult(NamedTuple):
    """One step of every environment. No transition leads from the end of an episode to the next start."""

    observations: np.ndarray
    """The observations to act on next: the first of a new episode where one ended."""
    arrivals: np.ndarray
    """The next observations before any reset: the final observation where an episode ended."""
    rewards: np.ndarray
    """The training rewards; clipped on Atari."""
    terminated: np.ndarray
    """Whether a terminal state was reached, so the target must not bootstrap. On Atari a lost life counts."""
    truncated: np.ndarray
    """Whether a time limit ended the episode; bootstrap from `arrivals`. Never true with `terminated`."""
    finished: np.ndarray
    """Whether the episode ended. On Atari, an episode is a whole game."""
    scores: np.ndarray
    """The unclipped, undiscounted episode return so far; final where `finished`."""
    next_action_masks: np.ndarray | None = None
    """The action masks for `arrivals`, in the format of `VectorEnv.action_masks`."""

    @property
    def episode_returns(self) -> np.ndarray:
        """The returns of the episodes that ended in this step."""
        return self.scores[self.finished]


class PartialStepResult(NamedTuple):
    """A step of some environments, before any reset. The fields are those of `VectorStepResult`."""

    arrivals: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    finished: np.ndarray
    next_action_masks: np.ndarray | None = None


class VectorEnv(ABC):
    """Call `step`; or `step_async`, and `step_wait` after other work, as with Stable-Baselines3's VecEnv."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.observations: np.ndarray = np.empty(0)
        self.action_masks: np.ndarray | None = None
        """Shape (num_envs, actions), for `observations`: True for a valid action, at least one per row.

        None unless `World.has_action_masks`. Like `observations`, it is replaced and never modified in place.
        """
        self._returns = np.zeros(num_envs)

    def step_async(self, actions: np.ndarray) -> None:
        """Start a step. By default, only store `actions` for `step_wait`."""
        self._actions = actions.copy()

    @abstractmethod
    def step_wait(self) -> VectorStepResult: ...

    def render(self) -> np.ndarray | None:  # noqa: B027
        """Return an image of the first environment, uint8 of shape (height, width, 3), if it has one."""

    def close(self) -> None:  # noqa: B027
        """Release any environments and worker processes."""

    def step(self, actions: np.ndarray) -> VectorStepResult:
        """Step every environment, and reset those whose episode ends.

        Args:
            actions: One action per environment. Discrete actions are indices from 0.
        """
        self.step_async(actions)
        return self.step_wait()

    def step_manually(self, actions: np.ndarray) -> VectorStepResult:
        """Step with a user's actions, which the random actions of the evaluation protocol never replace."""
        return self.step(actions)

    def _accumulate_returns(self, rewards: np.ndarray, finished: np.ndarray) -> np.ndarray:
        returns = self._returns + rewards
        self._returns = np.where(finished, 0.0, returns)
        return returns

    def _build_step_result(self, partial_result: PartialStepResult) -> VectorStepResult:
        """Complete `partial_result`. `observations` must already hold the reset observations."""
        next_observations, rewards, terminated, finished, next_masks = partial_result
        truncated, returns = finished & ~terminated, self._accumulate_returns(rewards, finished)
        return VectorStepResult(
            self.observations,
            next_observations,
            rewards,
            terminated,
            truncated,
            finished,
            returns,
            next_masks,
        )


def spawn_seeds(seed: int, count: int) -> list[int]:
    """Derive independent seeds, so that runs with adjacent seeds share no episode. ALE needs them < 2³¹."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).tolist()


class SeededVectorEnv(VectorEnv):
    """Can also run one seeded episode per environment, to compare agents with common random numbers."""

    @abstractmethod
    def reset(self, seeds: list[int]) -> np.ndarray:
        """Reset the first `len(seeds)` environments and return their observations.

        Equal seeds give equal initial states and equal random numbers.
        """

    @abstractmethod
    def step_subset(self, env_indices: np.ndarray, actions: np.ndarray) -> PartialStepResult:
        """Step the environments `env_indices`. One whose episode has ended must wait for `reset`.

        After this and after `reset`, `action_masks` has a current row for every environment.
        """

    def get_episode_returns(self, env_indices: np.ndarray) -> np.ndarray | None:
        """Return the episode returns after `step_subset`, or None if they are the sums of the rewards."""
        return None


class GymnasiumVectorEnv(SeededVectorEnv):
    """Steps Gymnasium environments sequentially. With `use_masks`, they must be `EnvAdapter`s.

    Discrete observations become indices from 0, Box observations are unchanged, and others are flattened.
    Continuous actions may be flat, and are clipped to their Box.
    """

    def __init__(
        self, envs: list[gym.Env], seed: int, max_episode_steps: int, *, use_masks: bool = False
    ) -> None:
        super().__init__(len(envs))
        self._adapters = [env for env in envs if isinstance(env, EnvAdapter)]
        self._envs, self._max_episode_steps, self._use_masks = envs, max_episode_steps, use_masks
        self._observation_space, self._action_space = envs[0].observation_space, envs[0].action_space
        self._episode_steps = np.zeros(self.num_envs, np.int64)
        self._all_indices = np.arange(self.num_envs)
        self.observations = self.reset(spawn_seeds(seed, self.num_envs))

    def step_wait(self) -> VectorStepResult:
        step = self.step_subset(self._all_indices, self._actions)
        self.observations, returns = step.arrivals, self.get_episode_returns(self._all_indices)
        if (finished := step.finished).any():
            self.observations = step.arrivals.copy()
            self._episode_steps[finished] = 0
            for index in np.flatnonzero(finished):
                self.observations[index] = self._convert_observation(self._envs[index].reset()[0])
            self._collect_masks()
        result = self._build_step_result(step)
        if returns is None:
            return result
        if step.terminated.any():
            finished = finished & ~(step.terminated & [env.is_continuation for env in self._adapters])
        return result._replace(scores=returns, finished=finished)

    def reset(self, seeds: list[int]) -> np.ndarray:
        self._episode_steps[:] = 0
        observations = [
            self._convert_observation(self._envs[i].reset(seed=seed)[0]) for i, seed in enumerate(seeds)
        ]
        self._collect_masks()
        return np.array(observations)

    def step_subset(self, env_indices: np.ndarray, actions: np.ndarray) -> PartialStepResult:
        pairs = zip(env_indices.tolist(), self._convert_actions(actions), strict=True)
        observations, raw_rewards, terminations, truncations, _ = zip(
            *[self._envs[index].step(action) for index, action in pairs], strict=True
        )
        rewards = np.array(raw_rewards, np.float64).reshape(len(env_indices))
        if not math.isfinite(total := sum(rewards.tolist())):
            raise RunError(f"The environment paid {total}. What was learned until then is kept.")
        self._episode_steps[env_indices] += 1
        terminated, truncated = np.array(terminations, bool), np.array(truncations, bool)
        finished = terminated | truncated | (self._episode_steps[env_indices] >= self._max_episode_steps)
        next_observations = np.array([self._convert_observation(each) for each in observations])
        self._collect_masks()
        next_masks = None if self.action_masks is None else self.action_masks[env_indices]
        return PartialStepResult(next_observations, rewards, terminated, finished, next_masks)

    def get_episode_returns(self, env_indices: np.ndarray) -> np.ndarray | None:
        if not self._adapters:
            return None
        return np.array([self._adapters[index].episode_return for index in env_indices.tolist()])

    def render(self) -> np.ndarray | None:
        frame = self._envs[0].render() if self._envs[0].render_mode == "rgb_array" else None
        return None if frame is None else _convert_to_rgb(np.asarray(frame))

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _collect_masks(self) -> None:
        if self._use_masks:
            self.action_masks = np.array([env.action_mask for env in self._adapters])

    def _convert_observation(self, observation: Any) -> Any:
        if isinstance(space := self._observation_space, gym.spaces.Box):
            return observation
        if isinstance(space, gym.spaces.Discrete):
            return int(observation) - int(space.start)
        return gym.spaces.flatten(space, observation)

    def _convert_actions(self, actions: np.ndarray) -> Any:
        if isinstance(space := self._action_space, gym.spaces.Discrete):
            return (actions + int(space.start)).tolist()
        if isinstance(space, gym.spaces.Box):
            clipped = actions.reshape(len(actions), *space.shape).clip(space.low, space.high)
            return (clipped if space.dtype.kind == "f" else clipped.round()).astype(space.dtype)
        return actions


def _convert_to_rgb(frame: np.ndarray) -> np.ndarray:
    """Convert a gray, RGB or RGBA frame, in [0, 255] or [0, 1], to a new uint8 (height, width, 3) array."""
    if frame.dtype.kind in "fb":
        frame = np.nan_to_num(frame.astype(np.float32))
        # Interpolation can overshoot 1 slightly, while an image on the byte scale this dark would be black.
        frame = (frame * (255 if frame.max() < 2 else 1)).round()
    frame = np.atleast_3d(frame.clip(0, 255).astype(np.uint8))
    return np.ascontiguousarray(frame[..., :3] if frame.shape[2] >= 3 else frame[..., :1].repeat(3, axis=2))
