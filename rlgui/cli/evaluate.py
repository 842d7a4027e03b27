"""`rlgui evaluate`: evaluate a saved agent over complete episodes."""

from rlgui.cli.options import (
    DeviceOption,
    EvaluationEpisodesOption,
    JsonOption,
    NormalizationOption,
    PluginOption,
    RunArgument,
    SeedOption,
    WorldOption,
)
from rlgui.cli.output import ResultWriter, format_number
from rlgui.cli.progress import ProgressReporter


def evaluate(
    run: RunArgument,
    episodes: EvaluationEpisodesOption = 30,
    seed: SeedOption = 0,
    world: WorldOption = None,
    normalization: NormalizationOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Evaluate a saved agent over complete episodes."""
    from rlgui.runs.loading import load_run

    with ResultWriter() as writer:
        with (
            load_run(run, world, device=device, normalization=normalization) as loaded_run,
            ProgressReporter("Evaluating") as progress,
        ):
            evaluation = loaded_run.evaluate(episodes, seed, progress)
        summary = evaluation.summary()
        returns, truncated_count = summary["returns"], summary["cut_off"]
        metadata = {
            "world": loaded_run.world.name,
            "algorithm": loaded_run.spec.name,
            "discount": loaded_run.task.discount,
            "seed": seed,
        }
        fields = {
            "World": metadata["world"],
            "Algorithm": metadata["algorithm"],
            "Agent": f"from training step {summary['agent_step']:,}",
            "Discount": f"{metadata['discount']} in training; returns here are undiscounted",
            "Episodes": f"{summary['episodes']:,}"
            + (f", {truncated_count:,} truncated at {summary['cap']:,} steps" if truncated_count else ""),
            "Mean return": format_number(summary["mean_return"]),
            "Standard deviation": format_number(summary["std_return"]),
            "Range": f"{min(returns):,.2f} to {max(returns):,.2f}" if returns else "",
            "Protocol": summary["rules"],
        }
        writer.write_result(metadata | summary, fields, as_json=as_json)
    progress.exit_if_interrupted()
