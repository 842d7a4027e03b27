"""A checksum that distinguishes environments of the same name, which a run file cannot hold."""

import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from types import CodeType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.worlds.gymnasium.copying import run_rollout
from rlgui.worlds.wrapper_stack import iterate_layers

_IGNORED_NAMES = {"render", "close", "render_mode", "metadata", "_ezpickle_kwargs", "_np_random_seed"}
_MAX_DEPTH = 4


def compute_env_checksum(env_factory: Callable[[], gym.Env]) -> int | None:
    """Return a CRC-32 of the code, plain attributes and a seeded rollout, or None if the environment raises.

    Whatever differs between two instances, such as a counter or a time stamp, is left out.
    """
    try:
        descriptions = _describe_env(env_factory) & _describe_env(env_factory)
    except Exception:  # a failing environment must not prevent a save
        return None
    return zlib.crc32(repr(sorted(descriptions)).encode())


def _describe_env(env_factory: Callable[[], gym.Env]) -> set[tuple[str, str]]:
    """Seeds the global generators, which an environment may use, and restores them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with closing(env_factory()) as env:
            descriptions = {("rollout", _describe_value(run_rollout(env)))}
            for index, layer in enumerate(iterate_layers(env)):
                descriptions |= {
                    (f"{index}.{name}", _describe_value(x)) for name, x in _iterate_members(layer)
                }
            return descriptions
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _iterate_members(layer: gym.Env) -> Iterator[tuple[str, Any]]:
    """Yield the attributes and methods of `layer`, without the code of Gymnasium and rlgui."""
    libraries = ("gymnasium", "rlgui", "builtins", "typing", "abc")
    classes = [cls for cls in type(layer).__mro__ if cls.__module__.partition(".")[0] not in libraries]
    for index, owner in enumerate([layer, *classes]):
        for name, value in vars(owner).items():
            if name not in _IGNORED_NAMES and not name.startswith("__") and _describe_value(value):
                yield f"{index}.{name}", value


def _describe_value(value: Any, depth: int = 0) -> str:
    """Empty for anything but plain data and code. Floats are rounded, since machines differ slightly."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        array = np.asarray(value)
        if array.dtype.kind == "f":
            mantissas, exponents = np.frexp(array.astype(np.float64))
            array = np.ldexp(mantissas.round(4), exponents)
        return str(zlib.crc32(array.tobytes()))
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int | str | bytes):
        return repr(value)
    if isinstance(value, FunctionType):
        return _describe_value(value.__code__, depth)
    if isinstance(value, CodeType):
        return _describe_value((value.co_code, value.co_names, *value.co_consts), depth)
    if isinstance(value, dict | list | tuple) and depth < _MAX_DEPTH:
        items = value.items() if isinstance(value, dict) else value
        return ",".join(_describe_value(item, depth + 1) for item in items)
    return ""
