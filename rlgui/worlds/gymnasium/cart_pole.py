"""CartPole as a vector environment, on top of Gymnasium's vectorized implementation."""

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from rlgui.worlds.batch import PartialStepResult, SeededVectorEnv, VectorStepResult


class BatchedCartPole(SeededVectorEnv):
    """Resets an environment in the step that ends its episode; Gymnasium spends the next step on that."""

    def __init__(self, num_envs: int, seed: int, max_episode_steps: int) -> None:
        super().__init__(num_envs)
        self._env = CartPoleVectorEnv(num_envs, max_episode_steps=max_episode_steps)
        self.observations = self._env.reset(seed=seed)[0].copy()

    def step_wait(self) -> VectorStepResult:
        step = self._step_all_envs(self._actions.astype(np.int64, copy=False))
        self.observations = step.arrivals
        if len(indices := np.flatnonzero(step.finished)):
            self.observations = step.arrivals.copy()
            self.observations[indices] = self._reset_to_states(
                indices, self._sample_states(self._env.np_random, len(indices))
            )
        return self._build_step_result(step)

    def reset(self, seeds: list[int]) -> np.ndarray:
        states = {seed: self._sample_states(np.random.default_rng(seed), 1)[0] for seed in set(seeds)}
        return self._reset_to_states(np.arange(len(seeds)), np.array([states[seed] for seed in seeds]))

    def step_subset(self, env_indices: np.ndarray, actions: np.ndarray) -> PartialStepResult:
        # Stepping every environment is faster than selecting some. `reset` overwrites the others' states.
        all_actions = np.zeros(self.num_envs, np.int64)
        all_actions[env_indices] = actions
        return PartialStepResult(*(column[env_indices] for column in self._step_all_envs(all_actions)[:4]))

    def _step_all_envs(self, actions: np.ndarray) -> PartialStepResult:
        observations, rewards, terminated, truncated, _ = self._env.step(actions)
        return PartialStepResult(
            np.ascontiguousarray(observations), rewards.astype(np.float64), terminated, terminated | truncated
        )

    def _sample_states(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self._env.low, self._env.high, (count, 4))

    def _reset_to_states(self, env_indices: np.ndarray, states: np.ndarray) -> np.ndarray:
        env = self._env
        assert env.state is not None
        env.state[:, env_indices], env.steps[env_indices], env.prev_done[env_indices] = states.T, 0, False
        return states.astype(np.float32)
