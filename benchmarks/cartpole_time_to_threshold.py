"""Time to an agent that averages 475 on CartPole, against Stable-Baselines3 with the RL Zoo's settings.

Both libraries pause every 2,000 steps to be evaluated on the same 20 episodes, which is not timed.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

import rlgui
from benchmarks.report import Row, main
from rlgui.algorithms.policy import Decision, Policy
from rlgui.runs.evaluation import evaluate

WORLD = rlgui.load_world("CartPole-v1")
SEEDS = (100, 101, 102)
EVALUATION_PERIOD = 2_000


def reaches_threshold(policy: Policy) -> bool:
    return evaluate(WORLD, policy, 20, 0).mean_return >= 475


def time_rlgui(algorithm: str, seed: int) -> float:
    run = rlgui.Run(WORLD, algorithm, seed=seed, device="cpu")
    while run.steps < run.settings.budget:
        if reaches_threshold(run.train(EVALUATION_PERIOD).algorithm.policy()):
            return run.seconds
    return np.inf


class SB3Policy(Policy):
    def __init__(self, model: sb3.common.base_class.BaseAlgorithm) -> None:
        self._model = model

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        # As in rlgui: value-based policies are greedy, and stochastic policies are sampled.
        return Decision(self._model.predict(observations, deterministic=isinstance(self._model, sb3.DQN))[0])


class TimerCallback(BaseCallback):
    def _on_training_start(self) -> None:
        self.seconds, self._start_time = 0.0, time.perf_counter()

    def _on_step(self) -> bool:
        if self.num_timesteps % EVALUATION_PERIOD:
            return True
        self.seconds += time.perf_counter() - self._start_time
        done = reaches_threshold(SB3Policy(self.model))
        self._start_time = time.perf_counter()
        return not done


def create_zoo_dqn(seed: int) -> tuple[sb3.DQN, int]:
    settings = {
        "learning_rate": 2.3e-3,
        "batch_size": 64,
        "buffer_size": 100_000,
        "learning_starts": 1_000,
        "target_update_interval": 10,
        "train_freq": 256,
        "gradient_steps": 128,
        "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04,
        "policy_kwargs": {"net_arch": [256, 256]},
    }
    return sb3.DQN("MlpPolicy", "CartPole-v1", seed=seed, device="cpu", **settings), 50_000


def create_zoo_a2c(seed: int) -> tuple[sb3.A2C, int]:
    return sb3.A2C("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), seed=seed, device="cpu"), 500_000


def time_sb3(create_model: Callable, seed: int) -> float:
    """Return the training time, which is that of the whole budget if the threshold is never reached."""
    torch.set_num_threads(1)
    (model, budget), timer = create_model(seed), TimerCallback()
    model.learn(budget, callback=timer)
    return timer.seconds


def measure() -> Iterator[Row]:
    for algorithm, create_model in (("dqn", create_zoo_dqn), ("a2c", create_zoo_a2c)):
        rlgui.train(WORLD, algorithm, steps=EVALUATION_PERIOD, device="cpu")  # so that imports are not timed
        rlgui_seconds = np.median([time_rlgui(algorithm, seed) for seed in SEEDS])
        sb3_seconds = np.median([time_sb3(create_model, seed) for seed in SEEDS])
        times = f"{rlgui_seconds:.1f} against {sb3_seconds:.1f} s"
        measured = f"{sb3_seconds / rlgui_seconds:.1f}x ({times}; medians of three seeds)"
        yield Row(
            f"`{algorithm}` on CartPole, time to a mean of 475",
            measured,
            "5x",
            sb3_seconds >= 5 * rlgui_seconds,
        )


if __name__ == "__main__":
    main(measure)
