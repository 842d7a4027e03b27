import json
import os
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import gymnasium as gym
import pytest

import rlgui
from rlgui import installed_plugins, plugins
from rlgui.algorithms.algorithm import Algorithm
from rlgui.algorithms.registry import ALGORITHMS, list_compatible_algorithms
from rlgui.errors import InputError
from rlgui.worlds import registry

DOCS = Path(__file__).parents[1] / "docs"
WORLD, ALGORITHM = DOCS / "examples" / "my_world.py", DOCS / "examples" / "my_algorithm.py"


@pytest.fixture(autouse=True)
def unregister_plugins(monkeypatch):
    built_in = set(ALGORITHMS)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def unregister_plugins():
        plugins._loaded_paths.clear()
        registry._plugin_worlds.clear()
        for name in set(ALGORITHMS) - built_in:
            del ALGORITHMS[name]

    yield unregister_plugins
    unregister_plugins()


def load_examples():
    plugins.load_plugin(WORLD)
    plugins.load_plugin(ALGORITHM)


def test_documented_examples_and_commands_run(tmp_path):
    manual = (DOCS / "extending.md").read_text("utf-8")
    for example in (WORLD, ALGORITHM):
        assert example.read_text("utf-8") in manual
        (tmp_path / example.name).write_bytes(example.read_bytes())
    results = {}
    for line in re.findall(r"^rlgui (\w+ .*)$", manual, re.MULTILINE):
        more = ["--jobs", "2"] if line.startswith("compare") else []
        process = subprocess.run(
            [sys.executable, "-P", "-m", "rlgui", *line.split(), *more, "--json"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": str(DOCS.parent)},
        )
        assert process.returncode == 0, process.stderr
        results[line.split()[0]] = json.loads(process.stdout)
    assert results["evaluate"]["mean_return"] == -5
    compared = {row["algorithm"]: row["mean_return"] for row in results["compare"]["results"]}
    assert compared["optimistic-q"] == pytest.approx(results["train"]["mean_return"])


def test_plugins_are_listed_and_validated():
    load_examples()
    load_examples()
    assert plugins.list_plugin_paths() == [str(WORLD.resolve()), str(ALGORITHM.resolve())]
    assert (
        registry.CatalogEntry("corridor", "corridor", "Plug-ins", "Walk right to the end.")
        in registry.list_worlds()
    )
    assert ALGORITHMS["optimistic-q"] in list_compatible_algorithms(rlgui.load_world("cliff"))
    assert ALGORITHMS["optimistic-q"] not in list_compatible_algorithms(rlgui.load_world("CartPole-v1"))
    with pytest.raises(InputError, match="learning_rate"):
        rlgui.Run("corridor", "optimistic-q", learning_rate=2)


def test_saved_run_requires_loaded_plugins(unregister_plugins, tmp_path):
    load_examples()
    rlgui.train("corridor", "optimistic-q", steps=500).save(path := tmp_path / "run.safetensors")
    unregister_plugins()
    with pytest.raises(InputError, match=r"'optimistic-q'.*--plugin"):
        rlgui.load_run(path)
    plugins.load_plugin(ALGORITHM)
    with pytest.raises(InputError, match=r"'corridor'.*--plugin"):
        rlgui.load_run(path)
    plugins.load_plugin(WORLD)
    run = rlgui.load_run(path)
    assert (run.evaluate(1).mean_return, run.train(10).steps) == (-5, 510)


def test_entry_points_load_despite_broken_one(tmp_path, monkeypatch, caplog):
    (package := tmp_path / "corridors-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: corridors\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[rlgui.plugins]\nbroken = no_such_module\nmodule = corridors\nfunction = corridors:more\n"
    )
    more = "\ndef more():\n    rlgui.register_world('hall', Corridor)\n"
    (tmp_path / "corridors.py").write_text(WORLD.read_text("utf-8") + more)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(installed_plugins, "_has_started", False)
    assert [rlgui.load_world(name).name for name in ("corridor", "hall")] == ["corridor", "hall"]
    assert "broken cannot be loaded" in caplog.text


def test_plugin_error_names_file_and_line(tmp_path):
    (path := tmp_path / "faulty.py").write_text("import rlgui\n\n1 / 0\n")
    with pytest.raises(InputError, match=r"faulty\.py, line 3: ZeroDivisionError"):
        plugins.load_plugin(path)
    with pytest.raises(InputError, match="no plug-in file"):
        plugins.load_plugin(tmp_path / "absent.py")
    assert plugins.list_plugin_paths() == []


@pytest.mark.parametrize(
    ("register", "name", "target", "reason"),
    [
        (rlgui.register_world, "cliff", gym.Env, "already has"),
        (rlgui.register_world, "breakout", gym.Env, "already has"),
        (rlgui.register_world, "os:system", gym.Env, "letters, digits"),
        (rlgui.register_world, "mine", "CartPole-v1", "a function"),
        (rlgui.register_algorithm, "mine", dict, "subclass of Algorithm"),
        (rlgui.register_algorithm, "mine", Algorithm, "lacks advance, policy"),
        (rlgui.register_algorithm, "sarsa", ALGORITHMS["ucb"].load_class(), "already has"),
    ],
)
def test_invalid_registration_is_rejected(register, name, target, reason):
    with pytest.raises(InputError, match=reason):
        register(name, target)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("algorithms.algorithm", "RETURN Algorithm saved_array"),
        ("algorithms.policy", "Decision Policy"),
        ("algorithms.registry", "DISCRETE_ACTIONS Need"),
        ("algorithms.settings", "Settings"),
        ("algorithms.snapshot", "Snapshot"),
        ("worlds.batch", "BatchOptions"),
        ("worlds.graph", "Transition"),
    ],
)
def test_released_import_paths_give_public_names(module, names):
    for name in names.split():
        assert resolve_name(f"rlgui.{module}:{name}") is getattr(rlgui, name)


def test_solve_accepts_plugin_planner():
    class DenseValueIteration(rlgui.Planner):
        settings_class = rlgui.PlannerSettings

        def sweep(self):
            q_values = self.task.world.mdp.to_dense(self.problem.model.compute_q_values(self.values))
            previous, self.values = self.values, q_values.max(axis=1)
            if (residual := abs(self.values - previous).max()) < 1e-9:
                self.finish()
            return residual

    rlgui.register_algorithm("dense", DenseValueIteration, needs=[rlgui.TRANSITION_TABLE])
    world = rlgui.MDP.from_dict({"a": {"x": [(1, "a", 1)], "y": [(1, "a", 3)]}}, discount=0.5)
    solution = rlgui.solve(world, "dense")
    assert (solution.status, solution.best_actions) == ("converged", {"a": ["y"]})
    assert solution.start_value == pytest.approx(3 / (1 - 0.5))
