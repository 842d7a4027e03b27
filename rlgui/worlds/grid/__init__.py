"""Grid worlds."""

from rlgui.worlds.grid.definition import (
    FLOOR,
    GOAL,
    MAX_SIDE,
    MAX_WIND,
    MOVES,
    PIT,
    START,
    UNIFORM,
    WALL,
    Cell,
    GridIndex,
    check_grid_size,
)
from rlgui.worlds.grid.world import Grid

__all__ = [
    "FLOOR",
    "GOAL",
    "MAX_SIDE",
    "MAX_WIND",
    "MOVES",
    "PIT",
    "START",
    "UNIFORM",
    "WALL",
    "Cell",
    "Grid",
    "GridIndex",
    "check_grid_size",
]
