"""Real Stable-Baselines3 agents, played by their own library and by rlgui on the same episodes."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import rlgui
from benchmarks.report import Row, main
from rlgui.runs.evaluation import derive_evaluation_seeds
from rlgui.runs.run import Run
from rlgui.worlds.batch import BatchOptions, spawn_seeds

EPISODES, SEED, FRAMES = 10, 7, 200
AGENTS = [
    (DQN, "CartPole-v1", 4_000, {"learning_rate": 2e-3, "target_update_interval": 100}),
    (A2C, "CartPole-v1", 2_500, {}),
    (
        PPO,
        "CartPole-v1",
        2_048,
        {"policy_kwargs": {"net_arch": {"pi": [32, 16], "vf": [8]}, "activation_fn": torch.nn.ELU}},
    ),
    (PPO, "FrozenLake-v1", 2_048, {}),
    (PPO, "Pendulum-v1", 2_048, {}),
]


def import_model(model: BaseAlgorithm, world: str) -> Run:
    with TemporaryDirectory() as directory:
        model.save(path := Path(directory) / "agent.zip")
        return rlgui.load_run(path, world)


def compute_sb3_return(model: BaseAlgorithm, env_id: str, seed: int) -> float:
    with gym.make(env_id) as env:
        (observation, _), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            action = model.predict(observation, deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action if action.ndim else action.item())
            total, done = total + float(reward), terminated or truncated
    return total


def compare_breakout_outputs(algorithm_class: type[BaseAlgorithm], **options: object) -> Row:
    with closing(rlgui.load_world("breakout").make_batch(1, SEED, BatchOptions())) as batch:
        rng = np.random.default_rng(SEED)
        frames = np.array([batch.step(rng.integers(4, size=1)).observations[0] for _ in range(FRAMES)])
    model = algorithm_class(
        "CnnPolicy",
        VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4),
        seed=0,
        device="cpu",
        **options,
    )
    ours = import_model(model, "breakout").algorithm.policy().decide(frames, rng)
    channels_last = frames.transpose(0, 2, 3, 1)  # as its own wrappers give them
    inputs = model.policy.obs_to_tensor(channels_last)[0]
    with torch.no_grad():
        scores = (
            model.q_net(inputs)
            if algorithm_class is DQN
            else model.policy.get_distribution(inputs).distribution.probs
        )
    max_error = float(np.abs(scores.numpy() - ours.scores).max())
    match_count = int((model.predict(channels_last, deterministic=True)[0] == ours.actions).sum())
    return Row(
        f"Untrained Stable-Baselines3 {algorithm_class.__name__} CnnPolicy on {FRAMES} Breakout frames",
        f"{match_count} same actions; outputs differ by at most {max_error:.1e}",
        "the same actions",
        match_count == FRAMES and max_error < 1e-6,
    )


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    for algorithm_class, env_id, steps, options in AGENTS:
        episodes = 10 * EPISODES if env_id == "FrozenLake-v1" else EPISODES  # few of its episodes pay
        # What `evaluate(1, seed)` resets its environment with.
        seeds = [spawn_seeds(derive_evaluation_seeds(seed)[1], 1)[0] for seed in range(episodes)]
        model = algorithm_class("MlpPolicy", env_id, seed=0, device="cpu", **options).learn(steps)
        theirs = np.array([compute_sb3_return(model, env_id, seed) for seed in seeds])
        run = import_model(model, env_id)
        ours = np.concatenate([run.evaluate(1, seed).returns for seed in range(episodes)])
        yield Row(
            f"Stable-Baselines3 {algorithm_class.__name__} on {env_id}, {episodes} episodes",
            f"{ours.mean():.3f} in rlgui, {theirs.mean():.3f} in its own library",
            "the same return in every episode",
            bool(np.allclose(ours, theirs, rtol=1e-4)),
        )
    yield compare_breakout_outputs(DQN, buffer_size=10)
    yield compare_breakout_outputs(PPO, n_steps=64)


if __name__ == "__main__":
    main(measure)
