from itertools import count

import gymnasium as gym
import numpy as np
import pytest

import rlgui
from rlgui.algorithms.deep.dqn_settings import DQNSettings
from rlgui.algorithms.settings import LinearSchedule
from rlgui.errors import RunError
from tests.diagnostic_environments import CounterEnv

SETTINGS = {"environments": 4, "hidden_units": 8, "evaluate_every": 0, "device": "cpu"}


def test_short_resumes_update_as_often_as_one_run(tmp_path):
    run = rlgui.Run(CounterEnv, "dqn", learning_starts=100, train_every=4, **SETTINGS)
    for _ in range(5):
        run.train(80).save(tmp_path / "run.safetensors")
        run = rlgui.load_run(tmp_path / "run.safetensors", CounterEnv, device="cpu")
    assert (run.steps, run.algorithm.update_count) == (400, (400 - 100) // 4)


def test_refill_can_be_paused_and_is_independent_of_slicing():
    unsliced, sliced = (
        rlgui.Run(CounterEnv, "dqn", learning_starts=100, **SETTINGS).train(200) for _ in range(2)
    )
    unsliced.close()
    sliced.close()
    sliced.algorithm.advance(40)
    assert (sliced.steps, sliced.snapshot().status_message) == (
        200,
        "refilling the replay buffer: 160 transitions left",
    )
    unsliced.advance(240)
    np.testing.assert_equal(unsliced.algorithm.state(), sliced.train(240).algorithm.state())


@pytest.mark.parametrize(
    ("world", "preset", "steps", "expected"),
    [
        ("CartPole-v1", "default", 900, (300, 225, 300)),
        ("CartPole-v1", "default", 30_000, (6_000, 1_000, 10_000)),
        ("cliff", "default", 2_000, (1_000, 500, 0)),
        ("breakout", "classic", 10_000_000, (1_000_000, 50_000, 0)),
    ],
)
def test_preset_phases_fit_planned_steps(world, preset, steps, expected):
    settings = DQNSettings.from_preset(rlgui.load_world(world), "cpu", preset, {}, steps)
    assert (settings.epsilon.steps, settings.learning_starts, settings.random_exploration_steps) == expected


def test_user_settings_are_not_scaled():
    changes = {"epsilon": "1 to 0 over 5000", "learning_starts": 700}
    settings = DQNSettings.from_preset(rlgui.load_world("CartPole-v1"), "cpu", "default", changes, 900)
    assert (settings.epsilon, settings.learning_starts) == (LinearSchedule(1, 0, 5_000), 700)


# 1e300 is finite until the network takes it as float32, so it reaches the statistics.
@pytest.mark.parametrize(("value", "index"), [(np.nan, 10), (np.inf, 300), (1e300, 10)])
@pytest.mark.parametrize("algorithm", ["dqn", "reinforce", "actor-critic", "a2c"])
def test_non_finite_observation_leaves_loadable_checkpoint(algorithm, value, index, tmp_path):
    counter = count()

    def corrupt(observation):
        return np.full(1, value) if index <= next(counter) < index + 20 else observation

    def create_env():
        return gym.wrappers.TransformObservation(
            CounterEnv(), corrupt, gym.spaces.Box(0, 3, (1,), np.float64)
        )

    run = rlgui.Run(create_env, algorithm, budget=400, **SETTINGS)
    with pytest.raises(RunError, match="finite"):
        run.train(1_000)
    run.save(tmp_path / "run.safetensors")
    opened = rlgui.load_run(tmp_path / "run.safetensors", CounterEnv, device="cpu")
    assert all(np.isfinite(a).all() for name, a in opened.algorithm.state().items() if name != "best_score")
    assert opened.train(40).evaluate(2).mean_return == 3


def create_one_step_mdp(left_reward, right_reward):
    table = {0: {"left": [(1, "end", left_reward)], "right": [(1, "end", right_reward)]}}
    return rlgui.MDP.from_dict(table, name=f"{left_reward} or {right_reward}")


@pytest.mark.parametrize("algorithm", ["dqn", "a2c"])
def test_schedule_restart_survives_save(algorithm, tmp_path):
    path = tmp_path / "run.safetensors"
    settings = SETTINGS | {"learning_rate": "0.02 to 0 over 1000"}
    rlgui.train(create_one_step_mdp(0, 1), algorithm, steps=1_000, **settings).save(path)
    rlgui.load_run(path, create_one_step_mdp(1, 0), device="cpu").train(100).save(path)
    run = rlgui.load_run(path, device="cpu").train(400)
    assert run.algorithm.optimizer.learning_rates[-1].item() == pytest.approx(0.01, abs=1e-3)


@pytest.mark.parametrize("algorithm", ["dqn", "reinforce", "cem"])
def test_summary_has_exact_policy_value(algorithm):
    run = rlgui.train(create_one_step_mdp(2, 5), algorithm, steps=200, device="cpu")
    snapshot, summary = run.snapshot(), run.summary()
    probabilities = (
        snapshot.greedy_mask if snapshot.policy_probabilities is None else snapshot.policy_probabilities
    )
    assert summary["policy_value"] == pytest.approx(probabilities @ [2, 5])
    assert summary["optimal_value"] == pytest.approx(5)
    assert ("value_error" in summary) == (algorithm != "cem")


@pytest.mark.parametrize("algorithm", ["reinforce", "actor-critic", "a2c"])
def test_deterministic_policy_relearns_in_another_world(algorithm, tmp_path):
    run = rlgui.train(create_one_step_mdp(0, 1), algorithm, steps=40, learning_rate=0.05, **SETTINGS)
    run.algorithm.network.actor.bias.data[1] += 100
    run.save(tmp_path / "run.safetensors")
    run = rlgui.load_run(tmp_path / "run.safetensors", create_one_step_mdp(1, 0), device="cpu").train(2_000)
    assert run.summary()["policy_value"] == pytest.approx(1, abs=0.05)
