"""ε-greedy: a uniformly random arm with probability ε, and otherwise the arm with the highest estimate."""

from typing import Any

import numpy as np
from pydantic import Field

from rlgui.algorithms.bandits.base import BanditStrategy, InitialValueSettings
from rlgui.algorithms.bandits.hooks import RunState, find_leader, update_estimate, update_leader_cache
from rlgui.algorithms.common.exploration import select_epsilon_greedy
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import evaluate_schedule_array, pack_schedule
from rlgui.algorithms.settings import LinearSchedule, UnitSchedule
from rlgui.mdp.splitmix64 import RngState, sample_uniform
from rlgui.worlds.bandit.world import Bandit


class EpsilonGreedySettings(InitialValueSettings):
    live = frozenset({"budget", "epsilon", "learning_rate"})

    epsilon: UnitSchedule = Field(
        LinearSchedule(0.1, 0.1),
        title="Exploration rate ε",
        description="The probability of pulling a uniformly random arm; a number or a schedule.",
    )

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        if bandit.is_nonstationary:
            return {"learning_rate": 0.1}
        return {"epsilon": LinearSchedule(0.5, 0.01, max(1, bandit.max_episode_steps // 4)).to_json()}


@kernel
def select_action(
    learning_rate: float, run: RunState, pull_count: int, epsilon: float, rng_state: RngState
) -> tuple[int, RngState]:
    # The same result as `select_epsilon_greedy`, usually without a search.
    sample, next_rng_state = sample_uniform(rng_state)
    leader = find_leader(run, 0.0) if sample >= epsilon else -1
    return (
        (leader, next_rng_state) if leader >= 0 else select_epsilon_greedy(run.estimates, epsilon, rng_state)
    )


@kernel
def update_values(learning_rate: float, run: RunState, arm: int, reward: float) -> None:
    update_estimate(run, arm, reward, learning_rate, False)
    update_leader_cache(run, arm)


class EpsilonGreedy(
    BanditStrategy[EpsilonGreedySettings], select_action=select_action, update_values=update_values
):
    settings_class = EpsilonGreedySettings

    def get_parameters(self) -> float:
        return self.settings.learning_rate

    def compute_exploration(self, pull_counts: np.ndarray) -> np.ndarray:
        return evaluate_schedule_array(pack_schedule(self.settings.epsilon), pull_counts)
