import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.common.discretization import DiscretizationSettings, Discretizer
from rlgui.errors import InputError


def build_world(space):
    class Sampler(gym.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.uniform(2, 4, space.shape), 0.0, False, False, {}

    return rlgui.load_world(Sampler)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(0, 99))
def test_states_match_bin_edges(counts, seed):
    discretizer = Discretizer(build_world(spaces.Box(-1, 2, (len(counts),))), counts)
    points = np.random.default_rng(seed).normal(0.5, 2, (50, len(counts)))
    points[0], points[1] = np.inf, -np.inf
    indices = [
        np.digitize(column, edges[1:-1]) for column, edges in zip(points.T, discretizer.edges, strict=True)
    ]
    assert discretizer.discretize(points).tolist() == np.ravel_multi_index(indices, counts).tolist()


def test_discrete_dimensions_have_one_bin_per_value():
    parts = (
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 4]),
        spaces.MultiBinary(1),
        spaces.Box(0, 1),
    )
    discretizer = Discretizer(build_world(spaces.Tuple(parts)), 5)
    assert discretizer.shape == (3, 2, 4, 2, 5)
    state = discretizer.discretize(
        discretizer.to_batch((-1, np.array([1, 3]), np.array([1]), np.array([0.45])))
    )[0]
    assert np.unravel_index(state, discretizer.shape) == (0, 1, 3, 1, 2)
    assert discretizer.describe_state(state) == "(-1, 1, 3, 1, 0.5)"


def test_unbounded_ranges_are_estimated_or_given():
    box = spaces.Box(np.array([-np.inf, -1e30, 0]), np.array([np.inf, 1e30, np.inf]), dtype=np.float64)
    limits = Discretizer(build_world(box), ranges="auto, -7 to 7, auto").limits
    assert limits == pytest.approx(np.array([[1.5, 4.5], [-7, 7], [0, 4.5]]), abs=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bins": 1_000}, "Too many bins: 1000 × 1000"),
        ({"bins": 10**30}, "Too many bins"),
        ({"bins": [3, 3]}, "bins has 2 entries.* have 4"),
        ({"bins": 0}, "positive integers"),
        ({"ranges": "0 to 1"}, "ranges has 1 entries"),
        ({"ranges": "1 to 0"}, "low < high"),
        ({"ranges": "wide"}, "a range for each dimension"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        rlgui.train("CartPole-v1", "q-learning", steps=1, **settings)


def test_list_settings_round_trip():
    settings = DiscretizationSettings.validate_dict({"bins": (1, 6), "ranges": [(-1, 1), None]})
    assert (settings.bins, settings.ranges) == ("1, 6", "-1.0 to 1.0, auto")
    assert DiscretizationSettings.validate_dict(settings.to_dict()) == settings
