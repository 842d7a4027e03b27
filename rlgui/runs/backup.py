"""One state's Bellman backup, written out with the numbers of a snapshot."""

import math
from dataclasses import dataclass

import numpy as np

from rlgui.algorithms.snapshot import Snapshot
from rlgui.mdp.sparse_mdp import SparseMDP

MAX_ACTIONS, MAX_OUTCOMES = 12, 8


@dataclass(frozen=True)
class Outcome:
    probability: float
    reward: float
    next_state: str
    next_value: float
    """0 if the outcome ends the episode."""
    terminated: bool

    def to_text(self, discount: float) -> str:
        bootstrap = f"{_format_number(discount)} × {_format_operand(self.next_value)}"
        target = f"{self.next_state} (terminal)" if self.terminated else self.next_state
        return (
            f"{_format_number(self.probability)} × ({_format_number(self.reward)} + {bootstrap})  → {target}"
        )


@dataclass(frozen=True)
class ActionBackup:
    name: str
    outcomes: tuple[Outcome, ...]
    """The most probable ones, at most `MAX_OUTCOMES`."""
    omitted_outcome_count: int
    remainder: float
    """The omitted outcomes' contribution to `q_value`."""
    q_value: float
    weight: float | None
    """Its probability under the policy that is being evaluated, if there is one."""
    is_greedy: bool

    def to_text(self, discount: float) -> str:
        terms = [outcome.to_text(discount) for outcome in self.outcomes]
        if self.omitted_outcome_count:
            terms.append(
                f"{_format_operand(self.remainder)} from {self.omitted_outcome_count:,} more outcomes"
            )
        title = f"Q({self.name}) = {_format_number(self.q_value)}" + ("  (best)" if self.is_greedy else "")
        return f"{title}\n  = " + "\n  + ".join(terms)


@dataclass(frozen=True)
class BellmanBackup:
    state: str
    discount: float
    actions: tuple[ActionBackup, ...]
    """The best or most probable ones, at most `MAX_ACTIONS`; none in a terminal state."""
    omitted_action_count: int
    value: float
    """The backup's result: max Q(s, a), or its expectation under the policy."""
    current_value: float
    """The snapshot's V(s). The two agree once the values have converged."""

    def format_equation(self) -> str:
        """Return the equation from the Q-values to V(s)."""
        if not self.actions:
            return f"V({self.state}) = 0, since it is terminal"
        ellipsis = ["…"] if self.omitted_action_count else []
        if self.actions[0].weight is None:
            expression = "max({})".format(
                ", ".join([_format_number(each.q_value) for each in self.actions] + ellipsis)
            )
        else:
            terms = [
                f"{_format_number(a.weight)} × {_format_operand(a.q_value)}" for a in self.actions if a.weight
            ]
            expression = " + ".join(terms + (ellipsis if len(terms) == len(self.actions) else []))
        return f"V({self.state}) = {expression} = {_format_number(self.value)}"

    def text(self) -> str:
        parts = [self.format_equation(), *(action.to_text(self.discount) for action in self.actions)]
        if self.omitted_action_count:
            parts.append(f"… and {self.omitted_action_count:,} more actions")
        if _format_number(self.current_value) != _format_number(self.value):
            parts[0] += f"\nThe current value is {_format_number(self.current_value)}."
        return "\n\n".join(parts)


