"""`rlgui resume`: continue training a saved run."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rlgui.cli.options import (
    DeviceOption,
    ForceOption,
    JsonOption,
    MinutesOption,
    OverridesOption,
    PluginOption,
    RunArgument,
    StepsOption,
    TensorBoardOption,
    WorldOption,
    parse_overrides,
)
from rlgui.cli.output import ResultWriter
from rlgui.errors import InputError
from rlgui.files import get_user_directory, has_foreign_suffix


def resume(
    run: RunArgument,
    steps: StepsOption = None,
    minutes: MinutesOption = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="Where to save the run. Default: its own file.")
    ] = None,
    force: ForceOption = False,
    overrides: OverridesOption = None,
    world: WorldOption = None,
    device: DeviceOption = "auto",
    tensorboard: TensorBoardOption = None,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Continue training a saved run.

    --steps and --minutes count from where it stopped; with neither, it runs the rest of its budget.
    A bundled model or an autosave is saved under a new name in your data directory, unless --out is given.
    """
    start_time = time.perf_counter()
    from rlgui.algorithms.registry import IMPORTED
    from rlgui.cli.training_session import TrainingSession
    from rlgui.runs.loading import find_run, list_bundled_models, load_run
    from rlgui.runs.persistence.autosave import is_autosave
    from rlgui.runs.persistence.checkpoint import RUN_SUFFIX, check_run_path
    from rlgui.runs.run import Run, check_limits

    with ResultWriter() as writer:
        check_limits(steps, minutes)
        settings: dict[str, Any] = parse_overrides(overrides, Run)
        path, data_directory = find_run(run), get_user_directory()
        bundled_paths = {model.resolve() for model in list_bundled_models().values()}
        if out and (out.resolve() in bundled_paths or is_autosave(data_directory, out)):
            raise InputError(
                f"{out} belongs to rlgui, as a bundled model or an autosave. Choose another --out."
            )
        is_managed = path.resolve() in bundled_paths or is_autosave(data_directory, path)
        default_path = None if is_managed or has_foreign_suffix(path, RUN_SUFFIX) else path
        if output_path := out or default_path:
            check_run_path(output_path, replace=force or not out)
        loaded_run = load_run(path, world, device=device)
        if loaded_run.spec is IMPORTED:
            raise InputError(
                f"Another library trained {path}: it can be evaluated and watched, but not resumed."
            )
        if settings:
            loaded_run.change(**settings)
        session = TrainingSession(loaded_run, output_path, force=force)
        session.autosave.adopt(path.resolve())
        session.train(steps, minutes, tensorboard)
        session.write_summary(writer, start_time, as_json=as_json)
