"""The arguments and options that several commands share."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from rlgui.errors import InputError
from rlgui.integers import parse_integer
from rlgui.plugins import load_plugin


def parse_count(text: str | int) -> int:
    """Parse an integer option, such as `1e4`. Typer passes the option's default too."""
    try:
        return parse_integer(str(text))
    except ValueError as error:
        raise BadParameter(f"{text!r:.60} {error}.") from None


def parse_overrides(assignments: list[str] | None, function: Callable[..., Any]) -> dict[str, str]:
    """Parse `--set` options into `**settings` for `function`. The settings class converts the values."""
    parameters = signature(function).parameters.values()
    reserved_keys = {parameter.name for parameter in parameters if parameter.kind != Parameter.VAR_KEYWORD}
    overrides: dict[str, str] = {}
    for assignment in assignments or []:
        key, separator, value = (part.strip() for part in assignment.partition("="))
        key = key.replace("-", "_")
        if not (key and separator):
            raise InputError(f"--set takes KEY=VALUE, such as --set epsilon=0.1, not {assignment!r}.")
        if key in reserved_keys | {"self"}:
            raise InputError(f"{key} is not given with --set. See --help for the options.")
        if key in overrides:
            raise InputError(f"--set gives {key} twice.")
        overrides[key] = value
    return overrides


def _load_plugins(paths: list[str] | None) -> None:
    with redirect_stdout(sys.stderr):  # standard output is for results only
        for path in paths or []:
            load_plugin(path)


WorldArgument = Annotated[
    str, Argument(metavar="WORLD", help="A world file, a name from `rlgui list worlds`, or a Gymnasium id.")
]
RunArgument = Annotated[str, Argument(metavar="RUN", help="A saved run, or a name from `rlgui list models`.")]
WorldOption = Annotated[
    str | None, Option("--world", metavar="WORLD", help="The world to use instead of the run's own.")
]
DiscountOption = Annotated[
    float | None,
    Option(metavar="G", help="The discount factor gamma, from 0 to 1. Default: the world's own, else 0.99."),
]
SeedOption = Annotated[
    int,
    Option(metavar="S", parser=parse_count, help="The random seed. On the CPU, it determines the result."),
]
FirstSeedOption = Annotated[int, Option("--seed", metavar="S", help="The first random seed.")]
DeviceOption = Annotated[
    str, Option(metavar="auto|cpu|cuda[:N]|mps", help="The torch device for deep learning.")
]
NormalizationOption = Annotated[
    str | None,
    Option(metavar="FILE|none", help="A Stable-Baselines3 agent's VecNormalize statistics, as JSON."),
]
OverridesOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting; repeatable. See `rlgui settings`."),
]
StepsOption = Annotated[
    int | None, Option(metavar="N", parser=parse_count, help="Stop after this many steps.")
]
EvaluationEpisodesOption = Annotated[
    int, Option(metavar="N", parser=parse_count, help="The number of evaluation episodes.")
]
MinutesOption = Annotated[float | None, Option(metavar="M", help="Stop after this many minutes.")]
ForceOption = Annotated[bool, Option("--force", help="Overwrite an output file that exists.")]
OutputDirectoryOption = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Save each finished seed here, with the table and curves as CSV."),
]
RerunOption = Annotated[bool, Option("--force", help="Delete the seeds in --out, and run them all again.")]
JobsOption = Annotated[
    int | None, Option(metavar="N", help="The number of parallel runs. Default: one per core.")
]
TensorBoardOption = Annotated[
    Path | None, Option(metavar="DIR", help="Write TensorBoard logs to this directory.")
]
JsonOption = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
PluginOption = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="FILE.py",
        callback=_load_plugins,
        help="Load your own worlds and algorithms from this file; repeatable.",
    ),
]
"""The callback loads the files while Typer parses, so a command ignores this parameter's value."""
