"""A vector environment for a finite MDP, stepped by one compiled kernel."""

import numpy as np

from rlgui.errors import InputError
from rlgui.jit import jit
from rlgui.mdp.sampling import (
    Dynamics,
    create_rng_state,
    get_dynamics,
    sample_start_state,
    sample_uniform,
    step_mdp,
)
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.batch import PartialStepResult, VectorEnv, VectorStepResult


class MDPVectorEnv(VectorEnv):
    """Follows `MDPEnv`: an unavailable action is replaced by a random available one."""

    def __init__(self, mdp: SparseMDP, num_envs: int, seed: int, max_episode_steps: int) -> None:
        super().__init__(num_envs)
        self._dynamics, self._pair_action = get_dynamics(mdp), mdp.pair_action.copy()
        self._action_count, self._max_episode_steps, self._rng_state = (
            mdp.action_count,
            max_episode_steps,
            create_rng_state(seed),
        )
        self._episode_steps = np.zeros(num_envs, np.int64)
        self.observations = np.random.default_rng(seed).choice(mdp.state_count, num_envs, p=mdp.start)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions.astype(np.int64).reshape(self.num_envs)

    def step_wait(self) -> VectorStepResult:
        num_envs, actions, states = self.num_envs, self._actions, self.observations.copy()
        if (invalid := (actions < 0) | (actions >= self._action_count)).any():
            raise InputError(
                f"The action must be from 0 to {self._action_count - 1}, not {actions[invalid][0]}."
            )
        result = PartialStepResult(
            states.copy(), np.zeros(num_envs), np.ones(num_envs, bool), np.ones(num_envs, bool)
        )
        _step_envs(
            self._dynamics,
            self._pair_action,
            self._max_episode_steps,
            self._rng_state,
            self._episode_steps,
            states,
            actions,
            *result[:4],
        )
        self.observations = states
        return self._build_step_result(result)


@jit
def _step_envs(
    dynamics: Dynamics,
    pair_action: np.ndarray,
    max_episode_steps: int,
    rng_state: np.ndarray,
    episode_steps: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    next_states: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    finished: np.ndarray,
) -> None:
    """Step each environment, write the results to the last four arrays, and reset those that finish.

    Those arrays arrive initialized for a terminal start state, which terminates at once with reward 0.
    """
    for index in range(len(states)):
        start, stop = dynamics.pair_offsets[states[index]], dynamics.pair_offsets[states[index] + 1]
        if start < stop:
            pair = start
            while pair < stop and pair_action[pair] != actions[index]:
                pair += 1
            if pair == stop:
                pair = start + int(sample_uniform(rng_state) * (stop - start))
            next_states[index], rewards[index], terminated[index] = step_mdp(dynamics, pair, rng_state)
            states[index] = next_states[index]
            episode_steps[index] += 1
            finished[index] = terminated[index] or episode_steps[index] >= max_episode_steps
        if finished[index]:
            states[index], episode_steps[index] = sample_start_state(dynamics, rng_state), 0
