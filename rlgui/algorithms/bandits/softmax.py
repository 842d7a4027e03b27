"""Softmax (Boltzmann) exploration: each arm in proportion to exp(Q(a) / τ)."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rlgui.algorithms.bandits.base import BanditStrategy, InitialValueSettings, estimate_reward_std
from rlgui.algorithms.bandits.hooks import RunState, select_least_pulled, update_estimate
from rlgui.algorithms.common.exploration import select_softmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import evaluate_schedule_array, pack_schedule
from rlgui.algorithms.settings import LinearSchedule, NonNegativeSchedule
from rlgui.mdp.splitmix64 import RngState, sample_uniform
from rlgui.worlds.bandit.world import Bandit


class SoftmaxSettings(InitialValueSettings):
    live = frozenset({"budget", "temperature", "learning_rate"})

    temperature: NonNegativeSchedule = Field(
        LinearSchedule(0.1, 0.1),
        title="Temperature τ",
        description="The softmax temperature, in units of reward; a number or a schedule. "
        "A high value is nearly uniform, and 0 is greedy.",
    )
    try_all_first: bool = Field(
        False,
        title="Pull each arm first",
        description="Start with one pull of each arm, whose reward replaces the initial estimate. "
        "Otherwise a large first reward can stop exploration.",
    )

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        std, pull_count = estimate_reward_std(bandit), bandit.max_episode_steps
        if bandit.is_nonstationary:
            return {"try_all_first": True, "learning_rate": 0.1, "temperature": std / 4}
        # τ ends near the standard error of an estimate, below which a difference is noise.
        temperature = LinearSchedule(
            std, float(f"{std / math.sqrt(pull_count):.1g}"), max(1, pull_count // 8)
        )
        return {"try_all_first": True, "temperature": temperature.to_json()}


class SoftmaxParameters(NamedTuple):
    learning_rate: float
    try_all_first: bool


@kernel
def select_action(
    parameters: SoftmaxParameters, run: RunState, pull_count: int, temperature: float, rng_state: RngState
) -> tuple[int, RngState]:
    if parameters.try_all_first and pull_count < len(run.counts):
        return select_least_pulled(parameters, run, pull_count, temperature, rng_state)
    if temperature == 0:  # every softmax pull consumes one uniform sample
        _, rng_state = sample_uniform(rng_state)
    return select_softmax(run.estimates, temperature, run.scratch, rng_state)


@kernel
def update_values(parameters: SoftmaxParameters, run: RunState, arm: int, reward: float) -> None:
    update_estimate(run, arm, reward, parameters.learning_rate, parameters.try_all_first)


class Softmax(BanditStrategy[SoftmaxSettings], select_action=select_action, update_values=update_values):
    settings_class = SoftmaxSettings

    def get_parameters(self) -> SoftmaxParameters:
        return SoftmaxParameters(self.settings.learning_rate, self.settings.try_all_first)

    def compute_exploration(self, pull_counts: np.ndarray) -> np.ndarray:
        return evaluate_schedule_array(pack_schedule(self.settings.temperature), pull_counts)
