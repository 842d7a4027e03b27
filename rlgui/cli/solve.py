"""`rlgui solve`: compute the optimal values and policy of a finite world."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rlgui.cli.options import (
    DiscountOption,
    ForceOption,
    JsonOption,
    OverridesOption,
    PluginOption,
    WorldArgument,
    parse_count,
    parse_overrides,
)
from rlgui.cli.output import ResultWriter, format_number, join_truncated, print_message
from rlgui.cli.progress import ProgressReporter
from rlgui.errors import InputError
from rlgui.files import check_suffix, check_writable

_MAX_PRINTED_STATES = 100


def solve(
    world: WorldArgument,
    algorithm: Annotated[
        str | None, Option(metavar="NAME", help="A planner. Default: the fastest exact solver.")
    ] = None,
    discount: DiscountOption = None,
    tolerance: Annotated[float, Option(metavar="T", help="The largest error allowed in a value.")] = 1e-6,
    policy: Annotated[
        Path | None,
        Option(metavar="FILE", help="A policy table to evaluate, or policy iteration's initial policy."),
    ] = None,
    seed: Annotated[
        int, Option(metavar="S", parser=parse_count, help="The seed of policy iteration's random policy.")
    ] = 0,
    overrides: OverridesOption = None,
    export_values: Annotated[Path | None, Option(metavar="FILE", help="Write the values as CSV.")] = None,
    export_policy: Annotated[Path | None, Option(metavar="FILE", help="Write the policy as CSV.")] = None,
    export_transitions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the transition table as CSV.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """Find the optimal values and actions of a finite world, or the values of a policy."""
    from rlgui.runs import exporting, solving

    with ResultWriter() as writer:
        settings = parse_overrides(overrides, solving.solve)
        _validate_export_paths(
            [export_values, export_policy, export_transitions], [Path(world), policy], force
        )
        with ProgressReporter("Solving") as progress:
            solution = solving.solve(
                world,
                algorithm,
                discount=discount,
                tolerance=tolerance,
                policy=policy,
                seed=seed,
                on_progress=progress,
                **settings,
            )
        summary = solution.summary()
        if as_json:
            writer.write_json(summary)
        else:
            _write_solution(writer, summary, solution.status_message)
        # In a file, unconverged values would look like the solution.
        if solution.status != "stopped":
            if export_values:
                exporting.export_values(solution.mdp, solution.values, export_values)
            if export_policy:
                exporting.export_policy(solution.mdp, solution.pair_probabilities, export_policy)
        elif export_values or export_policy:
            print_message("The solver was stopped, so no values or policy were exported.")
        if export_transitions:
            exporting.export_transitions(solution.mdp, export_transitions)
    progress.exit_if_interrupted()


def _validate_export_paths(exports: list[Path | None], inputs: list[Path | None], force: bool) -> None:
    used_paths = {path.resolve() for path in inputs if path and path.is_file()}
    for path in filter(None, exports):
        if path.resolve() in used_paths:
            raise InputError(f"{path} is named twice. Choose a separate file for each export.")
        check_suffix(path, ".csv", ".tsv", ".txt")
        check_writable(path, replace=force)
        used_paths.add(path.resolve())


def _write_solution(writer: ResultWriter, summary: dict[str, Any], status_message: str) -> None:
    values, policy = summary["values"], summary["policy"]
    rows = (
        (state, format_number(value, " .6f", "unbounded"), ", ".join(policy[state]))
        for state, value in islice(values.items(), _MAX_PRINTED_STATES)
    )
    writer.write_table(("State", " Value", "Best actions"), rows)
    if len(values) > _MAX_PRINTED_STATES:
        writer.write_line(
            f"... and {len(values) - _MAX_PRINTED_STATES:,} more states; --json gives them all."
        )
    writer.write_line()
    unbounded = [f"{state} ({reason})" for state, reason in summary["unbounded"].items()]
    writer.write_fields(
        {
            "World": summary["world"],
            "Algorithm": summary["algorithm"],
            "Discount": summary["discount"],
            "Status": summary["status"],
            "Note": status_message,
            "Unbounded": join_truncated(unbounded, "; "),
            "Seconds": format_number(summary["seconds"], ".3f"),
            "Start value": format_number(summary["start_value"], ".6f", "unbounded"),
        }
    )
