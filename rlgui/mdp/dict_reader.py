"""Transitions from nested dictionaries. Keys that Python finds equal, such as 1 and 1.0, are one state."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.mdp.transitions import Transitions, find_misspelled_state, order_names

Row = tuple[str, str, str, float, float, bool]


class KeyNames:
    """Maps equal keys to one name: the text of the first of them."""

    def __init__(self) -> None:
        self.keys: dict[str, Any] = {}
        self._names: dict[Any, str] = {}

    def get_name(self, key: Any) -> str:
        try:
            return self._names[key]
        except KeyError, TypeError:
            if str(key) in self.keys:
                return str(key)
        builtin_key = _to_builtin(key)
        try:
            return self._names.get(builtin_key, str(builtin_key))
        except TypeError:
            return str(builtin_key)

    def add_key(self, key: Any) -> str:
        name = self.get_name(key)
        if name not in self.keys:
            self.keys[name] = key
            if (builtin_key := _to_builtin(key)).__hash__:
                self._names[builtin_key] = name
        return name

    def add_keys(self, description: str, members: Any) -> dict[str, Any]:
        if not isinstance(members, Mapping):
            raise InputError(f"{description} must be a dictionary, not {members!r:.60}.")
        named = {self.add_key(key): value for key, value in members.items()}
        if len(named) < len(members):
            raise InputError(f"{description} include two keys with the same text, such as 1 and '1'.")
        return named


def _to_builtin(key: Any) -> Any:
    """Convert NumPy values to Python values, and lists to tuples."""
    if isinstance(key, np.ndarray | np.generic):
        key = key.tolist()
    return tuple(map(_to_builtin, key)) if type(key) in (list, tuple) else key


class DictReader:
    """Reads {state: {action: outcomes}}, with outcomes as a list of tuples or {next state: probability}."""

    def __init__(self, table: Mapping, rewards: Mapping | Callable | None = None) -> None:
        self.states, self._actions = KeyNames(), KeyNames()
        self._table, self._rewards = self.states.add_keys("The states", table), rewards

    def read_transitions(self) -> Transitions:
        rows = list(self._iterate_rows())
        if not rows:
            raise InputError("The world has no transitions.")
        state, action, next_state, probability, reward, terminated = zip(*rows, strict=True)
        states, actions = order_names(self.states.keys), order_names(action)
        transitions = Transitions(
            states,
            actions,
            _find_indices(state, states),
            _find_indices(action, actions),
            _find_indices(next_state, states),
            np.array(probability),
            np.array(reward),
            np.array(terminated),
        )
        if misspelled := find_misspelled_state(transitions, declared=self._table):
            entry, similar = misspelled
            raise InputError(
                f"{transitions.describe_entry(entry)}: the next state {next_state[entry]!r} is not a key, "
                f"but {similar!r} is. Correct the spelling, or add it as a key without actions "
                "if it is terminal."
            )
        if self._rewards is None:
            return transitions
        return replace(transitions, reward=np.array(self._look_up_rewards(rows)))

    def _iterate_rows(self) -> Iterator[Row]:
        for state, actions in self._table.items():
            named = self._actions.add_keys(f"The actions of state {state!r}", actions or {})
            for action, outcomes in named.items():
                try:
                    parsed = self._parse_outcomes(outcomes)
                except TypeError, ValueError:
                    parsed = []
                if not parsed:
                    members = (
                        ", reward[, terminated])" if self._rewards is None else "), since rewards= is given,"
                    )
                    raise InputError(
                        f"State {state!r}, action {action!r}: expected a list of (probability, next state"
                        f"{members} or {{next state: probability}}, not {outcomes!r:.60}."
                    )
                yield from ((state, action, *outcome) for outcome in parsed)

    def _parse_outcomes(self, outcomes: Any) -> list[tuple[str, float, float, bool]]:
        if isinstance(outcomes, Mapping):
            outcomes = [(probability, next_state, 0) for next_state, probability in outcomes.items()]
        elif self._rewards is not None:
            outcomes = [(probability, next_state, 0) for probability, next_state in outcomes]
        return [self._parse_outcome(*outcome) for outcome in outcomes]

    def _parse_outcome(
        self, probability: Any, next_state: Any, reward: Any, terminated: Any = False
    ) -> tuple[str, float, float, bool]:
        if terminated not in (True, False):
            raise ValueError(terminated)
        return self.states.add_key(next_state), float(probability), float(reward), bool(terminated)

    def _look_up_rewards(self, rows: list[Row]) -> list[float]:
        if callable(function := self._rewards):
            states, actions = self.states.keys, self._actions.keys
            return [
                _parse_reward(function(states[row[0]], actions[row[1]], states[row[2]]), row[:3])
                for row in rows
            ]
        if not isinstance(self._rewards, Mapping):
            raise InputError(f"rewards must be a dictionary or a function, not {self._rewards!r:.60}.")
        rewards: dict[tuple[str, ...], float] = {}
        for path, reward in self._flatten_rewards(self._rewards, ()):
            if reward and not self._table.get(path[0]):
                raise InputError(
                    f"rewards: state {path[0]!r} has no actions, so its reward {reward:g} is never received. "
                    "Give it on the transitions into that state: {state: {action: {next state: reward}}}."
                )
            rewards[path] = reward
        for path in rewards:
            if path[:-1] in rewards or path[:-2] in rewards:
                raise InputError(f"rewards: {path} also has a reward for its state or its action.")
        return [rewards.get(row[:3], rewards.get(row[:2], rewards.get(row[:1], 0.0))) for row in rows]

    def _flatten_rewards(self, rewards: Mapping, prefix: tuple[str, ...]) -> Iterator[tuple[tuple, float]]:
        """Yield each reward with its path: a state, then optionally an action and a next state."""
        levels = [("state", self.states), ("action", self._actions), ("next state", self.states)]
        for key, value in rewards.items():
            remaining, path = levels[len(prefix) :], prefix
            is_path = bool(remaining and type(key) is tuple and key)
            is_path = is_path and remaining[0][1].get_name(key) not in remaining[0][1].keys
            parts = key if is_path else (key,)
            if len(parts) > len(remaining):
                raise InputError(f"rewards: {(*prefix, *parts)} is longer than (state, action, next state).")
            for part, (kind, names) in zip(parts, remaining, strict=False):
                if (name := names.get_name(part)) not in names.keys:
                    raise InputError(
                        f"rewards: {build_unknown_name_error(kind, name, list(names.keys)[:1000])}"
                    )
                path += (name,)
            if isinstance(value, Mapping):
                yield from self._flatten_rewards(value, path)
            else:
                yield path, _parse_reward(value, path)


def _parse_reward(value: Any, path: tuple) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputError(f"rewards: expected a number for {path}, got {value!r:.60}.") from None


def _find_indices(column: tuple[str, ...], names: list[str]) -> np.ndarray:
    indices = {name: index for index, name in enumerate(names)}
    return np.array([indices[name] for name in column], np.int32)
