"""Registering a user's worlds and algorithms by name."""

import re
from collections.abc import Callable, Iterable

import gymnasium as gym

from rlgui.algorithms.algorithm import Algorithm
from rlgui.algorithms.registry import PLUGINS, AlgorithmSpec, Capabilities, Need, add_algorithm
from rlgui.algorithms.settings import Settings
from rlgui.errors import InputError
from rlgui.worlds import registry as world_registry


def register_world(
    name: str, make: Callable[[], gym.Env], *, title: str | None = None, description: str = ""
) -> None:
    """Make a Gymnasium environment available by name.

    Args:
        name: Letters, digits, `-` and `_`. It may replace an earlier plug-in, but not a built-in world.
        make: The environment's class, or a function that returns a new environment on each call.
        title: The display name. Defaults to `name`.
        description: One line for the catalog.
    """
    _validate_name(name)
    if not callable(make):
        raise InputError(f"The world {name} needs an environment class, or a function that makes one.")
    entry = world_registry.CatalogEntry(name, title or name, world_registry.PLUGINS, description)
    world_registry.add_world(entry, make)


def register_algorithm(
    name: str,
    kind: type[Algorithm],
    *,
    title: str | None = None,
    summary: str | None = None,
    needs: Iterable[Need] = (),
) -> None:
    """Make an algorithm available by name.

    Args:
        name: Letters, digits, `-` and `_`. It may replace an earlier plug-in, but not a built-in algorithm.
        kind: A subclass of `Algorithm`. `solve` also accepts a subclass of `Planner`.
        title: The display name. Defaults to `name`.
        summary: One line for the catalog. Defaults to the first line of the class's docstring.
        needs: The requirements that a world must meet, such as `DISCRETE_ACTIONS`.
    """
    _validate_name(name)
    if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
        raise InputError(f"The algorithm {name} must be a subclass of Algorithm, not {kind!r:.60}.")
    if kind.__abstractmethods__:
        raise InputError(f"The algorithm {name} lacks {', '.join(sorted(kind.__abstractmethods__))}.")
    if not issubclass(getattr(kind, "settings_class", object), Settings):
        raise InputError(f"The algorithm {name} needs a settings_class: a subclass of Settings.")
    summary = summary or (kind.__doc__ or "").strip().partition("\n")[0]
    capabilities = Capabilities(is_planner=kind.is_planner, is_plugin=True)
    add_algorithm(AlgorithmSpec(name, title or name, PLUGINS, kind, tuple(needs), summary, capabilities))


def _validate_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"A plug-in's name must consist of letters, digits, - and _, not {name!r:.60}.")
