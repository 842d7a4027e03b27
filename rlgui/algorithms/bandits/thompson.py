"""Thompson sampling (1933): the arm with the highest sample from the posterior of its mean.

The posterior is a Beta distribution for Bernoulli rewards, and a normal one for Gaussian rewards of known σ.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlgui.algorithms.bandits.arm_statistics import Z_95, ArmStatistics
from rlgui.algorithms.bandits.base import BanditStrategy, StrategySettings
from rlgui.algorithms.bandits.hooks import RunState
from rlgui.algorithms.common.exploration import select_argmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.errors import InputError
from rlgui.mdp.splitmix64 import RngState
from rlgui.worlds.bandit.random_sampling import sample_beta, sample_normal
from rlgui.worlds.bandit.world import Bandit


class ThompsonSettings(StrategySettings):
    prior: Literal["world", "flat"] = Field(
        "flat",
        title="Prior",
        description="The prior of each arm's mean: flat is uninformative, and world is the distribution that "
        "the bandit samples its means from, if it has one.",
    )

    @classmethod
    def build_default_preset(cls, bandit: Bandit) -> dict[str, Any]:
        return {"prior": "world"}


class ThompsonParameters(NamedTuple):
    is_bernoulli: bool
    prior: tuple[float, float]
    """α and β of a Beta distribution, or the mean and precision of a normal one."""
    stds: np.ndarray


@kernel
def compute_normal_posterior(prior: tuple, estimate: float, count: float, std: float) -> tuple[float, float]:
    """Return the posterior's mean and standard deviation, given `count` rewards of mean `estimate`."""
    if count > 0 and std == 0:
        return estimate, 0.0
    (prior_mean, prior_precision), data_precision = prior, count / (std * std) if count > 0 else 0.0
    precision = prior_precision + data_precision
    if precision == 0:
        return prior_mean, math.inf
    return (prior_precision * prior_mean + data_precision * estimate) / precision, 1 / math.sqrt(precision)


@kernel
def select_action(
    parameters: ThompsonParameters, run: RunState, pull_count: int, exploration: float, rng_state: RngState
) -> tuple[int, RngState]:
    is_bernoulli, prior, stds = parameters
    for arm in range(len(stds)):
        estimate, count = run.estimates[arm], run.counts[arm]
        if is_bernoulli:
            alpha, beta = prior[0] + count * estimate, prior[1] + count * (1 - estimate)
            run.scratch[arm], rng_state = sample_beta(alpha, beta, rng_state)
        else:
            mean, std = compute_normal_posterior(prior, estimate, count, stds[arm])
            noise, rng_state = sample_normal(rng_state)
            run.scratch[arm] = math.inf if std == math.inf else mean + std * noise
    return select_argmax(run.scratch, rng_state)


class Thompson(BanditStrategy[ThompsonSettings], select_action=select_action):
    settings_class = ThompsonSettings

    def get_parameters(self) -> ThompsonParameters:
        bandit, is_informed = self.bandit, self.bandit.drawn and self.settings.prior == "world"
        if bandit.bernoulli:
            prior = (bandit.prior_alpha, bandit.prior_beta) if is_informed else (1.0, 1.0)
        else:
            prior = (bandit.prior_mean, max(bandit.prior_std, 1e-9) ** -2) if is_informed else (0.0, 0.0)
        return ThompsonParameters(bandit.bernoulli, (float(prior[0]), float(prior[1])), self.instances.stds)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        # Rejection sampling from a Beta distribution with a negative parameter would not terminate.
        if self.bandit.bernoulli and ((self.estimates < 0) | (self.estimates > 1)).any():
            raise InputError("its array 'estimates' must be from 0 to 1 for Bernoulli rewards.")

    def get_arm_statistics(self) -> ArmStatistics:
        arms = replace(super().get_arm_statistics(), interval_name="posterior, 95%")
        is_bernoulli, prior, reward_stds = self.get_parameters()
        if is_bernoulli:
            from scipy.special import betaincinv

            alpha, beta = (
                prior[0] + arms.counts * arms.estimates,
                prior[1] + arms.counts * (1 - arms.estimates),
            )
            low, high = betaincinv(alpha, beta, [[0.025], [0.975]])
            return replace(
                arms, estimates=alpha / (alpha + beta), low=low, high=high, beta_parameters=(alpha, beta)
            )
        rows = zip(arms.estimates, arms.counts, reward_stds, strict=True)
        means, stds = np.array([compute_normal_posterior(prior, *row) for row in rows]).T
        return replace(
            arms, estimates=means, low=means - Z_95 * stds, high=means + Z_95 * stds, posterior_stds=stds
        )
