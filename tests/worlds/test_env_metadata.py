import gymnasium as gym
import pytest

from rlgui import load_world
from rlgui.worlds.gymnasium.metadata import ENVIRONMENT_METADATA
from rlgui.worlds.wrapper_stack import get_time_limit, set_time_limit


@pytest.mark.parametrize("env_id", ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "Pendulum-v1"])
def test_dimensions_cover_each_observation_column_once(env_id):
    world = load_world(env_id)
    columns = [d.column + offset for d in world.metadata.dimensions for offset in range(1 + d.is_angle)]
    assert sorted(columns) == list(range(world.spaces[0].shape[0]))


def test_observation_wrapper_clears_dimensions():
    world = load_world(gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0")))
    assert world.metadata.dimensions == ()
    assert world.action_labels[world.metadata.noop_action] == "coast"


def test_action_wrapper_clears_action_metadata():
    world = load_world(
        lambda: gym.wrappers.TransformAction(
            gym.make("MountainCar-v0"), lambda a: 2 * a, gym.spaces.Discrete(2)
        )
    )
    assert (world.action_labels, world.metadata.noop_action) == (("0", "1"), None)


def test_landmarks_follow_custom_map():
    world = load_world("FrozenLake-v1", desc=["SH", "FG"])
    assert world.metadata.landmarks == {(0, 0): "start", (0, 1): "hole", (1, 1): "goal"}


def test_metadata_ids_are_registered():
    assert ENVIRONMENT_METADATA.keys() <= gym.registry.keys()


def test_set_time_limit_changes_every_wrapper():
    """Fails if Gymnasium stops using the private attribute `_max_episode_steps`."""
    env = gym.wrappers.TimeLimit(gym.make("MountainCar-v0", max_episode_steps=2), 3)
    assert get_time_limit(env) == 2
    set_time_limit(env, 5)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]
