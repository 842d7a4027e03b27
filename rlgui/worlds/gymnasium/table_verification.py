"""Deciding whether an environment follows the table `P` that it publishes."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from rlgui.errors import RunError
from rlgui.worlds.env_adapter import EnvAdapter
from rlgui.worlds.gymnasium.transition_table import TransitionTable
from rlgui.worlds.wrapper_stack import (
    has_advisory_masks,
    has_gymnasium_dynamics,
    has_transparent_wrappers,
    set_time_limit,
)

_MIN_STEPS, _MAX_STEPS, _STEPS_PER_PAIR = 5_000, 50_000, 50
_EPISODE_STEPS = 1_000
_RESET_COUNT = 200
_MAX_TRIALS = 100
"""How often a pair is retried in search of an outcome that has not occurred yet."""
_MAX_LOG_LIKELIHOOD_RATIO = 25
"""A correct probability exceeds this with probability below 2 exp(-25), by the Chernoff bound."""
_TERMINAL = -1
"""The next state of every terminal outcome: no value depends on the final observation."""

type Outcome = tuple[int, float, bool]


class UntrustedTableError(Exception):
    """The message says why the table cannot be used."""


def verify_table(reference_env: gym.Env, env_factory: Callable[[], gym.Env]) -> TransitionTable:
    base: Any = reference_env.unwrapped
    spaces = (base.observation_space, base.action_space)
    if not isinstance(base.P, Mapping):
        raise UntrustedTableError("P is not a dictionary.")
    if not all(isinstance(space, gym.spaces.Discrete) and space.start == 0 for space in spaces):
        raise UntrustedTableError("observation_space and action_space must be Discrete, starting at 0.")
    if not has_transparent_wrappers(reference_env):
        raise UntrustedTableError("a wrapper may change its rewards, actions or observations.")
    start = getattr(base, "initial_state_distrib", getattr(base, "isd", None))
    if start is None:
        raise UntrustedTableError("the attribute initial_state_distrib (or isd) is missing.")
    table = TransitionTable(base.P, np.asarray(start, np.float64))
    if isinstance(base, TaxiEnv) and base.fickle_passenger:
        raise UntrustedTableError("fickle_passenger changes the destination outside the table.")
    is_inherited = isinstance(base, CliffWalkingEnv | FrozenLakeEnv | TaxiEnv)
    with closing(env_factory()) as env:
        other: Any = env.unwrapped
        if not _is_same_table(base.P, other.P):
            raise UntrustedTableError("each instance of the environment has a different one.")
        is_advisory = has_advisory_masks(env)
        has_own_masks = not is_advisory and any(map(env.has_wrapper_attr, ("action_mask", "action_masks")))
        if has_gymnasium_dynamics(base) and not has_own_masks:
            return table  # Gymnasium's step samples from P
        set_time_limit(env, _EPISODE_STEPS)
        try:
            explorer = _TableExplorer(EnvAdapter(env, use_masks=not is_advisory), table)
            verified_table = explorer.verify()
        except RunError as error:
            raise UntrustedTableError(str(error)) from error
    # An override may contradict the inherited table anywhere, so every outcome must be observed.
    if is_inherited and not has_gymnasium_dynamics(base) and not explorer.has_full_coverage():
        raise UntrustedTableError("step or reset is overridden, and not every outcome could be observed.")
    return verified_table


def _is_same_table(first: Mapping, second: Mapping) -> bool:
    try:
        return bool(first == second)
    except ValueError:  # it holds arrays
        return repr(first) == repr(second)


class _TableExplorer:
    """Steps the environment towards outcomes not yet observed, and compares each result with P."""

    def __init__(self, env: EnvAdapter, table: TransitionTable) -> None:
        self._env, self._table, self._rng = env, table, np.random.default_rng(0)
        self._expected = _read_outcomes(table.transitions)
        self._absorbing_states = _merge_absorbing_states(self._expected)
        self._counts: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
        self._valid_actions: dict[int, list[int]] = {}
        self._starts: Counter[int] = Counter()
        self._seeds = count()
        self._route: dict[int, int] = {}

    def verify(self) -> TransitionTable:
        pair_count = sum(map(len, self._expected.values()))
        for _ in range(_RESET_COUNT):
            state = self._reset()
        episode_steps, step_count = 0, min(_MAX_STEPS, max(_MIN_STEPS, _STEPS_PER_PAIR * pair_count))
        for step in range(step_count):
            next_state, episode_steps = self._step(state), episode_steps + 1
            # Long episodes first, to expose dependence on time. Then restarts, to reach the remaining states.
            is_exhausted = step > step_count // 2 and self._route.get(state) == -1
            if next_state is None or episode_steps >= _EPISODE_STEPS or is_exhausted:
                next_state, episode_steps = self._reset(), 0
            state = next_state
        _compare_frequencies("reset", self._starts, dict(enumerate(self._table.start.tolist())))
        for (state, action), counts in self._counts.items():
            _compare_frequencies(f"action {action} in state {state}", counts, self._expected[state][action])
        return self._remove_masked_actions()

    def has_full_coverage(self) -> bool:
        """Whether `verify` observed every start state and every outcome reachable from one."""
        return len(self._starts) == np.count_nonzero(self._table.start) and all(
            len(self._counts.get((state, action), ())) == len(self._expected[state][action])
            for state, actions in self._valid_actions.items()
            for action in actions
        )

    def _reset(self) -> int:
        state = self._env.reset(seed=next(self._seeds))[0]
        if not (0 <= state < len(self._table.start) and self._table.start[state] > 0):
            raise UntrustedTableError(f"reset gave state {state}, which is not in the start distribution.")
        self._starts[state] += 1
        self._record_mask(state)
        return state

    def _record_mask(self, state: int) -> None:
        actions = list(self._expected.get(state, ()))
        if self._env.has_reported_mask:
            allowed = np.flatnonzero(self._env.action_mask).tolist()
            if missing := sorted(set(allowed) - set(actions)):
                raise UntrustedTableError(f"it lacks action {missing[0]}, which is valid in state {state}.")
            actions = allowed
        if self._valid_actions.setdefault(state, actions) != actions:
            raise UntrustedTableError(f"the action mask of state {state} changes between visits.")

    def _step(self, state: int) -> int | None:
        """Return the next state, or None if the episode has ended."""
        if not self._valid_actions[state]:
            return None
        action = self._select_action(state)
        next_state, reward, terminated, truncated, _ = self._env.step(action)
        if not terminated:
            self._record_mask(next_state)
        is_final = terminated or next_state in self._absorbing_states
        for outcome in self._expected[state][action]:
            is_same_reward = math.isclose(outcome[1], reward, rel_tol=1e-6, abs_tol=1e-9)
            if outcome[0] == (_TERMINAL if is_final else next_state) and is_same_reward:
                self._counts[state, action][outcome] += 1
                return None if terminated or truncated else next_state
        raise UntrustedTableError(
            f"action {action} in state {state} gave state {next_state}, reward {reward:g} and "
            f"terminated={terminated}, which P does not list."
        )

    def _select_action(self, state: int) -> int:
        actions = self._valid_actions[state]
        if untried := [action for action in actions if self._needs_more_samples(state, action)]:
            self._route = {}
            return untried[0]
        if state not in self._route:
            self._route |= self._find_route(state)
        action = self._route[state]
        return action if action in actions else actions[self._rng.integers(len(actions))]

    def _needs_more_samples(self, state: int, action: int) -> bool:
        counts = self._counts.get((state, action))
        return not counts or (
            len(counts) < len(self._expected[state][action]) and counts.total() < _MAX_TRIALS
        )

    def _find_route(self, origin: int) -> dict[int, int]:
        """Return the actions on a shortest path to a pair to try, or else -1 for each state searched."""
        parents: dict[int, tuple[int, int] | None] = {origin: None}
        queue = deque([origin])
        while queue:
            state = queue.popleft()
            actions = self._valid_actions.get(state, self._expected.get(state, ()))
            if any(self._needs_more_samples(state, action) for action in actions):
                route = {}
                while (parent := parents[state]) is not None:
                    state, route[parent[0]] = parent
                return route
            for action in actions:
                for next_state, _, terminated in self._expected[state][action]:
                    if not terminated and next_state not in parents:
                        parents[next_state] = state, action
                        queue.append(next_state)
        return dict.fromkeys(parents, -1)

    def _remove_masked_actions(self) -> TransitionTable:
        valid, expected = self._valid_actions, self._expected
        if all(actions == list(expected.get(state, ())) for state, actions in valid.items()):
            return self._table
        reachable = set(np.flatnonzero(self._table.start).tolist()) | {
            next_state
            for state, actions in valid.items()
            for action in actions
            for next_state, _, terminated in expected[state][action]
            if not terminated
        }
        if unseen := sorted(reachable - valid.keys()):
            raise UntrustedTableError(
                f"it lists masked actions, and the mask of state {unseen[0]} could not be observed. "
                "Leave masked actions out of P."
            )
        transitions = {
            state: {
                a: outcomes
                for a, outcomes in (actions or {}).items()
                if state not in valid or a in valid[state]
            }
            for state, actions in self._table.transitions.items()
        }
        return self._table._replace(transitions=transitions)


def _read_outcomes(transitions: Mapping) -> dict[int, dict[int, dict[Outcome, float]]]:
    """Return each pair's possible outcomes with their probabilities, summed over duplicates."""
    expected: dict[int, dict[int, dict[Outcome, float]]] = {}
    try:
        for state, actions in transitions.items():
            row = expected[int(state)] = {}
            for action in sorted(actions or ()):
                outcomes = row[int(action)] = defaultdict(float)
                for probability, next_state, reward, *terminated in actions[action]:
                    if probability > 0:
                        is_final = any(terminated) or not transitions.get(int(next_state))
                        outcome = _TERMINAL if is_final else int(next_state), float(reward), is_final
                        outcomes[outcome] += float(probability)
    except (TypeError, ValueError, IndexError) as error:
        raise UntrustedTableError(
            "P[state][action] must be a list of (probability, next state, reward, terminated)."
        ) from error
    return expected


