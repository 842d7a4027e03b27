"""`resume`, `export`, autosaves, TensorBoard and the command that repeats a run."""

import shlex
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto.event_pb2 import Event

from rlgui import InputError, Run, load_run, load_world, train
from rlgui.algorithms.registry import ALGORITHMS
from rlgui.errors import RunError
from rlgui.runs.commands import command_line
from rlgui.runs.persistence.autosave import Autosave, list_orphaned_autosaves
from rlgui.runs.persistence.checkpoint import read_checkpoint
from rlgui.worlds.grid import WALL

TRAIN = "train cliff --algorithm sarsa --seed 4"
RUN = Path("run.safetensors")


def patch_advance_slice(monkeypatch, callback):
    advance = Run.advance_slice
    monkeypatch.setattr(Run, "advance_slice", lambda run, steps: (advance(run, steps), callback(run)))


def assert_equals_uninterrupted_run(path, steps, planned_steps=None):
    uninterrupted = Run("cliff", "sarsa", seed=4, planned_steps=planned_steps).train(steps)
    np.testing.assert_equal(load_run(path).algorithm.state(), uninterrupted.algorithm.state())


def test_resume_continues_and_updates_checkpoint(rlgui):
    rlgui(f"{TRAIN} --steps 700 --out {RUN}")
    result = rlgui(f"resume {RUN} --steps 300 --json")
    assert (result.status, result.json["steps"], result.json["out"]) == (0, 1_000, str(RUN))
    assert_equals_uninterrupted_run(RUN, 1_000, planned_steps=700)
    assert (
        rlgui([*shlex.split(read_checkpoint(RUN).header.command)[1:], "--out", "repeat.safetensors"]).status
        == 0
    )
    assert_equals_uninterrupted_run("repeat.safetensors", 1_000, planned_steps=700)


def test_resume_with_out_keeps_source_and_finishes_budget(rlgui):
    rlgui(f"{TRAIN} --steps 700 --set budget=900 --out {RUN}")
    assert rlgui(f"resume {RUN} --out more.safetensors --set epsilon=0.3").status == 0
    more = load_run("more.safetensors")
    assert (load_run(RUN).steps, more.steps, more.settings.to_dict()["epsilon"]) == (700, 900, 0.3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("resume nothing.safetensors", "no file"),
        ("resume other.safetensors", "damaged"),
        (f"resume {RUN} --steps -1", "steps"),
        (f"resume {RUN} --out other.safetensors", "already exists"),
        (f"resume {RUN} --world tour", "expected shape"),
        (f"resume {RUN} --set initial_value=3", "cannot change"),
        (f"resume {RUN} --tensorboard other.safetensors", "Cannot create"),
        (f"resume {RUN} --out run.pt", "format is .safetensors, not .pt"),
        (f"export {RUN} agent.onnx", "format is .safetensors, not .onnx"),
        (f"{TRAIN} --out run.ZIP", "format is .safetensors, not .ZIP"),
        ("solve tour --export-values values.xlsx", "format is .csv, not .xlsx"),
        (f"autosaves --discard {RUN}", "not among the autosaves"),
        (f"evaluate {RUN} --episodes 1e10", "episodes must be at most"),
        (f"evaluate {RUN} --normalization none", "only to another library"),
        (f"export {RUN} other.safetensors", "already exists"),
        (f"export {RUN} {RUN} --force", "the run itself"),
    ],
)
def test_bad_input_changes_no_file(rlgui, line, message):
    train("cliff", "sarsa", steps=10).save(RUN)
    Path("other.safetensors").write_text("original")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    result = rlgui(line)
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_bundled_model_is_never_overwritten(rlgui, monkeypatch):
    train("cliff", "sarsa", steps=10).save(RUN)
    monkeypatch.setattr("rlgui.runs.loading.list_bundled_models", lambda: {"demo": RUN.absolute()})
    for name in ("demo", RUN):
        assert load_run(rlgui(f"resume {name} --steps 5 --json").json["out"]).steps == 15
    assert rlgui(f"resume demo --steps 5 --out {RUN} --force").status == 2
    assert load_run(RUN).steps == 10


