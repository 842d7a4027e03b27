"""Loading a world from a file, a bundled name, an id, an environment or a saved run, and listing worlds."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.installed_plugins import load_installed_plugins
from rlgui.worlds.atari.world import (
    AtariWorld,
    find_atari_world,
    list_atari_games,
    resolve_atari_id,
)
from rlgui.worlds.base import World, WorldRecord
from rlgui.worlds.bundled import CATALOG, OTHER_GROUP, list_bundled_worlds
from rlgui.worlds.finite.env import MDPEnv
from rlgui.worlds.finite.world import deserialize_mdp
from rlgui.worlds.formats.csv_reader import WORKBOOK_MESSAGE, has_data_row, has_header, read_text
from rlgui.worlds.formats.npz_format import read_npz
from rlgui.worlds.formats.text_grids import is_number_grid, parse_lake, parse_number_grid
from rlgui.worlds.formats.toml_format import SUFFIX, deserialize_world, read_checked_world, read_document
from rlgui.worlds.formats.transition_csv import COLUMNS, parse_table, read_transition_csv
from rlgui.worlds.graph import Graph
from rlgui.worlds.gymnasium.metadata import ENVIRONMENT_METADATA, get_metadata
from rlgui.worlds.gymnasium.world import (
    deserialize_gymnasium_world,
    load_env_id,
    wrap_env,
    wrap_env_factory,
)
from rlgui.worlds.schemas import MAX_FILE_BYTES

WorldSource = World | str | Path | gym.Env | Callable[[], gym.Env]


def _read_txt(path: Path) -> World:
    """Detect the format from the content. Spreadsheets give this suffix to tab-separated tables."""
    text = read_text(path)
    if has_header(text, COLUMNS):
        return parse_table(text, path.stem)
    if re.search(r"^\s*(numStates|transition|states:|T:)\s", text[:65_536], re.MULTILINE | re.IGNORECASE):
        raise InputError(
            "it looks like an MDP in keyword lines, which rlgui does not read. Write a table with the header "
            f"{','.join(COLUMNS.required_names)}, a row for each transition, and a line such as discount,0.9."
        )
    if is_number_grid(text):
        return parse_number_grid(text, path.stem)
    return parse_table(text, path.stem) if has_data_row(text) else parse_lake(text, path.stem)


_FILE_READERS: dict[str, Callable[[Path], World]] = {
    SUFFIX: read_checked_world,
    ".csv": read_transition_csv,
    ".tsv": read_transition_csv,
    ".txt": _read_txt,
    ".npz": read_npz,
}
WORLD_SUFFIXES = tuple(_FILE_READERS)
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")

PLUGINS, GYMNASIUM, ATARI = "Plug-ins", "Gymnasium", "Atari"


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    """The argument for `load_world`."""
    title: str
    group: str
    description: str


_plugin_worlds: dict[str, tuple[CatalogEntry, Callable[[], gym.Env]]] = {}


def add_world(entry: CatalogEntry, env_factory: Callable[[], gym.Env]) -> None:
    """Register a plug-in's world. It may replace an earlier one, as when a notebook cell runs again."""
    name = entry.name
    if name in list_bundled_worlds() or get_metadata(name).title or find_atari_world(name):
        raise InputError(f"rlgui already has a world named {name}. Choose another name.")
    _plugin_worlds[name] = entry, env_factory


def load_world(source: WorldSource, **env_kwargs: Any) -> World:
    """Load a world.

    Args:
        source: A file path, a bundled or plug-in name, a Gymnasium id, an Atari game, a `gymnasium.Env`, a
            function that creates one, or a `World`.
        **env_kwargs: Arguments for `gymnasium.make`. They require `source` to be a Gymnasium id.
    """
    if env_kwargs:
        return _load_with_arguments(source, env_kwargs)
    if isinstance(source, World):
        return source
    if isinstance(source, str):
        return _load_by_name(source)
    if isinstance(source, Path):
        return _load_file(source)
    if isinstance(source, gym.Env):
        return source.mdp if type(source) is MDPEnv and isinstance(source.mdp, World) else wrap_env(source)
    if callable(source):
        return wrap_env_factory(source)
    raise InputError(
        f"A world is a name, a path, a gymnasium.Env or a function that makes one, not {source!r:.60}."
    )


