"""The display titles of worlds."""

from functools import cache

from rlgui.worlds.registry import list_worlds


@cache
def get_world_title(name: str) -> str:
    return next((entry.title for entry in list_worlds() if entry.name == name), name)
