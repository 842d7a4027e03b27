"""Checkpoint checksums, path stripping and world matching."""

import json
import shlex
from pathlib import PurePosixPath
from subprocess import list2cmdline

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

from rlgui import MDP, InputError, Run, RunError, load_run, train
from rlgui.runs.commands import strip_directories
from rlgui.runs.persistence.checkpoint import read_checkpoint


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def write_corridor(path, row):
    path.write_text(f'kind="grid"\nstep_limit=30\nmap="{row}"\n')
    return path


def test_every_flipped_header_bit_is_refused_or_harmless(path):
    Run("random-walk", "value-iteration").train(1).save(path)
    content, expected = path.read_bytes(), read_checkpoint(path)
    for index in range(8 + int.from_bytes(content[:8], "little")):
        damaged = bytearray(content)
        damaged[index] ^= 1 << index % 8
        path.write_bytes(damaged)
        try:
            actual = read_checkpoint(path)
        except InputError:
            continue
        assert actual.header == expected.header
        np.testing.assert_equal(actual.arrays, expected.arrays)


def test_format_2_requires_header_checksum(path):
    train("cliff", "sarsa", steps=10).save(path)
    file = read_checkpoint(path)
    path.write_bytes(save(file.arrays, {"rlgui": json.dumps(file.header.model_dump())}))
    with pytest.raises(InputError, match="checksum is missing"):
        load_run(path)


@pytest.mark.parametrize("state", [{}, {"q": np.array([None])}], ids=["incomplete", "objects"])
def test_unrestorable_state_is_not_written(path, state):
    run = train("cliff", "sarsa", steps=10)
    run.save(path)
    original = path.read_bytes()
    run.algorithm.state = lambda: state
    for write in (run.save, run.export):
        with pytest.raises(RunError, match="could not be opened again"):
            write(path)
    assert path.read_bytes() == original


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_failing_environment_does_not_prevent_saving(path, monkeypatch):
    run = train("CartPole-v1", "q-learning", steps=5)
    with monkeypatch.context() as patch:
        patch.setattr(CartPoleEnv, "reset", lambda *_, **__: 1 / 0)
        run.save(path)
    assert load_run(path).steps == 5


@pytest.mark.parametrize("name", ["agent.onnx", "agent.PT", "agent.zip", "agent.csv"])
def test_foreign_suffix_is_refused(tmp_path, name):
    run = Run("cliff", "sarsa")
    for write in (run.save, run.export):
        with pytest.raises(InputError, match=r"agent\.safetensors"):
            write(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_directories_are_not_saved(path, tmp_path):
    (directory := tmp_path / "top secret").mkdir()
    world_path = write_corridor(directory / "right.toml", "X . S . G")
    train(world_path, "sarsa", steps=10).export(path)
    file = read_checkpoint(path)
    assert b"secret" not in path.read_bytes()
    assert file.header.command == "rlgui train right.toml --algorithm sarsa --steps 10"

    command = shlex.join(["rlgui", "train", str(world_path), "--device", "cuda", "--plugin", "/secret/a.py"])
    old_header = {"format": 1, "checksum": None, "source": str(world_path), "command": command}
    path.write_bytes(save(file.arrays, {"rlgui": json.dumps(file.header.model_dump() | old_header)}))
    load_run(path).export(path)
    assert b"secret" not in path.read_bytes()
    assert read_checkpoint(path).header.command == "rlgui train right.toml --device cuda --plugin a.py"


@given(st.text("a '\"$é", min_size=1), st.text("a '\"$é", min_size=1))
def test_strip_directories_keeps_quoted_file_names(directory, stem):
    world, plugin = (PurePosixPath("/", directory, stem + suffix) for suffix in (".toml", ".py"))
    command = strip_directories(shlex.join(["rlgui", "train", str(world), "--plugin", str(plugin)]))
    assert shlex.split(command) == ["rlgui", "train", world.name, "--plugin", plugin.name]


def test_strip_directories_handles_windows_paths_and_keeps_ids():
    command = list2cmdline(["rlgui", "train", "ALE/Pong-v5", "--plugin", r"C:\My files\a b.py"])
    assert strip_directories(command) == 'rlgui train ALE/Pong-v5 --plugin "a b.py"'


def test_make_arguments_survive_reopening_by_id(path):
    train(gym.make("FrozenLake-v1", is_slippery=False), "value-iteration").save(path)
    for world in (None, "FrozenLake-v1"):
        assert load_run(path, world).evaluate(5).mean_return == 1
    assert read_checkpoint(path).header.command.startswith("rlgui solve WORLD ")


def make_lake(row):
    return gym.Wrapper(gym.make("FrozenLake-v1", desc=[row], is_slippery=False))


@pytest.mark.parametrize(
    "make_world",
    [
        lambda side: MDP.from_arrays([[[1.0]], [[1.0]]], [[side, 1 - side]], discount=0.5),
        lambda side: make_lake(["HFSFG", "GFSFH"][side]),
    ],
    ids=["arrays", "environment"],
)
def test_world_with_same_name_and_other_dynamics_drops_score(path, make_world):
    run = train(make_world(0), "q-learning", steps=50)
    run.export(path, run.evaluate(1))
    same, other = (load_run(path, make_world(side)) for side in (0, 1))
    assert (same.evaluation_summary is None, same.best_model_is_stale) == (False, False)
    assert (other.evaluation_summary, other.best_model_is_stale, other.reproducibility_events) == (
        None,
        True,
        ["changed"],
    )


def test_best_model_is_reset_once_after_world_change(path, tmp_path):
    train(write_corridor(tmp_path / "right.toml", "X . S . G"), "sarsa", steps=10).save(path)
    load_run(path, write_corridor(tmp_path / "left.toml", "G . S . X")).save(path)
    run, reset_steps = load_run(path), []
    run.algorithm.reset_best_model = lambda: reset_steps.append(run.steps)
    run.evaluate(1)
    assert reset_steps == []
    run.train(20)
    assert reset_steps == [10]


def test_export_refuses_stale_evaluation(path):
    run = train("cliff", "sarsa", steps=10)
    evaluation = run.evaluate(1)
    with pytest.raises(InputError, match=r"step 10, .* step 15"):
        run.train(5).export(path, evaluation)


@pytest.mark.parametrize("algorithm", ["q-learning", "cem"])
def test_resume_in_mirrored_world_evaluates_new_agent(path, tmp_path, algorithm):
    train(write_corridor(tmp_path / "right.toml", "X . S . G"), algorithm, steps=20_000).save(path)
    run = load_run(path, write_corridor(tmp_path / "left.toml", "G . S . X")).train(40_000)
    assert run.evaluate(10).mean_return == 1


class TunedCartPole(CartPoleEnv):
    def __init__(self, gravity):
        super().__init__()
        self.gravity = gravity


def test_best_model_is_stale_after_environment_parameters_change(path):
    train(TunedCartPole(9.8), "cem", steps=100).save(path)
    assert not load_run(path, TunedCartPole(9.8)).best_model_is_stale
    assert load_run(path, TunedCartPole(1.6)).best_model_is_stale
