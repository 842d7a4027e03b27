"""The wrapper through which rlgui steps a third-party environment."""

import random
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from rlgui.errors import RunError
from rlgui.worlds.wrapper_stack import iterate_layers

_GENERATOR_SEED_SALT = b"attributes"


class EnvAdapter(gym.Wrapper):
    """Converts rewards to float, copies observations into the declared shape, and enforces action masks.

    A masked action is replaced by a valid one. A state with no valid action is terminal.
    """

    def __init__(self, env: gym.Env, *, use_masks: bool = True) -> None:
        super().__init__(env)
        self._space, actions = env.observation_space, env.action_space
        self._use_masks = use_masks and isinstance(actions, Discrete)
        if isinstance(actions, Discrete):
            self._first_action, self._all_valid = int(actions.start), np.ones(actions.n, bool)
            self.action_mask = self._all_valid
            """True for each action that is valid now. All true after a terminal step."""
        self.has_reported_mask = False
        self.episode_return = 0.0
        """The return so far: from below any reward wrappers, if episode statistics are recorded."""
        self._mask_owner = next((x for x in iterate_layers(env) if hasattr(x, "action_masks")), None)
        self._counter = _insert_return_counter(env)

    @property
    def is_continuation(self) -> bool:
        """Whether the last `reset` left the recorded episode running, as wrappers do after a lost life."""
        return self._counter is not None and not self._counter.was_reset

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict[str, Any]]:
        if self._counter:
            self._counter.was_reset = False
        if seed is not None:
            _seed_generators(self.env, seed)
        observation, info = self.env.reset(seed=seed, **({} if options is None else {"options": options}))
        self.episode_return = self._counter.total if self._counter else 0.0
        if self._use_masks and not self._update_mask(observation, info):
            raise RunError("The environment's action mask allows no action after reset.")
        return self._convert_observation(observation), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.has_reported_mask and not self.action_mask[action - self._first_action]:
            valid_actions = np.flatnonzero(self.action_mask)
            action = int(valid_actions[action % len(valid_actions)]) + self._first_action
        observation, reward, terminated, truncated, info = self.env.step(action)
        if type(reward) is not float:
            reward = float(_convert_scalar(reward, "reward"))
        if self._use_masks and (terminated or not self._update_mask(observation, info)):
            self.action_mask, terminated = self._all_valid, True
        self.episode_return = self._counter.total if self._counter else self.episode_return + reward
        if (terminated or truncated) and isinstance(info, Mapping):
            statistics = info.get("episode")
            if isinstance(statistics, Mapping) and "r" in statistics:
                self.episode_return = float(_convert_scalar(statistics["r"], 'info["episode"]["r"]'))
        return self._convert_observation(observation), reward, bool(terminated), bool(truncated), info

    def _update_mask(self, observation: Any, info: Any) -> bool:
        """Return whether any action is valid."""
        if self._mask_owner is not None:
            source = self._mask_owner.action_masks
            reported = source() if callable(source) else source
        else:
            reported = info.get("action_mask") if isinstance(info, dict) else None
            if reported is None and isinstance(observation, dict):
                reported = observation.get("action_mask")
        self.action_mask = self._all_valid
        if reported is None:
            return True
        mask = np.array(reported, bool).ravel()
        if len(mask) != len(self._all_valid):
            if self.action_space != self.unwrapped.action_space:
                return True  # the mask describes the actions below an action wrapper
            raise RunError(
                f"The environment's action mask has {len(mask)} entries, "
                f"but its action_space has {len(self._all_valid)} actions."
            )
        self.action_mask, self.has_reported_mask = mask, True
        return bool(mask.any())

    def _convert_observation(self, observation: Any) -> Any:
        space = self._space
        if isinstance(space, Discrete):
            return observation if type(observation) is int else int(_convert_scalar(observation, "state"))
        if space.shape is None:
            return deepcopy(observation)
        try:
            array = np.array(observation)
        except ValueError:  # ragged
            array = np.array(None)
        if array.dtype.kind not in "biuf":
            raise RunError(
                f"The environment returned the observation {observation!r:.60}, "
                f"but its observation_space is an array of numbers with shape {space.shape}."
            )
        if array.shape != space.shape:
            if array.squeeze().shape != tuple(length for length in space.shape if length != 1):
                raise RunError(
                    f"The environment returned an observation of shape {array.shape}, "
                    f"but its observation_space has shape {space.shape}."
                )
            array = array.reshape(space.shape)
        if array.dtype.kind != "f" and isinstance(space, Box) and space.dtype.kind == "f":
            return array.astype(space.dtype)
        return array


def _seed_generators(env: gym.Env, seed: int) -> None:
    """Seed the generators that `reset` may ignore. Copies of `env` would otherwise run identical episodes."""
    rng = np.random.default_rng([seed, *_GENERATOR_SEED_SALT])
    for layer in iterate_layers(env):
        for value in vars(layer).values():
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(rng.integers(2**32)).state
            elif isinstance(value, np.random.RandomState | random.Random | gym.Space):
                value.seed(int(rng.integers(2**32)))


def _convert_scalar(value: Any, label: str) -> Any:
    if isinstance(value, int | float | np.number):
        return value
    array = np.asarray(value, object)
    if array.size != 1 or not hasattr(array.item(), "__float__"):
        raise RunError(
            f"The environment's {label} must be one number, with shape () or (1,), "
            f"not {value!r:.60} with shape {array.shape}."
        )
    return array.item()


class _ReturnCounter(gym.Wrapper):
    total = 0.0
    was_reset = False

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self.total, self.was_reset = 0.0, True
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total += float(_convert_scalar(result[1], "reward"))
        return result


def _insert_return_counter(env: gym.Env) -> _ReturnCounter | None:
    """Count rewards where episode statistics are recorded, or else before they are normalized.

    `info["episode"]` alone is not enough: it is absent during an episode, and when an outer limit truncates.
    """
    wrappers = [layer for layer in iterate_layers(env) if isinstance(layer, gym.Wrapper)]
    recorders = [
        layer
        for layer in wrappers
        # Stable-Baselines3's Monitor, which cannot be imported here.
        if isinstance(layer, gym.wrappers.RecordEpisodeStatistics) or type(layer).__name__ == "Monitor"
    ] or [layer for layer in wrappers if isinstance(layer, gym.wrappers.NormalizeReward)]
    if not recorders:
        return None
    counter = recorders[-1].env = _ReturnCounter(recorders[-1].env)
    return counter
