"""An A/B test: pull equal groups, then commit to the best arm that significantly beats the control, arm 0."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from rlgui.algorithms.bandits.arm_statistics import Z_95, ArmStatistics
from rlgui.algorithms.bandits.base import BanditStrategy, StrategySettings
from rlgui.algorithms.bandits.hooks import RunState, select_least_pulled
from rlgui.algorithms.common.exploration import select_argmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.mdp.splitmix64 import RngState
from rlgui.worlds.bandit.world import MAX_PULLS, Bandit


class ABTestSettings(StrategySettings):
    group_size: int = Field(
        100,
        ge=1,
        le=MAX_PULLS,
        title="Group size n",
        description="The number of pulls of each arm before the significance test.",
    )
    significance: float = Field(
        0.05,
        ge=1e-9,
        lt=1,
        title="Significance level α",
        description="The level of the two-sided z-test, divided among the arms that are compared with the "
        "first arm (Bonferroni correction).",
    )
    power: float = Field(
        0.8,
        ge=0.5,
        lt=1,
        title="Power 1 − β",
        description="The probability of detecting the true difference, for which the reported "
        "needed_group_size is computed. It does not affect the pulls.",
    )

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        test_fraction = 0.4 if bandit.bernoulli else 0.2  # a binary reward carries less information
        return {"group_size": max(1, int(test_fraction * bandit.max_episode_steps / len(bandit.arms)))}

    def scale_to_steps(self, steps: int, preset_budget: int) -> dict[str, Any]:
        if "group_size" not in self.model_fields_set:  # the classic size does not depend on the budget
            return {}
        return {"group_size": min(MAX_PULLS, max(1, self.group_size * steps // preset_budget))}


class ABTestParameters(NamedTuple):
    is_bernoulli: bool
    group_size: int
    critical_z: float
    stds: np.ndarray


@kernel
def compute_z_score(parameters: ABTestParameters, estimates: np.ndarray, arm: int) -> float:
    """Return the standardized difference between the estimates of `arm` and the control."""
    is_bernoulli, group_size, _, stds = parameters
    difference, pooled = estimates[arm] - estimates[0], (estimates[arm] + estimates[0]) / 2
    variance = 2 * pooled * (1 - pooled) if is_bernoulli else stds[arm] * stds[arm] + stds[0] * stds[0]
    return difference / math.sqrt(variance / group_size) if difference else 0.0


@kernel
def select_action(
    parameters: ABTestParameters, run: RunState, pull_count: int, exploration: float, rng_state: RngState
) -> tuple[int, RngState]:
    test_length = parameters.group_size * len(run.counts)
    if pull_count < test_length:
        return select_least_pulled(parameters, run, pull_count, exploration, rng_state)
    if pull_count > test_length:  # only the winner is pulled beyond its group, so the counts record it
        return select_argmax(run.counts, rng_state)
    for arm in range(len(run.counts)):
        is_significant = compute_z_score(parameters, run.estimates, arm) > parameters.critical_z
        run.scratch[arm] = run.estimates[arm] if is_significant or arm == 0 else -math.inf
    return select_argmax(run.scratch, rng_state)


class ABTest(BanditStrategy[ABTestSettings], select_action=select_action):
    settings_class = ABTestSettings

    def get_parameters(self) -> ABTestParameters:
        level = self.settings.significance / (len(self.bandit.arms) - 1)  # Bonferroni correction
        critical_z = -NormalDist().inv_cdf(level / 2)
        return ABTestParameters(
            self.bandit.bernoulli, self.settings.group_size, critical_z, self.instances.stds
        )

    def compute_required_group_size(self) -> int | None:
        """Return the size that separates the control from the best other arm; None if they are equal."""
        means, stds = self.instances.means[0], self.instances.stds
        arms = [0, 1 + int(means[1:].argmax())]
        null_variance = true_variance = float((stds[arms] ** 2).sum())
        if self.bandit.bernoulli:
            rates = means[arms]
            null_variance, true_variance = 2 * rates.mean() * (1 - rates.mean()), (rates * (1 - rates)).sum()
        power_z, difference = NormalDist().inv_cdf(self.settings.power), float(np.ptp(means[arms]))
        margin = self.get_parameters().critical_z * null_variance**0.5 + power_z * true_variance**0.5
        return max(1, math.ceil((margin / difference) ** 2)) if difference > 1e-100 else None

    def get_greedy_mask(self) -> np.ndarray:
        is_winner = self.counts[0] > self.settings.group_size
        return is_winner if is_winner.any() else super().get_greedy_mask()

    def get_metrics(self) -> dict[str, float | None]:
        return super().get_metrics() | {"needed_group_size": self.compute_required_group_size()}

    def get_arm_statistics(self) -> ArmStatistics:
        arms = super().get_arm_statistics()
        variances = arms.estimates * (1 - arms.estimates) if self.bandit.bernoulli else self.instances.stds**2
        margin = Z_95 * np.sqrt(variances / np.where(arms.counts, arms.counts, np.nan))
        return replace(
            arms,
            low=arms.estimates - margin,
            high=arms.estimates + margin,
            interval_name="95% interval",
            status_message=self._describe_status(),
        )

    def _describe_status(self) -> str:
        size, names, winner = (
            self.settings.group_size,
            self.bandit.action_labels,
            int(self.counts[0].argmax()),
        )
        if self.counts[0, winner] <= size:
            status = f"Testing, with groups of {size:,}."
        elif winner:
            status = f"With groups of {size:,}, “{names[winner]}” beat “{names[0]}” significantly."
        else:
            status = f"With groups of {size:,}, no arm beat the control “{names[0]}” significantly."
        if (required_size := self.compute_required_group_size()) is None:
            return f"{status}\nThe true means are equal."
        return f"{status}\nFor {self.settings.power:.0%} power, the required group size is {required_size:,}."
