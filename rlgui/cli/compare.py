"""`rlgui compare`: compare algorithms and settings over many seeds."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rlgui.cli.options import (
    DeviceOption,
    FirstSeedOption,
    JobsOption,
    JsonOption,
    OutputDirectoryOption,
    PluginOption,
    RerunOption,
    WorldArgument,
    parse_count,
    parse_overrides,
)
from rlgui.cli.output import ResultWriter, print_message
from rlgui.cli.progress import ProgressReporter

if TYPE_CHECKING:
    from rlgui.experiments.runner import ExperimentRunner


def compare(
    world: WorldArgument,
    algorithms: Annotated[
        list[str], Option("--algorithm", metavar="NAME", help="From `rlgui list algorithms`; repeatable.")
    ],
    seeds: Annotated[
        str, Option(metavar="N|S1,S2", help="The number of seeds (30), or the seeds (1,42 or 10-19).")
    ],
    steps: Annotated[int, Option(metavar="N", parser=parse_count, help="The number of steps of each run.")],
    sweeps: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=V1,V2", help="Sweep a setting of any algorithm with it; repeatable."),
    ] = None,
    seed: FirstSeedOption = 0,
    preset: Annotated[str, Option(metavar="P", help="The preset that --set overrides.")] = "default",
    discount: Annotated[
        str | None,
        Option(metavar="G1,G2", help="Sweep the discount factor gamma. Default: the world's own, else 0.99."),
    ] = None,
    device: DeviceOption = "auto",
    out: OutputDirectoryOption = None,
    force: RerunOption = False,
    jobs: JobsOption = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Use this running Ray cluster.")] = None,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Compare algorithms and settings over many seeds.

    Ctrl-C stops early. With --out, the same command then runs only the seeds that are missing.
    """
    start_time = time.perf_counter()
    from rlgui.experiments.config import (
        ExperimentConfig,
        build_seed_options,
        parse_discounts,
        parse_seeds,
        parse_sweeps,
    )
    from rlgui.experiments.runner import ExperimentRunner
    from rlgui.runs.run import Run

    with ResultWriter() as writer:
        config = ExperimentConfig(
            algorithms,
            steps=steps,
            sweeps=parse_sweeps(parse_overrides(sweeps, Run)),
            preset=preset,
            discount=parse_discounts(discount),
            device=device,
            **build_seed_options(parse_seeds(seeds), seed),
        )
        runner = ExperimentRunner(world, config, out=out, force=force, jobs=jobs, ray=ray)
        run_comparison(runner, writer, start_time, as_json=as_json)


def run_comparison(
    runner: ExperimentRunner, writer: ResultWriter, start_time: float, *, as_json: bool
) -> None:
    """Run the missing seeds with a progress bar, and write the results."""
    stored, directory = runner.results, runner.store and str(runner.store.path)
    if archive := runner.store and runner.store.archive_directory:
        print_message(f"The seeds in {directory} may be from other code, and were moved to {archive}.")
    if stored.finished_count:
        print_message(
            f"{stored.finished_count:,} of {stored.planned_count:,} runs are already in {directory}."
        )
    with ProgressReporter(
        "Comparing", lambda: f"{runner.results.finished_count:,} of {stored.planned_count:,} runs"
    ) as progress:
        results = runner.run(progress)
    for variant, by_seed in zip(results.variants, results.seed_results, strict=True):
        if messages := [result.error_message for result in by_seed.values() if result.error_message]:
            print_message(f"A run of {variant.label} halted. {messages[0]}")
    if as_json:
        writer.write_json(results.summary() | {"elapsed": time.perf_counter() - start_time, "out": directory})
    else:
        writer.write_table(*results.format_table())
        writer.write_line()
        writer.write_fields(
            {
                "World": results.world,
                "Discount": ", ".join(dict.fromkeys(str(variant.discount) for variant in results.variants)),
                "Statistics": "means over seeds, with 95% confidence intervals; returns include exploration",
                "Protocol": results.protocol,
                "Saved in": directory or "",
            }
        )
    progress.exit_if_interrupted()
