import sys

import gymnasium as gym
import numpy as np
import pytest

from rlgui import InputError, load_world
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.batch import BatchOptions
from rlgui.worlds.registry import ATARI, list_worlds, restore_world


class CountingEnv(gym.Env):
    observation_space = gym.spaces.Discrete(100)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += action
        return self.count, 0.0, False, False, {}


def compute_optimal_values(mdp, discount):
    values = np.zeros(mdp.state_count)
    for _ in range(1500):
        targets = mdp.probability * (mdp.reward + discount * values[mdp.next_state] * ~mdp.terminated)
        q = mdp.to_dense(np.add.reduceat(targets, mdp.outcome_offsets[:-1]), -np.inf)
        values = np.where(mdp.terminal_mask, 0, q.max(axis=1))
    return values


@pytest.mark.parametrize(
    ("name", "discount", "value"),
    [("FrozenLake8x8-v1", 0.99, 0.414640), ("CliffWalking-v1", 1, -13), ("Taxi-v4", 1, 7.93)],
)
def test_gymnasium_table_has_known_start_value(name, discount, value):
    mdp = load_world(name).mdp
    assert compute_optimal_values(mdp, discount) @ mdp.start == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("make", [lambda: gym.make("FrozenLake-v1", is_slippery=False), "CliffWalking-v1"])
def test_layout_arrows_match_transitions(make):
    mdp = load_world(make).mdp
    columns = mdp.layout.shape[1]
    for action, (down, right) in enumerate(mdp.layout.arrows):
        outcome = mdp.outcome_offsets[mdp.pair_offsets[columns + 2] + action]
        assert mdp.next_state[outcome] == columns + 2 + down * columns + right


def test_reward_wrapper_disables_table():
    assert not load_world(gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: -r)).is_finite


def test_catalog_entries_load_and_restore():
    entries = list_worlds()
    assert {"tour", "CartPole-v1", "breakout", "pong"} <= {entry.name for entry in entries}
    for entry in entries:
        if entry.group != ATARI:
            world = restore_world(load_world(entry.name).to_record())
            assert (world.name, len(world.action_labels)) == (entry.name, getattr(world.spaces[1], "n", 0))


@pytest.mark.parametrize("make_source", [lambda env: env, lambda env: lambda: env, lambda env: CountingEnv])
def test_env_copies_do_not_share_state(make_source):
    env = CountingEnv()
    vector_env = load_world(make_source(env)).make_batch(3, 0, BatchOptions())
    vector_env.step(np.array([1, 0, 1]))
    assert vector_env.step(np.array([1, 0, 0])).observations.tolist() == [2, 0, 1]
    assert not hasattr(env, "count")


def test_time_limit_above_default_is_preserved():
    assert load_world(gym.wrappers.TimeLimit(CountingEnv(), 50_000)).max_episode_steps == 50_000


def test_env_instance_renders():
    vector_env = load_world(gym.make("CartPole-v1")).make_batch(2, 0, BatchOptions(render=True))
    assert vector_env.render().shape == (400, 600, 3)


def test_env_kwargs_round_trip_through_record():
    world = restore_world(load_world("FrozenLake-v1", is_slippery=False).to_record())
    assert set(world.mdp.probability) == {1}
    with pytest.raises(InputError, match=r"\(slip\) need a Gymnasium id"):
        load_world("cliff", slip=0.5)


def test_load_world_resolves_atari_ids():
    assert load_world("ale_py:ALE/Breakout-v5").to_record() == load_world("ALE/Breakout-v5").to_record()
    with pytest.raises(InputError, match="Use pong"):
        load_world("Pong-v0")


def test_restore_does_not_import_modules(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="--world"):
        restore_world(WorldRecord({"kind": "gymnasium", "name": "named_by_a_file:CartPole-v1"}))
    assert "named_by_a_file" not in sys.modules


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Taxi-v3", "Did you mean Taxi-v4"),
        ("brekout", "Did you mean breakout"),
        ("missing.toml", "no file missing.toml"),
        (__file__, "ends in .toml"),
        ("no_such_module:World-v0", "no_such_module"),
        ("", "Unknown world"),
        (7, "not 7"),
        (lambda: 7, "must return a gymnasium.Env"),
    ],
)
def test_invalid_source_raises_input_error(source, message):
    with pytest.raises(InputError, match=message):
        load_world(source)
