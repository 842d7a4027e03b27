import gymnasium as gym

import rlgui


class Corridor(gym.Env):
    """Walk right to the end of six cells. Every step costs 1."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return self.position, {}

    def step(self, action):
        self.position = max(0, self.position + (1 if action else -1))
        return self.position, -1.0, self.position == 5, False, {}


rlgui.register_world("corridor", Corridor, description="Walk right to the end.")
