"""`rlgui list`: list the names that other commands accept."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument

from rlgui.cli.options import JsonOption, PluginOption
from rlgui.cli.output import ResultWriter


def list_catalog(
    category: Annotated[Literal["worlds", "algorithms", "models"], Argument(help="What to list.")],
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """List the worlds, the algorithms or the bundled models."""
    list_rows, columns = {
        "worlds": (_list_world_rows, ("name", "group", "description")),
        "algorithms": (_list_algorithm_rows, ("name", "family", "summary")),
        "models": (_list_model_rows, ("name", "world", "algorithm", "steps", "score", "command")),
    }[category]
    with ResultWriter() as writer:
        if as_json:
            writer.write_json(list_rows())
        else:
            rows = ([_format_cell(row[column]) for column in columns] for row in list_rows())
            writer.write_table([column.title() for column in columns], rows)


def _format_cell(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value['mean']:,.2f} ± {value['std']:,.2f} ({value['episodes']:,} episodes)"
    return f"{value:,}" if isinstance(value, int) else value or ""


def _list_world_rows() -> list[dict[str, Any]]:
    from rlgui.worlds.registry import list_worlds

    return [asdict(entry) for entry in list_worlds()]


def _list_algorithm_rows() -> list[dict[str, Any]]:
    from rlgui.algorithms.registry import list_algorithms

    return [
        {key: getattr(spec, key) for key in ("name", "title", "family", "summary")}
        | {"needs": [need.description for need in spec.needs]}
        for spec in list_algorithms().values()
    ]


def _list_model_rows() -> list[dict[str, Any]]:
    from rlgui.runs.loading import list_bundled_models
    from rlgui.runs.persistence.checkpoint import read_checkpoint

    headers = {
        name: read_checkpoint(path, arrays=False).header for name, path in list_bundled_models().items()
    }
    return [
        {"name": name, "world": header.world_name, "algorithm": header.algorithm, "steps": header.steps}
        | header.model_dump(include={"score", "command"})
        for name, header in headers.items()
    ]
