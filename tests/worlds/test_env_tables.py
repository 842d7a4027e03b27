"""A table P is used only if the environment follows it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

import rlgui
from rlgui import InputError, load_world
from rlgui.worlds.batch import BatchOptions


class ShapedLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.25, *rest


class MovedStartLake(FrozenLakeEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.s = 14
        return self.s, {}


class Chain(gym.Env):
    """Action 1 advances with probability 0.5, and action 0 returns to the start. The last state pays 1."""

    length = 30
    observation_space, action_space = gym.spaces.Discrete(length + 1), gym.spaces.Discrete(2)
    probability, final_reward, start = 0.5, 1.0, 0

    def __init__(self, **overrides):
        vars(self).update(overrides)
        self.isd = np.eye(self.length + 1)[0]
        self.P = {self.length: {}}
        for state in range(self.length):
            is_last = state == self.length - 1
            advance = [(0.5, state + 1, float(is_last), is_last), (0.5, state, 0.0, False)]
            self.P[state] = {0: [(1.0, 0, 0.0, False)], 1: advance}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def step(self, action):
        self.state = self.state + int(self.np_random.random() < self.probability) if action else 0
        terminated = self.state == self.length
        return self.state, self.final_reward * terminated, terminated, False, {}


def make_patched_lake():
    env = gym.make("FrozenLake-v1")
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: (step(action)[0], -0.25, False, False, {})
    return env


@pytest.mark.parametrize("make", [ShapedLake, ShapedLake(), make_patched_lake, make_patched_lake()])
def test_overridden_step_supplies_rewards(make):
    world = load_world(make)
    assert world.make_batch(4, 0, BatchOptions()).step(np.zeros(4, int)).rewards.tolist() == [-0.25] * 4
    with pytest.raises(InputError, match="transition table"):
        rlgui.solve(world)


def test_overridden_reset_supplies_start():
    assert load_world(MovedStartLake).make_batch(2, 0, BatchOptions()).observations.tolist() == [14, 14]


def test_subclass_that_keeps_step_and_reset_is_solved():
    class ShortLake(FrozenLakeEnv):
        def __init__(self):
            super().__init__(desc=["SFG"], is_slippery=False)

    assert rlgui.solve(ShortLake(), discount=0.5).values[0] == pytest.approx(0.5)


def test_own_table_with_isd_is_solved():
    assert rlgui.solve(Chain(), discount=1).values[0] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"final_reward": 2.0}, "action 1 in state 29 gave state 30, reward 2"),
        ({"probability": 0.8}, "stated probability is 0.5"),
        ({"start": 3}, "reset gave state 3"),
    ],
)
def test_table_that_disagrees_with_environment_is_not_used(overrides, reason):
    world = load_world(Chain(**overrides))
    assert not world.is_finite and reason in world.no_table_reason


def test_final_observation_need_not_match_table():
    class ResetsOnTermination(Chain):
        def step(self, action):
            state, *rest = super().step(action)
            return state % self.length, *rest

    assert load_world(ResetsOnTermination).is_finite


def test_missing_start_distribution_is_named():
    env = Chain()
    del env.isd
    with pytest.raises(InputError, match="initial_state_distrib"):
        _ = load_world(env).mdp


def test_table_that_differs_between_instances_is_not_used():
    lengths = iter(range(1, 100))
    assert not load_world(lambda: FrozenLakeEnv(desc=["S" + "F" * next(lengths) + "G"])).is_finite


def test_masked_pairs_are_unavailable():
    class MaskedChain(Chain):
        def action_masks(self):
            return [self.state % 2 == 0, True]

    world = load_world(MaskedChain)
    assert np.diff(world.mdp.pair_offsets).tolist() == [2, 1] * 15 + [0]
    assert not world.has_action_masks


def test_taxi_with_its_own_masks_excludes_masked_pairs():
    class NoFirstAction(TaxiEnv):
        def action_mask(self, state):
            return np.array([0, 1, 1, 1, 1, 1], np.int8)

    world = load_world(NoFirstAction)
    assert 0 not in world.mdp.pair_action[world.mdp.start[world.mdp.pair_state] > 0]


def test_patched_cart_pole_class_is_stepped_itself(monkeypatch):
    step = CartPoleEnv.step
    monkeypatch.setattr(
        CartPoleEnv, "step", lambda env, action: (step(env, action)[0], 3.0, False, False, {})
    )
    batch = load_world("CartPole-v1").make_batch(8, 0, BatchOptions())
    assert batch.step(np.zeros(8, int)).rewards.tolist() == [3] * 8


def test_override_that_changes_nothing_keeps_inherited_table():
    class LoggingLake(FrozenLakeEnv):
        def step(self, action):
            self.last_action = action
            return super().step(action)

    np.testing.assert_array_equal(
        rlgui.solve(LoggingLake(), discount=0.9).values, rlgui.solve(FrozenLakeEnv(), discount=0.9).values
    )


@pytest.mark.parametrize("is_terminated", [True, False])
def test_table_may_mark_termination_by_absorbing_state(is_terminated):
    env = Chain()
    env.P[env.length - 1][1][0] = (0.5, env.length, 1.0, False)
    env.P[env.length] = {action: [(1.0, env.length, 0.0, is_terminated)] for action in (0, 1)}
    assert load_world(env).is_finite
