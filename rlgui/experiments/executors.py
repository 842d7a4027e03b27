"""Run a comparison's trials in this process, on local worker processes, or on a Ray cluster."""

import logging
import math
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from importlib.util import find_spec
from pickle import PicklingError
from typing import Any, NamedTuple

import cloudpickle
import psutil

from rlgui.algorithms.registry import add_algorithm, find_algorithm
from rlgui.errors import InputError, RunError
from rlgui.experiments.config import Variant
from rlgui.experiments.results import POLICY_VALUE_KEY, SeedResult
from rlgui.plugins import list_plugin_paths, load_plugin
from rlgui.worlds.base import World

type ProgressCallback = Callable[[float], bool | None]
type _Payload = tuple[list[str], bytes]
"""The paths of the loaded plug-in files, and a pickled `TrialRunner`."""

_POLL_SECONDS = 0.2
_WARM_UP_STEPS = 64
_WORKER_DEATH_ADVICE = "If memory ran out, lower --jobs. With --out, the finished seeds are kept."
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Trial(NamedTuple):
    variant_index: int
    seed: int


class TrialRunner:
    """Everything that a process needs to run any trial of one comparison."""

    def __init__(self, world: World, variants: Sequence[Variant], steps: int) -> None:
        self._world, self._variants, self._steps = world, variants, steps
        self._specs = [find_algorithm(variant.algorithm) for variant in variants]
        self._warmed_up_algorithms: set[str] = set()

    def prepare_process(self) -> None:
        """Register the plug-in algorithms: one from a script or a notebook has no file to load."""
        self._warmed_up_algorithms.clear()
        for spec in self._specs:
            if spec.capabilities.is_plugin:
                add_algorithm(spec)

    def warm_up(self, trial: Trial) -> None:
        """Load the algorithm's kernels, so that the first seed's training time excludes compilation."""
        spec = self._specs[trial.variant_index]
        if spec.name not in self._warmed_up_algorithms and not spec.capabilities.uses_torch:
            self._warmed_up_algorithms.add(spec.name)
            with self._variants[trial.variant_index].create_run(self._world, trial.seed) as run:
                run.advance(min(self._steps, 1 if run.algorithm.step_name == "sweep" else _WARM_UP_STEPS))
                run.summary()

    def run(self, trial: Trial, on_progress: ProgressCallback | None = None) -> SeedResult | None:
        """Return the trial's result, or None if `on_progress` stopped it."""
        self.warm_up(trial)
        with self._variants[trial.variant_index].create_run(self._world, trial.seed) as run:
            error_message = ""
            try:
                run.train(self._steps, on_progress=on_progress)
            except RunError as error:
                error_message = str(error)
            if not (error_message or run.done or run.steps >= self._steps):
                return None
            values = {
                "episodes": run.history.episodes,
                "steps": run.steps,
                "seconds": run.seconds,
                "mean_return": run.history.mean_return,
                **run.algorithm.get_metrics(),
            }
            # A policy value of None was evaluated and is not finite. Any other None was not measured.
            scalars = {
                key: math.nan if value is None else float(value)
                for key, value in values.items()
                if value is not None or key == POLICY_VALUE_KEY
            }
            return SeedResult(scalars, run.history.series(), error_message)


class WorkerPool(NamedTuple):
    worker_count: int
    submit: Callable[[Trial], Future]
    poll_progress: Callable[[], list[tuple[Trial, float]]]
    """Returns the progress fractions that running trials have reported since the last call."""


@contextmanager
def open_local_pool(trial_runner: TrialRunner, worker_count: int) -> Iterator[WorkerPool]:
    """Start worker processes, and kill them on exit, also in the middle of a trial.

    Unlike `multiprocessing`, loky does not import the caller's script again, which needs no `__main__` guard.
    """
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    progress_queue = get_context("loky").SimpleQueue()
    executor = ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=(_serialize_runner(trial_runner), progress_queue, os.getpid()),
        env=dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"),
    )
    try:
        yield WorkerPool(
            worker_count,
            submit=lambda trial: executor.submit(_run_local_trial, trial),
            poll_progress=lambda: [progress_queue.get() for _ in iter(progress_queue.empty, True)],
        )
    except BrokenExecutor as error:
        exit_codes = re.search(r"\{.*\}", str(error))
        cause = f"exit codes {exit_codes[0]}" if exit_codes else str(error.__cause__ or error).strip()[-300:]
        raise RunError(f"A worker process died ({cause}). {_WORKER_DEATH_ADVICE}") from error
    finally:
        executor.shutdown(kill_workers=True)
        progress_queue.close()


def validate_ray_address(address: str) -> None:
    if not isinstance(address, str) or address in ("", "local"):
        raise InputError("--ray takes the address of a running cluster, such as HOST:6379, or auto.")
    if not find_spec("ray"):
        raise InputError("--ray needs the ray package. Install it with: pip install 'rlgui[ray]'")


@contextmanager
def open_ray_pool(trial_runner: TrialRunner, address: str, worker_count: int | None) -> Iterator[WorkerPool]:
    """Connect to a running Ray cluster. Disconnecting on exit cancels the trials."""
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot connect to the Ray cluster at {address}: {error}") from error
    try:
        payload, task = ray.put(_serialize_runner(trial_runner)), ray.remote(_run_ray_trial)
        worker_count = worker_count or max(1, int(ray.cluster_resources().get("CPU", 0)))
        yield WorkerPool(worker_count, lambda trial: task.remote(payload, trial).future(), list)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError | RunError):
            raise error.cause from None
        raise RunError(f"A run failed on the Ray cluster: {error.cause!r}") from error
    except ray.exceptions.RayError as error:
        cause = f"{type(error).__name__}: {error}"
        raise RunError(f"A Ray worker died ({cause}). {_WORKER_DEATH_ADVICE}") from error
    finally:
        ray.shutdown()


# The state of a local worker process.
_trial_runner: TrialRunner
_progress_queue: Any


def _serialize_runner(trial_runner: TrialRunner) -> _Payload:
    try:
        return list_plugin_paths(), cloudpickle.dumps(trial_runner)
    except (TypeError, PicklingError) as error:
        raise InputError(
            f"The world cannot be pickled for worker processes ({error}). Compare with jobs=1."
        ) from error


def _deserialize_runner(payload: _Payload) -> TrialRunner:
    """Load the plug-ins first, since the world's class may come from one."""
    for plugin_path in payload[0]:
        load_plugin(plugin_path)
    trial_runner: TrialRunner = cloudpickle.loads(payload[1])
    trial_runner.prepare_process()
    return trial_runner


def _initialize_worker(payload: _Payload, progress_queue: Any, parent_pid: int) -> None:
    global _trial_runner, _progress_queue
    # Ctrl-C reaches the whole process group, and only the parent handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    _trial_runner, _progress_queue = _deserialize_runner(payload), progress_queue


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent is gone: a killed parent cannot shut down its workers."""
    while os.getppid() == parent_pid and psutil.pid_exists(parent_pid):
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def _run_local_trial(trial: Trial) -> SeedResult | None:
    next_report_time = time.monotonic() + _POLL_SECONDS

    def report_progress(fraction: float) -> None:
        nonlocal next_report_time
        if time.monotonic() >= next_report_time:
            next_report_time = time.monotonic() + _POLL_SECONDS
            _progress_queue.put((trial, fraction))

    return _trial_runner.run(trial, report_progress)


def _run_ray_trial(payload: _Payload, trial: Trial) -> SeedResult | None:
    return _deserialize_runner(payload).run(trial)
