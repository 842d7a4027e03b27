"""Inspection of an environment's wrapper stack."""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

# Any other wrapper may change rewards, actions or observations.
_TRANSPARENT_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit)
_GYMNASIUM_DIRECTORY = gym.__file__.removesuffix("__init__.py")


def iterate_layers(env: gym.Env) -> Iterator[gym.Env]:
    """Yield the wrappers, outermost first, and then the unwrapped environment."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def get_time_limit(env: gym.Env) -> int | None:
    """Return the lowest `TimeLimit`. `env.spec` has only the outermost, and is None without an id."""
    return min((x._max_episode_steps for x in iterate_layers(env) if isinstance(x, TimeLimit)), default=None)


def set_time_limit(env: gym.Env, max_episode_steps: int) -> None:
    """Change every `TimeLimit` of `env`. Gymnasium has no public API that can raise a limit."""
    for layer in iterate_layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = max_episode_steps


def has_gymnasium_dynamics(layer: gym.Env) -> bool:
    """Whether `step` and `reset` are Gymnasium's code: neither overridden nor patched."""
    return _is_gymnasium_code(layer.step) and _is_gymnasium_code(layer.reset)


def has_transparent_wrappers(env: gym.Env) -> bool:
    """Whether actions, observations and rewards pass through every wrapper unchanged."""
    *wrappers, _ = iterate_layers(env)
    return all(type(layer) in _TRANSPARENT_WRAPPERS and has_gymnasium_dynamics(layer) for layer in wrappers)


def is_stock_env(env: gym.Env) -> bool:
    """Whether all the code that steps `env` is Gymnasium's, and no wrapper changes its results."""
    base = env.unwrapped
    return (
        type(base).__module__.startswith("gymnasium.")
        and has_gymnasium_dynamics(base)
        and has_transparent_wrappers(env)
        and not env.has_wrapper_attr("action_masks")
    )


def has_advisory_masks(env: gym.Env) -> bool:
    """Whether the masks are those of Gymnasium's Taxi, which mark useless actions, not invalid ones."""
    return _is_gymnasium_code(getattr(env.unwrapped, "action_mask", None)) and not env.has_wrapper_attr(
        "action_masks"
    )


def _is_gymnasium_code(method: object) -> bool:
    code = getattr(method, "__code__", None)
    return code is not None and code.co_filename.startswith(_GYMNASIUM_DIRECTORY)
