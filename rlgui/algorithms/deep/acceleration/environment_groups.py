"""Pipelined environment stepping: while one group of environments steps, the network works for another."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.worlds.atari.world import AtariWorld
from rlgui.worlds.batch import BatchOptions, VectorEnv, VectorStepResult


def create_vector_envs(task: AlgorithmConfig, seed: int) -> list[VectorEnv]:
    """Create an off-policy algorithm's environments, in several groups if worker processes step them."""
    world, settings = task.world, task.settings
    options = BatchOptions(settings.frame_size, frame_stack=False)
    if not isinstance(world, AtariWorld):
        return [world.make_batch(settings.environments, seed, options)]
    # Without replay, an update needs the newest step of every environment, so they form one group.
    # One CPU is reserved to drive a GPU. Without a GPU, the emulators share every CPU with the update.
    return world.make_pipelined_batches(
        settings.environments,
        seed,
        options,
        pipelined=settings.replay,
        reserved_cpus=int(task.device != "cpu"),
    )


class EnvironmentGroups:
    """Steps `vector_envs` in turn and passes their transitions to `add_transitions`.

    Every group but the first has a step in progress between calls of `step`.
    """

    def __init__(
        self,
        vector_envs: list[VectorEnv],
        add_transitions: Callable[[np.ndarray, VectorStepResult, slice, np.ndarray | None], None],
        select_actions: Callable[[slice], np.ndarray],
    ) -> None:
        self._vector_envs, self._add_transitions, self._select_actions = (
            vector_envs,
            add_transitions,
            select_actions,
        )
        offsets = accumulate((vector_env.num_envs for vector_env in vector_envs), initial=0)
        self._env_slices = [slice(start, stop) for start, stop in pairwise(offsets)]
        self._pending_actions: dict[int, np.ndarray] = {}
        for group in range(1, len(vector_envs)):
            self._step_async(group)

    def step(self, while_waiting: Callable[[slice], None] | None = None) -> np.ndarray:
        """Step every environment once, and return the returns of the episodes that finished.

        `while_waiting` is called with each group's environment indices after its step has started.
        """
        episode_returns = []
        for group, env_slice in enumerate(self._env_slices):
            self._step_async(group)
            if while_waiting:
                while_waiting(env_slice)
            due = (group + 1) % len(self._env_slices)
            result, action_masks = self._vector_envs[due].step_wait(), self._vector_envs[due].action_masks
            self._add_transitions(self._pending_actions[due], result, self._env_slices[due], action_masks)
            episode_returns.append(result.episode_returns)
        return np.concatenate(episode_returns)

    def _step_async(self, group: int) -> None:
        self._pending_actions[group] = self._select_actions(self._env_slices[group])
        self._vector_envs[group].step_async(self._pending_actions[group])
