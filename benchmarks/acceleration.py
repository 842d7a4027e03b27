"""The gain of each optimization in `rlgui.algorithms.deep.acceleration`: training speed with and without it.

Each measurement has its own process, since some optimizations change process-wide settings.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

import rlgui
from benchmarks.report import Row, main
from rlgui.algorithms.deep.acceleration.flat_parameters import FlatOptimizer
from rlgui.algorithms.deep.acceleration.image_layers import MixedPrecisionConv2d
from rlgui.algorithms.deep.devices import get_image_dtype, select_device
from rlgui.worlds.batch import BatchOptions

MIN_GAIN = 1.1
REPEATS = 3


class Workload(NamedTuple):
    world: str
    algorithm: str
    steps: int
    settings: dict[str, Any]


_DQN_CLASSIC = {"preset": "classic", "replay_size": 20_000, "learning_starts": 200, "epsilon": 0.1}
CARTPOLE_DQN = Workload("CartPole-v1", "dqn", 2_000, {})
CARTPOLE_CLASSIC_DQN = Workload("CartPole-v1", "dqn", 2_000, {"preset": "classic", "environments": 16})
BREAKOUT_DQN = Workload("breakout", "dqn", 320, _DQN_CLASSIC)
BREAKOUT_A2C = Workload("breakout", "a2c", 640, {"preset": "classic"})


class PerParameterOptimizer(FlatOptimizer):
    """The usual way to use `torch.optim`, with its fastest implementation."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._adam = torch.optim.Adam(self._parameters, fused=True)

    def minimize(self, loss: Tensor) -> Tensor:
        self._adam.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._max_gradient_norm)
        self._adam.step()
        return norm


def convolve_unpaired(layer: MixedPrecisionConv2d, input: Tensor) -> Tensor:
    return torch.conv2d(input, *layer.cast_parameters(input.dtype), layer.stride, layer.padding)


def create_single_group(task: Any, seed: int) -> list:
    return [task.world.make_batch(task.settings.environments, seed, BatchOptions(frame_stack=False))]


# Each row: the devices that it applies to, the workload, and the replacement that disables it.
OPTIMIZATIONS: dict[str, tuple[str, Workload, str, object]] = {
    "Flat parameters": (
        "cpu",
        CARTPOLE_DQN,
        "acceleration.flat_parameters.FlatOptimizer",
        PerParameterOptimizer,
    ),
    "Shared target pass": ("cpu cuda", CARTPOLE_CLASSIC_DQN, "dqn._MAX_UPDATES_PER_TARGET_PASS", 1),
    "Patch deduplication": ("cpu", BREAKOUT_DQN, "acceleration.patch_deduplication._MIN_BATCH_SIZE", 10**9),
    "Paired columns": (
        "cpu",
        BREAKOUT_DQN._replace(world="beam_rider"),
        "acceleration.image_layers.MixedPrecisionConv2d.forward",
        convolve_unpaired,
    ),
    "Environment groups": (
        "cpu cuda",
        BREAKOUT_DQN,
        "common.off_policy.create_vector_envs",
        create_single_group,
    ),
    "Retained memory": (
        "cpu",
        BREAKOUT_DQN,
        "acceleration.process_settings.retain_freed_memory",
        lambda: None,
    ),
    "Paused idle threads": ("cpu", BREAKOUT_A2C, "common.on_policy.pause_idle_threads", lambda: None),
    "Low-precision copy": (
        "bfloat16",
        BREAKOUT_DQN,
        "acceleration.flat_parameters.get_low_precision_parameters",
        lambda module: set(),
    ),
    "CUDA graphs": ("cuda", BREAKOUT_DQN, "acceleration.cuda_graph._WARMUP_CALLS", 10**9),
}


def measure_speed(name: str, is_enabled: bool, clock: Callable[[], float] = time.perf_counter) -> float:
    """Return the steps per second of the fastest of `REPEATS` intervals."""
    _, (world, algorithm, steps, settings), target, replacement = OPTIMIZATIONS[name]
    with (
        nullcontext() if is_enabled else patch(f"rlgui.algorithms.deep.{target}", replacement),
        rlgui.Run(world, algorithm, evaluate_every=0, **settings) as run,
    ):
        run.train(steps)
        speeds = []
        for _ in range(REPEATS):
            start_time = clock()
            run.train(steps)
            speeds.append(steps / (clock() - start_time))
    return max(speeds)


def measure() -> Iterator[Row]:
    device = select_device("auto")
    hardware = {device, str(get_image_dtype(device)).removeprefix("torch.")}
    enabled_speeds: dict[str, float] = {}  # several optimizations share a workload
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor:
        for name, (devices, workload, _, _) in OPTIMIZATIONS.items():
            if hardware & set(devices.split()):
                if (key := repr(workload)) not in enabled_speeds:
                    enabled_speeds[key] = executor.submit(measure_speed, name, True).result()
                enabled, disabled = enabled_speeds[key], executor.submit(measure_speed, name, False).result()
                measured = f"{enabled / disabled:.2f}x ({enabled:,.0f} against {disabled:,.0f} steps/s)"
                work = f"{name}: `{workload.algorithm}` on {workload.world}, {device}"
                yield Row(work, measured, f"{MIN_GAIN}x", enabled >= MIN_GAIN * disabled)


if __name__ == "__main__":
    main(measure)
