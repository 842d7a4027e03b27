"""Best-model selection, halts and action masks in environments without a transition table."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlgui
from rlgui.algorithms.common.diagnostics import TDUpdate
from rlgui.errors import InputError, RunError

CONTROL = ["q-learning", "sarsa", "expected-sarsa", "double-q-learning"]


class OneStep(gym.Env):
    """Action i ends the episode with `rewards[i]`."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.rewards[action], True, False, {}


class MaskedChain(gym.Env):
    """Two steps that cost 1 + the action. Action 0 is always masked, and action 1 in the second state."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {"action_mask": np.array([0, 1, 1], np.int8)}

    def step(self, action):
        assert action > self.state
        terminated, self.state = self.state == 1, 1
        return 1, -1.0 - action, terminated, False, {"action_mask": np.array([0, 0, not terminated], np.int8)}


def test_export_keeps_final_table_if_best(tmp_path):
    rewards = [1.0, 0.0]
    world = partial(OneStep, rewards)
    run = rlgui.train(world, "q-learning", steps=2_000, learning_rate_decay_visits=0)
    rewards[1] = 2.0
    before = run.train(500).algorithm.state()
    assert (run.evaluate(3).mean_return, run.algorithm.get_best_step()) == (2, 2_500)
    run.export(tmp_path / "agent.safetensors")
    np.testing.assert_equal(run.algorithm.state(), before)
    rewards[1] = -1.0
    exported = rlgui.load_run(tmp_path / "agent.safetensors", world=world)
    assert (exported.evaluate(3).mean_return, exported.algorithm.get_best_step()) == (-1, 2_500)


def test_worse_final_table_does_not_replace_best():
    rewards = [1.0, 0.0]
    run = rlgui.train(partial(OneStep, rewards), "q-learning", steps=2_000, learning_rate_decay_visits=0)
    rewards[0] = -1.0
    assert run.train(500).algorithm.get_best_step() == 1_000
    assert run.evaluate(3).mean_return == -1


def test_world_change_discards_best_return(tmp_path):
    class OtherStep(OneStep):
        pass

    path = tmp_path / "run.safetensors"
    rlgui.train(partial(OneStep, [5.0, 0.0]), "q-learning", steps=3_000).save(path)
    run = rlgui.load_run(path, world=partial(OtherStep, [-1.0, 1.0])).train(3_000)
    assert run.evaluate(3).mean_return == 1


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("on_reset", [False, True])
def test_non_finite_observation_halts_resumably(value, on_reset, tmp_path):
    class Faulty(OneStep):
        is_failing = False
        step_count = 0

        def reset(self, *, seed=None, options=None):
            observation, info = super().reset(seed=seed)
            return observation + (value if on_reset and self.is_failing else 0), info

        def step(self, action):
            observation, *rest = super().step(action)
            self.step_count += 1
            self.is_failing = self.step_count == 300
            return observation + (value if self.is_failing and not on_reset else 0), *rest

    world = partial(Faulty, [0.0, 1.0])
    run = rlgui.Run(world, "q-learning")
    with pytest.raises(RunError, match="finite"):
        run.advance(900)
    assert run.steps == run.history.episodes == 299 + on_reset
    run.save(tmp_path / "run.safetensors")
    reopened = rlgui.load_run(tmp_path / "run.safetensors", world=world)
    assert reopened.evaluate(3).mean_return == 1
    assert reopened.train(100).steps == run.steps + 100


@pytest.mark.parametrize("method", CONTROL)
@pytest.mark.parametrize("exploration", ["epsilon-greedy", "softmax"])
def test_masked_actions_are_excluded(method, exploration):
    run = rlgui.train(MaskedChain, method, steps=600, discount=1, exploration=exploration, preset="classic")
    snapshot = run.snapshot()
    np.testing.assert_allclose(snapshot.values, [-5, -3], atol=1e-3)
    assert np.isnan(snapshot.q_values).tolist() == [[True, False, False], [True, True, False]]
    assert (snapshot.get_extra(TDUpdate).state, snapshot.get_extra(TDUpdate).action) == ("1", "2")
    assert run.evaluate(3).mean_return == -5
    with pytest.raises(InputError, match="is not valid in state"):
        run.override_action(0)


def test_td0_policy_is_uniform_over_valid_actions():
    run = rlgui.train(
        MaskedChain, "td0", steps=4_000, discount=1, learning_rate=1, learning_rate_decay_visits=1
    )
    assert run.snapshot().values == pytest.approx([-5.5, -3], abs=0.05)
    assert set(run.evaluate(30).returns) == {-5, -6}


def test_masked_run_resumes_exactly(tmp_path):
    run = rlgui.Run(MaskedChain, "sarsa", evaluation_episodes=3).train(1_101)
    run.save(tmp_path / "run.safetensors")
    resumed = rlgui.load_run(tmp_path / "run.safetensors", world=MaskedChain).train(1_000)
    np.testing.assert_equal(resumed.algorithm.state(), run.train(1_000).algorithm.state())


def test_episode_statistics_and_array_rewards_are_read():
    def make_env():
        env = gym.wrappers.RecordEpisodeStatistics(OneStep([3.0, 3.0]))
        return gym.wrappers.TransformReward(env, lambda reward: np.array([reward / 10]))

    run = rlgui.train(make_env, "q-learning", steps=50)
    assert run.history.mean_return == 3
    assert run.snapshot().values.max() == pytest.approx(0.3)


def test_discount_change_discards_best_table():
    rewards = [1.0, 0.0]
    run = rlgui.train(partial(OneStep, rewards), "q-learning", steps=2_000, learning_rate_decay_visits=0)
    rewards[0] = -1.0
    run.change(discount=0.5)
    assert run.train(500).evaluate(3).mean_return == 0
