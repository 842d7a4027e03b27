"""DQN's default preset on Breakout within a time limit, on the fastest available device; then on Pong.

Training ends with the preset's budget or the time allowed, whichever comes first. Start-up counts.
"""

import time
from collections.abc import Iterator

import psutil

import rlgui
from benchmarks.report import Row, main

SEED = 101


def train_and_evaluate(game: str, minutes: float) -> tuple[float, str]:
    start_time = time.perf_counter()
    with rlgui.Run(game, "dqn", seed=SEED) as run:
        run.train(run.remaining_steps, minutes - (time.perf_counter() - start_time) / 60)
        seconds, resident_gb = time.perf_counter() - start_time, psutil.Process().memory_info().rss / 1e9
    evaluation = run.evaluate(30)
    description = f"{evaluation.mean_return:.1f} ± {evaluation.std_return:.1f}"
    description += f" after {run.steps:,} steps in {seconds:.0f} s"
    return evaluation.mean_return, f"{description} ({run.algorithm.hardware}; {resident_gb:.1f} GB resident)"


def measure() -> Iterator[Row]:
    minutes, target = (10, 400) if rlgui.Run("breakout", "dqn").task.device == "cuda" else (15, 40)
    mean, description = train_and_evaluate("breakout", minutes)
    yield Row(f"Breakout, DQN, {minutes} minutes", description, str(target), mean >= target)
    mean, description = train_and_evaluate("pong", 5)
    yield Row("Pong, the same preset, 5 minutes", description, "-10; random play gets -20.7", mean >= -10)


if __name__ == "__main__":
    main(measure)
