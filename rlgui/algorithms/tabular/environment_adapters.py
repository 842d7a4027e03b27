"""The two kinds of environment in which a tabular algorithm trains: an MDP, and a discretized `gym.Env`."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.common.discretization import Discretizer
from rlgui.algorithms.tabular.hooks import NO_PAIR, TabularState, TDParameters
from rlgui.algorithms.tabular.training_loop import EPISODE_DTYPE
from rlgui.errors import InputError, RunError
from rlgui.mdp.sampling import get_dynamics, sample_start_state, sample_uniform
from rlgui.worlds.base import World
from rlgui.worlds.env_adapter import EnvAdapter

_MAX_EPISODE_STEPS = 2**62


class EnvironmentAdapter(ABC):
    """Holds the episode in progress. Each state owns a contiguous range of pairs, as in a `SparseMDP`."""

    pair_offsets: np.ndarray
    action_mask: np.ndarray | None = None
    """The valid actions in the current state, if the environment has action masks."""
    _was_valid: np.ndarray | None = None
    """With action masks, states × actions: whether a mask has ever allowed the action in the state."""
    progress = 0, 0
    """The numbers of steps and episodes that the last `train` completed, even if it raised."""

    def __init__(self, world: World, kernels: SimpleNamespace) -> None:
        self.world, self.kernels = world, kernels
        self._max_episode_steps = min(world.max_episode_steps, _MAX_EPISODE_STEPS)
        self._episode_array = np.zeros(1, EPISODE_DTYPE)
        self.episode = self._episode_array[0]

    @abstractmethod
    def reset(self, rng_state: np.ndarray) -> None:
        """Start a new episode."""

    @abstractmethod
    def train(
        self,
        parameters: TDParameters,
        agent: TabularState,
        step: int,
        end_steps: np.ndarray,
        returns: np.ndarray,
    ) -> None:
        """Take `len(returns)` steps from `step`, and record each completed episode's last step and return."""

    @abstractmethod
    def get_actions(self, state: int) -> np.ndarray:
        """Return the action of each pair of `state`."""

    @abstractmethod
    def get_state_name(self, state: int) -> str: ...

    def get_masked_pairs(self) -> np.ndarray:
        """Return whether each pair was masked at every visit to its state; False in unvisited states."""
        if self._was_valid is None:
            return np.zeros(self.pair_offsets[-1], bool)
        return (self._was_valid.any(axis=1, keepdims=True) & ~self._was_valid).ravel()

    def state(self) -> dict[str, np.ndarray]:
        *integers, episode_return = self.episode.item()
        return {"episode": np.array(integers), "episode_return": np.array([episode_return])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        state, pair, length = saved_array(arrays, "episode", np.zeros(3, np.int64)).tolist()
        episode_return, offsets = saved_array(arrays, "episode_return", np.zeros(1))[0], self.pair_offsets
        is_valid = 0 <= state < len(offsets) - 1 and (
            pair == NO_PAIR or offsets[state] <= pair < offsets[state + 1]
        )
        if not (is_valid and 0 <= length < _MAX_EPISODE_STEPS and not np.isinf(episode_return)):
            raise InputError("its array 'episode' or 'episode_return' is out of range for its world.")
        self._episode_array[0] = state, pair, length, episode_return

    def close(self) -> None:  # noqa: B027
        """Close the Gymnasium environment, if there is one. The next `train` creates it again."""


class MDPAdapter(EnvironmentAdapter):
    def __init__(self, world: World, kernels: SimpleNamespace) -> None:
        super().__init__(world, kernels)
        self.mdp, self._dynamics = world.mdp, get_dynamics(world.mdp)
        self.pair_offsets = self._dynamics.pair_offsets

    def reset(self, rng_state: np.ndarray) -> None:
        self._episode_array[0] = sample_start_state(self._dynamics, rng_state), NO_PAIR, 0, 0.0

    def train(
        self,
        parameters: TDParameters,
        agent: TabularState,
        step: int,
        end_steps: np.ndarray,
        returns: np.ndarray,
    ) -> None:
        self.progress = 0, 0
        episode_count = self.kernels.train_in_mdp(
            parameters, agent, self._dynamics, self.episode, self._max_episode_steps, step, end_steps, returns
        )
        self.progress = len(returns), episode_count

    def get_actions(self, state: int) -> np.ndarray:
        return self.mdp.pair_action[self.pair_offsets[state] : self.pair_offsets[state + 1]]

    def get_state_name(self, state: int) -> str:
        return self.mdp.state_names[state]


class DiscretizedEnvAdapter(EnvironmentAdapter):
    """An environment cannot be saved, so resuming replays the episode's actions from the episode's seed."""

    def __init__(self, world: World, kernels: SimpleNamespace, discretizer: Discretizer) -> None:
        super().__init__(world, kernels)
        action_space = world.spaces[1]
        assert isinstance(action_space, gym.spaces.Discrete)
        self._action_count, self._action_offset = int(action_space.n), int(action_space.start)
        self.pair_offsets = np.arange(discretizer.state_count + 1) * self._action_count
        self.discretizer, self.observation = discretizer, np.empty(0)
        self._env: EnvAdapter | None = None
        self._episode_seed, self._episode_actions = 0, array("i")
        if world.has_action_masks:
            self._was_valid = np.zeros((discretizer.state_count, self._action_count), bool)

    def reset(self, rng_state: np.ndarray) -> None:
        self._episode_seed, self._episode_actions = int(sample_uniform(rng_state) * 2**31), array("i")
        observation, _ = self._get_env().reset(seed=self._episode_seed)
        self._episode_array[0] = self._record_observation(observation), NO_PAIR, 0, 0.0

    def train(
        self,
        parameters: TDParameters,
        agent: TabularState,
        step: int,
        end_steps: np.ndarray,
        returns: np.ndarray,
    ) -> None:
        kernels, step_count, episode_count = self.kernels, 0, 0
        state, pair, length, episode_return = self.episode.item()
        try:
            env = self._env or self._replay_episode()
            state, pair, length, episode_return = self.episode.item()
            for current_step in range(step, step + len(returns)):
                if pair == NO_PAIR:
                    pair = kernels.select_action(
                        parameters, self._apply_mask(agent, state), state, current_step
                    )
                action = pair % self._action_count
                observation, reward, terminated, truncated, _ = env.step(action + self._action_offset)
                self._episode_actions.append(action)
                if not math.isfinite(reward):
                    raise self._build_non_finite_error("reward", reward)
                next_state = self._record_observation(observation, terminated)
                is_done = terminated or truncated or length + 1 >= self._max_episode_steps
                transition = state, pair, reward, next_state, terminated, current_step
                # The settings can change between calls, so the last step does not select the next action.
                selects_next = step_count + 1 < len(returns)
                pair = kernels.train_on_transition(
                    parameters, self._apply_mask(agent, next_state), transition, is_done, selects_next
                )
                state, length, episode_return = next_state, length + 1, env.episode_return
                step_count += 1
                if is_done:
                    end_steps[episode_count], returns[episode_count] = current_step + 1, episode_return
                    episode_count, length = episode_count + 1, 0
                    self.reset(agent.rng_state)
                    episode_count -= terminated and env.is_continuation  # a lost life is not a full episode
                    state, pair, length, episode_return = self.episode.item()
        except BaseException:
            if length:
                kernels.end_episode(parameters, agent)
            # The environment may be in the middle of a step, so the next call starts a new episode.
            self._episode_seed, self._episode_actions = self._episode_seed + 1, array("i")
            pair, length, episode_return = NO_PAIR, 0, 0.0
            self.close()
            raise
        finally:
            self._episode_array[0] = state, pair, length, episode_return
            self.progress = step_count, episode_count

    def get_actions(self, state: int) -> np.ndarray:
        return np.arange(self._action_count)

    def get_state_name(self, state: int) -> str:
        return self.discretizer.describe_state(state)

    def state(self) -> dict[str, np.ndarray]:
        replay = {
            "episode_seed": np.array([self._episode_seed]),
            "episode_actions": np.array(self._episode_actions, np.int32),
        }
        masks = {} if self._was_valid is None else {"was_valid": self._was_valid.copy()}
        return super().state() | self.discretizer.state() | replay | masks

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        self.discretizer.restore(arrays)
        seed = int(saved_array(arrays, "episode_seed", np.zeros(1, np.int64))[0])
        actions = saved_array(
            arrays, "episode_actions", np.zeros(np.size(arrays.get("episode_actions", 0)), "i4")
        )
        if (
            seed < 0
            or len(actions) > self._max_episode_steps
            or not np.isin(actions, range(self._action_count)).all()
        ):
            raise InputError("its array 'episode_seed' or 'episode_actions' is out of range for its world.")
        self._episode_seed, self._episode_actions = seed, array("i", actions.tolist())
        if self._was_valid is not None and "was_valid" in arrays:
            self._was_valid = saved_array(arrays, "was_valid", self._was_valid)
        try:
            self._replay_episode()
        except RunError:  # the run still loads, and the next `train` replays the episode
            self.close()

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None

    def _get_env(self) -> EnvAdapter:
        if self._env is None:
            env = self.world.make_env()
            self._env = env if isinstance(env, EnvAdapter) else EnvAdapter(env, use_masks=False)
        return self._env

    def _record_observation(self, observation: Any, terminated: bool = False) -> int:
        """Store `observation` and the current action mask, and return the discretized state."""
        batch = self.discretizer.to_batch(observation)
        if not all(map(math.isfinite, batch.ravel().tolist())):
            raise self._build_non_finite_error("observation", batch[0])
        self.observation, state = batch[0], int(self.discretizer.discretize(batch)[0])
        if self._was_valid is not None:
            self.action_mask = self._get_env().action_mask
            if not terminated:
                self._was_valid[state] |= self.action_mask
        return state

    def _build_non_finite_error(self, quantity: str, value: object) -> RunError:
        return RunError(
            f"{self.world.name} returned a non-finite {quantity}: {value}. The learned values are kept."
        )

    def _apply_mask(self, agent: TabularState, state: int) -> TabularState:
        if self.action_mask is None:
            return agent
        return agent._replace(valid_pairs=self.action_mask.nonzero()[0] + state * self._action_count)

    def _replay_episode(self) -> EnvAdapter:
        """Replay the saved actions. If the environment diverges, the episode continues from its new state."""
        env = self._get_env()
        observation = env.reset(seed=self._episode_seed)[0]
        for action in self._episode_actions:
            observation, _, terminated, truncated, _ = env.step(action + self._action_offset)
            if terminated or truncated:
                observation, self._episode_actions = env.reset(seed=self._episode_seed)[0], array("i")
                break
        state, pair = self._record_observation(observation), self.episode["pair"]
        if state != self.episode["state"] or not env.action_mask[pair % self._action_count]:
            pair = NO_PAIR
        self._episode_array[0] = state, pair, len(self._episode_actions), env.episode_return
        return env
