"""A factory for each type of world that an algorithm must handle, including edge cases."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

import rlgui


class RandomObservationEnv(gym.Env):
    """Samples observations from any space, and fails on an action outside `action_space`."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert np.asarray(action) in self.action_space, action
        return self.observation_space.sample(), 1.0, bool(self.np_random.random() < 0.4), False, {}


def make_custom_factory(observation_space, action_space=None):
    return partial(
        rlgui.load_world,
        RandomObservationEnv(observation_space, Discrete(2) if action_space is None else action_space),
    )


def make_bundled_factory(name, **changes):
    return lambda: replace(rlgui.load_world(name), step_limit=8, **changes)


def make_mdp_factory(outcomes, **options):
    return lambda: replace(rlgui.MDP.from_dict(outcomes, **options), step_limit=8)


VECTOR = Box(-1, 1, (2,))
WORLD_FACTORIES = {
    name: partial(rlgui.load_world, name)
    for name in (
        "FrozenLake-v1",
        "Blackjack-v1",
        "CartPole-v1",
        "Pendulum-v1",
        "breakout",
    )
} | {
    "grid": make_bundled_factory("4x3"),
    "graph": make_bundled_factory("student"),
    "short corridor": make_bundled_factory("short-corridor"),
    "bandit": make_bundled_factory("website"),
    "drifting bandit": make_bundled_factory("testbed", drift=0.1),
    "paying loop": make_mdp_factory({"A": {"stay": [(1, "A", 1)], "go": [(1, "B", 0)]}}, discount=1),
    "no way out": make_mdp_factory({"A": {"go": [(1, "B", -1)]}, "B": {"go": [(1, "A", -1)]}}, discount=1),
    "one state and action": make_mdp_factory({"A": {"stay": [(1, "A", 1)]}}, discount=0.5),
    "one step": make_mdp_factory({"A": {"go": [(1, "B", 1)]}}, discount=0),
    "offset numbers": make_custom_factory(Discrete(3, start=-1), Discrete(2, start=5)),
    "one action": make_custom_factory(VECTOR, Discrete(1)),
    "scalar": make_custom_factory(Box(-1, 1, ())),
    "unbounded": make_custom_factory(Box(-np.inf, np.inf, (2,), np.float64)),
    "constant": make_custom_factory(Box(1, 1, (2,))),
    "whole numbers": make_custom_factory(Box(-2, 2, (2,), np.int8)),
    "matrix": make_custom_factory(Box(-1, 1, (2, 3))),
    "Dict": make_custom_factory(Dict(place=VECTOR, more=Dict(key=Discrete(2, start=1)))),
    "Tuple": make_custom_factory(Tuple((VECTOR, MultiBinary(2)))),
    "MultiDiscrete": make_custom_factory(MultiDiscrete([2, 3], start=[1, -1])),
    "MultiBinary": make_custom_factory(MultiBinary(3)),
    "picture": make_custom_factory(Box(0, 255, (38, 41, 3), np.uint8)),
    "tiny picture": make_custom_factory(Box(0, 255, (5, 5, 3), np.uint8)),
    "picture in a Dict": make_custom_factory(Dict(view=Box(0, 255, (12, 12, 3), np.uint8), key=Discrete(2))),
    "Text": make_custom_factory(Text(3)),
    "Sequence": make_custom_factory(Sequence(Discrete(2))),
    "continuous actions": make_custom_factory(Discrete(3), Box(0, 5, (2, 2))),
    "scalar action": make_custom_factory(VECTOR, Box(-1, 1, ())),
    "unbounded actions": make_custom_factory(VECTOR, Box(-np.inf, np.inf, (1,))),
    "whole-number actions": make_custom_factory(VECTOR, Box(0, 3, (2,), np.int64)),
    "MultiDiscrete actions": make_custom_factory(VECTOR, MultiDiscrete([2, 2])),
    "MultiBinary actions": make_custom_factory(VECTOR, MultiBinary(2)),
}
