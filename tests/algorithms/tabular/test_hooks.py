"""A method that is defined outside the package, with its own arrays and an `end_episode` hook."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import rlgui
from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.tabular.base import TabularAlgorithm
from rlgui.algorithms.tabular.hooks import NO_PAIR
from rlgui.algorithms.tabular.settings import ControlSettings


@kernel
def update_values(parameters, agent, transition):
    pairs, rewards, length = agent.extra
    pairs[length[0]], rewards[length[0]] = transition.pair, transition.reward
    length[0] += 1
    return NO_PAIR


@kernel
def end_episode(parameters, agent):
    (pairs, rewards, length), discounted_return = agent.extra, 0.0
    for index in range(length[0] - 1, -1, -1):
        pair, discounted_return = pairs[index], rewards[index] + parameters.discount * discounted_return
        agent.updates[0, pair] += 1
        agent.tables[0, pair] += (discounted_return - agent.tables[0, pair]) / agent.updates[0, pair]
    length[0] = 0


class MonteCarloControl(TabularAlgorithm, update_values=update_values, end_episode=end_episode):
    def create_extra_arrays(self, adapter):
        capacity = adapter.world.max_episode_steps
        return np.zeros(capacity, np.int64), np.zeros(capacity), np.zeros(1, np.int64)


def test_subclass_inherits_other_hooks():
    class Variant(MonteCarloControl, end_episode=TabularAlgorithm.kernels.end_episode):
        pass

    assert Variant.kernels.update_values is update_values
    assert Variant.kernels.end_episode is not end_episode


def test_unknown_hook_is_rejected():
    with pytest.raises(TypeError, match="update_value'"):

        class Misspelled(TabularAlgorithm, update_value=update_values):
            pass


class Chain(gym.Env):
    """Three steps with the rewards 1, 2 and 4."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        return self.state, 2.0 ** (self.state - 1), self.state == 3, False, {}


@pytest.mark.parametrize("is_finite", [True, False])
@pytest.mark.parametrize(("step_limit", "expected"), [(3, [3, 4, 4]), (2, [2, 2, 0])])
def test_monte_carlo_hooks_learn_returns_across_resume(is_finite, step_limit, expected):
    mdp = rlgui.MDP.from_dict({state: {"go": [(1, state + 1, 2**state)]} for state in range(3)} | {3: {}})
    world = replace(mdp if is_finite else rlgui.load_world(Chain), step_limit=step_limit)
    config = AlgorithmConfig(world, ControlSettings(scoring=False), discount=0.5)
    interrupted, resumed = MonteCarloControl(config), MonteCarloControl(config)
    interrupted.advance(step_limit - 1)
    assert not interrupted.snapshot().q_values.any()
    resumed.steps = interrupted.steps
    resumed.restore(interrupted.state())
    resumed.advance(1)
    assert resumed.snapshot().q_values.ravel()[:3].tolist() == expected
