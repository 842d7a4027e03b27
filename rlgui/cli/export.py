"""`rlgui export`: write a run's best agent and its evaluation to an inference-only checkpoint."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rlgui.cli.options import (
    DeviceOption,
    EvaluationEpisodesOption,
    ForceOption,
    JsonOption,
    NormalizationOption,
    PluginOption,
    RunArgument,
    SeedOption,
    WorldOption,
)
from rlgui.cli.output import ResultWriter
from rlgui.cli.progress import ProgressReporter
from rlgui.errors import InputError, RunError


def export(
    run: RunArgument,
    file: Annotated[Path, Argument(metavar="FILE", help="The .safetensors file to write.")],
    episodes: EvaluationEpisodesOption = 30,
    seed: SeedOption = 0,
    world: WorldOption = None,
    normalization: NormalizationOption = None,
    device: DeviceOption = "auto",
    force: ForceOption = False,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Evaluate a run's best agent, and write it to a small file without the training state."""
    from rlgui.runs.commands import command_line, strip_directories
    from rlgui.runs.loading import find_run, load_run
    from rlgui.runs.persistence.checkpoint import check_run_path

    with ResultWriter() as writer:
        path = find_run(run)
        if file.resolve() == path.resolve():
            raise InputError(f"{file} is the run itself. Choose another FILE.")
        check_run_path(file, replace=force)
        with (
            load_run(path, world, device=device, normalization=normalization) as loaded_run,
            ProgressReporter("Evaluating") as progress,
        ):
            evaluation = loaded_run.evaluate(episodes, seed, progress)
            if progress.is_interrupted:
                raise RunError("The evaluation was interrupted, so nothing was written.")
            loaded_run.export(file, evaluation, replace=force)
        command = strip_directories(command_line(loaded_run))
        fields = {
            "Mean return": f"{evaluation.mean_return:,.2f} over {evaluation.episodes:,} episodes",
            "Agent": f"from training step {evaluation.agent_step:,}",
            "Protocol": evaluation.rules,
            "Command": command,
            "Saved in": file,
        }
        summary = evaluation.summary() | {"command": command, "out": str(file)}
        writer.write_result(summary, fields, as_json=as_json)
