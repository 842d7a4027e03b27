"""`rlgui autosaves`: list or discard the autosaves that killed processes left."""

from pathlib import Path
from typing import Annotated

from typer import Option

from rlgui.cli.options import JsonOption, PluginOption
from rlgui.cli.output import ResultWriter, format_timestamp, print_message
from rlgui.errors import InputError
from rlgui.files import get_user_directory


def manage_autosaves(
    discard: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Delete this autosave; repeatable.")
    ] = None,
    discard_all: Annotated[bool, Option("--discard-all", help="Delete every listed autosave.")] = False,
    as_json: JsonOption = False,
    _plugins: PluginOption = None,
) -> None:
    """List the autosaves of unsaved work, newest first, or discard them."""
    from rlgui.runs.persistence.autosave import discard_autosave, list_orphaned_autosaves

    with ResultWriter() as writer:
        data_directory = get_user_directory()
        listed_paths = [autosave.path.resolve() for autosave in list_orphaned_autosaves(data_directory)]
        for path in discard or []:
            if path.resolve() not in listed_paths:
                raise InputError(f"{path} is not among the autosaves that `rlgui autosaves` lists.")
        for path in listed_paths if discard_all else discard or []:
            if discard_autosave(data_directory, path):
                print_message(f"Discarded {path}")
        remaining = list_orphaned_autosaves(data_directory)
        if as_json:
            writer.write_json([autosave._asdict() | {"path": str(autosave.path)} for autosave in remaining])
        elif remaining:
            rows = ((path, format_timestamp(saved_at), f"{size:,}") for path, saved_at, size in remaining)
            writer.write_table(["File", "Saved at", "Bytes"], rows)
        else:
            writer.write_line("There are no autosaves.")
