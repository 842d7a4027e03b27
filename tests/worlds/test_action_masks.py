import gymnasium as gym
import numpy as np
import pytest

from rlgui import InputError, load_world
from rlgui.algorithms.policy import Decision, Policy
from rlgui.runs.episode_runner import EpisodeRunner
from rlgui.worlds.batch import BatchOptions


class RotatingMask(gym.Env):
    """Episodes of four steps. In state s, action s % 3 is masked, and taking it is an error."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, self.get_info()

    def step(self, action):
        assert self.get_mask()[action]
        self.state += 1
        return self.state, float(action), False, self.state == 4, self.get_info()

    def get_mask(self):
        return np.arange(3) != self.state % 3

    def get_info(self):
        return {"action_mask": self.get_mask().astype(np.int8)}


class MaskMethod(RotatingMask):
    def action_masks(self):
        return self.get_mask().tolist()

    def get_info(self):
        return {}


def get_expected_masks(states):
    return np.arange(3) != states[:, None] % 3


@pytest.mark.parametrize("make", [RotatingMask, MaskMethod, lambda: gym.wrappers.TimeLimit(MaskMethod(), 9)])
def test_masked_actions_are_replaced(make):
    world = load_world(make)
    batch = world.make_batch(3, 0, BatchOptions())
    assert world.has_action_masks
    for _ in range(9):
        result = batch.step(np.arange(3))
        np.testing.assert_equal(batch.action_masks, get_expected_masks(result.observations))
        np.testing.assert_equal(result.next_action_masks, get_expected_masks(result.arrivals))


def test_reset_and_step_subset_update_masks():
    batch = load_world(RotatingMask).make_batch(3, 0, BatchOptions())
    batch.step(np.ones(3, int))
    batch.reset([1, 2])
    np.testing.assert_equal(batch.action_masks, get_expected_masks(np.array([0, 0, 1])))
    moves = batch.step_subset(np.array([1]), np.array([2]))
    np.testing.assert_equal(batch.action_masks, get_expected_masks(np.array([0, 1, 1])))
    np.testing.assert_equal(moves.next_action_masks, [[True, False, True]])


def test_episode_runner_selects_best_valid_action():
    class PrefersHigh(Policy):
        def decide(self, observations, rng):
            return Decision(np.array([2]), np.array([[0.0, 1.0, 2.0]]))

    player = EpisodeRunner(load_world(RotatingMask), 84)
    assert [int(player.step(PrefersHigh(), 1.0).action) for _ in range(4)] == [2, 2, 1, 2]


def test_state_without_valid_actions_is_terminal():
    class DeadEnd(RotatingMask):
        def get_mask(self):
            return np.full(3, self.state == 0)

    result = load_world(DeadEnd).make_batch(1, 0, BatchOptions()).step(np.array([1]))
    assert result.terminated[0] and result.next_action_masks.all()


def test_mask_of_wrong_length_is_rejected():
    class ShortMask(RotatingMask):
        def get_info(self):
            return {"action_mask": [1, 1]}

    with pytest.raises(InputError, match=r"2 entries.*3 actions"):
        load_world(ShortMask)


def test_taxi_keeps_every_action():
    world = load_world("Taxi-v4")
    batch = world.make_batch(8, 0, BatchOptions(evaluation=True))
    assert not world.has_action_masks and set(np.diff(world.mdp.pair_offsets)) == {6}
    assert batch.step(np.full(8, 5)).rewards.tolist() == [-10] * 8
