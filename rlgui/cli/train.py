"""`rlgui train`: train an agent and save it."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from rlgui.cli.options import (
    DeviceOption,
    DiscountOption,
    ForceOption,
    JsonOption,
    MinutesOption,
    OverridesOption,
    PluginOption,
    SeedOption,
    StepsOption,
    TensorBoardOption,
    WorldArgument,
    parse_overrides,
)
from rlgui.cli.output import ResultWriter


def train(
    world: WorldArgument,
    algorithm: Annotated[str, Option(metavar="NAME", help="A name from `rlgui list algorithms`.")],
    steps: StepsOption = None,
    minutes: MinutesOption = None,
    seed: SeedOption = 0,
    preset: Annotated[
        str, Option(metavar="P", help="`default` is tuned; `classic` has the paper's settings.")
    ] = "default",
    overrides: OverridesOption = None,
    discount: DiscountOption = None,
    device: DeviceOption = "auto",
    out: Annotated[
        Path | None, Option(metavar="RUN", help="Where to save the run. Default: your data directory.")
    ] = None,
    force: ForceOption = False,
    tensorboard: TensorBoardOption = None,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Train an agent and save it.

    With neither --steps nor --minutes, it runs the preset's budget. Ctrl-C stops early and saves the run.
    """
    start_time = time.perf_counter()
    from rlgui.cli.training_session import TrainingSession
    from rlgui.runs.persistence.checkpoint import check_run_path
    from rlgui.runs.run import Run, check_limits

    with ResultWriter() as writer:
        check_limits(steps, minutes)
        settings = parse_overrides(overrides, Run)
        if out:
            check_run_path(out, replace=force)
        run = Run(
            world,
            algorithm,
            seed=seed,
            preset=preset,
            discount=discount,
            device=device,
            planned_steps=steps,
            **settings,
        )
        session = TrainingSession(run, out, force=force)
        session.train(steps, minutes, tensorboard)
        session.write_summary(writer, start_time, as_json=as_json)
