"""The `rlgui` command. Each command imports its dependencies when it runs, so that start-up is fast."""

import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rlgui.cli import (
    autosaves,
    compare,
    demo,
    evaluate,
    export,
    lesson,
    list_command,
    resume,
    settings,
    solve,
    train,
    window,
)
from rlgui.cli.options import PluginOption
from rlgui.cli.output import print_message
from rlgui.errors import InputError, RunError

_EXIT_FAILURE, _EXIT_BAD_INPUT, _EXIT_INTERRUPTED = 1, 2, 130

COMMANDS: dict[str, Callable[..., None]] = {
    "open": window.open_window,
    "list": list_command.list_catalog,
    "solve": solve.solve,
    "train": train.train,
    "resume": resume.resume,
    "autosaves": autosaves.manage_autosaves,
    "evaluate": evaluate.evaluate,
    "demo": demo.run_demo,
    "export": export.export,
    "compare": compare.compare,
    "lesson": lesson.run_lesson,
    "settings": settings.show_settings,
}


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        create_app()(sys.argv[1:] if arguments is None else arguments, prog_name="rlgui")
    except (InputError, RunError) as error:
        print_message(f"Error: {error}")
        sys.exit(_EXIT_BAD_INPUT if isinstance(error, InputError) else _EXIT_FAILURE)
    except MemoryError:
        print_message("Error: out of memory.")
        sys.exit(_EXIT_FAILURE)
    except SystemExit as system_exit:
        sys.exit(_EXIT_FAILURE if system_exit.code == _EXIT_INTERRUPTED else system_exit.code)


class _DefaultCommandGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Treat `rlgui WORLD` as `rlgui open WORLD`. With other arguments, WORLD is a mistyped command."""
        if args[0] not in COMMANDS and (len(args) == 1 or args[1].startswith(("--world", "--plugin"))):
            args = ["open", *args]
        return super().resolve_command(ctx, args)


def create_app() -> typer.Typer:
    app = typer.Typer(
        cls=_DefaultCommandGroup,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_run_root_command)
    for name, command in COMMANDS.items():
        app.command(name)(command)
    return app


def _run_root_command(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    _plugins: PluginOption = None,
) -> None:
    """A playground for reinforcement learning.

    With no command, or with just a world or a saved run, rlgui opens its window.
    """
    if show_version:
        typer.echo(f"rlgui {version('rlgui')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        window.open_window()
