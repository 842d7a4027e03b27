"""The 10-armed testbed, 2,000 runs of 1,000 pulls, against NumPy vectorized over the runs."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import rlgui
from benchmarks.report import Row, main

RUNS, PULLS, ARMS = 2_000, 1_000, 10


def run_numpy_baseline(name: str) -> np.ndarray:
    """Return the reward and regret per pull. Ties go to the first arm, which saves work that rlgui does."""
    rng = np.random.default_rng(0)
    means, (estimates, counts) = rng.normal(size=(RUNS, ARMS)), np.zeros((2, RUNS, ARMS))
    best_mean, row_offsets, curves = means.max(axis=1).mean(), np.arange(RUNS) * ARMS, np.empty((PULLS, 2))
    for pull in range(PULLS):
        if name == "ucb":
            arms = (estimates + 2 * np.sqrt(np.log(pull + 1) / (counts + 1e-12))).argmax(axis=1)
        else:
            arms, exploring = estimates.argmax(axis=1), np.flatnonzero(rng.random(RUNS) < 0.1)
            arms[exploring] = rng.integers(ARMS, size=len(exploring))
        indices = row_offsets + arms
        pulled, old = means.ravel()[indices], estimates.ravel()[indices]
        rewards = pulled + rng.standard_normal(RUNS)
        counts.ravel()[indices] = count = counts.ravel()[indices] + 1
        estimates.ravel()[indices] = old + (rewards - old) / count
        curves[pull] = rewards.mean(), best_mean - pulled.mean()
    return curves


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure() -> Iterator[Row]:
    for name in ("epsilon-greedy", "ucb"):
        train = partial(rlgui.train, "testbed", name, steps=PULLS, preset="classic", runs=RUNS)
        seconds, baseline_seconds = np.min(
            [
                (_measure_seconds(train), _measure_seconds(partial(run_numpy_baseline, name)))
                for _ in range(5)
            ],
            axis=0,
        )
        measured = f"{baseline_seconds / seconds:.1f}x ({seconds:.3f} s; NumPy {baseline_seconds:.3f} s)"
        yield Row(
            f"Testbed, 2,000 runs of 1,000 pulls, {name}", measured, "2x", baseline_seconds >= 2 * seconds
        )


if __name__ == "__main__":
    main(measure)
