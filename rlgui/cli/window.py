"""`rlgui [WORLD_OR_RUN]`: open the window."""

from typing import Annotated

from typer import Argument

from rlgui.cli.options import PluginOption, WorldOption


def open_window(
    source: Annotated[str | None, Argument(metavar="[WORLD_OR_RUN]", help="A world or a saved run.")] = None,
    world: WorldOption = None,
    _plugins: PluginOption = None,
) -> None:
    """Open the window. The command name `open` is optional."""
    from rlgui.gui.launch import show

    show(source, world=world)
