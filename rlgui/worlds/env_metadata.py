"""The record of facts about an environment that its spaces do not express."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class ObservationDimension(NamedTuple):
    """One state variable, with the range to plot and its column in the observation."""

    name: str
    low: float
    high: float
    column: int
    is_angle: bool = False
    """Whether it is observed as its cosine, at `column`, followed by its sine."""
    is_integer: bool = False


@dataclass(frozen=True)
class EnvironmentMetadata:
    """Every field is empty where the fact is unknown."""

    title: str = ""
    """The catalog lists only environments that have one."""
    description: str = ""
    action_names: tuple[str, ...] = ()
    noop_action: int | None = None
    """The action to take while the user holds no key."""
    dimensions: tuple[ObservationDimension, ...] = ()
    """The two most informative come first. Ranges cover typical episodes, not the whole space."""
    bin_ranges: tuple[tuple[float, float], ...] = ()
    """The default (low, high) of each observation column for discretization."""
    landmarks: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """Maps (row, column) to "start", "goal", "hole" or "cliff"."""
    required_module: str = "gymnasium"