def explain_backup(snapshot: Snapshot, state: int, discount: float) -> BellmanBackup:
    """Return the backup that the next synchronous sweep would apply to a state. `text()` formats it.

    Args:
        snapshot: From `Run.snapshot` in a finite world.
        state: The state index.
        discount: The discount factor γ.
    """
    mdp, values = snapshot.mdp, snapshot.values
    assert mdp is not None and values is not None
    pairs = np.arange(mdp.pair_offsets[state], mdp.pair_offsets[state + 1])
    if not len(pairs):
        return BellmanBackup(mdp.state_names[state], discount, (), 0, 0.0, 0.0)
    weights = None if snapshot.policy_probabilities is None else snapshot.policy_probabilities[pairs]
    with np.errstate(invalid="ignore"):
        q_values = np.array(
            [_compute_terms(mdp, _get_outcome_indices(mdp, pair), values, discount).sum() for pair in pairs]
        )
        # +∞ is the maximum even beside an undefined (NaN) Q-value; no finite value is.
        highest = np.inf if np.isposinf(q_values).any() else q_values.max()
        value = highest if weights is None else weights[weights > 0] @ q_values[weights > 0]
    is_greedy = _compute_greedy_mask(snapshot, pairs, q_values, highest)
    ranked = np.lexsort((-q_values, ~is_greedy, np.zeros(len(pairs)) if weights is None else -weights))
    actions = tuple(
        ActionBackup(
            mdp.action_names[mdp.pair_action[pairs[index]]],
            *_select_outcomes(mdp, pairs[index], values, discount),
            float(q_values[index]),
            None if weights is None else float(weights[index]),
            bool(is_greedy[index]),
        )
        for index in np.sort(ranked[:MAX_ACTIONS])
    )
    omitted = len(pairs) - len(actions)
    return BellmanBackup(
        mdp.state_names[state], discount, actions, omitted, float(value), float(values[state])
    )


def _compute_greedy_mask(
    snapshot: Snapshot, pairs: np.ndarray, q_values: np.ndarray, highest: float
) -> np.ndarray:
    """Use the snapshot's mask, which has exact ties, unless its Q-values differ from `q_values`."""
    is_greedy, snapshot_q_values = snapshot.greedy_mask, snapshot.q_values
    if (
        is_greedy is not None
        and snapshot_q_values is not None
        and np.allclose(snapshot_q_values[pairs], q_values, equal_nan=True)
    ):
        return is_greedy[pairs]
    return np.isclose(q_values, highest, rtol=1e-12, atol=0) & np.isfinite(q_values)


def _get_outcome_indices(mdp: SparseMDP, pair: int) -> np.ndarray:
    return np.arange(mdp.outcome_offsets[pair], mdp.outcome_offsets[pair + 1])


def _get_next_values(mdp: SparseMDP, outcomes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(mdp.terminated[outcomes], 0.0, values[mdp.next_state[outcomes]])


def _compute_terms(mdp: SparseMDP, outcomes: np.ndarray, values: np.ndarray, discount: float) -> np.ndarray:
    return mdp.probability[outcomes] * (
        mdp.reward[outcomes] + discount * _get_next_values(mdp, outcomes, values)
    )


def _select_outcomes(
    mdp: SparseMDP, pair: int, values: np.ndarray, discount: float
) -> tuple[tuple[Outcome, ...], int, float]:
    """Return the most probable outcomes, the number of omitted ones, and their contribution to Q."""
    outcomes = _get_outcome_indices(mdp, pair)
    selected, omitted = np.split(
        outcomes[np.argsort(-mdp.probability[outcomes], kind="stable")], [MAX_OUTCOMES]
    )
    names = [mdp.state_names[state] for state in mdp.next_state[selected].tolist()]
    probabilities, rewards = mdp.probability[selected].tolist(), mdp.reward[selected].tolist()
    selected_outcomes = map(
        Outcome,
        probabilities,
        rewards,
        names,
        _get_next_values(mdp, selected, values).tolist(),
        mdp.terminated[selected].tolist(),
        strict=True,
    )
    with np.errstate(invalid="ignore"):
        return (
            tuple(selected_outcomes),
            len(omitted),
            float(_compute_terms(mdp, omitted, values, discount).sum()),
        )


def _format_number(number: float) -> str:
    return "undefined" if math.isnan(number) else f"{number + 0:.6g}".replace("inf", "∞").replace("-", "−")


def _format_operand(number: float) -> str:
    return f"({_format_number(number)})" if number < 0 else _format_number(number)
