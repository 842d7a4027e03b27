"""Copying and comparing environments. `deepcopy` alone loses changes, and shares state through closures."""

import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial
from inspect import getmembers, isroutine
from io import BytesIO
from pickle import PickleError, Pickler
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.worlds.wrapper_stack import iterate_layers

_COPY_ERRORS = (TypeError, ValueError, RuntimeError, PickleError)
_COPY_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__", "__deepcopy__")
_ROLLOUT_STEPS = 20
_ADVICE = "Give a function that makes one instead."
_BOOKKEEPING_ATTRIBUTES = {"render_mode", "spec", "_np_random", "_np_random_seed", "_ezpickle_kwargs"}


class EnvFactory:
    """Makes copies of a template, and keeps the template's attributes when pickled for a worker process."""

    def __init__(self, template: gym.Env) -> None:
        self._template = template

    def __call__(self) -> gym.Env:
        return _copy_with_attributes(self._template)[0]

    def __getstate__(self) -> tuple[gym.Env, list[tuple[gym.Env, dict[str, Any]]]]:
        memo: dict[int, Any] = {}
        deepcopy(self._template, memo)
        envs = filter(_has_copy_hooks, _iterate_copied_envs(memo))
        return self._template, [(env, _get_copyable_attributes(env)) for env in envs]

    def __setstate__(self, state: tuple[gym.Env, list[tuple[gym.Env, dict[str, Any]]]]) -> None:
        self._template, saved_attributes = state
        for env, attributes in saved_attributes:
            vars(env).update(attributes)


def copy_verified_env(env: gym.Env) -> gym.Env:
    """Return a copy, or raise `InputError` if it would not behave like `env`.

    Native objects, such as a physics engine, can only be rebuilt, so their writable attributes are compared.
    `env` is only read.
    """
    try:
        copy, incomplete_envs = _copy_with_attributes(env)
    except _COPY_ERRORS as error:
        raise InputError(f"This environment cannot be copied ({error}). {_ADVICE}") from error
    for original in incomplete_envs:
        if lost_paths := _find_lost_attributes(original):
            raise InputError(
                f"This environment cannot be copied: a copy of its {type(original).__name__} "
                f"loses the value of {lost_paths[0]}. {_ADVICE}"
            )
    return copy


def are_envs_equivalent(first: gym.Env, second: gym.Env) -> bool:
    """Whether two disposable environments have the same classes, behavior and, after a reset, attributes."""
    layers, other_layers = list(iterate_layers(first)), list(iterate_layers(second))
    if list(map(type, layers)) != list(map(type, other_layers)):
        return False
    if any(callable(getattr(type(layer), name, None)) for layer in layers for name in vars(layer)):
        return False  # a method is patched on the instance
    if not _are_results_close(run_rollout(first), run_rollout(second)):
        return False
    attributes, other_attributes = vars(first.unwrapped), vars(second.unwrapped)
    return all(
        _are_values_equal(value, other_attributes.get(name, getattr(second.unwrapped, name, object())))
        for name, value in attributes.items()
        if name not in _BOOKKEEPING_ATTRIBUTES
    )


def _copy_with_attributes(env: gym.Env) -> tuple[gym.Env, list[gym.Env]]:
    """Return the copy, and the environments within `env` whose attributes could not all be copied."""
    memo: dict[int, Any] = {}
    copy = deepcopy(env, memo)
    incomplete_envs = []
    for original in filter(_has_copy_hooks, _iterate_copied_envs(memo)):
        attributes = _get_copyable_attributes(original)
        vars(memo[id(original)]).update(deepcopy(attributes, memo))
        if len(attributes) < len(vars(original)):
            incomplete_envs.append(original)
    copies = {id(original): memo[id(original)] for original in _iterate_copied_envs(memo)}
    for layer in copies.values():
        for name, value in vars(layer).items():
            vars(layer)[name] = _rebind_references(value, copies, frozenset())
    return copy, incomplete_envs


def _find_lost_attributes(env: gym.Env) -> list[str]:
    """Return the paths of values in native objects that a copy loses, except those that a rollout changes."""
    names = vars(env).keys() - _get_copyable_attributes(env).keys()

    def read_values(source: gym.Env) -> dict[str, Any]:
        return dict(_iterate_values({name: getattr(source, name, None) for name in names}, ""))

    expected = read_values(env)
    with closing(_copy_with_attributes(env)[0]) as copy:
        initial = read_values(copy)
        paths = [
            path
            for path in expected
            if not _are_values_equal(expected[path], initial.get(path, expected[path]))
        ]
        if not paths:
            return []
        run_rollout(copy)
        final = read_values(copy)
    return sorted(path[1:] for path in paths if _are_values_equal(initial[path], final.get(path)))


