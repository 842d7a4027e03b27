"""A replay buffer that stores each frame once, on the training device.

Each environment has a ring of slots. A slot holds a frame and, once an action has been taken in it, the
action and its reward; the next slot holds the following frame. The final frame of a truncated episode gets a
slot without an action. Frame stacks and n-step returns are assembled when sampling.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from rlgui.algorithms.deep.common.preprocessing import ObservationPreprocessor
from rlgui.algorithms.deep.devices import get_free_memory, to_device
from rlgui.errors import InputError
from rlgui.worlds.batch import VectorStepResult

_SLOT_DTYPE = np.dtype([("reward", "f4"), ("depth", "i1"), ("has_action", "?"), ("terminated", "?")])
_SLOT_BYTES = _SLOT_DTYPE.itemsize + 8  # with a discrete action
_MEMORY_FRACTION = 0.8
_ALL_ENVS = slice(None)


class ReplayBatch(NamedTuple):
    """Transitions, whose observations are slot indices for `ReplayBuffer.get_stacks`."""

    slots: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    """The discounted sum of up to n rewards."""
    discounts: np.ndarray
    """γ to the power of that number of steps; 0 after termination."""
    next_slots: np.ndarray


def get_max_replay_size(preprocessor: ObservationPreprocessor) -> int:
    """Return the largest capacity, to two significant digits, that leaves memory for the rest of a run."""
    size = int(
        _MEMORY_FRACTION * get_free_memory(preprocessor.device) / (preprocessor.frame_bytes + _SLOT_BYTES)
    )
    rounding = 10 ** max(0, len(str(size)) - 2)
    return size // rounding * rounding


def check_replay_buffer_memory(size: int, preprocessor: ObservationPreprocessor) -> None:
    required_bytes, free_bytes = (
        size * (preprocessor.frame_bytes + _SLOT_BYTES),
        get_free_memory(preprocessor.device),
    )
    if required_bytes > 0.95 * free_bytes:
        raise InputError(
            f"A replay buffer of {size:,} transitions needs {required_bytes / 1e9:,.1f} GB, but only "
            f"{free_bytes / 1e9:,.1f} GB is free on the {preprocessor.device}. "
            f"replay_size={get_max_replay_size(preprocessor)} fits."
        )


class ReplayBuffer:
    def __init__(
        self,
        size: int,
        preprocessor: ObservationPreprocessor,
        observations: np.ndarray,
        action_masks: np.ndarray | None = None,
        action_shape: tuple[int, ...] = (),
        action_dtype: DTypeLike | None = np.int64,
    ) -> None:
        self._preprocessor, env_count = preprocessor, len(observations)
        self._ring_length = -(-size // env_count) + preprocessor.stack_size + 1
        self._blank_slot = env_count * self._ring_length  # zeros, for frames before an episode's start
        self._frames = torch.empty(
            (self._blank_slot + 1, *preprocessor.frame_shape),
            dtype=preprocessor.frame_dtype,
            device=preprocessor.device,
        )
        self._frames[self._blank_slot] = 0
        self._slots = np.zeros(self._blank_slot, _SLOT_DTYPE)
        self._actions = np.zeros((self._blank_slot, *action_shape), action_dtype)
        self._action_masks = (
            None
            if action_masks is None
            else torch.empty(
                (self._blank_slot, action_masks.shape[1]), dtype=torch.bool, device=preprocessor.device
            )
        )
        self.termination_count = 0
        """The terminal transitions ever added."""
        self._env_indices = np.arange(env_count)
        self._positions = np.full(env_count, -1)
        """Each environment's newest position. Positions only increase; slots wrap around."""
        self._append_frames(self._env_indices, observations, np.zeros(env_count), action_masks)

    def add(
        self,
        actions: np.ndarray,
        result: VectorStepResult,
        env_slice: slice = _ALL_ENVS,
        action_masks: np.ndarray | None = None,
    ) -> None:
        """`action_masks` are those of `result.observations`."""
        env_indices = self._env_indices[env_slice]
        slot_indices = self._get_slots(env_indices, self._positions[env_slice])
        self._actions[slot_indices], self._slots["reward"][slot_indices] = actions, result.rewards
        self._slots["has_action"][slot_indices], self._slots["terminated"][slot_indices] = (
            True,
            result.terminated,
        )
        self.termination_count += int(np.count_nonzero(result.terminated))
        depths = np.minimum(self._slots["depth"][slot_indices] + 1, self._preprocessor.stack_size - 1)
        if result.truncated.any():
            truncated_indices = np.flatnonzero(result.truncated)
            final_masks = (
                None if result.next_action_masks is None else result.next_action_masks[truncated_indices]
            )
            self._append_frames(
                env_indices[truncated_indices],
                result.arrivals[truncated_indices],
                depths[truncated_indices],
                final_masks,
            )
        self._append_frames(
            env_indices, result.observations, np.where(result.finished, 0, depths), action_masks
        )

    def get_current_slots(self, env_slice: slice = _ALL_ENVS) -> np.ndarray:
        """Return the slots of these environments' current observations."""
        return self._get_stack_slots(self._env_indices[env_slice], self._positions[env_slice])

    def get_stacks(self, slots: Tensor) -> Tensor:
        frames = self._frames.index_select(0, slots.view(-1))
        return frames.view(*slots.shape, *self._preprocessor.frame_shape)

    def get_action_masks(self, slots: Tensor) -> Tensor | None:
        """Return the valid actions for each stack of `slots`, or None in a world without masks."""
        return None if self._action_masks is None else self._action_masks.index_select(0, slots[:, -1])

    def sample(self, count: int, n_step: int, discount: float, rng: np.random.Generator) -> ReplayBatch:
        """Sample `count` transitions of up to `n_step` steps, uniformly with replacement."""
        # The oldest frames of a ring that has wrapped only serve to complete later stacks.
        oldest = np.where(
            self._positions < self._ring_length,
            0,
            self._positions - self._ring_length + self._preprocessor.stack_size,
        )
        env_indices = rng.integers(len(self._positions), size=count)
        positions, missing = np.empty(count, np.int64), np.arange(count)
        while len(missing):
            sampled_envs = env_indices[missing]
            positions[missing] = rng.integers(oldest[sampled_envs], self._positions[sampled_envs])
            missing = missing[~self._slots["has_action"][self._get_slots(sampled_envs, positions[missing])]]
        return self._build_batch(env_indices, positions, n_step, discount)

    def get_newest(self, count: int, n_step: int, discount: float) -> ReplayBatch:
        """Return the `count` newest transitions, oldest first, for training without replay."""
        offsets, env_indices = np.divmod(np.arange(count)[::-1], len(self._positions))
        max_offsets = np.minimum(self._positions, self._ring_length - self._preprocessor.stack_size)[
            env_indices
        ]
        positions = self._positions[env_indices] - np.minimum(offsets + n_step, max_offsets)
        lacks_action = ~self._slots["has_action"][self._get_slots(env_indices, positions)]
        positions += np.where(positions > (self._positions[env_indices] - max_offsets), -1, 1) * lacks_action
        return self._build_batch(env_indices, positions, n_step, discount)

    def _build_batch(
        self, env_indices: np.ndarray, positions: np.ndarray, n_step: int, discount: float
    ) -> ReplayBatch:
        window_slots = self._get_slots(env_indices[:, None], positions[:, None] + np.arange(n_step))
        window = self._slots[window_slots]
        is_included = window["has_action"].copy()
        is_included[:, 1:] &= ~window["terminated"][:, :-1]
        is_included = np.logical_and.accumulate(is_included, axis=1)
        step_counts = is_included.sum(axis=1)
        is_terminal = (window["terminated"] & is_included).any(axis=1)
        return ReplayBatch(
            slots=self._get_stack_slots(env_indices, positions),
            actions=self._actions[window_slots[:, 0]],
            rewards=(window["reward"] * is_included * discount ** np.arange(n_step)).sum(
                axis=1, dtype=np.float32
            ),
            discounts=np.where(is_terminal, 0, discount**step_counts).astype(np.float32),
            next_slots=self._get_stack_slots(env_indices, positions + step_counts),
        )

    def _get_slots(self, env_indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return env_indices * self._ring_length + positions % self._ring_length

    def _get_stack_slots(self, env_indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if self._preprocessor.stack_size == 1:
            return self._get_slots(env_indices, positions)[:, None]
        offsets = np.arange(self._preprocessor.stack_size)[::-1]
        slots = self._get_slots(env_indices[:, None], positions[:, None] - offsets)
        return np.where(offsets <= self._slots["depth"][slots[:, -1:]], slots, self._blank_slot)

    def _append_frames(
        self,
        env_indices: np.ndarray,
        observations: np.ndarray,
        depths: np.ndarray,
        action_masks: np.ndarray | None,
    ) -> None:
        """`depths` is the number of earlier frames of the same episode in each stack."""
        self._positions[env_indices] += 1
        slot_indices = self._get_slots(env_indices, self._positions[env_indices])
        self._slots["depth"][slot_indices], self._slots["has_action"][slot_indices] = depths, False
        indices = to_device(slot_indices, self._preprocessor.device)
        self._frames.index_copy_(0, indices, self._preprocessor.pack_newest_frames(observations))
        if self._action_masks is not None and action_masks is not None:
            self._action_masks.index_copy_(0, indices, to_device(action_masks, self._preprocessor.device))
