"""The compiled training loop of the bandit strategies, which `CompiledHooks` specializes for each one."""

from typing import Any

import numpy as np

from rlgui.algorithms.bandits.hooks import RunState, begin_run, select_action, update_values
from rlgui.algorithms.common.exploration import find_max
from rlgui.worlds.bandit.env import BanditDynamics, sample_reward, update_means


def train_runs(
    parameters: Any,
    explorations: np.ndarray,
    first_pull: int,
    dynamics: BanditDynamics,
    bandit_arrays: tuple,
    strategy_arrays: tuple,
    scratch: tuple,
    totals: np.ndarray,
) -> None:
    """Pull once in every run for each of `explorations`.

    Each row of `totals` accumulates, over the runs, one pull's reward, cumulative regret and optimal actions.
    The regret of a pull is the highest current mean minus the pulled arm's mean.
    """
    all_means, stds, reward_rng_states = bandit_arrays
    estimates, counts, extra, rng_states, regrets = strategy_arrays
    is_nonstationary = dynamics.drift > 0 or dynamics.switch_every > 0
    for index in range(len(rng_states)):
        run, means = RunState(estimates[index], counts[index], extra[index], *scratch), all_means[index]
        reward_rng_state, rng_state, regret = reward_rng_states[index], rng_states[index], regrets[index]
        best_mean = find_max(means)
        begin_run(parameters, run)
        for step in range(len(explorations)):
            arm, rng_state = select_action(parameters, run, first_pull + step, explorations[step], rng_state)
            reward, reward_rng_state = sample_reward(
                dynamics.is_bernoulli, means[arm], stds[arm], reward_rng_state
            )
            run.counts[arm] += 1
            update_values(parameters, run, arm, reward)
            regret += best_mean - means[arm]
            totals[step, 0] += reward
            totals[step, 1] += regret
            totals[step, 2] += means[arm] == best_mean
            if is_nonstationary:
                reward_rng_state = update_means(dynamics, means, first_pull + step + 1, reward_rng_state)
                best_mean = find_max(means)
        reward_rng_states[index], rng_states[index], regrets[index] = reward_rng_state, rng_state, regret
