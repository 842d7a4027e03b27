"""Running a policy in evaluation environments, one step at a time."""

import numpy as np

from rlgui.algorithms.policy import Decision, Policy
from rlgui.worlds.base import World
from rlgui.worlds.batch import BatchOptions, VectorStepResult


class Rollout:
    """A vector environment in evaluation mode. `rng` seeds it, and then samples the actions."""

    def __init__(
        self, world: World, frame_size: int, env_count: int, rng: np.random.Generator, *, render: bool = False
    ) -> None:
        self._rng = rng
        options = BatchOptions(frame_size, render=render, evaluation=True)
        self.vector_env = world.make_batch(env_count, int(rng.integers(2**63)), options)

    def step(self, policy: Policy) -> tuple[Decision, VectorStepResult]:
        vector_env = self.vector_env
        decision = policy.select_actions(vector_env.observations, vector_env.action_masks, self._rng)
        return decision, vector_env.step(decision.actions)

    def close(self) -> None:
        self.vector_env.close()


class EvaluationEpisodes(Rollout):
    """A fixed number of whole episodes of one policy, which can be paused after any step.

    Equal `rng` states give equal initial states. By default each episode has its own environment.
    """

    def __init__(
        self,
        world: World,
        policy: Policy,
        episode_count: int,
        rng: np.random.Generator,
        env_count: int | None = None,
    ) -> None:
        env_count = env_count or episode_count
        super().__init__(world, policy.frame_size, env_count, rng)
        self._policy = policy
        # Each environment has a fixed quota: counting the first episodes to finish would favor short ones.
        self._remaining = episode_count // env_count + (np.arange(env_count) < episode_count % env_count)
        self.env_returns = np.zeros(env_count)
        """Per environment: the return so far of its latest counted episode, finished or not."""
        self.completed_returns: list[float] = []
        """The returns of the finished episodes, in order of completion."""
        self.truncated_count = 0

    def advance(self, max_steps: int) -> bool:
        """Step every environment up to `max_steps` times, and return whether all episodes have finished."""
        for _ in range(max_steps):
            _, result = self.step(self._policy)
            is_counted = self._remaining > 0
            np.copyto(self.env_returns, result.scores, where=is_counted)
            if (is_finished := result.finished & is_counted).any():
                self.completed_returns += result.scores[is_finished].tolist()
                self.truncated_count += int((is_finished & result.truncated).sum())
                self._remaining -= is_finished
                if not self._remaining.any():
                    return True
        return False
