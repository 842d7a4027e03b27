"""The arguments of a tabular algorithm's compiled hooks, the default hooks, and kernels that hooks share.

A pair is the index of a state-action pair, as in `SparseMDP`. A hook may read the action values of the
agent's current state: `state` in `select_action`, and `transition.next_state` in `update_values`.
"""

from typing import Any, NamedTuple

import numpy as np

from rlgui.algorithms.common.exploration import select_epsilon_greedy, select_softmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import ZERO_SCHEDULE, PackedSchedule, evaluate_schedule
from rlgui.jit import jit

NO_PAIR = -1

UPDATE_DTYPE = np.dtype(
    [(name, "i8") for name in ("state", "pair", "next_state", "table", "terminated")]
    + [(name, "f8") for name in ("reward", "next_value", "old_value", "learning_rate", "new_value")]
)


class TDParameters(NamedTuple):
    """The hyperparameters. The defaults act greedily and do not learn."""

    discount: float = 1.0
    learning_rate: PackedSchedule = ZERO_SCHEDULE
    learning_rate_decay: float = 0.0
    """α is divided by 1 + this × the entry's update count."""
    learning_rate_origin: int = 0
    """The step at which the schedule of α starts: that of the last change of world or discount."""
    uses_softmax: bool = False
    exploration: PackedSchedule = ZERO_SCHEDULE
    """ε, or the temperature τ."""
    exploring_starts: PackedSchedule = ZERO_SCHEDULE
    """The probability that an episode starts from a uniformly random pair."""
    extra: tuple = ()
    """The result of the algorithm's `get_extra_parameters`."""


class TabularState(NamedTuple):
    """The agent's arrays, which the hooks modify in place."""

    pair_offsets: np.ndarray
    valid_pairs: np.ndarray
    """The current state's unmasked pairs; empty if the environment has no action masks."""
    policy_probabilities: np.ndarray
    """Per pair: the policy that a prediction method evaluates. Empty for control."""
    tables: np.ndarray
    """Tables × pairs, or for prediction tables × states."""
    updates: np.ndarray
    """The update count of each entry of `tables`."""
    visits: np.ndarray
    """The visit count of each state."""
    rng_state: np.ndarray
    last_update: np.ndarray
    """One record of `UPDATE_DTYPE`."""
    scratch: np.ndarray
    """(Tables + 1) × actions: a row per table for `get_action_values`, and one for action selection."""
    extra: Any = ()
    """The result of the algorithm's `create_extra_arrays`."""


class Transition(NamedTuple):
    state: int
    pair: int
    reward: float
    next_state: int
    terminated: bool
    """False at truncation, where the target still bootstraps from `next_state`."""
    step: int


@jit(inline="always")  # not a `kernel`, which cannot return an array
def get_action_values(agent: TabularState, table: int, state: int) -> np.ndarray:
    """Return Q(`state`, ·) of the valid actions. `get_pair` converts an index into it to a pair."""
    for index in range(len(agent.valid_pairs)):
        agent.scratch[table, index] = agent.tables[table, agent.valid_pairs[index]]
    if len(agent.valid_pairs):
        return agent.scratch[table][: len(agent.valid_pairs)]
    return agent.tables[table][agent.pair_offsets[state] : agent.pair_offsets[state + 1]]


@kernel
def get_pair(agent: TabularState, state: int, index: int) -> int:
    return agent.valid_pairs[index] if len(agent.valid_pairs) else agent.pair_offsets[state] + index


@kernel
def select_exploratory_index(
    parameters: TDParameters, agent: TabularState, values: np.ndarray, step: int, table_count: int
) -> int:
    """Select an index by ε-greedy or softmax. `values` are Q-values summed over `table_count` tables."""
    rng_state, exploration = agent.rng_state, evaluate_schedule(parameters.exploration, step)
    if parameters.uses_softmax:
        index, rng_state[0] = select_softmax(
            values, exploration * table_count, agent.scratch[-1], rng_state[0]
        )
    else:
        index, rng_state[0] = select_epsilon_greedy(values, exploration, rng_state[0])
    return index


@kernel
def apply_td_update(
    parameters: TDParameters,
    agent: TabularState,
    transition: Transition,
    next_value: float,
    table: int,
    entry: int,
) -> None:
    """Move `agent.tables[table, entry]` toward r + γ `next_value` (Sutton and Barto, 2018, chapter 6)."""
    learning_rate = evaluate_schedule(
        parameters.learning_rate, transition.step - parameters.learning_rate_origin
    )
    learning_rate /= 1 + parameters.learning_rate_decay * agent.updates[table, entry]
    old_value = agent.tables[table, entry]
    td_target = transition.reward + parameters.discount * next_value
    td_error = td_target - old_value
    new_value = agent.tables[table, entry] = old_value + learning_rate * td_error
    agent.updates[table, entry] += 1
    record = agent.last_update[0]
    record.state, record.pair, record.reward, record.next_state, record.terminated, _ = transition
    record.table, record.next_value, record.learning_rate = table, next_value, learning_rate
    record.old_value, record.new_value = old_value, new_value


@kernel
def select_action(parameters: TDParameters, agent: TabularState, state: int, step: int) -> int:
    """Hook: return the pair to take in the non-terminal `state`. By default, explore on the first table."""
    values = get_action_values(agent, 0, state)
    return get_pair(agent, state, select_exploratory_index(parameters, agent, values, step, 1))


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    """Hook: learn from `transition`. Return the next pair if the update selected it, else `NO_PAIR`."""
    return NO_PAIR


@kernel
def end_episode(parameters: TDParameters, agent: TabularState) -> None:
    """Hook: called when a trajectory ends, by termination, truncation, an exploring restart or an error."""
