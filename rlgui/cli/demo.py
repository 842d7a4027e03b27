"""`rlgui demo`: watch a saved agent play, or record it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rlgui.cli.options import (
    ForceOption,
    NormalizationOption,
    PluginOption,
    RunArgument,
    WorldOption,
    parse_count,
)
from rlgui.cli.output import ResultWriter, join_truncated
from rlgui.cli.progress import ProgressReporter
from rlgui.errors import InputError


def run_demo(
    run: RunArgument,
    world: WorldOption = None,
    normalization: NormalizationOption = None,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Write a .gif or .mp4, without a window.")
    ] = None,
    episodes: Annotated[
        int | None,
        Option(metavar="N", parser=parse_count, help="End the recording after this many episodes."),
    ] = None,
    seconds: Annotated[float | None, Option(metavar="T", help="End the recording at this length.")] = None,
    seed: Annotated[
        int | None,
        Option(metavar="S", parser=parse_count, help="The random seed of the recording. Default: 0."),
    ] = None,
    force: ForceOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Watch a saved agent play in the window, or record it.

    Without --episodes or --seconds, a recording is one episode of at most a minute.
    """
    from rlgui.runs.loading import load_run

    if record is None:
        if force or (episodes, seconds, seed) != (None, None, None):
            raise InputError("--episodes, --seconds, --seed and --force need --record FILE.")
        from rlgui.gui.launch import show

        if normalization:
            show(load_run(run, world, normalization=normalization), demo=True)
        else:
            show(run, world=world, demo=True)
        return
    from rlgui.runs import recording

    recording.check_recording(record, episodes, seconds, replace=force)
    with ResultWriter() as writer:
        with (
            load_run(run, world, normalization=normalization) as loaded_run,
            ProgressReporter("Recording") as progress,
        ):
            result = recording.record(
                loaded_run,
                record,
                episodes=episodes,
                seconds=seconds,
                seed=seed or 0,
                replace=force,
                on_progress=progress,
            )
        returns = join_truncated([f"{value:,.2f}" for value in result.returns], ", ")
        writer.write_fields(
            {
                "Recorded": record,
                "Length": f"{result.seconds:,.1f} s, {result.frames:,} frames",
                "Returns": returns or "no episode ended in that time",
                "Protocol": loaded_run.world.evaluation_protocol,
            }
        )
    progress.exit_if_interrupted()
