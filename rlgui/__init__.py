"""A playground for reinforcement learning. Each name loads on first use, so importing this is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Graph": "rlgui.worlds.graph",
    "Grid": "rlgui.worlds.grid",
    "InputError": "rlgui.errors",
    "MDP": "rlgui.worlds.mdp",
    "Run": "rlgui.runs.run",
    "RunError": "rlgui.errors",
    "compare": "rlgui.runs.comparison",
    "load_comparison": "rlgui.runs.comparison_folder",
    "load_plugin": "rlgui.plugins",
    "load_run": "rlgui.runs.loading",
    "load_world": "rlgui.worlds.loading",
    "register_algorithm": "rlgui.plugins",
    "register_world": "rlgui.plugins",
    "save_world": "rlgui.worlds.world_file",
    "show": "rlgui.gui.launch",
    "solve": "rlgui.runs.solving",
    "train": "rlgui.runs.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlgui' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