def test_resume_does_not_overwrite_concurrent_write(rlgui, monkeypatch, tmp_path):
    train("cliff", "sarsa", steps=10).save(RUN)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    patch_advance_slice(monkeypatch, lambda _: RUN.write_text("another's"))
    result = rlgui(f"resume {RUN} --steps 5")
    (fallback_path,) = tmp_path.glob("*-sarsa-*.safetensors")
    assert (result.status, RUN.read_text(), load_run(fallback_path).steps) == (1, "another's", 15)


def test_autosave_survives_crash_until_resumed(rlgui, monkeypatch, tmp_path):
    def interrupt(run):
        if run.steps > 100:
            raise KeyboardInterrupt  # as a second Ctrl-C does

    monkeypatch.setattr("rlgui.runs.persistence.autosave.Autosave.is_due", True)
    with monkeypatch.context() as patches:
        patch_advance_slice(patches, interrupt)
        assert rlgui(f"{TRAIN} --out {RUN}").status == 1
    resume_command = shlex.split(rlgui(f"{TRAIN} --steps 20").err.splitlines()[-1])
    assert resume_command == ["rlgui", "resume", str(list_orphaned_autosaves(tmp_path / "data")[0].path)]
    assert rlgui(f"resume {resume_command[2]} --tensorboard {resume_command[2]}").status == 2
    saved_at = load_run(resume_command[2]).steps
    result = rlgui(f"resume {resume_command[2]} --steps 50 --json")
    assert_equals_uninterrupted_run(result.json["out"], saved_at + 50)
    assert "autosave" not in result.err and list(tmp_path.glob("data/autosaves/*")) == []


def test_autosaves_are_listed_and_discarded(rlgui, tmp_path):
    paths = []
    for name in "abc":
        autosave = Autosave(tmp_path / "data")
        autosave.save(f"{name}.safetensors", lambda path: path.write_text("work"))
        autosave.release()
        paths.append(str(autosave.path))
    assert all(path in rlgui("autosaves").out for path in paths)
    remaining = rlgui(f"autosaves --discard {paths[0]} --json").json
    assert {row["path"] for row in remaining} == set(paths[1:])
    assert rlgui("autosaves --discard-all --json").json == []


@pytest.mark.parametrize("is_restorable", [True, False])
def test_halted_resume_keeps_original_file(rlgui, monkeypatch, is_restorable):
    def halt(run):
        if not is_restorable:
            run.algorithm.state = dict
        raise RunError("Halted.")

    train("cliff", "sarsa", steps=10).save(RUN)
    original = RUN.read_bytes()
    patch_advance_slice(monkeypatch, halt)
    result = rlgui(f"resume {RUN} --steps 5")
    assert (result.status, RUN.read_bytes(), result.err.splitlines()[-1]) == (1, original, "Error: Halted.")
    assert [load_run(path).steps for path in Path().glob("*-sarsa-*")] == ([11] if is_restorable else [])


def test_count_notations_and_name_variants_are_accepted(rlgui):
    line = f"train cliff --algorithm Q_Learning --steps 1e3 --set budget=2,000 --device cuda:0 --out {RUN}"
    result = rlgui(f"{line} --json").json
    assert (result["algorithm"], result["steps"], result["settings"]["budget"]) == ("q-learning", 1000, 2000)
    assert "Optimal value" in rlgui(f"resume {RUN} --steps 1,000").out
    result = rlgui(f"evaluate {RUN} --episodes 1e1 --json").json
    assert (result["episodes"], result["agent_step"]) == (10, 2000)
    assert rlgui(f"resume {RUN} --steps 1,5").status == 2


def test_training_continues_after_autosave_failure(rlgui, monkeypatch):
    monkeypatch.setattr("rlgui.runs.persistence.autosave.Autosave.is_due", True)
    Path("data").write_text("in the way")
    result = rlgui(f"{TRAIN} --steps 50 --out {RUN}")
    assert (result.status, result.err.count("autosave failed"), load_run(RUN).steps) == (0, 1, 50)


def test_export_stores_evaluation_result(rlgui):
    rlgui(f"train FrozenLake-v1 --algorithm q-learning --steps 20000 --out {RUN}")
    assert rlgui(f"export {RUN} agent.safetensors --episodes 50 --seed 2").status == 0
    evaluation = rlgui("evaluate agent.safetensors --episodes 50 --seed 2 --json").json
    header = read_checkpoint(Path("agent.safetensors")).header
    assert (header.score.mean, header.score.episodes) == (evaluation["mean_return"], 50)
    assert header.command == read_checkpoint(RUN).header.command


