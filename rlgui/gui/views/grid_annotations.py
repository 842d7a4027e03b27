"""Map details of a Gymnasium world that its transition table does not contain."""

from collections.abc import Mapping
from typing import NamedTuple

from rlgui.mdp.sparse_mdp import GridLayout

CellIndex = tuple[int, int]
LANDMARK_COLORS = {"goal": "goal", "hole": "end", "cliff": "cliff"}
"""Theme color names of the landmarks that the agent never occupies."""


class GridAnnotations(NamedTuple):
    landmarks: Mapping[CellIndex, str] = {}
    layout: GridLayout | None = None
    """Overrides the MDP's layout. A state whose cell is -1 is not shown."""
