"""Saving, opening and resuming lose nothing."""

import errno
import json
import os
import signal
import time
from itertools import count

import numpy as np
import pytest
from safetensors.numpy import save

from rlgui import InputError, Run, load_run, train
from rlgui.files import check_writable, write_atomically
from rlgui.runs.commands import command_line
from rlgui.runs.persistence.checkpoint import read_checkpoint


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def test_header_without_optional_fields_loads(path):
    train("cliff", "sarsa", steps=100).save(path)
    file = read_checkpoint(path)
    header = file.header.model_dump(exclude={"source", "departures", "command", "score", "checksum"})
    header["format"] = 1
    path.write_bytes(save(file.arrays, {"rlgui": json.dumps(header)}))
    assert command_line(load_run(path)) == "rlgui train cliff --algorithm sarsa --steps 100"


def test_training_clears_exported_evaluation(path):
    run = train("FrozenLake-v1", "q-learning", steps=5_000)
    evaluation = run.evaluate(40)
    run.export(path, evaluation)
    loaded = load_run(path)
    assert loaded.evaluation_summary.model_dump() == {
        "mean": evaluation.mean_return,
        "std": evaluation.std_return,
        "episodes": 40,
        "rules": evaluation.rules,
    }
    loaded.train(1).save(path)
    assert read_checkpoint(path).header.score is None


def test_resume_keeps_epsilon_schedule(path):
    settings = {"epsilon": "1 to 0.05 over 10000", "environments": 8, "train_every": 64, "evaluate_every": 0}
    with train("CartPole-v1", "dqn", steps=5_000, device="cpu", **settings) as run:
        run.save(path)
    with load_run(path, device="cpu") as loaded:
        state = loaded.algorithm.state()
        np.testing.assert_equal(state, run.algorithm.state())
        assert state["optimizer_step"] > 0 and state["exp_avg_sq.head.weight"].any()
        assert (state["target.head.weight"] != state["latest.head.weight"]).any()
        epsilon = loaded.train(8).history.series()["epsilon"]
    assert (epsilon.steps[0], epsilon.values[0]) == (0, 1)
    assert (epsilon.steps[-1], epsilon.values[-1]) == (5_000, pytest.approx(0.525))


def test_gpu_checkpoint_resumes_on_cpu(path):
    """A checkpoint stores no device, so only its preset's settings depend on the GPU."""
    run = Run("breakout", "dqn", device="cpu", replay_size=100)
    gpu_settings = run.settings.presets(run.world, "cpu")["classic"] | {"replay_size": 10**9}
    run = Run("breakout", "dqn", device="cpu", **gpu_settings | {"environments": 1, "hidden_units": 16})
    run.algorithm.steps = 1_000
    run.save(path)
    assert "device" not in read_checkpoint(path).header.model_dump()
    with load_run(path, device="cpu") as loaded:
        frames = np.zeros((1, 4, 84, 84), np.uint8)
        assert np.isfinite(
            loaded.algorithm.get_best_policy().decide(frames, np.random.default_rng(0)).scores
        ).all()
        with pytest.raises(InputError, match=r"replay_size=\d+ fits"):
            loaded.advance()
        loaded.change(replay_size=500)
        assert loaded.train(4).steps == 1_004
        with pytest.raises(InputError, match="replay_size cannot change"):
            loaded.change(replay_size=600)


def test_resume_refills_replay_buffer_without_collapse(path):
    small = {"hidden_units": 64, "batch_size": 64, "evaluate_every": 0}
    with train("CartPole-v1", "dqn", steps=10_000, device="cpu", **small) as run:
        before = run.evaluate(5).mean_return
        run.save(path)
    with load_run(path, device="cpu") as loaded:
        updates = loaded.algorithm.update_count
        assert loaded.train(800).steps == 10_800 and loaded.algorithm.update_count > updates
        after = loaded.train(2_000).evaluate(5).mean_return
        assert loaded.algorithm.update_count > updates + 50
    assert before > 80 and after > max(80, before / 2)  # a random policy's mean return is 22


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_kill_during_save_leaves_readable_file(path):
    runs = [train("cliff", "q-learning", steps=steps, scoring=False) for steps in (300, 600)]
    runs[0].save(path)
    for delay in np.random.default_rng(0).uniform(0, 0.015, 50):
        read_end, write_end = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(write_end, b".")
                for index in count():
                    runs[index % 2].save(path)
            finally:
                os._exit(1)
        os.read(read_end, 1)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
        os.close(read_end)
        os.close(write_end)
        file = read_checkpoint(path)
        np.testing.assert_equal(
            file.get_section("algorithm"), runs[file.header.steps == 600].algorithm.state()
        )
    assert load_run(path).steps in (300, 600)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_failed_write_keeps_old_file(path, monkeypatch, failure):
    def fail(_):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_atomically(path, b"new")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


def test_concurrently_created_file_is_not_replaced(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: path.write_bytes(b"another's"))
    with pytest.raises(InputError, match="already exists"):
        write_atomically(path, b"new", replace=False)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"another's", [path])


def test_stale_temporary_file_is_removed(path):
    old, recent = (path.with_name(f".{path.name}.{token * 8}.part") for token in "ab")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    write_atomically(path, b"new")
    assert set(path.parent.iterdir()) == {path, recent}


@pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")
def test_write_preserves_symlinks_modes_and_pipes(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    path.touch(0o600)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)
    os.mkfifo(pipe)
    with pytest.raises(InputError, match="pipe"):
        check_writable(pipe, replace=True)


def test_stored_command_is_kept_until_training(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rlgui.runs.saving.command_line", lambda run: "rlgui train cliff --device cuda")
        Run("cliff", "sarsa", planned_steps=200).train(100).save(path)
    run = load_run(path)
    run.export(path)
    assert read_checkpoint(path).header.command == command_line(run) == "rlgui train cliff --device cuda"
    run.train(100).save(path)
    assert read_checkpoint(path).header.command == "rlgui train cliff --algorithm sarsa --steps 200"
