import gymnasium as gym
import numpy as np
import pytest

import rlgui
from rlgui.algorithms.common.diagnostics import VisitationState
from rlgui.algorithms.policy import Decision, Policy
from rlgui.runs.analysis.observation_dimensions import list_dimensions, to_coordinates
from rlgui.runs.analysis.state_map import SIDE, StateSpaceSlice, compute_state_map


class FunctionPolicy(Policy):
    def __init__(self, decide):
        self._decide = decide

    def decide(self, observations, rng):
        return self._decide(observations, rng)


def test_map_varies_selected_dimensions_only():
    world = rlgui.load_world("CartPole-v1")
    angle, angular_velocity, position, velocity = list_dimensions(world)

    def decide(observations, rng):
        scores = np.column_stack([np.zeros(len(observations)), np.maximum(0, observations[:, 2])])
        return Decision(scores.argmax(axis=1), scores, observations @ [1, 10, 100, 1000])

    visits = np.zeros((2, 1, 2, 2))
    visits[1, 0, 1] = 3, 4
    edges = tuple(np.linspace(-9, 9, count + 1) for count in visits.shape)
    state_slice = StateSpaceSlice(angle, position, ((angular_velocity, -2.0), (velocity, 0.5)))
    state_map = compute_state_map(
        world, FunctionPolicy(decide), state_slice, VisitationState(visits, np.zeros(4), edges)
    )
    x, y = np.meshgrid(angle.get_cell_centers(SIDE), position.get_cell_centers(SIDE))
    is_visited = (x > 0) & (y > 0)
    np.testing.assert_allclose(state_map.values, np.where(is_visited, y + 5 + 100 * x - 2000, np.nan), 1e-6)
    np.testing.assert_equal(state_map.actions, np.where(x > 0, 1, np.nan))
    np.testing.assert_equal(state_map.visits, 7 * is_visited)


def test_map_encodes_angle_and_uses_gaussian_mean():
    world = rlgui.load_world("Pendulum-v1")
    angle, angular_velocity = list_dimensions(world)

    class GaussianPolicy(Policy):
        def decide(self, observations, rng):
            return self.select_actions(observations, None, rng)

        def select_actions(self, observations, action_masks, rng, *, deterministic=False):
            return Decision(rng.normal(observations[:, 1:2], 0 if deterministic else 1))

    state_map = compute_state_map(world, GaussianPolicy(), StateSpaceSlice(angle, angular_velocity, ()))
    assert state_map.values is None
    assert np.abs(state_map.actions - np.sin(angle.get_cell_centers(SIDE))).max() < 1e-6
    assert angle.read(np.array([np.cos(-2), np.sin(-2), 5])) == pytest.approx(-2)


def test_integer_dimensions_have_one_cell_per_value():
    world = rlgui.load_world("Blackjack-v1")
    dealer, player, ace = list_dimensions(world)

    def decide(observations, rng):
        hands = np.array([to_coordinates(world, row) for row in observations])
        return Decision(hands[:, 2], values=100 * hands[:, 0] + hands[:, 1])

    state_map = compute_state_map(world, FunctionPolicy(decide), StateSpaceSlice(dealer, player, ((ace, 1),)))
    np.testing.assert_equal(state_map.values, 100 * np.arange(4, 22)[:, None] + np.arange(1, 11))
    assert (state_map.actions == 1).all()


def test_dimensions_of_wrapped_and_finite_worlds():
    wrapped = rlgui.load_world(lambda: gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1")))
    spans = [(dimension.low, dimension.high) for dimension in list_dimensions(wrapped)]
    assert (len(spans), spans[1], spans[4]) == (5, (-2, 2), (0, 500))
    assert list_dimensions(rlgui.load_world("FrozenLake-v1")) == ()
