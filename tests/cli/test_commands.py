import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlgui import Run, load_run, train
from rlgui.cli import COMMANDS

TRAIN = "train CartPole-v1 --algorithm dqn --device cpu"


def test_solve_matches_known_frozen_lake_value(rlgui):
    result = rlgui("solve FrozenLake8x8-v1 --algorithm value-iteration --discount 0.99 --json")
    assert (result.status, result.json["status"], result.json["discount"]) == (0, "converged", 0.99)
    assert result.json["start_value"] == pytest.approx(0.414640, abs=1.5e-6)
    assert result.json["policy"]["0"] == ["up"]


def test_solve_prints_values_ties_and_discount(rlgui):
    Path("[b].toml").write_text('kind = "grid"\ndiscount = 0.5\nmap = """\nS.\n.G\n"""')
    lines = [" ".join(line.split()) for line in rlgui("solve [b].toml").out.splitlines()]
    assert {"0,0 0.500000 right, down", "World [b]", "Discount 0.5", "Start value 0.500000"} <= set(lines)


@pytest.mark.parametrize(("kind", "name"), [("worlds", "tour"), ("algorithms", "dqn")])
def test_list_contains_name(rlgui, kind, name):
    assert name in [row["name"] for row in rlgui(f"list {kind} --json").json]
    assert f"\n{name} " in rlgui(f"list {kind}").out


def test_settings_shows_presets(rlgui):
    shown = rlgui("settings dqn --world CartPole-v1 --device cpu --json").json
    run = Run("CartPole-v1", "dqn", preset="classic", device="cpu")
    assert shown["presets"]["classic"] == run.settings.to_dict()
    assert "learning_rate" in rlgui("settings dqn").out


def test_train_and_evaluate_match_python_api(rlgui):
    trained = rlgui(f"{TRAIN} --steps 300 --seed 3 --set epsilon=0.5 --json").json
    with train("CartPole-v1", "dqn", steps=300, seed=3, device="cpu", epsilon=0.5) as run:
        assert (trained["steps"], trained["mean_return"]) == (run.steps, run.history.mean_return)
        evaluation = rlgui(f"evaluate {trained['out']} --episodes 3 --seed 1 --device cpu --json").json
        assert evaluation["returns"] == run.evaluate(3, 1).returns.tolist()
    assert "Mean return" in rlgui(f"evaluate {trained['out']} --episodes 1").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve tuor", "Did you mean tour"),
        ("solve tour --discount 1.5", "discount must be a number from 0 to 1"),
        ("solve tour --tolerance 0", "tolerance"),
        ("solve CartPole-v1", "transition table"),
        ("train Pendulum-v1 --algorithm dqn", "discrete actions"),
        (f"{TRAIN} --steps -1", "steps"),
        (f"{TRAIN} --minutes nan", "minutes"),
        (f"{TRAIN} --set epsilon", "KEY=VALUE"),
        (f"{TRAIN} --set epsilon=2", "epsilon"),
        (f"{TRAIN} --set seed=2", "seed is not given with --set"),
        (f"{TRAIN} --set replay_size=100000000000000", "replay"),
        (f"{TRAIN} --out missing/run.safetensors", "directory does not exist"),
        ("evaluate nothing.safetensors", "no file"),
        ("demo nothing.safetensors", "no file"),
    ],
)
def test_bad_input_prints_one_line_and_exits_2(rlgui, line, message):
    result = rlgui(line)
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert message in result.err


def test_existing_file_requires_force(rlgui):
    path = Path("run.safetensors")
    path.write_text("original")
    assert (rlgui(f"{TRAIN} --steps 10 --out {path}").status, path.read_text()) == (2, "original")
    assert rlgui(f"{TRAIN} --steps 10 --out {path} --force").status == 0
    assert load_run(path).steps >= 10


def patch_advance_slice(monkeypatch, callback):
    advance = Run.advance_slice
    monkeypatch.setattr(Run, "advance_slice", lambda run, steps: (advance(run, steps), callback()))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_run(rlgui, monkeypatch, signal_number):
    patch_advance_slice(monkeypatch, lambda: signal.raise_signal(signal_number))
    result = rlgui(f"{TRAIN} --minutes 1 --out run.safetensors --json")
    assert result.status == 1
    assert load_run("run.safetensors").steps == result.json["steps"] > 0


def test_run_is_saved_to_temporary_directory_on_write_conflict(rlgui, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    patch_advance_slice(monkeypatch, lambda: Path("run.safetensors").write_text("another's"))
    result = rlgui(f"{TRAIN} --steps 10 --out run.safetensors")
    (fallback_path,) = tmp_path.glob("CartPole*.safetensors")
    assert (result.status, Path("run.safetensors").read_text()) == (1, "another's")
    assert str(fallback_path) in result.err and load_run(fallback_path).steps >= 10


def test_library_output_goes_to_stderr(rlgui, monkeypatch):
    patch_advance_slice(monkeypatch, lambda: (print("from Python"), os.write(1, b"from C\n")))
    result = rlgui(f"{TRAIN} --steps 10 --json")
    assert result.json["steps"] >= 10
    assert "from Python" in result.err and "from C" in result.err


@pytest.mark.parametrize(("line", "source"), [("", None), ("tour", "tour"), ("open tour", "tour")])
def test_open_is_default_command(rlgui, monkeypatch, line, source):
    shown = []
    monkeypatch.setattr("rlgui.gui.launch.show", lambda source, world: shown.append(source))
    assert (rlgui(line).status, shown) == (0, [source])


@pytest.mark.parametrize(
    "line", ["--plugin {}", "--plugin {} tour", "tour --plugin {}", "open --plugin={} tour"]
)
def test_plugin_is_loaded_before_window_opens(rlgui, monkeypatch, line):
    events = []
    monkeypatch.setattr("rlgui.cli.options.load_plugin", events.append)
    monkeypatch.setattr("rlgui.gui.launch.show", lambda source, world: events.append(source))
    assert (rlgui(line.format("a.py")).status, events) == (0, ["a.py", "tour" if "tour" in line else None])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_plugin_option(rlgui, command):
    assert "--plugin FILE.py" in rlgui(f"{command} --help").out


def test_mistyped_command_is_not_opened_as_world(rlgui):
    result = rlgui("trian cliff --algorithm sarsa")
    assert result.status == 2 and "Did you mean 'train'" in result.err


def test_solve_imports_neither_torch_nor_qt():
    code = "import sys; sys.modules.update(torch=None, PySide6=None); from rlgui.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "solve", "tour"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "converged" in process.stdout
