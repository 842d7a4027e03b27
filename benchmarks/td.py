"""The TD methods: speed compared with a Python loop over Gymnasium, and what the presets learn."""

import random
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

import rlgui
from benchmarks.inventory import build_inventory
from benchmarks.report import Row, main
from rlgui.worlds.base import World

CONTROL = ("q-learning", "sarsa", "expected-sarsa", "double-q-learning")
FIRST_SEED = 1_000
"""No preset was tuned on these."""
FINITE_WORLDS = (
    *("tour", "4x3", "4x3-exit", "gridworld-4x4", "gridworld-5x5", "windy", "cliff", "delayed-reward"),
    *("student", "forest", "random-walk", "maximisation-bias", "river-swim"),
    *("gambler", "car-rental", "large-maze"),
    *("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4"),
)
INVENTORY_PARAMETERS = (
    (0.9, 3, 25, 15, 30, 1),
    (0.95, 6, 40, 20, 50, 2),
    (0.98, 10, 60, 35, 150, 4),
    (0.99, 5, 12, 5, 60, 1),
    (0.999, 7, 90, 40, 200, 6),
)
"""Discount, mean demand, price, unit cost, fixed cost and holding cost."""


def measure_python_loop_speed(world: str, steps: int = 200_000) -> float:
    """Steps per CPU-second of Q-learning as tutorials write it."""
    env = gym.make(world)
    table, rng = np.zeros((env.observation_space.n, env.action_space.n)), random.Random(0)
    state, start_time = env.reset(seed=0)[0], time.process_time()
    for _ in range(steps):
        action = rng.randrange(table.shape[1]) if rng.random() < 0.1 else int(table[state].argmax())
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward if terminated else reward + 0.99 * table[next_state].max()
        table[state, action] += 0.5 * (target - table[state, action])
        state = env.reset()[0] if terminated or truncated else next_state
    return steps / (time.process_time() - start_time)


def measure_speed() -> Iterator[Row]:
    """Whole runs with the default preset, curves and scoring included."""
    for world in ("Taxi-v4", "FrozenLake8x8-v1"):
        baseline_speed = measure_python_loop_speed(world)
        for method in (*CONTROL, "td0"):
            rlgui.train(world, method, steps=100_000)
            run, start_time = rlgui.Run(world, method), time.process_time()
            speed = run.train(30_000_000).steps / (time.process_time() - start_time)
            speedup = speed / baseline_speed
            measured = f"{speedup:.0f}x: {speed / 1e6:.1f} million steps/s against {baseline_speed:,.0f}"
            yield Row(f"{method} on {world}", measured, "100x", speedup >= 100)


def measure_mean_return(world: str, method: str, target: float, seeds: int, episodes: int) -> Row:
    means = [
        rlgui.train(world, method, seed=seed).evaluate(episodes, seed).mean_return
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
    ]
    measured = f"{np.mean(means):.3g}; the worst of {seeds} seeds {min(means):.3g}"
    return Row(f"{method} on {world}, mean return", measured, f"{target:g}", min(means) >= target)


def measure_learning() -> Iterator[Row]:
    for method in CONTROL:
        yield measure_mean_return("Taxi-v4", method, 7.5, seeds=5, episodes=2_000)
    yield measure_mean_return("FrozenLake8x8-v1", "q-learning", 0.8, seeds=10, episodes=2_000)
    yield measure_mean_return("MountainCar-v0", "q-learning", -130, seeds=3, episodes=100)


def measure_optimality_gap(name: str, world: World, seed_count: int) -> Row:
    """The largest shortfall of default Q-learning's greedy policy, by exact policy evaluation."""
    start_time = time.process_time()
    summaries = [
        rlgui.train(world, "q-learning", seed=seed).summary()
        for seed in range(FIRST_SEED, FIRST_SEED + seed_count)
    ]
    seconds, optimal_value = (time.process_time() - start_time) / seed_count, summaries[0]["optimal_value"]
    worst = min(
        -np.inf if summary["policy_value"] is None else summary["policy_value"] for summary in summaries
    )
    tolerance = 0.02 * abs(optimal_value) if abs(optimal_value) > 0.01 else 0.01
    measured = f"{worst:z.5g} of {optimal_value:z.5g}, the worst of {seed_count} seeds; {seconds:.1f} s each"
    return Row(
        f"q-learning on {name}, policy value", measured, "within 2%", worst >= optimal_value - tolerance
    )


def measure_optimality(seed_count: int = 5) -> Iterator[Row]:
    for name in FINITE_WORLDS:
        yield measure_optimality_gap(name, rlgui.load_world(name), seed_count)
    for parameters in INVENTORY_PARAMETERS:
        yield measure_optimality_gap(f"inventory {parameters}", build_inventory(*parameters), seed_count)


def measure() -> Iterator[Row]:
    yield from measure_speed()
    yield from measure_learning()
    yield from measure_optimality()


if __name__ == "__main__":
    main(measure)
