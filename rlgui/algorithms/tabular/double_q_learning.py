"""Double Q-learning (van Hasselt, 2010): one table selects the next action, and the other evaluates it."""

import numpy as np

from rlgui.algorithms.common.exploration import select_argmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    apply_td_update,
    get_action_values,
    get_pair,
    select_exploratory_index,
)
from rlgui.mdp.sampling import sample_uniform


@kernel
def select_action(parameters: TDParameters, agent: TabularState, state: int, step: int) -> int:
    """Explore on the mean of the two tables."""
    sums = agent.scratch[-1][: len(get_action_values(agent, 0, state))]
    for index in range(len(sums)):
        pair = np.uint64(get_pair(agent, state, index))  # an unsigned index needs no wraparound check
        sums[index] = agent.tables[0, pair] + agent.tables[1, pair]
    return get_pair(agent, state, select_exploratory_index(parameters, agent, sums, step, 2))


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    table, next_value = int(sample_uniform(agent.rng_state) < 0.5), 0.0
    if not transition.terminated:
        values = get_action_values(agent, table, transition.next_state)
        index, agent.rng_state[0] = select_argmax(values, agent.rng_state[0])
        next_value = agent.tables[1 - table, get_pair(agent, transition.next_state, index)]
    apply_td_update(parameters, agent, transition, next_value, table, transition.pair)
    return NO_PAIR


class DoubleQLearning(TabularAlgorithm, select_action=select_action, update_values=update_values):
    next_value_names = ("Q₂(s′, argmax Q₁(s′, ·))", "Q₁(s′, argmax Q₂(s′, ·))")
    table_names = ("Q₁", "Q₂")