def _merge_absorbing_states(expected: dict[int, dict[int, dict[Outcome, float]]]) -> set[int]:
    """Make outcomes terminal that enter a state whose actions only terminate or loop, with reward 0.

    Returns those states. Terminating on entry, later or never gives the same values.
    """
    states = {
        state
        for state, row in expected.items()
        if row and all(x.keys() <= {(_TERMINAL, 0.0, True), (state, 0.0, False)} for x in row.values())
    }
    for outcomes in (outcomes for row in expected.values() for outcomes in row.values()):
        for outcome in [outcome for outcome in outcomes if outcome[0] in states]:
            outcomes[_TERMINAL, outcome[1], True] += outcomes.pop(outcome)
    return states


def _compare_frequencies(label: str, counts: Counter, probabilities: Mapping[Any, float]) -> None:
    total, scale = counts.total(), sum(probabilities.values())
    for outcome, weight in probabilities.items():
        probability, frequency = weight / scale, counts[outcome] / total
        divergence = sum(
            observed * math.log(observed / max(stated, 1e-300))
            for observed, stated in ((frequency, probability), (1 - frequency, 1 - probability))
            if observed > 0
        )
        if total * divergence > _MAX_LOG_LIKELIHOOD_RATIO:
            raise UntrustedTableError(
                f"{label} gave {outcome} in {counts[outcome]} of {total} trials, "
                f"but its stated probability is {probability:.3g}."
            )
