"""Construction of a `SparseMDP` from a list of transitions, which every input format goes through."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.rounding import MAX_SUM_ERROR, find_invalid_sums, is_distribution
from rlgui.mdp.sparse_mdp import MAX_TRANSITIONS, SparseMDP
from rlgui.mdp.state_names import normalize_name
from rlgui.system_resources import check_memory

_PEAK_BYTES_PER_TRANSITION = 100
_INTEGER = re.compile(r"-?\d{1,100}")


@dataclass(frozen=True, eq=False)
class Transitions:
    """One entry per outcome, in any order. Repeats are separate outcomes, and each keeps its reward."""

    state_names: Sequence[str]
    action_names: Sequence[str]
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    reward_std: np.ndarray | None = None
    lines: np.ndarray | None = None
    """Each entry's line number in its source file, for error messages."""

    def select_entries(self, mask: np.ndarray) -> Transitions:
        columns = ("state", "action", "next_state", "probability", "reward", "terminated")
        return replace(self, **{column: getattr(self, column)[mask] for column in columns})

    def describe_entry(self, entry: int) -> str:
        state, action = self.state_names[self.state[entry]], self.action_names[self.action[entry]]
        prefix = "" if self.lines is None else f"Line {self.lines[entry]}: "
        return f"{prefix}State {state!r}, action {action!r}"


def check_transition_count(transition_count: int) -> None:
    """Refuse a world that exceeds `MAX_TRANSITIONS` or free memory. Call this before allocating it."""
    if transition_count > MAX_TRANSITIONS:
        raise InputError(
            f"A world holds up to {MAX_TRANSITIONS:,} transitions; this one has {transition_count:,}."
        )
    check_memory("This world", transition_count * _PEAK_BYTES_PER_TRANSITION, "Use a smaller one.")


def check_transition_shape(shape: tuple[int, ...]) -> None:
    """Refuse a shape of P other than actions × states × states, and suggest the transposition."""
    if len(shape) == 3 and shape[1] == shape[2]:
        return
    advice = ""
    if len(shape) == 3 and shape[0] in shape[1:]:
        layout, axes = ("s, a, s'", "1, 0, 2") if shape[0] == shape[2] else ("s, s', a", "2, 0, 1")
        advice = (
            f" It looks like P[{layout}]: pass np.transpose(P, ({axes})), and likewise R if it has 3 axes."
        )
    raise InputError(f"P has shape {shape}. It must be actions × states × states.{advice}")


def order_names(names: Iterable[str]) -> list[str]:
    """Return the distinct names: in numeric order if all are integers, otherwise by first appearance."""
    distinct = list(dict.fromkeys(names))
    return sorted(distinct, key=int) if all(map(_INTEGER.fullmatch, distinct)) else distinct


def build_sparse_mdp(transitions: Transitions, start: np.ndarray) -> SparseMDP:
    """Validate `transitions` and group them by state and action. A state without any is terminal."""
    _check_entries(transitions)
    pair_key = transitions.state.astype(np.int64) * len(transitions.action_names) + transitions.action
    order = np.argsort(pair_key, kind="stable")
    pair_starts = np.flatnonzero(np.diff(pair_key[order], prepend=-1))
    totals = np.add.reduceat(transitions.probability[order], pair_starts)
    if abs(totals - 1).max() >= 1e-9:  # spares large exact tables the temporary arrays
        _check_sums(transitions, order, pair_starts, totals)

    first_entries, is_possible = order[pair_starts], transitions.probability[order] > 0
    outcome_counts, retained = np.add.reduceat(is_possible, pair_starts, dtype=np.int64), order[is_possible]
    action_counts = np.bincount(transitions.state[first_entries], minlength=len(transitions.state_names))
    next_state = transitions.next_state[retained].astype(np.int32)
    reward_std = transitions.reward_std
    return SparseMDP(
        state_names=transitions.state_names,
        action_names=transitions.action_names,
        start=_normalize_start(start, action_counts == 0, transitions.state_names),
        pair_offsets=np.append(0, action_counts.cumsum(dtype=np.int64)),
        pair_action=transitions.action[first_entries].astype(np.int32),
        outcome_offsets=np.append(0, outcome_counts.cumsum()),
        next_state=next_state,
        probability=transitions.probability[retained] / np.repeat(totals, outcome_counts),
        reward=transitions.reward[retained].astype(np.float64),
        reward_std=reward_std[retained] if reward_std is not None and reward_std.any() else np.empty(0),
        terminated=transitions.terminated[retained] | (action_counts == 0)[next_state],
    )


def find_misspelled_state(transitions: Transitions, declared: Container[str] = ()) -> tuple[int, str] | None:
    """Find a next state that has no actions, is not `declared`, and resembles a state with actions.

    A state without actions is terminal, so a misspelled next state would end the episode. Return the entry
    index and the similar name, or None.
    """
    names, has_actions = (
        transitions.state_names,
        np.bincount(transitions.state, minlength=len(transitions.state_names)) > 0,
    )
    entries = np.flatnonzero(~has_actions[transitions.next_state] & ~transitions.terminated)
    if not len(entries):
        return None
    name_of_spelling = {
        normalize_name(names[state]): names[state] for state in np.flatnonzero(has_actions).tolist()
    }
    for state, index in zip(*np.unique(transitions.next_state[entries], return_index=True), strict=True):
        if names[state] not in declared and (similar := name_of_spelling.get(normalize_name(names[state]))):
            return int(entries[index]), similar
    return None


def _check_sums(transitions: Transitions, order: np.ndarray, offsets: np.ndarray, totals: np.ndarray) -> None:
    pairs = np.repeat(np.arange(len(offsets), dtype=np.int32), np.diff(offsets, append=len(order)))
    for pair in find_invalid_sums(transitions.probability[order], pairs, totals)[:1]:
        location = transitions.describe_entry(order[offsets[pair]])
        raise InputError(f"{location}: the probabilities add up to {totals[pair]:.7g}, not 1.")


def _check_entries(transitions: Transitions) -> None:
    if not len(transitions.state):
        raise InputError("The world has no transitions.")
    check_transition_count(len(transitions.state))
    probability, next_state = transitions.probability, transitions.next_state
    rules = [
        (
            probability,
            (probability >= 0) & (probability <= 1 + MAX_SUM_ERROR),
            "a probability must be from 0 to 1",
        ),
        (
            transitions.reward,
            np.isfinite(transitions.reward) | (probability == 0),
            "a reward must be a finite number",
        ),
        (
            next_state,
            (next_state >= 0) & (next_state < len(transitions.state_names)),
            "the next state must be a state",
        ),
    ]
    if transitions.reward_std is not None:
        rules.append((transitions.reward_std, transitions.reward_std >= 0, "reward_std must be 0 or more"))
    for values, is_valid, rule in rules:
        if not is_valid.all():
            entry = int(is_valid.argmin())
            raise InputError(f"{transitions.describe_entry(entry)}: {rule}, not {values[entry]:g}.")


def _normalize_start(start: np.ndarray, terminal: np.ndarray, names: Sequence[str]) -> np.ndarray:
    if start.shape != terminal.shape or not is_distribution(start):
        raise InputError(f"start must give each of the {len(names):,} states a probability, adding up to 1.")
    if len(terminal_starts := np.flatnonzero(terminal & (start > 0))):
        raise InputError(f"State {names[terminal_starts[0]]!r} is a start state, but has no actions.")
    return start / start.sum()
