"""World files: TOML documents with a `format` and a `kind`."""

import tomllib
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.files import write_atomically
from rlgui.worlds.bandit.world import Bandit
from rlgui.worlds.base import World
from rlgui.worlds.formats.toml_editing import apply_difference, format_document, set_value
from rlgui.worlds.graph import Graph
from rlgui.worlds.graph.serialization import find_misspelled_row
from rlgui.worlds.grid import Grid
from rlgui.worlds.grid.map_symbols import MAP_KEYS, patch_map_text, translate_symbols
from rlgui.worlds.parametric import models
from rlgui.worlds.parametric.car_rental import CarRental
from rlgui.worlds.schemas import FORMAT, WorldSchema

SUFFIX = ".toml"
_READERS: dict[str, Callable[[Mapping[str, Any]], World]] = {
    "grid": Grid.from_dict,
    "graph": Graph.from_dict,
    "bandit": Bandit.from_dict,
    "car-rental": CarRental.from_dict,
    "forest": models.Forest.from_dict,
    "gambler": models.Gambler.from_dict,
    "lake": models.RandomFrozenLake.from_dict,
    "maximisation-bias": models.MaximizationBias.from_dict,
    "maze": models.Maze.from_dict,
    "random-walk": models.RandomWalk.from_dict,
    "river-swim": models.RiverSwim.from_dict,
    "short-corridor": models.ShortCorridor.from_dict,
}
_MAX_WRITTEN_TRANSITIONS = 100_000


def serialize_world(world: World) -> dict[str, Any]:
    if isinstance(world, Grid | Graph | Bandit):
        return world.to_dict()
    if world.mdp.aliased:
        return models.ShortCorridor(kind="short-corridor", **WorldSchema.extract_metadata(world)).to_dict()
    if len(world.mdp.probability) > _MAX_WRITTEN_TRANSITIONS:
        raise InputError(
            f"A graph file is written for up to {_MAX_WRITTEN_TRANSITIONS:,} transitions. "
            f"Export {world.name} as a table instead."
        )
    return Graph.from_mdp(world.mdp).to_dict()


def deserialize_world(document: Mapping[str, Any]) -> World:
    version, kind = document.get("format"), document.get("kind")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"a newer rlgui wrote it in format {version}. This version reads format {FORMAT}.")
    if kind is None:
        raise InputError(f'kind is missing. A world file begins with format = {FORMAT} and kind = "grid".')
    if str(kind) not in _READERS:
        raise build_unknown_name_error("kind of world", str(kind), _READERS)
    return _READERS[kind](document)


def save_world(world: World, path: str | Path) -> None:
    """Write `world` to a TOML file: a grid or a bandit as such, and any other finite world as a graph.

    An existing file is replaced. If it holds a world of the same name, its comments and unchanged keys are
    kept.

    Args:
        world: The world to save.
        path: The destination, which must end in `.toml`.
    """
    path, content = Path(path), None
    check_suffix(path)
    with suppress(InputError, OSError):
        if path.is_file() and read_document(path)["name"] == world.name:
            content = update_world_file(world, path)
    write_atomically(path, content or format_world_file(world))


def check_suffix(path: Path) -> None:
    if path.suffix.lower() != SUFFIX:
        raise InputError(f"Cannot write {path}: the name of a world file must end in {SUFFIX}.")


def format_world_file(world: World) -> bytes:
    """Return the content of a new world file. It has no `name`, so the world is named after the file."""
    return format_document(_build_world_document(world, {})).encode()


def update_world_file(world: World, source: Path) -> bytes | None:
    """Return the content of the world file `source`, with only those values changed that `world` changes.

    Return None if `source` is unreadable or its kind cannot express `world`, as with an edited formula.
    """
    with suppress(OSError, ValueError, RecursionError):
        content = source.read_bytes()
        if text := _update_text(content.decode("utf-8-sig").replace("\r\n", "\n"), world):
            text = text.replace("\n", "\r\n") if b"\r\n" in content else text
            return text.encode("utf-8-sig" if content.startswith(BOM_UTF8) else "utf-8")
    return None


def _update_text(text: str, world: World) -> str | None:
    # An edit can change what an omitted key defaults to, such as a graph's start. So the result is read back,
    # and a second pass writes in full each key that still differs.
    for pass_index in range(3):
        source = tomllib.loads(text)
        old, new = (
            _build_world_document(candidate, source) for candidate in (deserialize_world(source), world)
        )
        # Reading rescales a policy's probabilities, which can change their last digit.
        if old == new or old == _build_world_document(deserialize_world(serialize_world(world)), source):
            return text
        if pass_index == 2 or old["kind"] != new["kind"]:
            break
        document = tomlkit.parse(text)
        for key in new | old:
            value = new.get(key)
            if value == old.get(key):
                continue
            if key in MAP_KEYS and isinstance(value, str) and key in source:
                set_value(document, key, patch_map_text(source[key], old[key], value))
            elif not (pass_index == 0 and apply_difference(document.get(key), old.get(key, {}), value)):
                set_value(document, key, value)
        text = document.as_string()
    return None


def _build_world_document(world: World, source: Mapping[str, Any]) -> dict[str, Any]:
    """Return the document of `world` without its name, in the map symbols of the document `source`."""
    document = serialize_world(world)
    document.pop("name", None)
    return (
        translate_symbols(document, source) if document["kind"] == source.get("kind") == "grid" else document
    )


def read_document(path: Path) -> dict[str, Any]:
    try:
        return {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}.") from None


def read_world(path: Path) -> World:
    return deserialize_world(read_document(path))


def read_checked_world(path: Path) -> World:
    """Like `read_world`, but reject a hand-written graph with a misspelled next state."""
    document = read_document(path)
    world = deserialize_world(document)
    if (
        isinstance(world, Graph)
        and (misspelled := find_misspelled_row(world, {*world.states, *world.positions}))
        and not _is_generated(world, document, path)
    ):
        row, similar_state = misspelled
        raise InputError(
            f"State {row.state!r}, action {row.action!r}: the next state {row.next_state!r} has no rows, "
            f"but {similar_state!r} has. Spell them alike, or list it in states if it is terminal."
        )
    return world


def _is_generated(graph: Graph, document: Mapping[str, Any], path: Path) -> bool:
    """Whether the rows are exactly as `save_world` writes them, though the file may lack `states`."""
    saved, rows = graph.to_dict(), format_document({"transitions": document["transitions"]}).strip()
    has_saved_values = all(document.get(key) == saved[key] for key in ("format", "start", "transitions"))
    return has_saved_values and rows in path.read_text(encoding="utf-8-sig")
