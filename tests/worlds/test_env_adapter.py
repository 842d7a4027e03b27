"""What third-party environments return: shapes, shared buffers, scores and frames."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.wrappers import NormalizeReward, RecordEpisodeStatistics, TimeLimit, TransformReward

import rlgui
from rlgui import InputError, load_world, train
from rlgui.worlds.batch import BatchOptions


class OneStep(gym.Env):
    observation_space, action_space, observation = Discrete(2), Discrete(2), 0
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, **overrides):
        vars(self).update(overrides)

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, np.array([float(action)]), True, False, {}

    def render(self):
        return self.frame


class SharedBuffer(gym.Env):
    """Pays 2 for each of six steps. Every instance writes its observations to one array."""

    observation_space, action_space, buffer = Box(0, 9, (1,)), Discrete(2), np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.age = self.buffer[0] = 0
        return self.buffer, {}

    def step(self, action):
        self.age += 1
        self.buffer[0] = self.age + action
        return self.buffer, 2.0, self.age == 6, False, {}


class TwoLives(gym.Wrapper):
    is_game_over = True

    def reset(self, **arguments):
        return self.env.reset(**arguments) if self.is_game_over else (self.unwrapped.buffer, {})

    def step(self, action):
        observation, reward, self.is_game_over, truncated, info = self.env.step(action)
        return observation, reward, self.unwrapped.age % 3 == 0, truncated, info


class ReportsEpisodeReturn(SharedBuffer):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"episode": {"r": np.array([99.0])}} if self.age == 6 else {}


@pytest.mark.parametrize("algorithm", ["q-learning", "cem"])
def test_reward_and_state_of_shape_one_train(algorithm):
    run = rlgui.Run(OneStep(observation=np.array([0])), algorithm)
    run.train(2_000)
    assert run.evaluate(3).mean_return == 1


def test_wrong_observation_shape_names_both_shapes():
    with pytest.raises(InputError, match=r"shape \(2,\).*shape \(3,\)"):
        load_world(OneStep(observation_space=Box(0, 1, (3,)), observation=np.zeros(2)))


def test_multi_discrete_actions_are_rejected():
    with pytest.raises(InputError, match="discrete actions"):
        rlgui.Run(OneStep(action_space=MultiDiscrete([2, 2])), "q-learning")


class MissionSpace(gym.Space):
    pass


def test_custom_subspace_is_rejected_by_name():
    with pytest.raises(InputError, match=r"observation_space\['mission'\] is a MissionSpace"):
        load_world(OneStep(observation_space=Dict(direction=Discrete(4), mission=MissionSpace())))


def test_mutated_observation_buffer_is_copied():
    batch = load_world(SharedBuffer).make_batch(2, 0, BatchOptions())
    results = [batch.step(np.array([0, 1])) for _ in range(6)]
    assert [result.arrivals.ravel().tolist() for result in results] == [[n, n + 1] for n in range(1, 7)]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: NormalizeReward(RecordEpisodeStatistics(SharedBuffer())), [12, 12]),
        (lambda: NormalizeReward(SharedBuffer()), [12, 12]),
        (lambda: TimeLimit(NormalizeReward(RecordEpisodeStatistics(SharedBuffer())), 4), [8, 8, 8]),
        (lambda: TwoLives(RecordEpisodeStatistics(SharedBuffer())), [12, 12]),
        (lambda: TransformReward(SharedBuffer(), lambda reward: -reward), [-12, -12]),
        (ReportsEpisodeReturn, [99, 99]),
    ],
)
def test_episode_returns_ignore_reward_wrappers(make, expected):
    batch = load_world(make).make_batch(1, 0, BatchOptions())
    assert np.hstack([batch.step(np.zeros(1, int)).episode_returns for _ in range(12)]).tolist() == expected


@pytest.mark.parametrize("algorithm", ["cem", "q-learning", "a2c"])
def test_training_returns_ignore_reward_wrappers(algorithm):
    def make_env():
        return TransformReward(
            RecordEpisodeStatistics(gym.make("CartPole-v1", max_episode_steps=3)), np.negative
        )

    with train(make_env, algorithm, steps=600, device="cpu") as run:
        assert run.history.mean_return == 3


def test_learning_uses_wrapped_rewards():
    env = TransformReward(RecordEpisodeStatistics(SharedBuffer()), lambda reward: reward / 4)
    result = load_world(env).make_batch(1, 0, BatchOptions()).step(np.zeros(1, int))
    assert (result.rewards[0], result.scores[0]) == (0.5, 2)


@pytest.mark.parametrize(
    "frame", [np.full((2, 4, 3), 0.2), np.full((2, 4), 0.2), np.full((2, 4, 4), 51.0), np.full((2, 4, 1), 51)]
)
def test_frames_become_rgb_bytes(frame):
    image = load_world(OneStep(frame=frame)).make_batch(1, 0, BatchOptions(render=True)).render()
    np.testing.assert_array_equal(image, np.full((2, 4, 3), 51, np.uint8), strict=True)
