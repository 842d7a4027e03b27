"""Collection into a replay buffer, for the off-policy algorithms."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.algorithms.deep.acceleration.environment_groups import EnvironmentGroups, create_vector_envs
from rlgui.algorithms.deep.common.base import DeepAlgorithm
from rlgui.algorithms.deep.common.preprocessing import Features
from rlgui.algorithms.deep.common.replay_buffer import (
    ReplayBuffer,
    check_replay_buffer_memory,
    get_max_replay_size,
)
from rlgui.algorithms.deep.common.settings import OffPolicySettings
from rlgui.algorithms.deep.devices import to_device
from rlgui.algorithms.snapshot import Snapshot

_MIN_REFILL_STEPS = 10_000
_CALIBRATION_SAMPLES = 512


class OffPolicyAlgorithm[SettingsT: OffPolicySettings, NetworkT: nn.Module](
    DeepAlgorithm[SettingsT, NetworkT]
):
    """A subclass implements `select_training_actions` and `run_updates`."""

    training_attributes: tuple[str, ...] = ("replay_buffer", "refill_steps", "_env_groups")
    refill_steps = 0
    """The transitions that a resumed run still collects before it trains."""

    @abstractmethod
    def select_training_actions(self, env_slice: slice) -> np.ndarray:
        """Return exploratory actions for `replay_buffer.get_current_slots(env_slice)`."""

    @abstractmethod
    def run_updates(self, count: int) -> None:
        """Take `count` gradient steps on samples of `replay_buffer`, and call `record_updates`."""

    @property
    def replay_capacity(self) -> int:
        return self.settings.replay_size

    @property
    def first_training_step(self) -> int:
        return max(1, self.settings.learning_starts)

    @property
    def is_warming_up(self) -> bool:
        return super().is_warming_up or self.refill_steps > 0 or self.steps < self.first_training_step

    @property
    def shares_cpus(self) -> bool:
        return self.settings.minibatch_size < 8 * self.settings.train_every

    def setup_training(self, seed: int) -> None:
        settings, world, capacity = self.settings, self.task.world, self.replay_capacity
        check_replay_buffer_memory(capacity, self.preprocessor)
        self.vector_envs = create_vector_envs(self.task, seed)
        # A resumed run has lost its replay buffer. Training on a nearly empty one would degrade the network.
        refill_steps = max(_MIN_REFILL_STEPS, settings.learning_starts, min(self.steps, capacity) // 10)
        self.refill_steps = min(refill_steps, self.steps, capacity)
        masks = [env.action_masks for env in self.vector_envs if env.action_masks is not None]
        self.replay_buffer = ReplayBuffer(
            capacity,
            self.preprocessor,
            np.concatenate([env.observations for env in self.vector_envs]),
            np.concatenate(masks) if masks else None,
            action_shape=world.spaces[1].shape or (),
            action_dtype=world.spaces[1].dtype,
        )
        self._env_groups = EnvironmentGroups(
            self.vector_envs, self.replay_buffer.add, self.select_training_actions
        )

    def run_warmup_step(self) -> bool:
        if super().run_warmup_step():
            return True
        if self.refill_steps <= 0:
            return False
        self.check_observations()
        self._env_groups.step()
        self.refill_steps = max(0, self.refill_steps - self.settings.environments)
        return True

    def collect_step(self) -> np.ndarray:
        return self._env_groups.step(self._train if self.steps >= self.first_training_step else None)

    def load_inputs(self, slots: Tensor) -> tuple[Features, Tensor | None]:
        """Return the features and the invalid action mask of the observations in the replay `slots`."""
        buffer = self.replay_buffer
        return self.preprocessor.prepare_inputs(buffer.get_stacks(slots), buffer.get_action_masks(slots))

    def _train(self, env_slice: slice) -> None:
        """Run the updates that fall due with the steps of the environments in `env_slice`."""
        period = self.settings.train_every
        count = (self.steps + env_slice.stop) // period - (self.steps + env_slice.start) // period
        if not count:
            return
        if self.settings.standardise and not self.update_count:
            slots = self.replay_buffer.sample(_CALIBRATION_SAMPLES, 1, self.task.discount, self.rng).slots
            self.preprocessor.calibrate(self.replay_buffer.get_stacks(to_device(slots, self.task.device)))
        self.update_learning_rate()
        self.run_updates(count)

    def suggest_smaller_settings(self) -> str:
        # Half of what is free now, since the update needs memory too.
        size = min(self.settings.replay_size, get_max_replay_size(self.preprocessor)) // 2
        return f"replay_size={max(1, size)} and batch_size={max(1, self.settings.batch_size // 2)}"

    def snapshot(self) -> Snapshot:
        message = ""
        if self.refill_steps > 0:
            message = f"refilling the replay buffer: {self.refill_steps:,} transitions left"
        elif self.vector_envs and self.steps < self.first_training_step:
            message = f"filling the replay buffer until step {self.first_training_step:,}"
        return replace(super().snapshot(), status_message=message)

    def reconfigure(self, task: AlgorithmConfig[SettingsT]) -> None:
        is_resized = task.settings.replay_size != self.settings.replay_size
        super().reconfigure(task)
        if is_resized:
            self.close()
