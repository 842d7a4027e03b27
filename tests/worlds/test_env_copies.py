"""Copies of an environment object are independent of it and of each other."""

import random
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from rlgui import InputError, load_world
from rlgui.worlds.batch import BatchOptions


class Counter(gym.Env):
    """Pays the sum of `reward_terms` on each of four steps."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)
    reward_terms = ()

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        terms = self.reward_terms.values() if isinstance(self.reward_terms, dict) else self.reward_terms
        return self.state, sum(term() for term in terms), self.state == 4, False, {}


class NativeCounter(Counter, gym.utils.EzPickle):
    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.engine = {"lock": threading.Lock(), "gravity": -10.0, "time": 0}

    def step(self, action):
        self.engine["time"] += 1
        return super().step(action)


class NoisyCounter(Counter):
    instance_count = 0

    def __init__(self, goal_reward=1.0):
        NoisyCounter.instance_count += 1
        self.index, self.goal_reward = self.instance_count, goal_reward
        self.reward_terms = [random.random, np.random.default_rng().random]


def get_first_rewards(world, seed=0):
    return world.make_batch(4, seed, BatchOptions()).step(np.zeros(4, int)).rewards.tolist()


def test_environment_with_native_object_is_never_stepped():
    env = NativeCounter()
    env.reset()
    env.step(0)
    load_world(env)
    assert (env.state, env.engine["time"]) == (1, 1)


def test_changed_native_object_is_rejected_with_attribute_path():
    env = NativeCounter()
    env.engine["gravity"] = -1.6
    with pytest.raises(InputError, match=r"engine\.gravity\. Give a function"):
        load_world(env)


@pytest.mark.parametrize(
    "make_terms",
    [
        lambda env: [lambda: env.state],
        lambda env: {"progress": lambda: env.state},
        lambda env: (partial(lambda scale: scale * env.state, 1),),
    ],
)
def test_closures_in_containers_read_copy(make_terms):
    env = Counter()
    env.reset()
    env.reward_terms = make_terms(env)
    assert get_first_rewards(load_world(env)) == [1, 1, 1, 1]


@pytest.mark.parametrize("make_generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_own_generator_differs_between_copies_and_follows_seed(make_generator):
    env = Counter()
    env.rng = make_generator()
    env.reward_terms = [lambda: env.rng.random()]
    world = load_world(env)
    assert len({*get_first_rewards(world, 0), *get_first_rewards(world, 1)}) == 8
    assert get_first_rewards(world) == get_first_rewards(world)


def test_checksum_ignores_counters_and_randomness():
    python_state = random.getstate()
    worlds = [load_world(NoisyCounter) for _ in range(2)]
    loaded_state = random.getstate()
    assert worlds[0].env_checksum == worlds[1].env_checksum is not None
    assert random.getstate() == loaded_state != python_state


def test_checksum_covers_arguments_code_and_wrappers():
    sources = [
        NoisyCounter,
        lambda: NoisyCounter(goal_reward=-1.0),
        type("NoisyCounter", (NoisyCounter,), {"get_goal": lambda self: 3}),
        type("NoisyCounter", (NoisyCounter,), {"get_goal": lambda self: 4}),
        lambda: gym.wrappers.TransformReward(NoisyCounter(), lambda reward: reward),
        lambda: gym.wrappers.TransformReward(NoisyCounter(), lambda reward: -reward),
    ]
    assert len({load_world(source).env_checksum for source in sources}) == len(sources)


def test_checksum_ignores_earlier_episodes():
    env = gym.Wrapper(gym.make("CartPole-v1"))
    expected = load_world(env).env_checksum
    env.reset(seed=3)
    env.step(0)
    assert load_world(env).env_checksum == expected


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
def test_changed_box2d_world_is_rejected():
    pytest.importorskip("Box2D")
    env = gym.make("BipedalWalker-v3")
    env.reset(seed=0)
    assert load_world(env).name == "BipedalWalker-v3"
    env.unwrapped.world.gravity = (0, -1.6)
    with pytest.raises(InputError, match=r"world\.gravity"):
        load_world(env)
