"""Changes to an environment survive copying and saving."""

import json
import pickle
import sys
from importlib.util import find_spec
from threading import Lock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import EzPickle
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui import InputError, load_world
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.batch import BatchOptions
from rlgui.worlds.gymnasium.arguments import decode_arguments, encode_arguments
from rlgui.worlds.gymnasium.world import apply_saved_arguments, deserialize_gymnasium_world


class Engine:
    def __init__(self):
        self.lock, self.bonus = Lock(), 0.0  # a lock cannot be copied


class Rebuilt(gym.Env, EzPickle):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self):
        EzPickle.__init__(self)
        self.reward, self.engine, self.state = 1.0, Engine(), 0

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        return self.state, self.reward + self.engine.bonus, self.state == 8, False, {}


def step_once(env):
    return load_world(env).make_batch(2, 0, BatchOptions()).step(np.zeros(2, int))


def test_copy_keeps_attributes_of_wrapped_ezpickle():
    env = gym.wrappers.TimeLimit(Rebuilt(), 5)
    env.unwrapped.reward = 7.0
    assert step_once(env).rewards.tolist() == [7, 7]
    assert step_once(pickle.loads(pickle.dumps(load_world(env)))).rewards.tolist() == [7, 7]


def test_change_inside_uncopyable_attribute_is_rejected():
    env = Rebuilt()
    env.engine.bonus = 1.0
    with pytest.raises(InputError, match="Give a function"):
        load_world(env)


def test_closures_refer_to_their_own_copy():
    base = Rebuilt()
    assert step_once(gym.wrappers.TransformReward(base, lambda _: 10 * base.state)).rewards.tolist() == [
        10,
        10,
    ]


@pytest.mark.skipif(not find_spec("Box2D"), reason="Box2D is not installed")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_lunar_lander_keeps_its_gravity():
    env = gym.make("LunarLander-v3")
    env.reset(seed=1)
    env.unwrapped.gravity = -1.6
    world = load_world(env)
    copy = world.make_env()
    copy.reset(seed=0)
    assert copy.unwrapped.world.gravity[1] == pytest.approx(-1.6)
    assert world.to_record().document["kind"] == "own"


@pytest.mark.parametrize("name", ["LunarLander-v3", "BipedalWalker-v3", "CarRacing-v3"])
def test_missing_box2d_names_install_commands(name, monkeypatch):
    for module in [module for module in sys.modules if module.startswith(("Box2D", "gymnasium.envs.box2d"))]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(InputError, match=r"make box2d.*--no-build-isolation box2d-py"):
        load_world(name)
    with pytest.raises(InputError, match="make box2d"):
        rlgui.load_run("lander-dqn")


def test_saved_run_reopens_with_its_make_arguments(tmp_path):
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=40, reward_schedule=(2, 0, 0))
    env.reset(seed=3)
    env.step(1)
    run = rlgui.Run(env, "value-iteration")
    run.train(500)
    run.save(path := tmp_path / "lake.safetensors")
    for world in (None, "FrozenLake-v1", env):
        reopened = rlgui.load_run(path, world)
        assert (reopened.evaluate(5).mean_return, reopened.world.max_episode_steps) == (2, 40)
        assert not reopened.reproducibility_events


def test_record_without_arguments_matches_user_env():
    document = {"kind": "own", "name": "FrozenLake-v1"}
    world = load_world(gym.make("FrozenLake-v1", is_slippery=False))
    assert apply_saved_arguments(world, document).to_record().document == document


def make_changed_cart_pole():
    env = gym.make("CartPole-v1")
    env.unwrapped.x_threshold = 1.0
    return env


@pytest.mark.parametrize(
    "make", [make_changed_cart_pole, lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)]
)
def test_customized_environment_is_not_reopened_from_its_id(make):
    for source in (make, make()):
        with pytest.raises(InputError, match="customized 'CartPole-v1'"):
            deserialize_gymnasium_world(load_world(source).to_record())


@pytest.mark.parametrize(
    "value", ["/home/a/b", "C:\\b", "model.xml", ["~"], print, np.zeros(2), float("nan")]
)
def test_paths_and_objects_are_not_saved(value):
    assert encode_arguments({"key": value}) is None


@pytest.mark.parametrize(
    "env_kwargs", [{"desc": "/etc/map"}, [1], {"id": "a:b"}, {"unknown": 1}, {"map_name": "3"}]
)
def test_bad_saved_arguments_are_rejected(env_kwargs):
    with pytest.raises(InputError):
        deserialize_gymnasium_world(
            WorldRecord({"kind": "gymnasium", "name": "FrozenLake-v1", "env_kwargs": env_kwargs})
        )


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text("SFG"),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text("ab"), inner),
        max_leaves=6,
    )
)
def test_plain_arguments_survive_json(value):
    document = json.loads(json.dumps({"env_kwargs": encode_arguments({"key": value})}))
    assert repr(decode_arguments(document)) == repr({"key": value})
