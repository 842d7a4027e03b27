"""The state variables of a world without a table, and their columns in an observation."""

import math

import numpy as np
from gymnasium import spaces

from rlgui.worlds.base import World
from rlgui.worlds.env_metadata import ObservationDimension

MAX_DIMENSIONS = 32
_UNBOUNDED_HALF_RANGE = 2.0


class Dimension(ObservationDimension):
    @property
    def columns(self) -> range:
        return range(self.column, self.column + 1 + self.is_angle)

    @property
    def default_value(self) -> float:
        return min(self.high, max(self.low, 0.0))

    @property
    def edges(self) -> tuple[float, float]:
        return self.low - 0.5 * self.is_integer, self.high + 0.5 * self.is_integer

    def get_cell_centers(self, count: int) -> np.ndarray:
        """Return the centers of `count` equal cells, or of one cell for each integer."""
        low, high = self.edges
        count = min(count, round(high - low)) if self.is_integer else count
        centers = low + (np.arange(count) + 0.5) * (high - low) / count
        return centers.round() if self.is_integer else centers

    def read(self, coordinates: np.ndarray) -> float:
        first = float(coordinates[self.column])
        return math.atan2(coordinates[self.column + 1], first) if self.is_angle else first

    def set_coordinates(self, coordinates: np.ndarray, values: np.ndarray | float) -> None:
        parts = (np.cos(values), np.sin(values)) if self.is_angle else (values,)
        for column, part in zip(self.columns, parts, strict=True):
            coordinates[..., column] = part


def list_dimensions(world: World) -> tuple[Dimension, ...]:
    """Return the state variables, or () unless there are from 2 to `MAX_DIMENSIONS` and no table."""
    if world.is_finite:
        return ()
    inferred = _infer_dimensions(world.spaces[0])
    named = tuple(Dimension(*dimension) for dimension in world.metadata.dimensions)
    return named or (inferred if 2 <= len(inferred) <= MAX_DIMENSIONS else ())


def to_observations(world: World, coordinates: np.ndarray) -> np.ndarray:
    """Convert rows of coordinates to the observations that a `VectorEnv` would give."""
    space = world.spaces[0]
    if isinstance(space, spaces.Box):
        return coordinates.astype(space.dtype)
    return np.array([spaces.flatten(space, tuple(row)) for row in coordinates.astype(int)])


def to_coordinates(world: World, observation: np.ndarray) -> np.ndarray:
    space = world.spaces[0]
    if isinstance(space, spaces.Tuple) and len(observation) != len(space):
        return np.array(spaces.unflatten(space, observation))
    return observation


def _infer_dimensions(space: spaces.Space) -> tuple[Dimension, ...]:
    if isinstance(space, spaces.Box) and len(space.shape) == 1 and space.shape[0] <= MAX_DIMENSIONS:
        bounds = enumerate(zip(space.low.tolist(), space.high.tolist(), strict=True))
        return tuple(
            Dimension(f"Observation {i}", *_get_plot_range(low, high), i) for i, (low, high) in bounds
        )
    if not isinstance(space, spaces.Tuple):
        return ()
    parts = [part for part in space if isinstance(part, spaces.Discrete)]
    if len(parts) < len(space):
        return ()
    return tuple(
        Dimension(f"Observation {i}", int(part.start), int(part.start + part.n - 1), i, is_integer=True)
        for i, part in enumerate(parts)
    )


def _get_plot_range(low: float, high: float) -> tuple[float, float]:
    if 0 < high - low < 1e9:
        return low, high
    center = min(high, max(low, 0.0))
    return center - _UNBOUNDED_HALF_RANGE, center + _UNBOUNDED_HALF_RANGE
