"""Arguments of the public API: accepted notations, refusals, and the sizing of presets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgui import InputError, Run, RunError, compare, load_run, solve, train
from rlgui.algorithms.registry import find_algorithm
from rlgui.integers import parse_integer
from rlgui.runs.arguments import normalize_device
from rlgui.runs.exporting import export_transitions


@given(st.integers(-(10**20), 10**20))
def test_integer_notations_parse_exactly(value):
    assert {parse_integer(text) for text in (str(value), f"{value:,}", f"{value:_}", f"{value}0e-1")} == {
        value
    }


@pytest.mark.parametrize("text", ["", "1,5", "0,500", "1.5", "1e-1", "nan", "inf", "1e999999999"])
def test_non_integer_text_is_refused(text):
    with pytest.raises(ValueError, match="integer"):
        parse_integer(text)


def test_devices_are_normalized():
    import torch

    devices = [torch.device("cpu"), torch.device("cuda", 1), "CUDA:0", "cpu:0", "Auto"]
    assert [normalize_device(device) for device in devices] == ["cpu", "cuda:1", "cuda:0", "cpu", "auto"]


def test_algorithm_names_ignore_case_and_separators():
    names = [find_algorithm(name).name for name in ("DQN", "q_learning", "Expected SARSA", "TD(0)")]
    assert names == ["dqn", "q-learning", "expected-sarsa", "td0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.evaluate(10**10), "episodes"),
        (lambda run: run.evaluate(2.5), "episodes"),
        (lambda run: run.evaluate("3"), "episodes"),
        (lambda run: run.evaluate(1, seed=None), "seed"),
        (lambda run: run.advance(-1), "steps"),
        (lambda run: run.train("many"), "steps"),
        (lambda run: run.train(10**400), "steps"),
        (lambda run: run.train(minutes="1"), "minutes"),
        (lambda run: run.train(1, on_progress=True), "on_progress"),
        (lambda run: run.train(1, tensorboard=True), "tensorboard"),
        (lambda run: run.change(discount=[0.5]), "discount"),
        (lambda run: run.save(None), "path"),
        (lambda run: run.export("agent.safetensors", 30), "evaluation"),
        (lambda run: Run("cliff", None), "algorithm"),
        (lambda run: Run("cliff", "sarsa", preset=[]), "preset"),
        (lambda run: Run("cliff", "sarsa", device=0), "device"),
        (lambda run: solve("cliff", discount="0.9"), "discount"),
        (lambda run: load_run(run), "source"),
    ],
)
def test_invalid_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(Run("cliff", "sarsa"))


def test_preset_schedule_is_sized_to_budget_or_steps():
    default = Run("cliff", "sarsa").settings
    expected = round(default.epsilon.steps * 400 / default.budget)
    assert train("cliff", "sarsa", steps=400).settings.epsilon.steps == expected
    assert train("cliff", "sarsa", steps=10, budget=400).settings.epsilon.steps == expected
    assert train("cliff", "sarsa", steps=10, epsilon="1 to 0 over 77").settings.epsilon.steps == 77


def test_resume_under_same_budget_equals_uninterrupted_run(tmp_path):
    train("cliff", "sarsa", steps=150, budget=400).save(tmp_path / "run.safetensors")
    resumed = load_run(tmp_path / "run.safetensors").train()
    np.testing.assert_equal(resumed.algorithm.state(), train("cliff", "sarsa", steps=400).algorithm.state())


def test_halted_run_is_attached_to_error(monkeypatch):
    advance = Run.advance_slice

    def halt(run, steps):
        advance(run, steps)
        raise RunError("Halted.")

    monkeypatch.setattr(Run, "advance_slice", halt)
    with pytest.raises(RunError) as raised:
        train("cliff", "sarsa", steps=10)
    assert raised.value.run.steps == 1


def test_advance_takes_its_steps_after_replay_refill():
    with Run("CartPole-v1", "dqn", environments=4, hidden_units=8, learning_starts=100, device="cpu") as run:
        run.train(200).close()
        run.advance(8)
        assert run.steps == 208


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": None}, "algorithm must be a name"),
        ({"out": 3}, "out must be a path"),
        ({"on_progress": 3}, "on_progress must be a function"),
        ({"ray": 3}, "--ray takes the address"),
    ],
)
def test_compare_rejects_wrong_argument_types(options, message):
    with pytest.raises(InputError, match=message):
        compare("cliff", **({"algorithms": "sarsa", "seeds": 1, "steps": 10} | options))


def test_exported_solution_keeps_discount(tmp_path):
    export_transitions(solve("cliff", discount=0.5).mdp, tmp_path / "table.csv")
    assert solve(tmp_path / "table.csv").start_value == pytest.approx(-2 * (1 - 0.5**13), abs=1e-6)
    assert solve("cliff").start_value == pytest.approx(-13)


@pytest.mark.parametrize(
    ("algorithm", "key", "expected"),
    [
        ("sarsa", "gamma", r"Use the option --discount \(discount= in Python\)"),
        ("sarsa", "total_timesteps", "Use the option --steps"),
        ("sarsa", "alpha", "Use learning_rate"),
        ("sarsa", "buffer_size", "Choose from"),
        ("dqn", "buffer_size", "Use replay_size"),
        ("dqn", "n_steps", "Use n_step"),
        ("a2c", "n_steps", "Use rollout_steps"),
        ("a2c", "net_arch", "Use hidden_layers and hidden_units"),
    ],
)
def test_stable_baselines_name_points_to_key(algorithm, key, expected):
    with pytest.raises(InputError, match=f"Unknown setting '{key}'. {expected}"):
        Run("cliff", algorithm, **{key: 1})
