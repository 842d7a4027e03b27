"""Compare algorithms and settings over many seeds. Seed k gives the same run as `train(seed=k)`."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlgui.algorithms.registry import find_algorithm
from rlgui.experiments.config import ExperimentConfig, build_seed_options, is_collection
from rlgui.experiments.executors import (
    ProgressCallback,
    Trial,
    TrialRunner,
    WorkerPool,
    open_local_pool,
    open_ray_pool,
    validate_ray_address,
)
from rlgui.experiments.result_store import ResultStore
from rlgui.experiments.results import ExperimentResults, SeedResult
from rlgui.files import validate_path
from rlgui.runs.arguments import validate_callback, validate_count
from rlgui.system_resources import get_available_memory, get_cpu_count
from rlgui.worlds.registry import WorldSource, load_world

_MIN_IN_PROCESS_SECONDS = 0.5
_WORKER_STARTUP_SECONDS = 2.5
"""The approximate time for worker processes to start and load their kernels."""
_POLL_SECONDS = 0.05
_BYTES_PER_WORKER = 500_000_000


class ExperimentRunner:
    """The constructor validates `config`, and loads the seeds in `out` that can be reused."""

    def __init__(
        self,
        world: WorldSource,
        config: ExperimentConfig,
        *,
        out: str | Path | None = None,
        force: bool = False,
        jobs: int | None = None,
        ray: str | None = None,
    ) -> None:
        self._job_count = None if jobs is None else validate_count("jobs", jobs, 1)
        if ray is not None:
            validate_ray_address(ray)
        self.world, self.config, self._ray_address = load_world(world), config, ray
        variants = config.build_variants(self.world)
        self._results = ExperimentResults(
            self.world.name,
            self.world.training_protocol,
            variants,
            config.list_seeds(),
            config.steps,
            [{} for _ in variants],
        )
        self.store: ResultStore | None = None
        if out is not None:
            directory = validate_path("out", out)
            self.store, self._results = ResultStore.create_or_extend(
                directory, self.world, self._results, force
            )
        self._trial_runner = TrialRunner(self.world, self._results.variants, config.steps)

    @property
    def results(self) -> ExperimentResults:
        """A copy of the results so far, which another thread may read."""
        return replace(self._results, seed_results=[dict(by_seed) for by_seed in self._results.seed_results])

    def run(self, on_progress: ProgressCallback | None = None) -> ExperimentResults:
        """Run the missing seeds. `on_progress` receives the fraction done, and returns True to stop."""
        results = self._results
        # Seed-major order gives every variant the same number of seeds in an interrupted comparison.
        pending = deque(
            Trial(variant_index, seed)
            for seed in results.seeds
            for variant_index, by_seed in enumerate(results.seed_results)
            if seed not in by_seed
        )
        is_stopped = False

        def should_stop(running_progress: float) -> bool:
            nonlocal is_stopped
            if on_progress and not is_stopped:
                is_stopped = bool(
                    on_progress((results.finished_count + running_progress) / results.planned_count)
                )
            return is_stopped

        try:
            if self._ray_address is None:
                self._run_in_process(pending, should_stop)
            if pending and not should_stop(0):
                with (
                    open_ray_pool(self._trial_runner, self._ray_address, self._job_count)
                    if self._ray_address
                    else open_local_pool(self._trial_runner, self._count_workers(len(pending)))
                ) as pool:
                    self._run_on_pool(pool, pending, should_stop)
        finally:
            if self.store:
                self.store.write_tables()
        return self.results

    def _count_workers(self, trial_count: int) -> int:
        """One run of a world with worker processes (Atari) takes every core and most of the memory."""
        if self._job_count or self.world.uses_worker_processes:
            return min(trial_count, self._job_count or 1)
        return max(1, min(trial_count, get_cpu_count(), get_available_memory() // _BYTES_PER_WORKER))

    def _run_in_process(self, pending: deque[Trial], should_stop: ProgressCallback) -> None:
        """Run trials until workers would save more than their start-up time; with one worker, run all."""
        worker_count = self._count_workers(len(pending))
        specs = map(find_algorithm, self.config.algorithms)
        if worker_count != 1 and any(spec.capabilities.uses_torch for spec in specs):
            return
        for trial in list(pending)[: len(self._results.variants)]:
            if should_stop(0):
                return
            self._trial_runner.warm_up(trial)
        trial_count, start_time = len(pending), time.perf_counter()

        def should_abandon_trial(trial_progress: float) -> bool:
            elapsed = time.perf_counter() - start_time
            fraction_done = (trial_count - len(pending) + trial_progress) / trial_count
            # Both sides are multiplied by fraction_done, which may be 0.
            saving = elapsed * (1 - fraction_done) * (1 - 1 / worker_count)
            return should_stop(trial_progress) or (
                elapsed > _MIN_IN_PROCESS_SECONDS and saving > _WORKER_STARTUP_SECONDS * fraction_done
            )

        while pending and (result := self._trial_runner.run(pending[0], should_abandon_trial)):
            write_start_time = time.perf_counter()
            self._record_result(pending.popleft(), result)
            start_time += time.perf_counter() - write_start_time  # workers would not speed up the disk

    def _run_on_pool(self, pool: WorkerPool, pending: deque[Trial], should_stop: ProgressCallback) -> None:
        running: dict[Future, Trial] = {}
        progress: dict[Trial, float] = {}
        while pending or running:
            while pending and len(running) < 2 * pool.worker_count:
                trial = pending.popleft()
                running[pool.submit(trial)] = trial
            completed = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
            failed = [future for future in completed if future.exception()]
            for future in completed.difference(failed):
                self._record_result(running.pop(future), future.result())
            progress.update(pool.poll_progress())
            # A signal to the whole process group also kills the workers, which is then not an error.
            if should_stop(sum(progress.get(trial, 0) for trial in running.values())):
                return
            if failed:
                for future, trial in running.items():  # some may have completed since `wait` returned
                    if future.done() and not future.exception():
                        self._record_result(trial, future.result())
                failed[0].result()

    def _record_result(self, trial: Trial, result: SeedResult) -> None:
        self._results.seed_results[trial.variant_index][trial.seed] = result
        if self.store:
            self.store.save_result(*trial, result)


def compare(
    world: WorldSource,
    algorithms: str | Sequence[str],
    *,
    seeds: int | Iterable[int],
    steps: int,
    seed: int = 0,
    preset: str = "default",
    discount: float | Sequence[float] | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> ExperimentResults:
    """Train every variant (an algorithm with one choice of settings) on the same seeds.

    Args:
        world: Anything that `load_world` accepts.
        algorithms: One algorithm name, or several.
        seeds: The number of consecutive seeds from `seed`, or the seeds themselves.
        steps: The number of training steps of each run.
        seed: The first random seed, if `seeds` is a count.
        preset: The preset that `settings` override.
        discount: The discount factor γ, or a list to sweep. None uses the world's own, else 0.99.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        out: A directory that stores each finished seed, so that a repeated call runs only the missing ones.
        force: Whether to delete the seeds in `out` and run them all again.
        jobs: The number of parallel runs. None uses one per core.
        ray: The address of a running Ray cluster, to use instead of local processes.
        on_progress: Receives the fraction done, and returns True to stop early.
        **settings: Overrides for the algorithms that have the setting. A list is swept.
    """
    validate_callback(on_progress)
    names: list[Any] = list(algorithms) if is_collection(algorithms) else [algorithms]
    config = ExperimentConfig(
        names,
        steps=validate_count("steps", steps, 1),
        sweeps={key: value if isinstance(value, list) else [value] for key, value in settings.items()},
        preset=preset,
        discount=discount,
        device=device,
        **build_seed_options(seeds, seed),
    )
    return ExperimentRunner(world, config, out=out, force=force, jobs=jobs, ray=ray).run(on_progress)
