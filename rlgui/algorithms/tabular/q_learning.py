"""Q-learning (Watkins, 1989): the TD target bootstraps from max Q(s′, ·)."""

from rlgui.algorithms.common.exploration import find_max
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    apply_td_update,
    get_action_values,
)


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    next_value = (
        0.0 if transition.terminated else find_max(get_action_values(agent, 0, transition.next_state))
    )
    apply_td_update(parameters, agent, transition, next_value, 0, transition.pair)
    return NO_PAIR


class QLearning(TabularAlgorithm, update_values=update_values):
    next_value_names = ("max Q(s′, ·)",)
