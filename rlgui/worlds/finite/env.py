"""A finite MDP as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import SparseMDP


class MDPEnv(gym.Env):
    """Observations are state indices, and `info["action_mask"]` marks the available actions.

    An unavailable action is replaced by a random available one, so agents that ignore masks still run.
    """

    def __init__(self, mdp: SparseMDP) -> None:
        self.mdp = mdp
        self.observation_space = gym.spaces.Discrete(mdp.state_count)
        self.action_space = gym.spaces.Discrete(mdp.action_count)
        self._state: int | None = None
        self._episode_step = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._episode_step = self._sample_index(self.mdp.cumulative_start), 0
        return self._state, self._build_info(self._state)

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if self._state is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        if not 0 <= action < mdp.action_count:
            raise InputError(f"The action must be from 0 to {mdp.action_count - 1}, not {action}.")
        if mdp.terminal_mask[self._state]:
            return self._state, 0.0, True, False, self._build_info(self._state)
        available = self._get_available_actions(self._state).tolist()
        index = available.index(action) if action in available else self.np_random.integers(len(available))
        pair = mdp.pair_offsets[self._state] + index
        start, stop = mdp.outcome_offsets[pair : pair + 2]
        outcome = start + self._sample_index(mdp.probability[start:stop].cumsum())
        reward = mdp.reward[outcome]
        if len(mdp.reward_std):
            reward = self.np_random.normal(reward, mdp.reward_std[outcome])
        self._state, terminated = int(mdp.next_state[outcome]), bool(mdp.terminated[outcome])
        self._episode_step += 1
        truncated = not terminated and mdp.step_limit is not None and self._episode_step >= mdp.step_limit
        return self._state, float(reward), terminated, truncated, self._build_info(self._state)

    def _get_available_actions(self, state: int) -> np.ndarray:
        return self.mdp.pair_action[self.mdp.pair_offsets[state] : self.mdp.pair_offsets[state + 1]]

    def _sample_index(self, cumulative: np.ndarray) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))

    def _build_info(self, state: int) -> dict[str, Any]:
        mask = np.zeros(self.mdp.action_count, np.int8)
        mask[self._get_available_actions(state)] = 1
        return {"action_mask": mask}
