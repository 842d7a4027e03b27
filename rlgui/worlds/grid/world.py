"""The public `Grid`: a grid definition with its transition table and its file format."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from rlgui.worlds.base import WorldRecord
from rlgui.worlds.finite.world import MDP
from rlgui.worlds.grid.definition import GridDefinition
from rlgui.worlds.grid.dynamics import build_grid_mdp
from rlgui.worlds.grid.serialization import parse_grid, serialize_grid


class Grid(GridDefinition):
    """A grid world. Start from `Grid.blank` and edit it with `painted`; every edit returns a new grid.

    Walls and cliffs are not states. Without a start cell, episodes start on any floor cell.
    """

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a grid from the keys of a world file."""
        return parse_grid(cls, values)

    def to_dict(self) -> dict[str, Any]:
        return serialize_grid(self)

    def to_record(self) -> WorldRecord:
        return WorldRecord(self.to_dict())

    @cached_property
    def mdp(self) -> MDP:
        return build_grid_mdp(self)
