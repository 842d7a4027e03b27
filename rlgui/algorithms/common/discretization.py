"""Discretization of observations into state indices, for tabular algorithms."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Annotated, Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pydantic import BeforeValidator, Field

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.policy import sample_categorical
from rlgui.algorithms.settings import Settings
from rlgui.errors import InputError
from rlgui.jit import jit
from rlgui.worlds.base import World
from rlgui.worlds.batch import BatchOptions

MAX_ENTRIES = 20_000_000
"""States × actions."""
_MAX_DIMENSIONS = 32
_MAX_AUTO_STATES, _MAX_AUTO_BINS = 20_000, 20
_UNBOUNDED_THRESHOLD = 1e6
_RANDOM_ROLLOUT_STEPS = 1_000


def _parse_counts(text: str) -> list[int]:
    tokens = text.replace(",", " ").split()
    if not all(token.isdecimal() and int(token) > 0 for token in tokens):
        raise ValueError('should be auto, or positive integers, such as "10" or "1, 1, 6, 12"')
    return [int(token) for token in tokens]


def _parse_range(text: str) -> tuple[float, float] | None:
    if text.strip() == "auto":
        return None
    try:
        low, high = map(float, re.split(r"\s+to\s+|:", text.strip()))
    except ValueError:
        raise ValueError('should be auto, or a range for each dimension: "-1 to 1, auto, 0 to 5"') from None
    if not 1e-300 < high - low < math.inf:
        raise ValueError(f"{text.strip()} should have finite bounds with low < high")
    return low, high


def _normalize_counts(raw_value: Any) -> str:
    text = ", ".join(map(str, raw_value)) if isinstance(raw_value, list | tuple) else str(raw_value).strip()
    return "auto" if text in ("", "auto") else ", ".join(map(str, _parse_counts(text)))


def _normalize_ranges(raw_value: Any) -> str:
    if isinstance(raw_value, list | tuple):
        raw_value = ", ".join(
            " to ".join(map(str, part)) if isinstance(part, list | tuple) else str(part or "auto")
            for part in raw_value
        )
    ranges = map(_parse_range, (str(raw_value).strip() or "auto").split(","))
    return ", ".join("auto" if part is None else "{!r} to {!r}".format(*part) for part in ranges)


BinCounts = Annotated[str, BeforeValidator(_normalize_counts)]
BinRanges = Annotated[str, BeforeValidator(_normalize_ranges)]


class DiscretizationSettings(Settings):
    bins: BinCounts = Field(
        "auto",
        title="Bins",
        description='The number of bins for every continuous observation dimension ("10"), or for each '
        '("1, 1, 6, 12"). auto uses up to 20 each, and fewer if that would exceed 20,000 states.',
    )
    ranges: BinRanges = Field(
        "auto",
        title="Bin ranges",
        description='The range that the bins span in each observation dimension: "-1 to 1, auto". '
        "Values outside it fall into the outer bins.",
    )


class _Dimension(NamedTuple):
    weights: np.ndarray
    """The value is their dot product with entries of the flattened observation; several for a one-hot."""
    low: float
    high: float
    is_integer: bool = False
    """Whether the values are integers. `low` and `high` are then 0.5 outside the extreme values."""


class Discretizer:
    """Maps observations to states from 0 to `state_count` - 1, in the row-major order of `shape`.

    A discrete dimension has a bin for each value. A continuous one has equal bins between its bounds or,
    where those are unbounded, over the range that a short random rollout observes.
    """

    def __init__(self, world: World, bins: Any = "auto", ranges: Any = "auto") -> None:
        self._space, action_space = world.spaces
        if isinstance(self._space, spaces.Discrete):
            dimensions = [_Dimension(np.ones(1), -0.5, int(self._space.n) - 0.5, is_integer=True)]
        else:
            dimensions = list(islice(_list_dimensions(self._space), _MAX_DIMENSIONS + 1))
        if len(dimensions) > _MAX_DIMENSIONS:
            raise InputError(
                f"Too many bins: the observations of {world.name} have more than {_MAX_DIMENSIONS} "
                "dimensions, which is too many for a table. Use a deep algorithm."
            )
        self._is_integer = [dimension.is_integer for dimension in dimensions]
        self.shape = _compute_shape(world, dimensions, _normalize_counts(bins))
        self.state_count = math.prod(self.shape)
        if not world.is_finite and self.state_count * int(getattr(action_space, "n", 1)) > MAX_ENTRIES:
            raise InputError(
                f"Too many bins: {' × '.join(map(str, self.shape))} states, times the actions, is more than "
                f"the {MAX_ENTRIES:,} entries that a table may have. Reduce bins, or use a deep algorithm."
            )
        self._sizes = np.array(self.shape)
        self._weights = np.concatenate([dimension.weights for dimension in dimensions])
        self._weight_offsets = np.cumsum([0, *(len(dimension.weights) for dimension in dimensions)])
        self.limits = self._compute_limits(world, dimensions, _normalize_ranges(ranges))
        """Dimensions × (low, high)."""

    @property
    def edges(self) -> tuple[np.ndarray, ...]:
        """Each dimension's bin edges, outer ones included."""
        spans = zip(self.limits, self.shape, strict=True)
        return tuple(np.linspace(low, high, size + 1) for (low, high), size in spans)

    def discretize(self, observations: np.ndarray) -> np.ndarray:
        """Return the state of each of a `VectorEnv`'s observations."""
        if isinstance(self._space, spaces.Discrete):
            return np.asarray(observations, np.int64)
        flat = np.array(observations, np.float64).reshape(len(observations), len(self._weights))
        return _find_states(flat, self._weights, self._weight_offsets, self.limits, self._sizes)

    def to_batch(self, observation: Any) -> np.ndarray:
        """Convert one observation of a `gym.Env` to the format of a `VectorEnv` of size 1."""
        if isinstance(self._space, spaces.Discrete):
            if not 0 <= (state := int(observation) - int(self._space.start)) < self.state_count:
                raise InputError(
                    f"The observation {observation} is outside the observation space {self._space}."
                )
            return np.array([state])
        if isinstance(self._space, spaces.Box):
            return np.array(observation)[None]
        return np.asarray(spaces.flatten(self._space, observation))[None]

    def describe_state(self, state: int) -> str:
        """Return each dimension's value, or the center of its bin, as text."""
        low, high = self.limits.T
        centers = low + (np.array(np.unravel_index(state, self.shape)) + 0.5) * (high - low) / self._sizes
        tokens = [
            f"{x:.10g}" if is_integer else f"{x:.3g}"
            for x, is_integer in zip(centers, self._is_integer, strict=True)
        ]
        return tokens[0] if len(tokens) == 1 else f"({', '.join(tokens)})"

    def state(self) -> dict[str, np.ndarray]:
        """Save the ranges, because a random rollout is not reproducible in every environment."""
        return {"bin_limits": self.limits.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        limits = saved_array(state, "bin_limits", self.limits)
        if not (np.isfinite(limits).all() and (limits[:, 0] < limits[:, 1]).all()):
            raise InputError("its array 'bin_limits' must hold finite bounds with low < high.")
        self.limits = limits

    def _compute_limits(self, world: World, dimensions: list[_Dimension], ranges: str) -> np.ndarray:
        limits = np.array([(dimension.low, dimension.high) for dimension in dimensions], np.float64)
        if len(world.metadata.bin_ranges) == len(limits):
            limits[:] = world.metadata.bin_ranges
        user_ranges = [None] * len(limits) if ranges == "auto" else list(map(_parse_range, ranges.split(",")))
        if len(user_ranges) != len(limits):
            raise _build_length_error("ranges", len(user_ranges), world, dimensions)
        is_unbounded = ~(np.abs(limits) < _UNBOUNDED_THRESHOLD)
        for index, (dimension, span) in enumerate(zip(dimensions, user_ranges, strict=True)):
            if dimension.is_integer and self.shape[index] == dimension.high - dimension.low:
                is_unbounded[index] = False  # each value has its own bin
            elif span:
                limits[index], is_unbounded[index] = span, False
        if is_unbounded.any():
            limits = np.where(is_unbounded, self._estimate_ranges(world), limits)
        limits[:, 1] = np.where(limits[:, 1] > limits[:, 0], limits[:, 1], limits[:, 0] + 1)
        return limits

    def _estimate_ranges(self, world: World) -> np.ndarray:
        """Return each dimension's range under random actions, widened by 50% for a trained agent."""
        action_space, rng, observations = world.spaces[1], np.random.default_rng(0), []
        with closing(world.make_batch(1, 0, BatchOptions())) as vector_env:
            for _ in range(_RANDOM_ROLLOUT_STEPS):
                observations.append(vector_env.observations.ravel())
                masks = vector_env.action_masks
                action = (
                    _sample_action(action_space, rng) if masks is None else sample_categorical(masks, rng)
                )
                observations.append(vector_env.step(action).arrivals.ravel())
        values = np.add.reduceat(
            np.nan_to_num(observations, posinf=0, neginf=0) * self._weights, self._weight_offsets[:-1], 1
        )
        low, high = values.min(axis=0), values.max(axis=0)
        return np.column_stack([low - (high - low) / 4, high + (high - low) / 4])


def _sample_action(action_space: spaces.Space, rng: np.random.Generator) -> np.ndarray:
    if isinstance(action_space, spaces.Box):
        low, high = np.nan_to_num(action_space.low, neginf=-1), np.nan_to_num(action_space.high, posinf=1)
        return rng.uniform(low, np.maximum(low, high))[None].astype(action_space.dtype)
    assert isinstance(action_space, spaces.Discrete)
    return rng.integers(action_space.n, size=1)


def _list_dimensions(space: spaces.Space) -> Iterator[_Dimension]:
    """Yield the dimensions in the order of `gymnasium.spaces.flatten`."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _list_dimensions(part)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        for start, size in zip(np.ravel(space.start).tolist(), np.ravel(sizes).tolist(), strict=True):
            yield _Dimension(start + np.arange(float(size)), start - 0.5, start + size - 0.5, is_integer=True)
    else:
        box = spaces.flatten_space(space)
        assert isinstance(box, spaces.Box)
        is_integer = not np.issubdtype(box.dtype, np.floating)
        for low, high in zip(box.low.tolist(), box.high.tolist(), strict=True):
            is_enumerable = is_integer and high - low < _MAX_AUTO_STATES
            yield _Dimension(np.ones(1), low - is_enumerable / 2, high + is_enumerable / 2, is_enumerable)


def _compute_shape(world: World, dimensions: list[_Dimension], bins: str) -> tuple[int, ...]:
    value_counts = [
        round(dimension.high - dimension.low) if dimension.is_integer else 0 for dimension in dimensions
    ]
    if isinstance(world.spaces[0], spaces.Discrete):
        return tuple(value_counts)
    if bins == "auto":
        max_continuous_states = _MAX_AUTO_STATES / math.prod(filter(None, value_counts))
        counts = [
            int(np.clip(max_continuous_states ** (1 / max(1, value_counts.count(0))), 2, _MAX_AUTO_BINS))
        ]
    else:
        counts = _parse_counts(bins)
    if len(counts) == 1 and (len(dimensions) > 1 or bins == "auto"):
        return tuple(size or counts[0] for size in value_counts)
    if len(counts) != len(dimensions):
        raise _build_length_error("bins", len(counts), world, dimensions)
    return tuple(min(count, size or count) for count, size in zip(counts, value_counts, strict=True))


def _build_length_error(key: str, length: int, world: World, dimensions: list[_Dimension]) -> InputError:
    return InputError(
        f"{key} has {length} entries, but the observations of {world.name} have {len(dimensions)} dimensions."
    )


@jit
def _find_states(
    flat: np.ndarray, weights: np.ndarray, weight_offsets: np.ndarray, limits: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    states = np.zeros(len(flat), np.int64)
    for row in range(len(flat)):
        for dimension, size in enumerate(sizes):
            value, low, high = 0.0, limits[dimension, 0], limits[dimension, 1]
            for entry in range(weight_offsets[dimension], weight_offsets[dimension + 1]):
                value += weights[entry] * flat[row, entry]
            position = (value - low) / (high - low) * size
            # The comparison puts NaN in the first bin.
            states[row] = states[row] * size + (int(min(position, size - 1.0)) if position > 0 else 0)
    return states
