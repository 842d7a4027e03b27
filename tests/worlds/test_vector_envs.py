from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgui import MDP, InputError, load_world
from rlgui.worlds.batch import BatchOptions, GymnasiumVectorEnv
from rlgui.worlds.finite.vector_env import MDPVectorEnv
from rlgui.worlds.gymnasium.cart_pole import BatchedCartPole

FORK = MDP.from_dict(
    {
        "a": {"left": [(0.25, "end", 1), (0.75, "b", 2)], "right": [(1, "b", 3)]},
        "b": {"wait": [(0.9, "b", 0), (0.1, "a", -1)]},
    },
)


def make_fast_and_sequential(world, count, expected_class, step_limit=None):
    """Return the specialized vector environment, and the sequential one for the same world."""
    fast = world.make_batch(count, 0, BatchOptions(step_limit=step_limit))
    assert isinstance(fast, expected_class)
    return fast, world.make_batch(count, 0, BatchOptions(render=True, step_limit=step_limit))


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_mdp_vector_env_matches_sequential_on_deterministic_mdp(seed, limit):
    rng = np.random.default_rng(seed)
    table = {
        state: {a: [(1, int(rng.integers(4)), int(rng.integers(9)), rng.random() < 0.2)] for a in range(2)}
        for state in range(4)
    }
    fast, sequential = make_fast_and_sequential(
        replace(MDP.from_dict(table), step_limit=limit), 3, MDPVectorEnv
    )
    action_sequence = rng.integers(2, size=(20, 3))
    np.testing.assert_equal(
        *([vector_env.step(actions) for actions in action_sequence] for vector_env in (fast, sequential))
    )


def test_mdp_vector_env_matches_sequential_statistics():
    def compute_statistics(vector_env):
        results = [vector_env.step(np.full(200, step % 3)) for step in range(40)]
        starts, arrivals, rewards, terminated, truncated, *_ = map(np.ravel, zip(*results, strict=True))
        frequencies = [np.bincount(states) / len(states) for states in (starts, arrivals)]
        return np.hstack(
            [*frequencies, terminated.mean(), truncated.mean(), rewards.mean() / 3, rewards.std() / 3]
        )

    noisy = replace(FORK, start=np.array([0.6, 0.1, 0.3]), reward_std=np.full(5, 2.0), step_limit=4)
    fast, sequential = map(compute_statistics, make_fast_and_sequential(noisy, 200, MDPVectorEnv))
    assert fast == pytest.approx(sequential, abs=0.03)


@pytest.mark.parametrize("action", [-1, 3])
def test_mdp_vector_env_rejects_out_of_range_action(action):
    with pytest.raises(InputError, match="from 0 to 2"):
        FORK.make_batch(2, 0, BatchOptions()).step(np.array([0, action]))


def test_batched_cart_pole_matches_reference_with_same_step_reset():
    vector_env = load_world("CartPole-v1").make_batch(5, 0, BatchOptions(step_limit=20))
    assert isinstance(vector_env, BatchedCartPole)
    reference_env, rng, episode_steps, terminations = (
        gym.make("CartPole-v1").unwrapped,
        np.random.default_rng(0),
        np.zeros(5),
        [],
    )
    for _ in range(100):
        before, actions = vector_env.observations, rng.integers(2, size=5)
        result = vector_env.step(actions)
        episode_steps += 1
        for index, action in enumerate(actions):
            reference_env.state, reference_env.steps_beyond_terminated = before[index].astype(float), None
            next_observation, reward, terminated, *_ = reference_env.step(action)
            assert result.arrivals[index] == pytest.approx(next_observation, abs=1e-5)
            assert (result.rewards[index], result.terminated[index]) == (reward, terminated)
        np.testing.assert_equal(result.truncated, (episode_steps == 20) & ~result.terminated)
        np.testing.assert_equal(result.scores, episode_steps)
        np.testing.assert_equal(result.observations[~result.finished], result.arrivals[~result.finished])
        assert (np.abs(result.observations[result.finished]) <= 0.05).all()
        terminations += result.terminated[result.finished].tolist()
        episode_steps[result.finished] = 0
    assert set(terminations) == {True, False}


def test_seeded_episodes_match_sequential():
    def run_episodes(vector_env):
        vector_env.step(np.ones(4, int))
        observations, active = [vector_env.reset([7, 8, 7])], np.arange(3)
        np.testing.assert_equal(observations[0][0], observations[0][2])
        while len(active):
            step = vector_env.step_subset(active, np.where(active == 2, len(observations) % 2, active))
            observations.append(step.arrivals)
            active = active[~step.finished]
        return np.vstack(observations)

    fast, sequential = map(
        run_episodes, make_fast_and_sequential(load_world("CartPole-v1"), 4, BatchedCartPole)
    )
    np.testing.assert_allclose(fast, sequential, atol=1e-6)


def test_cart_pole_arguments_are_preserved():
    vector_env = load_world(gym.make("CartPole-v1", sutton_barto_reward=True)).make_batch(
        8, 0, BatchOptions()
    )
    assert not vector_env.step(np.zeros(8, int)).rewards.any()


@pytest.mark.parametrize(
    ("name", "limit"), [("MountainCar-v0", 230), ("MountainCar-v0", 3), ("Taxi-v4", 230)]
)
def test_step_limit_overrides_time_limit(name, limit):
    vector_env = load_world(name).make_batch(1, 0, BatchOptions(step_limit=limit))
    truncations = [vector_env.step(np.zeros(1, int)).truncated[0] for _ in range(limit)]
    assert np.flatnonzero(truncations).tolist() == [limit - 1]


def test_finite_gymnasium_world_renders():
    assert load_world("FrozenLake-v1").make_batch(4, 0, BatchOptions(render=True)).render().shape[2] == 3


class EchoEnv(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (2, 1))

    def __init__(self, dtype):
        self.action_space = gym.spaces.Box(np.array([[-1], [0]]), np.array([[1], [5]]), dtype=dtype)

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1), np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 0.0, False, False, {}


@pytest.mark.parametrize(("dtype", "expected"), [(np.float32, 2.75), (np.int64, 3)])
def test_continuous_actions_are_clipped_and_cast(dtype, expected):
    vector_env = GymnasiumVectorEnv([EchoEnv(dtype), EchoEnv(dtype)], 0, 10)
    arrivals = vector_env.step(np.array([[-7.0, 2.75], [7.0, -2.0]])).arrivals
    assert arrivals.tolist() == [[[-1], [expected]], [[1], [0]]]
