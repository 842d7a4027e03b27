import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rlgui
from rlgui.algorithms.deep.common.best_model_selection import evaluate_policy
from rlgui.worlds.batch import GymnasiumVectorEnv

MASKS = np.array([[True, True, False], [False, False, True]])
SETTINGS = {"environments": 4, "hidden_units": 16, "discount": 0.5, "evaluate_every": 400}


class MaskedEnv(gym.Env):
    """Alternates between two states, and every reward is −1. At discount 0.5 a valid action's value is −2."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return np.zeros(1, np.float32), {"action_mask": MASKS[0]}

    def step(self, action):
        self.step_count += 1
        state = self.step_count % 2
        return np.full(1, state, np.float32), -1.0, False, self.step_count == 3, {"action_mask": MASKS[state]}


@pytest.fixture(autouse=True)
def reject_masked_actions(monkeypatch):
    """The environment's adapter would replace a masked action, and hide it."""
    step_async = GymnasiumVectorEnv.step_async

    def step_valid_actions(vector_env, actions):
        assert vector_env.action_masks[np.arange(vector_env.num_envs), actions].all()
        step_async(vector_env, actions)

    monkeypatch.setattr(GymnasiumVectorEnv, "step_async", step_valid_actions)


def select_actions(run):
    return run.algorithm.policy().select_actions(np.float32([[0], [1]]), MASKS, np.random.default_rng(0))


@pytest.mark.parametrize("double", [False, True])
def test_dqn_targets_exclude_masked_actions(double):
    settings = {"preset": "classic", "target_period": 10, "learning_rate": "0.02 to 0.001 over 1600"}
    run = rlgui.train(MaskedEnv, "dqn", steps=1_600, epsilon=1, double=double, **SETTINGS | settings)
    assert select_actions(run).scores == pytest.approx(np.where(MASKS, -2, np.nan), abs=0.02, nan_ok=True)


@pytest.mark.parametrize("algorithm", ["reinforce", "actor-critic", "a2c"])
def test_policy_is_normalized_over_valid_actions(algorithm):
    run = rlgui.train(MaskedEnv, algorithm, steps=24, learning_rate=0, rollout_steps=6, **SETTINGS)
    expected = np.array([[0.5, 0.5, np.nan], [np.nan, np.nan, 1]])
    assert select_actions(run).scores == pytest.approx(expected, abs=0.01, nan_ok=True)
    # Two steps of each episode have two valid actions, and the third has one.
    assert run.history.series()["entropy"].values == pytest.approx(2 / 3 * np.log(2), abs=1e-3)
    assert evaluate_policy(run.world, run.algorithm.policy(), 20, [0], 10).tolist() == [-3] * 20