def read_tensorboard_scalars(directory, tag):
    points = []
    for file in Path(directory).iterdir():
        data = file.read_bytes()
        while data:
            (size,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            points += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return sorted(points)


def test_tensorboard_logs_each_point_once_across_resume(rlgui, monkeypatch):
    monkeypatch.setattr("rlgui.runs.persistence.tensorboard._WRITE_INTERVAL_SECONDS", 0)
    rlgui(f"{TRAIN} --steps 1000 --set budget=2000 --out {RUN} --tensorboard logs/one")
    rlgui(f"resume {RUN} --steps 1000 --tensorboard logs/one")
    uninterrupted = train("cliff", "sarsa", seed=4, steps=2_000, tensorboard="logs/whole").history.series()[
        "return"
    ]
    expected = list(zip(uninterrupted.steps, uninterrupted.values, strict=True))
    assert len(expected) > 5
    assert (
        read_tensorboard_scalars("logs/one", "return")
        == read_tensorboard_scalars("logs/whole", "return")
        == expected
    )


@pytest.mark.parametrize("name", ALGORITHMS)
def test_settings_round_trip_through_command_line(name):
    spec = ALGORITHMS[name]
    world = next(world for world in ("FrozenLake-v1", "website") if spec.supports(load_world(world)))
    preset = [*spec.load_class().settings_class.presets(load_world(world), "cpu")][-1]
    run = Run(world, name, preset=preset, device="cpu")
    run.preset = "default"
    arguments = shlex.split(command_line(run))
    changes = dict(
        arguments[index + 1].split("=") for index, argument in enumerate(arguments) if argument == "--set"
    )
    assert Run(world, name, device="cpu", **changes).settings == run.settings


@pytest.mark.parametrize(
    ("world", "algorithm", "options"),
    [
        ("cliff", "q-learning", {"preset": "classic", "epsilon": 0.3, "discount": 0.5, "seed": 9}),
        ("CartPole-v1", "dqn", {"double": False, "learning_starts": 32, "device": "cpu"}),
        ("tour", "value-iteration", {"tolerance": 1e-300, "discount": 0.999}),
    ],
)
def test_command_line_reproduces_run(rlgui, world, algorithm, options):
    run = train(load_world(world), algorithm, steps=3 if world == "tour" else 200, **options)
    assert rlgui([*shlex.split(command_line(run))[1:], "--out", str(RUN)]).status == 0
    np.testing.assert_equal(load_run(RUN, device="cpu").algorithm.state(), run.algorithm.state())


def test_finished_planner_command_is_solve():
    line = command_line(train("tour", "value-iteration", tolerance=0.01))
    assert line == "rlgui solve tour --algorithm value-iteration --tolerance 0.01"


@given(st.text(min_size=1))
def test_command_line_quotes_world_name(name):
    run = Run("cliff", "sarsa", epsilon="0.9 to 0 over 50")
    run.source = name
    arguments = shlex.split(command_line(run))
    assert arguments[2] in (name, f"./{name}") and not arguments[2].startswith("-")
    assert arguments[-2:] == ["--set", "epsilon=0.9 to 0.0 over 50"]


def test_command_line_marks_inexact_reproduction(tmp_path):
    run = train("cliff", "sarsa", steps=10)
    run.change(budget=77)
    with pytest.raises(InputError):
        run.change(initial_value=3)
    assert "#" not in command_line(run)
    run.change(epsilon=0.33)
    run.override_action(0)
    run.advance()
    run.save(tmp_path / RUN)
    assert "# not an exact repeat: the run was changed and steered" in command_line(load_run(tmp_path / RUN))

    edited = Run("cliff", "sarsa")
    edited.change(edited.world.painted((0, 3), WALL))
    assert command_line(edited).startswith("rlgui train WORLD ") and "# WORLD" in command_line(edited)

    train("CartPole-v1", "a2c", steps=50, device="cpu").save(tmp_path / RUN)
    deep = load_run(tmp_path / RUN, device="cpu")
    assert "#" not in command_line(deep)
    assert "the run was resumed" in command_line(deep.train(1))
