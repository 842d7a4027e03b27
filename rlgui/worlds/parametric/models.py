"""Parametric MDPs. Each class is a `kind` of world file, whose keys are its parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import GridLayout
from rlgui.mdp.state_names import make_index_names
from rlgui.mdp.transitions import Transitions, check_transition_count
from rlgui.worlds.base import World
from rlgui.worlds.graph.conversion import build_graph_or_mdp
from rlgui.worlds.grid import MAX_SIDE
from rlgui.worlds.parametric.grid_generators import generate_lake, generate_maze
from rlgui.worlds.schemas import WorldSchema

_MAX_LENGTH = 10_000_000


class ParametricMDP(WorldSchema):
    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> World:
        return cls.validate_dict(values).build_world()

    def build_world(self) -> World:
        raise NotImplementedError

    def _build_from_rules(self, states: Any, actions: Any, start: int, rules: Iterable[tuple]) -> World:
        """A rule is (state, action, next_state, probability, reward[, reward_std]); its items broadcast."""
        groups = [np.broadcast_arrays(*map(np.atleast_1d, (*rule, 0.0)[:6])) for rule in rules]
        columns = [np.concatenate(column) for column in zip(*groups, strict=True)]
        order = np.lexsort((columns[1], columns[0]))
        order = order[columns[3][order] > 0]
        state, action, next_state, probability, reward, reward_std = (column[order] for column in columns)
        terminated = np.zeros(len(state), bool)
        transitions = Transitions(
            states, actions, state, action, next_state, probability * 1.0, reward, terminated, reward_std
        )
        return build_graph_or_mdp(transitions, 1.0 * (np.arange(len(states)) == start), **self.get_metadata())


class Gambler(ParametricMDP):
    """Sutton and Barto, Example 4.3. A stake of 0 is not available."""

    kind: Literal["gambler"]
    goal: int = Field(100, ge=2, le=_MAX_LENGTH)
    heads: float = Field(0.4, ge=0, le=1)

    def build_world(self) -> World:
        check_transition_count(self.goal**2 // 2)
        rules = []
        for stake in range(1, self.goal // 2 + 1):
            capital = np.arange(stake, self.goal - stake + 1)
            rules += [
                (capital, stake - 1, capital + stake, self.heads, 1.0 * (capital + stake == self.goal)),
                (capital, stake - 1, capital - stake, 1 - self.heads, 0.0),
            ]
        return self._build_from_rules(
            make_index_names(self.goal + 1), make_index_names(self.goal // 2 + 1)[1:], self.goal // 2, rules
        )


class RandomWalk(ParametricMDP):
    """Sutton and Barto, Example 6.2. There is one action, so every policy has the walk's values."""

    kind: Literal["random-walk"]
    states: int = Field(5, ge=1, le=_MAX_LENGTH)
    right: float = Field(0.5, ge=0, le=1)
    left_reward: float = 0.0
    right_reward: float = 1.0

    def build_world(self) -> World:
        check_transition_count(2 * self.states)
        inner = np.arange(1, self.states + 1)
        names: Any = make_index_names(self.states + 2)
        if self.states <= 26:
            names = ["left end", *(chr(ord("A") + index) for index in range(self.states)), "right end"]
        rules = [
            (inner, 0, inner - 1, _compute_complement(self.right), np.where(inner == 1, self.left_reward, 0)),
            (inner, 0, inner + 1, self.right, np.where(inner == self.states, self.right_reward, 0)),
        ]
        return self._build_from_rules(names, ["step"], (self.states + 1) // 2, rules)


class MaximizationBias(ParametricMDP):
    """Sutton and Barto, Example 6.7."""

    kind: Literal["maximisation-bias"]
    bets: int = Field(10, ge=1, le=10_000)
    mean: float = -0.1
    deviation: float = Field(1.0, ge=0)

    def build_world(self) -> World:
        actions = ["left", "right", *(f"bet {bet + 1}" for bet in range(self.bets))]
        bets = (1, 2 + np.arange(self.bets), 2, 1, self.mean, self.deviation)
        return self._build_from_rules(["A", "B", "end"], actions, 0, [(0, [0, 1], [1, 2], 1, 0.0), bets])


class Forest(ParametricMDP):
    """The forest management example of the MDP toolboxes. A state is the stand's age."""

    kind: Literal["forest"]
    ages: int = Field(3, ge=2, le=_MAX_LENGTH)
    fire: float = Field(0.1, ge=0, le=1)
    wait_reward: float = 4.0
    cut_reward: float = 2.0

    def build_world(self) -> World:
        check_transition_count(3 * self.ages)
        age, oldest = np.arange(self.ages), self.ages - 1
        wait_rewards = np.where(age == oldest, self.wait_reward, 0)
        rules = [
            (age, 0, np.minimum(age + 1, oldest), _compute_complement(self.fire), wait_rewards),
            (age, 0, 0, self.fire, wait_rewards),
            (age, 1, 0, 1, np.where(age == oldest, self.cut_reward, age > 0)),
        ]
        return self._build_from_rules(make_index_names(self.ages), ["wait", "cut"], 0, rules)


class RiverSwim(ParametricMDP):
    """Strehl and Littman's RiverSwim. Left is with the current, and always works."""

    kind: Literal["river-swim"]
    states: int = Field(6, ge=2, le=_MAX_LENGTH)
    forward: float = Field(0.3, ge=0, le=1)
    back: float = Field(0.1, ge=0, le=1)
    bank_reward: float = 5.0
    source_reward: float = 10_000.0

    def build_world(self) -> World:
        if _compute_complement(self.forward + self.back) < 0:
            raise InputError("forward and back must add up to 1 at most.")
        check_transition_count(4 * self.states)
        position, last = np.arange(self.states), self.states - 1
        middle = position[1:-1]
        rules = [
            (position, 0, np.maximum(position - 1, 0), 1, np.where(position == 0, self.bank_reward, 0)),
            (
                position,
                1,
                np.minimum(position + 1, last),
                self.forward,
                (position == last) * self.source_reward + 0,
            ),
            (middle, 1, middle, _compute_complement(self.forward + self.back), 0),
            (middle, 1, middle - 1, self.back, 0),
            ([0, last], 1, [0, last - 1], _compute_complement(self.forward), 0),
        ]
        return self._build_from_rules(make_index_names(self.states), ["left", "right"], 0, rules)


class ShortCorridor(ParametricMDP):
    """Sutton and Barto, Example 13.1. The second cell swaps the two actions, and all cells are aliased."""

    kind: Literal["short-corridor"]

    def build_world(self) -> World:
        rules = [([0, 1, 2], 0, [0, 2, 1], 1, -1.0), ([0, 1, 2], 1, [1, 0, 3], 1, -1.0)]
        graph: Any = self._build_from_rules(
            ["start", "switched", "last", "goal"], ["left", "right"], 0, rules
        )
        return replace(graph.mdp, layout=GridLayout((1, 4), np.arange(4), ((0, -1), (0, 1))), aliased=True)


class Maze(ParametricMDP):
    kind: Literal["maze"]
    rows: int = Field(ge=1, le=MAX_SIDE)
    columns: int = Field(ge=1, le=MAX_SIDE)
    seed: int = Field(0, ge=0)
    slip: float | None = Field(None, ge=0, le=1)

    def build_world(self) -> World:
        return self._apply_overrides(generate_maze(self.rows, self.columns, self.seed))

    def _apply_overrides(self, grid: Any) -> World:
        overrides = self.get_metadata() | {"slip": self.slip}
        return replace(grid, **{key: value for key, value in overrides.items() if value is not None})


class RandomFrozenLake(Maze):
    kind: Literal["lake"]  # type: ignore[assignment]
    holes: float = Field(0.2, ge=0, le=1)

    def build_world(self) -> World:
        return self._apply_overrides(generate_lake(self.rows, self.columns, self.seed, self.holes))


def _compute_complement(probability: float) -> float:
    """Return 1 - probability without rounding noise: 0.3, not 0.30000000000000004."""
    return round(1 - probability, 15)
