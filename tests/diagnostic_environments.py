"""Tiny environments with known answers, for diagnosing learners."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class EndlessEnv(gym.Env):
    """One state with reward +1 and no termination: V = 10 at γ = 0.9, for any time limit."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


def make_endless_env(limit=5):
    return gym.wrappers.TimeLimit(EndlessEnv(), limit)


class CounterEnv(gym.Env):
    """Observes 0, 1, 2 and terminates at 3. The reward is the previous observation."""

    observation_space, action_space = Box(0, 3, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        return np.full(1, self.count, np.float32), self.count - 1.0, self.count == 3, False, {}


class SpotEnv(gym.Env):
    """One-step episodes with a spot on the left or the right of an image. The matching action gives 1."""

    observation_space, action_space = Box(0, 255, (38, 41, 3), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.image = np.full(self.observation_space.shape, 40, np.uint8)
        row = self.np_random.integers(4, 24)
        self.image[row : row + 4, 6 + 18 * self.side : 10 + 18 * self.side] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.side), True, False, {}
