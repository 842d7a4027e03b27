"""Building the command line that reproduces a run."""

import json
import re
import shlex
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from rlgui.algorithms.registry import IMPORTED
from rlgui.plugins import list_plugin_paths
from rlgui.runs.base_run import BaseRun
from rlgui.system_resources import quote_command
from rlgui.worlds.base import World, resolve_discount
from rlgui.worlds.bundled import list_bundled_worlds
from rlgui.worlds.formats.toml_format import read_document
from rlgui.worlds.gymnasium.metadata import ENVIRONMENT_METADATA
from rlgui.worlds.gymnasium.world import GymnasiumWorld
from rlgui.worlds.registry import WORLD_SUFFIXES, list_worlds, load_world


def command_line(run: BaseRun) -> str:
    """Return the shell command that reproduces `run`. If it is not exact, a trailing comment says why."""
    if run.spec is IMPORTED:
        return "# no command repeats it: another library trained it"
    if run.command and re.search(f" --device (?!{run.task.device})", run.command):
        return run.command  # trained on another device, whose presets cannot be computed here
    world, task = run.source or get_world_source(run.world), run.task
    presets = run.settings.build_presets(run.world, task.device, task.discount)
    preset = run.preset if run.preset in presets else "default"
    is_solve = run.spec.capabilities.is_planner and preset == "default" and (run.done or not run.steps)
    changes = _find_overrides(run, preset, None if is_solve else run.steps)
    options = {
        "--algorithm": run.spec.name,
        "--steps": None if is_solve else run.steps,
        "--tolerance": changes.pop("tolerance", None) if is_solve else None,
        "--seed": task.seed or None,
        "--preset": None if preset == "default" else preset,
        "--discount": None if task.discount == resolve_discount(run.world, None) else task.discount,
        # Presets differ by device, so it is named wherever there was a choice.
        "--device": task.device if run.spec.capabilities.uses_torch or task.device != "cpu" else None,
    }
    arguments = ["rlgui", "solve" if is_solve else "train", _escape_leading_dash(world or "WORLD")]
    arguments += [
        argument
        for flag, value in options.items()
        if value is not None
        for argument in (flag, _format_value(value))
    ]
    arguments += [
        argument for key, value in changes.items() for argument in ("--set", f"{key}={_format_value(value)}")
    ]
    if run.spec.capabilities.is_plugin or _is_user_environment(run.world):
        arguments += [argument for file in list_plugin_paths() for argument in ("--plugin", file)]
    notes = [] if world else ["WORLD stands for its world, saved as a file or registered by a plug-in"]
    if run.reproducibility_events:
        notes.append(
            f"not an exact repeat: the run was {' and '.join(run.reproducibility_events)} on the way"
        )
    elif task.device != "cpu":
        notes.append("a GPU may not repeat exactly")
    return quote_command(arguments) + (f"  # {'; '.join(notes)}" if notes else "")


def get_source_name(source: str) -> str:
    """Return a world file's name without its directory. Other sources, such as `ALE/Pong-v5`, are kept."""
    path = PureWindowsPath(source)  # it splits at both separators, whichever system saved the file
    return path.name if path.suffix.lower() in WORLD_SUFFIXES else source


def strip_directories(command: str) -> str:
    """Reduce the world and plug-in paths in `command`, which may come from another system, to file names."""

    def strip_argument(match: re.Match[str]) -> str:
        prefix, argument = match.groups()
        path = argument.strip("'\"")
        if prefix.startswith("rlgui") and get_source_name(path) == path:
            return match[0]
        quote = argument[0] if argument[0] in "'\"" else ""
        name = _escape_leading_dash(re.split(r"[/\\]", argument.removeprefix(quote))[-1])
        unquoted_name = name.removesuffix(quote)
        return prefix + (unquoted_name if shlex.quote(unquoted_name) == unquoted_name else quote + name)

    return re.sub(
        r"""(^rlgui \w+ | --plugin )('[^']*'(?:"'"'[^']*')*|"[^"]*"|\S+)""", strip_argument, command
    )


def _find_overrides(run: BaseRun, preset: str, planned_steps: int | None) -> dict[str, Any]:
    """Return the `--set` values with which `preset`, sized to `planned_steps`, gives the run's settings."""
    actual = run.settings.to_dict()

    def find_differences(overrides: dict[str, Any]) -> dict[str, Any]:
        selected = run.settings.from_preset(
            run.world, run.task.device, preset, overrides, planned_steps, run.task.discount
        ).to_dict()
        return {key: value for key, value in actual.items() if value != selected[key]}

    # An override can change how the other settings are sized, as `budget` does, so iterate to a fixed point.
    overrides = {"budget": actual["budget"]} if "budget" in find_differences({}) else {}
    while not (differences := find_differences(overrides)).keys() <= overrides.keys():
        overrides |= differences
    return overrides


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _escape_leading_dash(name: str) -> str:
    """Keep a file name from being parsed as an option."""
    return f"./{name}" if name.startswith("-") else name


def _is_user_environment(world: World) -> bool:
    return isinstance(world, GymnasiumWorld) and world.name not in ENVIRONMENT_METADATA


def get_world_source(world: World) -> str | None:
    """Return the name that loads `world`, if it is registered or is an unedited bundled world."""
    record = world.to_record()
    if record.document.get("kind") == "own":
        return world.name if any(entry.name == world.name for entry in list_worlds()) else None
    if record.document.get("kind") in ("gymnasium", "atari"):
        return None if "env_kwargs" in record.document else record.document["name"]
    for name, path in list_bundled_worlds().items():
        if read_document(path).get("name", name) == world.name:
            bundled = load_world(name).to_record()
            if (bundled.document, bundled.arrays.keys()) == (record.document, record.arrays.keys()) and all(
                np.array_equal(array, record.arrays[key]) for key, array in bundled.arrays.items()
            ):
                return name
    return None
