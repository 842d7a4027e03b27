"""The transitions that an on-policy algorithm collects between updates."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlgui.worlds.batch import VectorStepResult


class RolloutBatch(NamedTuple):
    """The data of one update. Arrays are steps × environments, unless they are samples.

    The samples are the steps of `sample_mask`, in row-major order.
    """

    stacks: Tensor
    """Samples."""
    actions: Tensor
    """Samples."""
    action_masks: np.ndarray | None
    """Samples."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    sample_mask: np.ndarray
    """All True, unless the algorithm waits for complete episodes."""
    bootstrap_observations: np.ndarray
    """Each environment's observation after the last step, then the truncated episodes' final observations."""

    @property
    def dones(self) -> np.ndarray:
        return self.terminated | self.truncated

    def to_samples(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array[self.sample_mask], dtype=torch.float32).to(self.actions.device)

    def to_array(self, samples: Tensor) -> np.ndarray:
        """Return steps × environments, with 0 outside `sample_mask`."""
        array = np.zeros(self.sample_mask.shape)
        array[self.sample_mask] = samples.detach().cpu().numpy()
        return array


class RolloutBuffer:
    def __init__(self, env_count: int) -> None:
        self.steps: list[tuple] = []
        """One per step of every environment; see `add`."""
        self.start_steps = np.zeros(env_count, np.int64)
        """Per environment: the first step that no update has used."""
        self.episode_end_steps = np.zeros(env_count, np.int64)
        """Per environment: the step after its last complete episode."""

    def add(
        self, stacks: Tensor, actions: np.ndarray, action_masks: np.ndarray | None, result: VectorStepResult
    ) -> None:
        final_observations = result.arrivals[result.truncated]
        self.steps.append(
            (
                stacks,
                actions,
                action_masks,
                result.rewards,
                result.terminated,
                result.truncated,
                final_observations,
            )
        )
        self.episode_end_steps[result.terminated | result.truncated] = len(self.steps)

    def pop_rollout(self, end_steps: np.ndarray, last_observations: np.ndarray) -> RolloutBatch:
        """Remove and return each environment's steps before its entry of `end_steps`."""
        step_indices = np.arange(len(self.steps))[:, None]
        sample_mask = (step_indices >= self.start_steps) & (step_indices < end_steps)
        stacks, actions, action_masks, rewards, terminated, truncated, final_observations = zip(
            *self.steps, strict=True
        )
        all_stacks = torch.cat(stacks)
        used_count = int(end_steps.min())
        del self.steps[:used_count]
        self.start_steps, self.episode_end_steps = end_steps - used_count, end_steps - used_count
        return RolloutBatch(
            stacks=all_stacks if sample_mask.all() else all_stacks[torch.from_numpy(sample_mask.ravel())],
            actions=torch.as_tensor(np.array(actions)[sample_mask], device=all_stacks.device),
            action_masks=None if action_masks[0] is None else np.array(action_masks)[sample_mask],
            rewards=np.array(rewards),
            terminated=np.array(terminated),
            truncated=np.array(truncated),
            sample_mask=sample_mask,
            bootstrap_observations=np.concatenate([last_observations, *final_observations]),
        )
