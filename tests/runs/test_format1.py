"""Files in format1/ were saved by rlgui 0.1.0, and each expected.json holds what that release read from them.

They stand for users' files: a failure here is a fault in the reader, so never regenerate them.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from rlgui import InputError, Run, load_comparison, load_run
from rlgui.algorithms.setting_names import RENAMED_SETTINGS
from rlgui.runs.persistence import migration
from rlgui.runs.persistence.checkpoint import read_checkpoint

FIXTURES = Path(__file__).parent / "format1"
EXPECTED_RUNS = json.loads((FIXTURES / "expected.json").read_text())
EXPECTED_COMPARISONS = json.loads(
    re.sub(
        "|".join(rf"\b{key}\b" for key in RENAMED_SETTINGS),
        lambda match: RENAMED_SETTINGS[match[0]],
        (FIXTURES / "comparisons" / "expected.json").read_text(),
    )
)


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize("name", EXPECTED_RUNS)
def test_run_round_trips_and_resumes(name, tmp_path):
    source, target = FIXTURES / f"{name}.safetensors", tmp_path / "run.safetensors"
    with load_run(source, device="cpu") as run:
        run.save(target)
        old, new = read_checkpoint(source), read_checkpoint(target)
        with safe_open(source, "numpy") as stored:
            assert len(old.arrays) == len(stored.keys())
        np.testing.assert_equal({key: new.arrays[key] for key in old.arrays}, old.arrays)
        assert old.header.settings.items() <= new.header.settings.items()
        keys = {"world", "algorithm", "preset", "discount", "seed", "steps", "seconds", "curves", "source"}
        assert new.header.model_dump(include=keys) == old.header.model_dump(include=keys)
        if name != "imported":
            assert run.train(20).steps > old.header.steps > 0


@pytest.mark.parametrize("name", EXPECTED_RUNS)
def test_run_keeps_curves_and_agent(name):
    expected = EXPECTED_RUNS[name]
    with load_run(FIXTURES / f"{name}.safetensors", device="cpu") as run:
        curves = {key: [len(s.values), s.values.sum()] for key, s in run.history.series().items()}
        assert_contains({"steps": run.steps} | curves, {"steps": expected["steps"]} | expected["curves"])
        if "returns" in expected:
            assert run.evaluate(3, seed=2).returns == pytest.approx(expected["returns"], rel=1e-3)
        else:
            rng = np.random.default_rng(0)
            frames = rng.integers(256, size=(1, 4, 36, 36), dtype=np.uint8)
            q_values = run.algorithm.get_best_policy().decide(frames, rng).scores[0]
            assert q_values == pytest.approx(expected["q_values"], abs=5e-3)  # bfloat16 on some CPUs


@pytest.mark.parametrize("name", EXPECTED_COMPARISONS)
def test_comparison_directory_keeps_results(name):
    assert_contains(load_comparison(FIXTURES / "comparisons" / name).summary(), EXPECTED_COMPARISONS[name])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sarsa", {"learning_rate_decay_visits": 30}),
        ("actor-critic", {"gae_lambda": 0.7, "actor_learning_rate_scale": 0.5, "initial_std": 0.8}),
        ("dqn-atari", {"best_model_criterion": "training"}),
        (
            "dqn-distributional",
            {
                "ema_horizon": 10,
                "mean_action_repeat": 3,
                "random_exploration_steps": 100,
                "extra_n_step": "2.0 to 0.0 over 500",
            },
        ),
    ],
)
def test_renamed_settings_migrate(name, expected):
    with load_run(FIXTURES / f"{name}.safetensors", device="cpu") as run:
        assert expected.items() <= run.settings.to_dict().items()
        assert not any(f"{key}=" in run.command for key in RENAMED_SETTINGS)


def test_old_setting_key_is_refused_with_new_key():
    with pytest.raises(InputError, match=r"Unknown setting 'rate_halving'.*learning_rate_decay_visits"):
        Run("cliff", "sarsa", rate_halving=10)


def test_plugin_names_are_not_migrated():
    assert migration.migrate_settings("my-plugin", {"trace": 1}) == {"trace": 1}
    assert migration.migrate_array_name("my-plugin", "algorithm/stream") == "algorithm/stream"
