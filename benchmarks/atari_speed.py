"""Steps per second on Atari, compared with Stable-Baselines3 on the same workload in alternating intervals.

Stable-Baselines3 runs in its own process, so that it does not inherit rlgui's allocator, thread and cuDNN
settings.

On a CPU, rlgui's speed depends on how similar a batch's frames are. So DQN is also measured with a replay
buffer of expert episodes, whose walls all differ, and on Beam Rider, where most of the screen moves.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

import rlgui
from benchmarks.report import Row, main
from rlgui.system_resources import get_cpu_count
from rlgui.worlds.batch import BatchOptions

INTERVAL_COUNT = 5
INTERVAL_SECONDS = 3
REPLAY_SIZE = 20_000
EPSILON = 0.1  # the value of the 2015 schedule after the first 2% of training
WARMUP_STEPS = 320


@cache
def get_sb3_model(game: str, algorithm: str) -> Any:
    import ale_py
    import gymnasium as gym
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    gym.register_envs(ale_py)
    vector_env = VecFrameStack(
        make_atari_env(f"{game}NoFrameskip-v4", 1 if algorithm == "dqn" else 16, seed=0), 4
    )
    if algorithm == "dqn":
        exploration = {"exploration_initial_eps": EPSILON, "exploration_final_eps": EPSILON}
        model = sb3.DQN(
            "CnnPolicy", vector_env, buffer_size=REPLAY_SIZE, learning_starts=200, seed=0, **exploration
        )
        return model.learn(WARMUP_STEPS)
    return sb3.A2C("CnnPolicy", vector_env, ent_coef=0.01, vf_coef=0.25, seed=0).learn(WARMUP_STEPS)


def measure_speed(count_steps: Callable[[], int], work: Callable[[], object]) -> float:
    first, start_time = count_steps(), time.perf_counter()
    work()
    return (count_steps() - first) / (time.perf_counter() - start_time)


def measure_sb3_speed(game: str, algorithm: str, threads: int) -> float:
    torch.set_num_threads(threads)
    model = get_sb3_model(game, algorithm)
    end = time.perf_counter() + INTERVAL_SECONDS
    return measure_speed(
        lambda: model.num_timesteps,
        lambda: model.learn(10**6, lambda *_: time.perf_counter() < end, reset_num_timesteps=False),
    )


def compare_speed(run: rlgui.Run, work: str, target: float) -> Row:
    """Compare each library's fastest interval. Stable-Baselines3 gets its best thread count."""
    rlgui_speed = sb3_speed = 0.0
    with run, ProcessPoolExecutor(1, get_context("spawn")) as executor:
        run.train(WARMUP_STEPS)
        game = run.world.name.title().replace("_", "")
        for interval in range(INTERVAL_COUNT):
            rlgui_speed = max(
                rlgui_speed,
                measure_speed(lambda: run.steps, lambda: run.train(minutes=INTERVAL_SECONDS / 60)),
            )
            threads = get_cpu_count() if interval else 1
            sb3_speed = max(
                sb3_speed, executor.submit(measure_sb3_speed, game, run.spec.name, threads).result()
            )
    speeds = f"{rlgui_speed:,.0f} against {sb3_speed:,.0f} steps/s"
    measured = f"{rlgui_speed / sb3_speed:.1f}x ({speeds}; {run.algorithm.hardware})"
    return Row(work, measured, f"{target}x", rlgui_speed >= target * sb3_speed)


def create_classic_run(game: str) -> rlgui.Run:
    return rlgui.Run(
        game, "dqn", preset="classic", replay_size=REPLAY_SIZE, learning_starts=200, epsilon=EPSILON
    )


def create_run_with_expert_replay() -> rlgui.Run:
    run, rng = create_classic_run("breakout").train(WARMUP_STEPS), np.random.default_rng(0)
    expert, env_count = rlgui.load_run("breakout-dqn").algorithm.get_best_policy(), run.settings.environments
    vector_env = run.world.make_batch(env_count, 0, BatchOptions(evaluation=True))
    for _ in range(REPLAY_SIZE // env_count):
        actions = expert.decide(vector_env.observations, rng).actions
        run.algorithm.replay_buffer.add(actions, vector_env.step(actions))
    vector_env.close()
    return run


def measure() -> Iterator[Row]:
    run = create_classic_run("breakout")
    on_cpu = run.task.device == "cpu"
    target = 25 if run.task.device == "cuda" else 3 if "bfloat16" in run.algorithm.hardware else 2
    yield compare_speed(run, "DQN on Breakout, `classic`", target)
    if on_cpu:
        yield compare_speed(
            create_run_with_expert_replay(), "The same, with a replay buffer of expert episodes", target
        )
        yield compare_speed(create_classic_run("beam_rider"), "DQN on Beam Rider, `classic`", target)
    yield compare_speed(rlgui.Run("breakout", "a2c", preset="classic"), "A2C on Breakout, `classic`", 2)


if __name__ == "__main__":
    main(measure)