def _iterate_values(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the numbers, strings and arrays in the items, attributes and writable properties of `value`."""
    if isinstance(value, int | float | str | np.generic | np.ndarray):
        yield path, deepcopy(value)
        return
    if depth > 3 or isroutine(value) or isinstance(value, gym.Env | ModuleType | type):
        return
    if isinstance(value, dict | list | tuple):
        parts: dict[Any, Any] = dict(value if isinstance(value, dict) else enumerate(value))
    else:
        parts = dict(getattr(value, "__dict__", {}))
        for name, member in getmembers(type(value), lambda member: isinstance(member, property)):
            if member.fset and name != "thisown":  # SWIG's ownership flag
                with suppress(Exception):  # a getter may raise anything
                    parts[name] = getattr(value, name)
    for key, part in parts.items():
        yield from _iterate_values(part, f"{path}.{key}", depth + 1)


def _has_copy_hooks(env: gym.Env) -> bool:
    """Whether its class, like any `EzPickle`, may rebuild a copy from the constructor's arguments."""
    return any(getattr(type(env), hook, None) is not getattr(object, hook, None) for hook in _COPY_HOOKS)


def _get_copyable_attributes(env: gym.Env) -> dict[str, Any]:
    """Test by pickling, because a failed `deepcopy` leaves partly initialized native objects."""
    attributes = {}
    for name, value in vars(env).items():
        with suppress(*_COPY_ERRORS):
            _CopyabilityTester(BytesIO()).dump(value)
            attributes[name] = value
    return attributes


class _CopyabilityTester(Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        """Skip what `deepcopy` shares, and environments, which are handled on their own."""
        return "skipped" if isinstance(obj, FunctionType | type | gym.Env) else None


def _iterate_copied_envs(memo: dict[int, Any]) -> Iterator[gym.Env]:
    """`deepcopy` keeps every original alive in a list under the memo's own id. It may grow meanwhile."""
    return (item for item in memo.get(id(memo), ()) if isinstance(item, gym.Env) and id(item) in memo)


def _rebind_references(value: Any, copies: dict[int, gym.Env], visited: frozenset[int]) -> Any:
    """Return `value` with its references to copied environments redirected, or itself if it has none."""
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, MethodType):
        parts = (
            _rebind_references(value.__func__, copies, visited),
            _rebind_references(value.__self__, copies, visited),
        )
        return value if parts[0] is value.__func__ and parts[1] is value.__self__ else MethodType(*parts)
    is_container = type(value) in (list, tuple, dict, partial)
    if not (is_container or isinstance(value, FunctionType)) or id(value) in visited:
        return value
    is_changed = False

    def rebind_part(part: Any) -> Any:
        nonlocal is_changed
        result = _rebind_references(part, copies, visited | {id(value)})
        is_changed |= result is not part
        return result

    def rebind_cell(cell: CellType) -> CellType:
        with suppress(ValueError):  # an empty cell
            if (contents := rebind_part(cell.cell_contents)) is not cell.cell_contents:
                return CellType(contents)
        return cell

    if type(value) is partial:
        function, arguments = rebind_part(value.func), tuple(map(rebind_part, value.args))
        keywords = {name: rebind_part(part) for name, part in value.keywords.items()}
        return partial(function, *arguments, **keywords) if is_changed else value
    if is_container:
        is_dict = type(value) is dict
        # Only callables: scanning nested data, such as a transition table, would slow every copy.
        items = [rebind_part(x) if callable(x) else x for x in (value.values() if is_dict else value)]
        return type(value)(zip(value, items, strict=True) if is_dict else items) if is_changed else value
    namespace = value.__globals__
    used = {name: rebind_part(namespace[name]) for name in value.__code__.co_names if name in namespace}
    if is_changed:
        namespace = namespace | used
    closure = tuple(map(rebind_cell, value.__closure__ or ()))
    defaults = tuple(map(rebind_part, value.__defaults__ or ()))
    keyword_defaults = {name: rebind_part(part) for name, part in (value.__kwdefaults__ or {}).items()}
    if not is_changed:
        return value
    return FunctionType(value.__code__, namespace, value.__name__, defaults, closure, keyword_defaults)


def run_rollout(env: gym.Env) -> list[Any]:
    """Return the observations and rewards of a short seeded episode. Restore the RNG and render mode."""
    base, actions = env.unwrapped, deepcopy(env.action_space)
    saved = base.render_mode, base._np_random, base._np_random_seed
    base.render_mode = None
    actions.seed(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            observation, info = env.reset(seed=0)
            results = [deepcopy(observation)]
            for _ in range(_ROLLOUT_STEPS):
                observation, reward, terminated, truncated, info = env.step(
                    _sample_action(env, actions, info)
                )
                results += [deepcopy(observation), reward]
                if terminated or truncated:
                    break
        return results
    finally:
        base.render_mode, base._np_random, base._np_random_seed = saved


def _sample_action(env: gym.Env, actions: gym.Space, info: Any) -> Any:
    mask = info.get("action_mask") if isinstance(info, dict) else None
    if env.has_wrapper_attr("action_masks"):
        source = env.get_wrapper_attr("action_masks")
        mask = source() if callable(source) else source
    if mask is None or not isinstance(actions, gym.spaces.Discrete) or np.size(mask) != actions.n:
        return actions.sample()
    return actions.sample(np.asarray(mask, bool).ravel().astype(np.int8))


def _are_results_close(first: Any, second: Any) -> bool:
    """Physics engines that have run before differ from new ones by rounding."""
    if isinstance(first, dict):
        first, second = list(first.values()), list(second.values())
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_are_results_close, first, second, strict=True))
    if np.asarray(first).dtype.kind == "f" and np.shape(first) == np.shape(second):
        return np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)
    return np.array_equal(first, second)


def _are_values_equal(first: Any, second: Any, depth: int = 0) -> bool:
    """Native objects, and anything nested as deeply as a cycle would be, compare by type alone."""
    if first is second:
        return True
    if isinstance(first, int | float | np.generic):
        return isinstance(second, int | float | np.generic) and bool(first == second)
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")
    if isinstance(first, str | bytes | set | frozenset | gym.Space | FunctionType | type):
        return bool(first == second)
    if isinstance(first, gym.Env) or depth > 6:
        return True
    if isinstance(first, list | tuple | deque):
        return len(first) == len(second) and all(
            _are_values_equal(a, b, depth + 1) for a, b in zip(first, second, strict=True)
        )
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(
            _are_values_equal(first[k], second[k], depth + 1) for k in first
        )
    return _are_values_equal(getattr(first, "__dict__", None), getattr(second, "__dict__", None), depth + 1)
