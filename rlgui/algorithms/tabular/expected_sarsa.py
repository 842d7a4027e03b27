"""Expected SARSA (van Seijen et al., 2009): the TD target bootstraps from Σ π(a | s′) Q(s′, a)."""

import numpy as np

from rlgui.algorithms.common.exploration import find_max
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import evaluate_schedule
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    apply_td_update,
    get_action_values,
)
from rlgui.algorithms.tabular.settings import OnPolicySettings


@kernel
def compute_expected_value(parameters: TDParameters, agent: TabularState, state: int, step: int) -> float:
    """Return the mean action value of `state` under the ε-greedy or softmax policy of `step`."""
    values = get_action_values(agent, 0, state)
    exploration, max_value = evaluate_schedule(parameters.exploration, step), find_max(values)
    is_softmax, total_weight, total = parameters.uses_softmax and exploration > 0, 0.0, 0.0
    for index in range(len(values)):
        weight = np.exp((values[index] - max_value) / exploration) if is_softmax else 1.0
        total_weight, total = total_weight + weight, total + weight * values[index]
    return (
        total / total_weight
        if is_softmax
        else (1 - exploration) * max_value + exploration * total / len(values)
    )


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    next_value = (
        0.0
        if transition.terminated
        else compute_expected_value(parameters, agent, transition.next_state, transition.step + 1)
    )
    apply_td_update(parameters, agent, transition, next_value, 0, transition.pair)
    return NO_PAIR


class ExpectedSarsa(TabularAlgorithm, update_values=update_values):
    settings_class = OnPolicySettings
    next_value_names = ("Σ π(a | s′) Q(s′, a)",)
