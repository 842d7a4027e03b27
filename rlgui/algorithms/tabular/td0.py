"""TD(0) (Sutton, 1988): prediction of a fixed policy's state values, bootstrapping from V(s′)."""

from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import (
    NO_PAIR,
    TabularState,
    TDParameters,
    Transition,
    apply_td_update,
)
from rlgui.algorithms.tabular.settings import PredictionSettings
from rlgui.mdp.sampling import sample_uniform


@kernel
def select_action(parameters: TDParameters, agent: TabularState, state: int, step: int) -> int:
    """Sample from the evaluated policy, which is uniform over the valid actions under an action mask."""
    remainder, selected_pair = sample_uniform(agent.rng_state), agent.pair_offsets[state]
    if len(agent.valid_pairs):
        return agent.valid_pairs[int(remainder * len(agent.valid_pairs))]
    # Unlike `sample_category`, this skips a last action of probability 0 even if the sum rounds below 1.
    for pair in range(agent.pair_offsets[state], agent.pair_offsets[state + 1]):
        selected_pair = pair if remainder >= 0 and agent.policy_probabilities[pair] > 0 else selected_pair
        remainder -= agent.policy_probabilities[pair]
    return selected_pair


@kernel
def update_values(parameters: TDParameters, agent: TabularState, transition: Transition) -> int:
    next_value = 0.0 if transition.terminated else agent.tables[0, transition.next_state]
    apply_td_update(parameters, agent, transition, next_value, 0, transition.state)
    return NO_PAIR


class TD0(TabularAlgorithm, select_action=select_action, update_values=update_values):
    settings_class = PredictionSettings
    is_prediction = True
    next_value_names = ("V(s′)",)
    table_names = ("V",)