def restore_world(record: WorldRecord) -> World:
    """Restore the world of a saved run, without importing any module that `record` names."""
    kind, name = record.document.get("kind"), str(record.document.get("name"))
    if kind == "mdp":
        return deserialize_mdp(record)
    if kind == "atari":
        if (game := find_atari_world(name)) is None:
            raise InputError(f"its Atari game {name!r} is not installed.")
        return game
    load_installed_plugins()
    if kind == "own" and name in _plugin_worlds:
        return _load_plugin_world(name)
    if kind in ("gymnasium", "own"):
        return deserialize_gymnasium_world(record)
    world = deserialize_world(record.document)
    # Saved runs may have been trained on any sum within 0.01 of 1, rescaled.
    return world.normalize_near_sums() if isinstance(world, Graph) else world


def list_worlds() -> list[CatalogEntry]:
    """List every world that can be loaded by name, without building any."""
    bundled = []
    for name, path in list_bundled_worlds().items():
        group, title = CATALOG.get(name, (OTHER_GROUP, _format_title(name)))
        bundled.append(CatalogEntry(name, title, group, read_document(path).get("description", "")))
    registered = [
        CatalogEntry(name, metadata.title, GYMNASIUM, metadata.description)
        for name, metadata in ENVIRONMENT_METADATA.items()
        if metadata.title and name in gym.registry and find_spec(metadata.required_module)
    ]
    games = [
        CatalogEntry(name, _format_title(name), ATARI, AtariWorld.description) for name in list_atari_games()
    ]
    load_installed_plugins()
    return [entry for entry, _ in _plugin_worlds.values()] + bundled + registered + games


def _load_plugin_world(name: str) -> World:
    entry, env_factory = _plugin_worlds[name]
    return replace(wrap_env_factory(env_factory), name=name, description=entry.description)


def _format_title(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").title()


def _is_gymnasium_id(name: str) -> bool:
    """Atari ids are excluded: they name the preprocessed games."""
    if name in gym.registry:
        return not str(gym.registry[name].entry_point).startswith("ale_py")
    module, colon, _ = name.partition(":")
    is_module = all(part.isidentifier() for part in module.split("."))
    return bool(colon) and is_module and module != "ale_py" and not Path(name).drive


def _load_with_arguments(source: WorldSource, env_kwargs: dict[str, Any]) -> World:
    load_installed_plugins()
    if isinstance(source, str) and source not in _plugin_worlds and _is_gymnasium_id(source):
        return load_env_id(source, env_kwargs)
    raise InputError(
        f"Environment arguments ({', '.join(env_kwargs)}) need a Gymnasium id, "
        f"and {load_world(source).name} is not one that takes them."
    )


def _load_by_name(name: str) -> World:
    path = Path(name)
    if path.suffix.lower() in WORLD_SUFFIXES:
        return _load_file(path)
    if name in (bundled := list_bundled_worlds()):
        return _load_file(bundled[name])
    load_installed_plugins()
    if name in _plugin_worlds:
        return _load_plugin_world(name)
    if _is_gymnasium_id(name):
        return load_env_id(name)
    if game := resolve_atari_id(name):
        return game
    if path.suffix or path.is_absolute():
        return _load_file(path)
    raise build_unknown_name_error("world", name, [entry.name for entry in list_worlds()])


def _load_file(path: Path) -> World:
    with wrap_file_errors(path):
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            raise InputError(WORKBOOK_MESSAGE)
        if path.suffix.lower() not in _FILE_READERS:
            raise InputError(f"the name of a world file ends in {', '.join(WORLD_SUFFIXES)}.")
        return _FILE_READERS[path.suffix.lower()](path)


@contextmanager
def wrap_file_errors(path: Path) -> Iterator[None]:
    """Reject a file above `MAX_FILE_BYTES`, and add `path` to the message of any error in reading it."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("a world file may hold up to 1 GiB.")
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"Cannot open {path}: {error}") from error
