"""The base of the deep algorithms: modules and optimizers, the step loop, rollback and saving."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from rlgui.algorithms.algorithm import EVALUATION, RETURN, Algorithm, AlgorithmConfig, Metric, saved_array
from rlgui.algorithms.deep import devices
from rlgui.algorithms.deep.acceleration import flat_parameters, process_settings
from rlgui.algorithms.deep.common.best_model_selection import BestModelSelector
from rlgui.algorithms.deep.common.networks import NetworkPolicy
from rlgui.algorithms.deep.common.preprocessing import ImagePreprocessor, build_preprocessor
from rlgui.algorithms.deep.common.settings import NetworkSettings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError, RunError
from rlgui.worlds.batch import VectorEnv

if TYPE_CHECKING:
    from rlgui.algorithms.deep.common.tabular_evaluation import TabularEvaluator

GRADIENT_NORM = Metric("gradient_norm", "Gradient norm", "before clipping", logarithmic=True)


class DeepAlgorithm[SettingsT: NetworkSettings, NetworkT: nn.Module](Algorithm[SettingsT]):
    """`network` selects the actions, and `optimizer` trains it.

    A subclass registers anything else with `add_module`, `add_target_network`, `add_optimizer` and
    `add_statistic`. What is registered is saved, restored, and rolled back if training diverges.
    """

    training_attributes: tuple[str, ...] = ()
    """The attributes from `setup_training` that `close` deletes, to free their memory."""
    select_device = staticmethod(devices.select_device)

    def __init__(self, task: AlgorithmConfig[SettingsT]) -> None:
        super().__init__(task)
        settings = task.settings
        self.preprocessor = build_preprocessor(
            task.world, settings.frame_size, task.device, settings.detect_images
        )
        self.preprocessor.is_calibrated = settings.standardise
        self.modules: dict[str, nn.Module] = {}
        self.optimizers: dict[str, flat_parameters.FlatOptimizer] = {}
        self.statistics: dict[str, Tensor] = {}
        self.vector_envs: list[VectorEnv] = []
        self.update_count = self._rollback_update_count = self._schedule_origin = 0
        self._target_sources: dict[nn.Module, nn.Module] = {}
        self._rollback_copies: dict[Tensor, Tensor] = {}
        self._needs_finite_check = True
        self._torch_settings: object = None

        self.network = self.add_module("latest", self.build_network)
        self.optimizer = self.add_optimizer("", self.network)
        self.evaluation_network = (
            self.add_target_network("average", self.network, torch.float32)
            if settings.ema_horizon
            else self.network
        )
        """The network that acts outside training."""
        self.best_model_selector = BestModelSelector(self.evaluation_network, self._create_policy)
        self._add_rollback_tensors(*self.best_model_selector.state_tensors)
        for name, tensor in self.preprocessor.statistics.items():
            self.add_statistic(name, tensor)

    @abstractmethod
    def build_network(self) -> NetworkT: ...

    @abstractmethod
    def build_policy(self, network: NetworkT) -> NetworkPolicy[NetworkT]: ...

    @abstractmethod
    def setup_training(self, seed: int) -> None:
        """Allocate the training buffers and create `vector_envs` from `seed`."""

    @abstractmethod
    def collect_step(self) -> np.ndarray:
        """Step every environment once, run the updates that are due, and return finished episodes' returns.

        The caller increments `steps` afterwards.
        """

    @abstractmethod
    def suggest_smaller_settings(self) -> str:
        """Return the settings to try after the device has run out of memory."""

    def get_learning_rate_scales(self) -> Mapping[Tensor, float]:
        """Return the parameters whose learning rate is a multiple of `learning_rate`, with the factors."""
        return {}

    def add_module[ModuleT: nn.Module](self, name: str, build: Callable[[], ModuleT]) -> ModuleT:
        """Build a trainable module from the run's seed, on its device. Its arrays are saved as `name.*`."""
        devices.check_module_fits(build, self.task.device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed((self.task.seed + len(self.modules)) % 2**63)
            module = flat_parameters.flatten_parameters(build().to(self.task.device), self.preprocessor.dtype)
        self.modules[name] = module
        self._add_rollback_tensors(flat_parameters.get_flat_weights(module))
        return module

    def add_target_network[ModuleT: nn.Module](
        self, name: str, source: ModuleT, dtype: torch.dtype | None = None
    ) -> ModuleT:
        """Create a frozen copy of `source`, to be updated by `copy_parameters` or `polyak_update`."""
        target = flat_parameters.create_frozen_copy(source, dtype or self.preprocessor.dtype)
        self.modules[name], self._target_sources[target] = target, source
        self._add_rollback_tensors(flat_parameters.get_flat_weights(target))
        return target

    def add_optimizer(self, prefix: str, module: nn.Module) -> flat_parameters.FlatOptimizer:
        """Create an optimizer for a module of `add_module`. Its arrays' names start with `prefix`."""
        settings, scales = self.settings, self.get_learning_rate_scales()
        optimizer = self.optimizers[prefix] = flat_parameters.FlatOptimizer(
            module, settings.optimizer, settings.optimizer_epsilon, settings.max_gradient_norm, scales
        )
        self._add_rollback_tensors(*optimizer.state_tensors)
        return optimizer

    def add_statistic(self, name: str, tensor: Tensor) -> Tensor:
        """Register and return a tensor that training changes in place. Exports hold it too."""
        self.statistics[name] = tensor
        self._add_rollback_tensors(tensor)
        return tensor

    @property
    def schedule_step(self) -> int:
        """The steps since the last change of world or discount, at which schedules are evaluated."""
        return self.steps - self._schedule_origin

    @property
    def shares_cpus(self) -> bool:
        """Whether the environments have about as much work as the network, and at the same time."""
        return False

    @cached_property
    def thread_count(self) -> int:
        has_images = isinstance(self.preprocessor, ImagePreprocessor)
        return process_settings.select_thread_count(self.task.device, has_images, self.shares_cpus)

    @property
    def hardware(self) -> str:
        return devices.describe_device(self.task.device, self.preprocessor.dtype)

    @property
    def is_warming_up(self) -> bool:
        return not self.vector_envs or self.best_model_selector.blocking_steps > 0

    def advance(self, steps: int) -> None:
        """After a resume, calls first spend their `steps` on `run_warmup_step`, and may count none."""
        self._torch_settings = process_settings.acquire_torch_settings(self.thread_count)
        self.best_model_selector.clear_selection()
        try:
            with devices.use_device(self.task.device):
                self._run_vector_steps(math.ceil(steps / self.settings.environments))
        except torch.OutOfMemoryError:
            self.close()
            raise RunError(
                f"Training stopped at step {self.steps:,}: the {self.hardware} ran out of memory. The "
                f"trained weights are kept. Try {self.suggest_smaller_settings()}."
            ) from None
        except BaseException:
            self.close()  # emulators may have a step in progress
            raise
        finally:
            self._check_divergence()

    def run_warmup_step(self) -> bool:
        """Do one step of the work that precedes training after a resume. Return False if none is left."""
        if not self.best_model_selector.blocking_steps:
            return False
        if (mean_return := self.best_model_selector.run_blocking_step()) is not None:
            self.report(EVALUATION, self.steps, mean_return)
        return True

    def update_learning_rate(self) -> None:
        for optimizer in self.optimizers.values():
            optimizer.set_learning_rate(self.settings.learning_rate.get_value(self.schedule_step))

    def record_updates(self, count: int = 1) -> None:
        """Count `count` gradient steps, and update the exponential moving average of the weights."""
        self.update_count += count
        self._needs_finite_check = True
        if horizon := self.settings.ema_horizon:
            # Early on, average over the last tenth of the updates, so that the initial weights decay quickly.
            decay = (1 - 1 / min(horizon, 1 + self.update_count / 10)) ** count
            flat_parameters.polyak_update(self.network, self.evaluation_network, 1 - decay)

    def report_if_finite(self, metric: Metric, step: int, value: float) -> None:
        """Skip the values of a diverging update, which could be neither plotted nor saved."""
        if math.isfinite(value):
            self.report(metric, step, value)

    def check_observations(self) -> None:
        if any(
            env.observations.dtype.kind == "f" and not np.isfinite(env.observations).all()
            for env in self.vector_envs
        ):
            raise RunError(
                f"Training stopped at step {self.steps:,}: the environment returned an observation that is "
                "not finite. The trained weights are kept."
            )

    def save_rollback_state(self) -> None:
        """Check for divergence, then make the current state the one to return to after a later one."""
        self._check_divergence()
        self._rollback_update_count = self.update_count
        for tensor, rollback_copy in self._rollback_copies.items():
            rollback_copy.copy_(tensor)

    def _add_rollback_tensors(self, *tensors: Tensor) -> None:
        self._rollback_copies |= {tensor: tensor.clone() for tensor in tensors}

    def _check_divergence(self) -> None:
        if not self._needs_finite_check:
            return
        self._needs_finite_check = False
        if all(optimizer.is_finite() for optimizer in self.optimizers.values()) and all(
            tensor.isfinite().all() for tensor in self.statistics.values()
        ):
            return
        self.update_count = self._rollback_update_count
        for tensor, rollback_copy in self._rollback_copies.items():
            tensor.copy_(rollback_copy)
        for module in self.modules.values():
            flat_parameters.sync_low_precision_copy(module)
        raise RunError(
            f"Training stopped at step {self.steps:,}: the network's weights or gradients are no longer "
            "finite. The last finite weights are kept. Lower learning_rate, or check the environment for "
            "very large or non-finite rewards and observations."
        )

    def _run_vector_steps(self, count: int) -> None:
        if count > 0 and not self.vector_envs:
            if isinstance(self.preprocessor, ImagePreprocessor):
                process_settings.retain_freed_memory()
            self.rng = np.random.default_rng([self.task.seed, self.steps])
            self.setup_training(int(self.rng.integers(2**63)))
            if self.update_count:
                self.best_model_selector.begin_resume_evaluation(self.task, self.steps)
        if all(self.run_warmup_step() for _ in range(count)):
            return
        for _ in range(count):
            self._run_vector_step()
        self._check_divergence()  # here, so that a divergence also closes the evaluation in progress

    def _run_vector_step(self) -> None:
        self.check_observations()
        previous_step, episode_returns = self.steps, self.collect_step()
        self.steps += self.settings.environments
        if len(episode_returns):
            self.report(RETURN, self.steps, episode_returns)
        selector = self.best_model_selector
        if (
            self.update_count
            and (mean := selector.on_step(self.task, previous_step, self.steps, episode_returns)) is not None
        ):
            self.report(EVALUATION, self.steps, mean)
        if (evaluator := self._tabular_evaluator) and self.steps >= evaluator.exact.get_next_evaluation_step(
            previous_step
        ):
            for metric, value in evaluator.compute_curve_points(self.policy()):
                self.report(metric, self.steps, value)

    @cached_property
    def _tabular_evaluator(self) -> TabularEvaluator | None:
        if not self.task.world.is_finite:
            return None
        # Imported here, since it loads the solver's Numba kernels.
        from rlgui.algorithms.deep.common.tabular_evaluation import TabularEvaluator

        return TabularEvaluator(self.task.world.mdp, self.task.discount)

    def reconfigure(self, task: AlgorithmConfig[SettingsT]) -> None:
        is_new_objective = task.discount != self.task.discount
        super().reconfigure(task)
        if is_new_objective:  # evaluations are undiscounted, so they could favor the old agent forever
            self.reset_best_model()
        self.__dict__.pop("_tabular_evaluator", None)  # the exact solution depends on the discount

    def snapshot(self) -> Snapshot:
        evaluator = self._tabular_evaluator
        return evaluator.get_snapshot(self.policy(), self.steps) if evaluator else Snapshot(self.steps)

    def get_metrics(self) -> dict[str, float | None]:
        return self._tabular_evaluator.compute_metrics(self.policy()) if self._tabular_evaluator else {}

    def policy(self) -> NetworkPolicy[NetworkT]:
        return self._create_policy(self.evaluation_network)

    def get_best_policy(self) -> NetworkPolicy[NetworkT]:
        return self._create_policy(self.best_model_selector.select_best(self.task, self.steps).network)

    def get_best_step(self) -> int:
        return self.best_model_selector.select_best(self.task, self.steps).step

    def _create_policy(self, network: NetworkT) -> NetworkPolicy[NetworkT]:
        policy = self.build_policy(network)
        policy.torch_settings = process_settings.acquire_torch_settings(self.thread_count)
        return policy

    def reset_best_model(self) -> None:
        """Also restart the schedules: at their end values, a changed task is learned very slowly."""
        self.best_model_selector.discard_checkpoint()
        self.save_rollback_state()  # or a rollback would restore the discarded checkpoint
        self._schedule_origin = self.steps

    def get_inference_state(self) -> dict[str, np.ndarray]:
        return (
            self.best_model_selector.get_inference_state(self.task, self.steps) | self._get_statistics_state()
        )

    def state(self) -> dict[str, np.ndarray]:
        training_state = devices.to_arrays(self._get_training_tensors())
        return self.best_model_selector.get_state() | self._get_statistics_state() | training_state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        state = {"schedule_origin": np.array(0), **state}  # format 1 lacks it
        self.best_model_selector.restore(state, self.steps)
        devices.load_tensors(state, self.statistics)
        self.update_count = int(saved_array(state, "updates", np.array(0)))
        self._schedule_origin = int(saved_array(state, "schedule_origin", np.array(0)))
        if not 0 <= self._schedule_origin <= self.steps:
            raise InputError(f"its schedule_origin is {self._schedule_origin}, expected 0 to {self.steps}.")
        if "optimizer_step" in state:
            devices.load_tensors(state, self._get_training_tensors())
        else:  # an export: training restarts from the best model
            devices.load_tensors(state, flat_parameters.get_named_weights(self.network, "best"))
            for target, source in self._target_sources.items():
                flat_parameters.copy_parameters(source, target)
        for module in self.modules.values():
            flat_parameters.sync_low_precision_copy(module)
        for optimizer in self.optimizers.values():
            optimizer.sync_group_steps()
        self.save_rollback_state()

    def _get_statistics_state(self) -> dict[str, np.ndarray]:
        counts = {"updates": np.array(self.update_count), "schedule_origin": np.array(self._schedule_origin)}
        return devices.to_arrays(self.statistics) | counts

    def _get_training_tensors(self) -> dict[str, Tensor]:
        weights = [flat_parameters.get_named_weights(module, name) for name, module in self.modules.items()]
        moments = [optimizer.get_named_state(prefix) for prefix, optimizer in self.optimizers.items()]
        return {name: tensor for tensors in weights + moments for name, tensor in tensors.items()}

    def close(self) -> None:
        self.best_model_selector.close()
        self._torch_settings = None
        while self.vector_envs:
            self.vector_envs.pop().close()
        for name in self.training_attributes:
            self.__dict__.pop(name, None)
