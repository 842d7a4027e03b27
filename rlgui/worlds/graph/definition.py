"""The data of a graph world: named states, their actions and transitions, and the positions of its nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import fsum
from typing import NamedTuple, Self

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.rounding import MAX_SUM_ERROR, find_invalid_sums, is_distribution
from rlgui.mdp.transitions import order_names
from rlgui.worlds.finite.world import FiniteWorld

MAX_DRAWN_STATES = 60
MAX_DRAWN_TRANSITIONS = 600

Pair = tuple[str, str]
"""A state and one of its actions."""
Node = str | Pair
Point = tuple[float, float]


class Transition(NamedTuple):
    """One outcome of taking `action` in `state`.

    Args:
        state: The name of the state s.
        action: The name of the action a.
        next_state: The name of the next state s'.
        probability: p(s' | s, a).
        reward: The mean reward.
        terminal: Whether the episode terminates, even if `next_state` has actions.
        reward_std: The standard deviation of a Gaussian reward.
    """

    state: str
    action: str
    next_state: str
    probability: float
    reward: float = 0.0
    terminal: bool = False
    reward_std: float = 0.0

    @property
    def pair(self) -> Pair:
        return self.state, self.action


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GraphDefinition(FiniteWorld):
    """The fields of `Graph`, from which its transition table and its document are built."""

    is_editable = True

    transitions: tuple[Transition, ...] = ()
    states: tuple[str, ...] = ()
    """States that come first in the order, whether or not a transition names them."""
    starts: Mapping[str, float] = field(default_factory=dict)
    """The start distribution. If empty, episodes start in the state of the first transition."""
    positions: Mapping[Node, Point] = field(default_factory=dict)
    """A state's position, and an action's offset from its state. Other nodes are laid out automatically."""
    policy: Mapping[Pair, float] = field(default_factory=dict)
    """The painted policy π(a | s). It is uniform in a state without entries."""

    @classmethod
    def blank(cls) -> Self:
        return cls(name="untitled", discount=0.9)

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        for row in self.transitions:
            if not all(isinstance(name, str) for name in row[:3]):
                raise InputError(f"state, action and next_state must be strings, got {row[:3]!r:.80}.")
        names = (name for row in self.transitions for name in (row.state, row.next_state))
        return tuple(order_names([*self.states, *names]))

    @cached_property
    def probability_sums(self) -> dict[Pair, float]:
        """The sum of the transition probabilities of each state-action pair."""
        probabilities: dict[Pair, list[float]] = {}
        for row in self.transitions:
            probabilities.setdefault(row.pair, []).append(row.probability)
        return {pair: fsum(values) for pair, values in probabilities.items()}

    @cached_property
    def invalid_sums(self) -> dict[Pair, float]:
        """The state-action pairs whose probabilities do not sum to 1, with their sums."""
        totals, indices = (
            list(self.probability_sums.items()),
            {pair: index for index, pair in enumerate(self.probability_sums)},
        )
        invalid = find_invalid_sums(
            np.array([row.probability for row in self.transitions], float),
            np.array([indices[row.pair] for row in self.transitions], int),
            np.array([total for _, total in totals], float),
        )
        return dict(totals[index] for index in invalid)

    def normalize_near_sums(self) -> Self:
        """Return a copy with every invalid sum within `MAX_SUM_ERROR` of 1 rescaled to 1."""
        totals = {pair: total for pair, total in self.invalid_sums.items() if abs(total - 1) <= MAX_SUM_ERROR}
        rows = (
            row._replace(probability=row.probability / totals.get(row.pair, 1)) for row in self.transitions
        )
        start_total = 1 if is_distribution(self.starts.values()) else fsum(self.starts.values())
        starts = {state: probability / start_total for state, probability in self.starts.items()}
        return replace(self, transitions=tuple(rows), starts=starts)

    @cached_property
    def available_actions(self) -> dict[str, list[str]]:
        """Each state's actions."""
        actions: dict[str, list[str]] = {state: [] for state in self.state_names}
        for state, action in self.probability_sums:
            actions[state].append(action)
        return actions

    @property
    def start_probabilities(self) -> Mapping[str, float]:
        return self.starts or {row.state: 1.0 for row in self.transitions[:1]}

    def get_state_policy(self, state: str) -> dict[str, float]:
        """Return the painted probability of each action, or {} if `state` has no painted policy."""
        weights = {action: self.policy.get((state, action), 0.0) for action in self.available_actions[state]}
        total = fsum(weights.values())
        return {action: weight / total for action, weight in weights.items()} if total else {}

    @property
    def is_drawable(self) -> bool:
        return len(self.transitions) <= MAX_DRAWN_TRANSITIONS and len(self.state_names) <= MAX_DRAWN_STATES

    @cached_property
    def action_labels(self) -> tuple[str, ...]:
        return tuple(order_names(action for _, action in self.probability_sums))

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        states, actions = len(self.state_names) or 1, len(self.action_labels) or 1
        return gym.spaces.Discrete(states), gym.spaces.Discrete(actions)

    @cached_property
    def model_key(self) -> tuple:
        """A hashable key that is equal for graphs that differ only in `positions`."""
        metadata = self.name, self.description, self.discount, self.step_limit
        probabilities = frozenset(self.start_probabilities.items()), frozenset(self.policy.items())
        return metadata, self.transitions, self.state_names, probabilities
