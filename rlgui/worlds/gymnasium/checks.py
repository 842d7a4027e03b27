"""The checks that an environment passes when it is loaded."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlgui.errors import InputError, RunError
from rlgui.worlds.env_adapter import EnvAdapter
from rlgui.worlds.wrapper_stack import is_stock_env

_FLATTENABLE_SPACES = (
    spaces.Box,
    spaces.Discrete,
    spaces.MultiBinary,
    spaces.MultiDiscrete,
    spaces.Sequence,
    spaces.Graph,
    spaces.OneOf,
    spaces.Text,
)


def probe_env(env: gym.Env) -> bool:
    """Check the API with one step of `env`, a disposable copy. Return whether it reports action masks."""
    _check_spaces(env)
    if not isinstance(env.action_space, spaces.Discrete | spaces.Box):
        return False  # no algorithm will step it
    if is_stock_env(env):
        return hasattr(env.unwrapped, "action_mask")
    try:
        signature(env.unwrapped.reset).bind(seed=0)
    except TypeError:
        raise InputError(
            "The environment's reset must take a seed: reset(self, *, seed=None, options=None)."
        ) from None
    if env.render_mode == "human":
        env.unwrapped.render_mode = None
    adapter = EnvAdapter(_ResultChecker(env))
    try:
        adapter.reset(seed=0)
        env.action_space.seed(0)
        action = env.action_space.sample()
        adapter.step(int(action) if isinstance(env.action_space, spaces.Discrete) else np.asarray(action))
    except RunError as error:
        raise InputError(str(error)) from error
    return adapter.has_reported_mask


class _ResultChecker(gym.Wrapper):
    """Rejects the `reset` and `step` results of the old Gym API, which many environments still use."""

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("The environment's reset must return two values: observation, info.")
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if not (isinstance(result, tuple | list) and len(result) == 5):
            raise InputError(
                "The environment's step must return five values: "
                "observation, reward, terminated, truncated, info."
            )
        return result


def _check_spaces(env: gym.Env) -> None:
    for attribute in ("observation_space", "action_space"):
        if not isinstance(getattr(env, attribute, None), gym.Space):
            raise InputError(f"The environment must set {attribute} to a gymnasium.spaces.Space.")
    for path, space in _iterate_subspaces("observation_space", env.observation_space):
        if not isinstance(space, _FLATTENABLE_SPACES):
            raise InputError(
                f"The environment's {path} is a {type(space).__name__}, which cannot be flattened. "
                "Wrap the environment to remove or encode it, for example with "
                "gymnasium.wrappers.FilterObservation, and pass it from Python or register it in a plug-in."
            )


def _iterate_subspaces(path: str, space: gym.Space) -> Iterator[tuple[str, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _iterate_subspaces(f"{path}[{key!r}]", part)
    else:
        yield path, space
