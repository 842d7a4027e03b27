"""A finite Markov decision process, stored sparsely.

As in a CSR matrix, each state has a range of state-action *pairs* (its available actions), and each pair
a range of *outcomes*:

    for pair in range(pair_offsets[state], pair_offsets[state + 1]):
        for outcome in range(outcome_offsets[pair], outcome_offsets[pair + 1]):
            next_state[outcome], probability[outcome], reward[outcome], terminated[outcome]

A state without pairs is terminal, and every outcome that leads to one has `terminated` set.
Q-values and policies are arrays over pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

MAX_TRANSITIONS = 100_000_000


@dataclass(frozen=True, eq=False)
class GridLayout:
    """The grid positions at which to draw the states."""

    shape: tuple[int, int]
    cells: np.ndarray
    """Each state's cell, as row × columns + column."""
    arrows: tuple[tuple[int, int], ...]
    """Each action's direction as (down, right); (0, 0) for one that is not a move."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SparseMDP:
    """The arrays of an MDP. The public `rlgui.MDP` adds the `World` interface."""

    name: str = "world"
    description: str = ""
    discount: float | None = None
    step_limit: int | None = None
    state_names: Sequence[str]
    action_names: Sequence[str]
    start: np.ndarray  # float64 per state: the initial state distribution
    pair_offsets: np.ndarray  # int64, one more than there are states
    pair_action: np.ndarray  # int32 per pair, increasing within a state
    outcome_offsets: np.ndarray  # int64, one more than there are pairs
    next_state: np.ndarray  # int32 per outcome
    probability: np.ndarray  # float64 per outcome, above 0
    reward: np.ndarray  # float64 per outcome: the mean
    reward_std: np.ndarray  # float64 per outcome for Gaussian rewards; empty if none is random
    terminated: np.ndarray  # bool per outcome
    layout: GridLayout | None = None
    policy: np.ndarray | None = None  # float64 per pair: a painted or loaded policy to evaluate
    aliased: bool = (
        False  # whether all states give the same observation, and so share one action distribution
    )

    @property
    def state_count(self) -> int:
        return len(self.pair_offsets) - 1

    @property
    def action_count(self) -> int:
        return len(self.action_names)

    @property
    def pair_count(self) -> int:
        return len(self.pair_action)

    @cached_property
    def pair_state(self) -> np.ndarray:
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.pair_offsets))

    @cached_property
    def terminal_mask(self) -> np.ndarray:
        return np.diff(self.pair_offsets) == 0

    @cached_property
    def cumulative_start(self) -> np.ndarray:
        return self.start.cumsum()

    def to_dense(self, per_pair: np.ndarray, missing: float = np.nan) -> np.ndarray:
        """Expand `per_pair` to a states × actions table, with `missing` for unavailable actions."""
        table = np.full((self.state_count, self.action_count), missing, per_pair.dtype)
        table[self.pair_state, self.pair_action] = per_pair
        return table
