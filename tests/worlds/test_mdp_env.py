from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rlgui import MDP, InputError, load_world
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.registry import restore_world

FORK = MDP.from_dict(
    {
        "a": {"left": [(0.25, "end", 1), (0.75, "end", 2)], "right": [(1, "b", 3)]},
        "b": {"wait": [(1, "b", 0)]},
    }
)


def sample_first_rewards(mdp, action):
    env = mdp.make_env()
    env.reset(seed=0)
    return np.array([(env.reset(), env.step(action))[1][1] for _ in range(2000)])


@pytest.mark.parametrize("world", [FORK, "tour"])
def test_env_passes_gymnasium_checker(world):
    check_env(load_world(world).make_env(), skip_render_check=True)


def test_outcome_frequencies_match_probabilities():
    assert np.mean(sample_first_rewards(FORK, 0) == 1) == pytest.approx(0.25, abs=0.04)


def test_unavailable_action_is_replaced_uniformly():
    assert FORK.make_env().reset()[1]["action_mask"].tolist() == [1, 1, 0]
    assert np.mean(sample_first_rewards(FORK, 2) == 3) == pytest.approx(0.5, abs=0.04)


def test_gaussian_reward_mean_and_std():
    rewards = sample_first_rewards(replace(FORK, reward_std=np.full(4, 2.0)), 1)
    assert (rewards.mean(), rewards.std()) == pytest.approx((3, 2), abs=0.15)


def test_step_limit_truncates():
    env = replace(FORK, step_limit=2).make_env()
    env.reset()
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False), (False, True)]


@pytest.mark.parametrize("key", sorted(set(FORK.to_record().arrays) - {"reward_std"}))
@pytest.mark.parametrize("corrupt", [lambda a: a[:-1], lambda a: a.astype(np.float32), lambda a: a[:0]])
def test_record_with_wrong_shape_or_dtype_is_rejected(key, corrupt):
    record = FORK.to_record()
    with pytest.raises(InputError, match="damaged"):
        restore_world(WorldRecord(record.document, record.arrays | {key: corrupt(record.arrays[key])}))


@pytest.mark.parametrize(
    "key", ["pair_offsets", "pair_action", "outcome_offsets", "next_state", "probability"]
)
@pytest.mark.parametrize("value", [-1, 99])
def test_record_with_out_of_range_value_is_rejected(key, value):
    record = FORK.to_record()
    array = record.arrays[key].copy()
    array[1] = value
    with pytest.raises(InputError, match=key):
        restore_world(WorldRecord(record.document, record.arrays | {key: array}))
