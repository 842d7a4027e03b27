"""SARSA (Rummery and Niranjan, 1994): the TD target bootstraps from the next action that the agent takes."""

from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    apply_td_update,
    select_action,
)
from rlgui.algorithms.tabular.settings import OnPolicySettings


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    next_pair, next_value = NO_PAIR, 0.0
    if not transition.terminated:
        next_pair = select_action(parameters, agent, transition.next_state, transition.step + 1)
        next_value = agent.tables[0, next_pair]
    apply_td_update(parameters, agent, transition, next_value, 0, transition.pair)
    return next_pair


class Sarsa(TabularAlgorithm, update_values=update_values):
    settings_class = OnPolicySettings
    next_value_names = ("Q(s′, a′)",)
