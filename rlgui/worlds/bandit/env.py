"""A bandit's rewards and nonstationarity: for the strategies' kernels, manual play and Gymnasium."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.jit import jit
from rlgui.mdp.splitmix64 import RngState, sample_index, sample_uniform
from rlgui.worlds.bandit.random_sampling import create_rng_states, sample_normal
from rlgui.worlds.bandit.spec import BanditSpec

_REWARD_SALT, _MEANS_SALT = b"luck", b"means"


class BanditDynamics(NamedTuple):
    is_bernoulli: bool
    drift: float
    switch_every: int


@jit(error_model="numpy")
def sample_reward(is_bernoulli: bool, mean: float, std: float, rng_state: RngState) -> tuple[float, RngState]:
    """Sample a reward. The noise does not depend on the arm, so strategies share their random numbers."""
    if is_bernoulli:
        sample, rng_state = sample_uniform(rng_state)
        return 1.0 if sample < mean else 0.0, rng_state
    noise, rng_state = sample_normal(rng_state)
    return mean + std * noise, rng_state


@jit(error_model="numpy")
def update_means(
    dynamics: BanditDynamics, means: np.ndarray, pull_count: int, rng_state: RngState
) -> RngState:
    """Apply drift and shuffling after `pull_count` pulls. A Bernoulli mean is reflected at 0 and 1."""
    if dynamics.drift > 0:
        for arm in range(len(means)):
            noise, rng_state = sample_normal(rng_state)
            mean = means[arm] + dynamics.drift * noise
            means[arm] = 1 - abs(mean % 2 - 1) if dynamics.is_bernoulli and not 0 <= mean <= 1 else mean
    if dynamics.switch_every > 0 and pull_count % dynamics.switch_every == 0:
        for arm in range(len(means) - 1, 0, -1):
            other_arm, rng_state = sample_index(arm + 1, rng_state)
            means[arm], means[other_arm] = means[other_arm], means[arm]
    return rng_state


class BanditInstances:
    """Independent instances of a bandit. The first depends on `seed`, but not on `count`."""

    def __init__(self, bandit: BanditSpec, count: int, seed: int) -> None:
        self.dynamics = BanditDynamics(bandit.bernoulli, float(bandit.drift), int(bandit.switch_every))
        self.stds = np.array([arm.std for arm in bandit.arms], np.float64)
        self.rng_states = create_rng_states(seed, _REWARD_SALT, count)
        rng, shape = np.random.default_rng([seed, *_MEANS_SALT]), (count, len(bandit.arms))
        if not bandit.drawn:
            self.means = np.tile(np.array([arm.mean for arm in bandit.arms], np.float64), (count, 1))
        elif bandit.bernoulli:
            self.means = rng.beta(bandit.prior_alpha, bandit.prior_beta, shape)
        else:
            self.means = rng.normal(bandit.prior_mean, bandit.prior_std, shape)

    def pull(self, arm: int, pull_count: int) -> tuple[float, float]:
        """Pull `arm` of the first instance, and return (reward, regret). `pull_count` includes this pull."""
        means, dynamics, rng_states = self.means[0], self.dynamics, self.rng_states
        if not 0 <= arm < len(means):
            raise InputError(f"The arm must be from 0 to {len(means) - 1}, not {arm}.")
        regret = float(means.max() - means[arm])
        reward, rng_states[0] = sample_reward(
            dynamics.is_bernoulli, means[arm], self.stds[arm], rng_states[0]
        )
        if dynamics.drift or dynamics.switch_every:
            rng_states[0] = update_means(dynamics, means, pull_count, rng_states[0])
        return reward, regret


class BanditEnv(gym.Env):
    """Each episode is `max_episode_steps` pulls of a new instance. `info["regret"]` is the pull's regret."""

    def __init__(self, bandit: BanditSpec) -> None:
        self.bandit, self._pull_count = bandit, 0
        self.observation_space, self.action_space = bandit.spaces
        self._instance: BanditInstances | None = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._instance = BanditInstances(self.bandit, 1, int(self.np_random.integers(2**63)))
        self._pull_count = 0
        return self._build_observation(0, 0.0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._instance is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        reward, regret = self._instance.pull(int(action), self._pull_count + 1)
        self._pull_count += 1
        truncated = self._pull_count >= self.bandit.max_episode_steps
        return self._build_observation(int(action), reward), reward, False, truncated, {"regret": regret}

    def _build_observation(self, arm: int, reward: float) -> Any:
        return 0 if self.bandit.is_fixed else np.array([self._pull_count, arm, reward], np.float64)
