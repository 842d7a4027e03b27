"""The cross-entropy method beside a plain Python loop over Gymnasium, and what its presets learn.

Speeds are steps per CPU-second over the first generations, refits included, after start-up.
"""

import random
import time
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np

from benchmarks.report import Row, main
from rlgui import Run, train
from rlgui.algorithms.cross_entropy.elites import compute_elite_weights
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings

FIRST_SEED = 100  # the presets were tuned on seeds below 10


def run_tabular_baseline(name: str, settings: CrossEntropySettings, budget: int) -> int:
    """Return the step count. `random.choices` samples one action much faster than NumPy."""
    env, steps, seed = gym.make(name), 0, 0
    table = np.full((env.observation_space.n, env.action_space.n), 1 / env.action_space.n)
    actions = range(table.shape[1])
    while steps < budget:
        cumulative, episodes, returns = table.cumsum(axis=1).tolist(), [], []
        for episode in range(settings.episodes):
            seed += episode % settings.group_size == 0
            state, visits, discounted_return, cumulative_discount, done = (
                env.reset(seed=seed)[0],
                [],
                0.0,
                1.0,
                False,
            )
            while not done:
                action = random.choices(actions, cum_weights=cumulative[state])[0]
                visits.append((state, action))
                state, reward, terminated, truncated, _ = env.step(action)
                discounted_return, cumulative_discount, done = (
                    discounted_return + cumulative_discount * reward,
                    cumulative_discount * 0.99,
                    terminated or truncated,
                )
            episodes.append(visits)
            returns.append(discounted_return)
            steps += len(visits)
        counts = np.zeros_like(table)
        elites = compute_elite_weights(np.array(returns), settings.elite_fraction, settings.group_size, False)
        for elite in np.flatnonzero(elites):
            np.add.at(counts, tuple(zip(*episodes[elite], strict=True)), 1)
        target = counts + settings.smoothing + settings.prior_visits * table
        target /= target.sum(axis=1, keepdims=True)
        table += settings.learning_rate * (target - table) * counts.any(axis=1, keepdims=True)
    return steps


def run_linear_baseline(name: str, settings: CrossEntropySettings, budget: int) -> int:
    env, rng, steps = gym.make(name), np.random.default_rng(0), 0
    mean = np.zeros((env.action_space.n, env.observation_space.shape[0] + 1))
    std = np.full_like(mean, settings.noise)
    while steps < budget:
        candidates = rng.normal(mean, std, (settings.episodes // settings.repeats, *mean.shape))
        returns, seeds = np.zeros(len(candidates)), rng.integers(2**31, size=settings.repeats).tolist()
        for index, candidate in enumerate(candidates):
            weights, bias, discounted_return = candidate[:, :-1], candidate[:, -1], 0.0
            for seed in seeds:
                observation, cumulative_discount, done = env.reset(seed=seed)[0], 1.0, False
                while not done:
                    observation, reward, terminated, truncated, _ = env.step(
                        int((weights @ observation + bias).argmax())
                    )
                    discounted_return, cumulative_discount, done = (
                        discounted_return + cumulative_discount * reward,
                        cumulative_discount * 0.99,
                        terminated or truncated,
                    )
                    steps += 1
            returns[index] = discounted_return
        if len(elites := candidates[compute_elite_weights(returns, settings.elite_fraction, 0, False) > 0]):
            mean += settings.learning_rate * (elites.mean(axis=0) - mean)
            std += settings.learning_rate * (np.hypot(elites.std(axis=0), settings.extra_noise) - std)
    return steps


def measure_speed(
    name: str, run_baseline: Callable[..., int], budget: int, baseline_budget: int, target: int
) -> Row:
    train(name, "cem", steps=budget // 4)  # loads the kernels
    run, start_time = Run(name, "cem", seed=FIRST_SEED), time.process_time()
    rlgui_speed = run.train(budget).steps / (time.process_time() - start_time)
    start_time = time.process_time()
    baseline_speed = run_baseline(name, run.settings, baseline_budget) / (time.process_time() - start_time)
    speedup = rlgui_speed / baseline_speed
    measured = f"{speedup:.1f}x ({rlgui_speed:,.0f} steps/s; a Python loop {baseline_speed:,.0f})"
    return Row(f"Cross-entropy method on {name}", measured, f"{target}x", speedup >= target)


def measure_learning(name: str, seeds: int, required_count: int, episodes: int, target: float) -> Row:
    start_time = time.process_time()
    runs = (train(name, "cem", seed=FIRST_SEED + index) for index in range(seeds))
    means = [run.evaluate(episodes).mean_return for run in runs]
    reached, seconds = sum(mean >= target for mean in means), (time.process_time() - start_time) / seeds
    measured = f"{min(means):.4g} to {max(means):.4g}; {reached} of {seeds} seeds, {seconds:.0f} s each"
    label = f"Cross-entropy method's mean return on {name}"
    return Row(
        label,
        measured,
        f"{target} on {required_count} of {seeds}",
        reached >= required_count and seconds < 60,
    )


def measure() -> Iterator[Row]:
    yield measure_speed("Taxi-v4", run_tabular_baseline, 10_000_000, 1, target=20)
    yield measure_speed("CartPole-v1", run_linear_baseline, 500_000, 150_000, target=3)
    yield measure_learning("CartPole-v1", seeds=10, required_count=9, episodes=30, target=475)
    yield measure_learning("MountainCar-v0", seeds=2, required_count=2, episodes=100, target=-130)
    yield measure_learning("Taxi-v4", seeds=2, required_count=2, episodes=1_000, target=5)


if __name__ == "__main__":
    main(measure)
