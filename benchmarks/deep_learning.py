"""Each deep method's default preset on classic control, with seeds that no preset was tuned on."""

from collections.abc import Iterator

import numpy as np

import rlgui
from benchmarks.report import Row, main

FIRST_SEEDS = {"dqn": 600, "reinforce": 100, "actor-critic": 100, "a2c": 100}
REWARD_THRESHOLD = 475
EPISODES = 100
LONGER_TASKS = [
    ("Acrobot-v1", "dqn", -100),
    ("Acrobot-v1", "a2c", -100),
    ("MountainCar-v0", "dqn", -115),
    ("LunarLander-v3", "dqn", 200),
    ("LunarLander-v3", "a2c", 100),
    ("Pendulum-v1", "a2c", -200),
    ("Pendulum-v1", "actor-critic", -400),
    ("Pendulum-v1", "reinforce", -300),
    ("MountainCarContinuous-v0", "a2c", 90),
    ("MountainCarContinuous-v0", "actor-critic", 90),
    ("MountainCarContinuous-v0", "reinforce", 90),
]


def train_and_evaluate(world: str, algorithm: str, trial: int) -> tuple[float, float]:
    """Return the best model's mean return after the preset's budget, and the training time in seconds."""
    seed = FIRST_SEEDS[algorithm] + trial
    with rlgui.train(world, algorithm, seed=seed, device="cpu") as run:
        return run.evaluate(EPISODES, seed).mean_return, run.seconds


def measure() -> Iterator[Row]:
    for algorithm in ("dqn", "reinforce", "actor-critic", "a2c"):
        means, seconds = np.transpose([train_and_evaluate("CartPole-v1", algorithm, k) for k in range(10)])
        solved_count = int(((means >= REWARD_THRESHOLD) & (seconds <= 60)).sum())
        measured = f"{solved_count} of 10 seeds; lowest {means.min():.0f}, longest {seconds.max():.0f} s"
        yield Row(
            f"CartPole-v1, `{algorithm}`",
            measured,
            f"{REWARD_THRESHOLD} on 9, each within 60 s",
            solved_count >= 9,
        )
    for world, algorithm, target in LONGER_TASKS:
        means, seconds = np.transpose([train_and_evaluate(world, algorithm, k) for k in range(5)])
        measured = f"{', '.join(f'{mean:.0f}' for mean in means)} on five seeds, {seconds.mean():.0f} s each"
        yield Row(f"{world}, `{algorithm}`", measured, str(target), means.min() >= target)


if __name__ == "__main__":
    main(measure)
