"""The fields of a bandit and its spaces, which `Bandit` and its environment both depend on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import gymnasium as gym
import numpy as np

from rlgui.worlds.base import World


class Arm(NamedTuple):
    name: str
    mean: float = 0.0
    """For a Bernoulli arm, the probability of reward 1. Unused if `Bandit.drawn`."""
    std: float = 1.0
    """The standard deviation of a Gaussian arm's rewards."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BanditSpec(World):
    """`step_limit` is the number of pulls in an episode."""

    arms: tuple[Arm, ...]
    rewards: Literal["gaussian", "bernoulli"] = "gaussian"
    drawn: bool = False
    """Whether each run samples its means from N(prior_mean, prior_std²) or Beta(prior_alpha, prior_beta)."""
    prior_mean: float = 0.0
    prior_std: float = 1.0
    prior_alpha: float = 1.0
    prior_beta: float = 1.0
    drift: float = 0.0
    """The standard deviation of the Gaussian step that every mean takes after each pull."""
    switch_every: int = 0
    """The number of pulls between random permutations of the means; 0 for none."""

    @property
    def bernoulli(self) -> bool:
        return self.rewards == "bernoulli"

    @property
    def is_nonstationary(self) -> bool:
        return bool(self.drift or self.switch_every)

    @property
    def is_fixed(self) -> bool:
        """Whether the means are the same at every pull of every episode."""
        return not (self.drawn or self.is_nonstationary)

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        """Unless `is_fixed`, an observation is (pull count, last arm, last reward)."""
        actions = gym.spaces.Discrete(len(self.arms))
        if self.is_fixed:
            return gym.spaces.Discrete(1), actions
        low, high = np.array([[0, 0, -np.inf], [self.max_episode_steps, len(self.arms) - 1, np.inf]])
        return gym.spaces.Box(low, high, dtype=np.float64), actions

    @property
    def max_episode_steps(self) -> int:
        return self.step_limit or 1_000
