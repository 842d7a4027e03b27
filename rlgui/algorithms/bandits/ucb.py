"""UCB (Auer, Cesa-Bianchi and Fischer, 2002): each arm once, then the highest Q(a) + c √(ln t / N(a))."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from rlgui.algorithms.bandits import hooks
from rlgui.algorithms.bandits.arm_statistics import ArmStatistics
from rlgui.algorithms.bandits.base import BanditStrategy, LearningRateSettings, estimate_reward_std
from rlgui.algorithms.bandits.hooks import (
    RunState,
    find_leader,
    select_least_pulled,
    update_estimate,
    update_leader_cache,
)
from rlgui.algorithms.common.exploration import select_argmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.mdp.splitmix64 import RngState
from rlgui.worlds.bandit.world import MAX_MAGNITUDE, Bandit


class UCBSettings(LearningRateSettings):
    live = frozenset({"budget", "confidence", "learning_rate"})

    confidence: float = Field(
        2.0,
        ge=0,
        le=MAX_MAGNITUDE,
        title="Confidence coefficient c",
        description="The weight c of the exploration bonus in the upper confidence bound Q + c √(ln t / N).",
    )

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        return {
            "confidence": estimate_reward_std(bandit),
            "learning_rate": 0.1 if bandit.is_nonstationary else 0.0,
        }


@kernel
def begin_run(learning_rate: float, run: RunState) -> None:
    hooks.begin_run(learning_rate, run)
    for arm in range(len(run.counts)):
        run.bonus_scales[arm] = 1 / math.sqrt(run.counts[arm])


@kernel
def select_action(
    learning_rate: float, run: RunState, pull_count: int, bonus: float, rng_state: RngState
) -> tuple[int, RngState]:
    """`bonus` is c √(ln t)."""
    if pull_count < len(run.counts):
        return select_least_pulled(learning_rate, run, pull_count, bonus, rng_state)
    leader = find_leader(run, bonus)
    if leader >= 0:
        return leader, rng_state
    for arm in range(len(run.counts)):
        run.scratch[arm] = run.estimates[arm] + bonus * run.bonus_scales[arm]
    return select_argmax(run.scratch, rng_state)


@kernel
def update_values(learning_rate: float, run: RunState, arm: int, reward: float) -> None:
    run.bonus_scales[arm] = 1 / math.sqrt(run.counts[arm])
    update_estimate(run, arm, reward, learning_rate, True)
    update_leader_cache(run, arm)


class UCB(
    BanditStrategy[UCBSettings], begin_run=begin_run, select_action=select_action, update_values=update_values
):
    settings_class = UCBSettings

    def get_parameters(self) -> float:
        return self.settings.learning_rate

    def compute_exploration(self, pull_counts: np.ndarray) -> np.ndarray:
        return self.settings.confidence * np.sqrt(np.log(pull_counts + 1.0))

    def get_arm_statistics(self) -> ArmStatistics:
        arms = super().get_arm_statistics()
        bonus = self.compute_exploration(np.array([self.steps])) / np.sqrt(
            np.where(arms.counts, arms.counts, np.nan)
        )
        return replace(arms, low=arms.estimates, high=arms.estimates + bonus, interval_name="upper bound")
