"""When the seeds in a comparison directory are reused, archived or deleted."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest

import rlgui
from rlgui.algorithms.deep.dqn_settings import DQNSettings
from rlgui.experiments import fingerprint
from rlgui.experiments.config import ExperimentConfig
from rlgui.experiments.fingerprint import compute_fingerprint
from rlgui.experiments.runner import ExperimentRunner

OPTIONS = {"seeds": 2, "steps": 20, "jobs": 1, "preset": "classic"}
ENV_SOURCE = """
import gymnasium as gym

class OneStep(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)
    tags = {"a", "b", "c", "d"}

    def __init__(self, scale=1):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        from reward_constants import REWARD
        return 0, self.scale * REWARD, True, False, {}
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write a module and unload it, as a new process would find it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()

    write("reward_constants", "REWARD = 1.0")
    write("one_step", ENV_SOURCE)
    return write


def get_returns(results):
    return results.summary()["results"][0]["returns"]


def count_reused(world, directory, algorithm="sarsa"):
    return ExperimentRunner(
        world, ExperimentConfig([algorithm], 2, 20, preset="classic"), out=directory
    ).results.finished_count


@pytest.mark.parametrize("force", [False, True])
def test_changed_import_code_or_argument_gives_new_result(write_module, tmp_path, force):
    def run_comparison(scale=1):
        make = partial(importlib.import_module("one_step").OneStep, scale)
        return get_returns(rlgui.compare(make, "sarsa", out=tmp_path / "out", force=force, **OPTIONS))

    assert run_comparison() == [1, 1]
    write_module("reward_constants", "REWARD = 2.0")
    assert run_comparison() == [2, 2]
    write_module("one_step", ENV_SOURCE.replace("* REWARD", "+ REWARD"))
    assert run_comparison() == [3, 3]
    assert run_comparison(scale=5) == [7, 7]
    archives = sorted((tmp_path / "out").glob("previous/*"))
    expected = [] if force else [[1, 1], [2, 2], [3, 3]]
    assert [get_returns(rlgui.load_comparison(archive)) for archive in archives] == expected
    assert len(list((tmp_path / "out" / "seeds").iterdir())) == 2


def test_module_edited_after_import_invalidates_seeds(write_module, tmp_path):
    old_class = importlib.import_module("one_step").OneStep
    write_module("one_step", ENV_SOURCE.replace("* REWARD", "+ REWARD"))
    new_class = importlib.import_module("one_step").OneStep
    for env_class, expected in (old_class, [1, 1]), (new_class, [2, 2]):
        assert get_returns(rlgui.compare(env_class, "sarsa", out=tmp_path / "out", **OPTIONS)) == expected


def test_plugin_is_reused_across_processes_until_its_import_changes(write_module, tmp_path):
    write_module("plugin", "import rlgui, one_step\nrlgui.register_world('one-step', one_step.OneStep)")
    for name in "my_world.py", "my_algorithm.py":
        shutil.copy(Path(__file__).parents[2] / "docs" / "examples" / name, tmp_path)
    arguments = "compare one-step --plugin plugin.py --plugin my_world.py --plugin my_algorithm.py "
    arguments += "--algorithm optimistic-q --seeds 2 --steps 5 --jobs 1 --out out --json"

    def run_command(hash_seed):
        process = subprocess.run(
            [sys.executable, "-B", "-m", "rlgui", *arguments.split()],
            cwd=tmp_path,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        return json.loads(process.stdout)["results"][0][
            "returns"
        ], "2 of 2 runs are already" in process.stderr

    assert run_command("1") == ([1, 1], False)
    assert run_command("2") == ([1, 1], True)
    write_module("reward_constants", "REWARD = 2.0")
    assert run_command("2") == ([2, 2], False)


@pytest.mark.parametrize(
    "source",
    [
        "cliff",
        "testbed",
        "pong",
        "CartPole-v1",
        "Taxi-v4",
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 2 * reward),
        gym.make("FrozenLake-v1", is_slippery=False),
    ],
)
def test_fingerprint_of_ordinary_world_is_stable(source):
    assert compute_fingerprint(rlgui.load_world(source)) == compute_fingerprint(rlgui.load_world(source))


def test_fingerprint_covers_data_files_and_instance_arguments(tmp_path):
    (path := tmp_path / "reward.txt").write_text("1")
    world = rlgui.load_world(
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda _: float(path.read_text()))
    )
    before = compute_fingerprint(world)
    path.write_text("2")
    assert compute_fingerprint(world) != before
    slippery, firm = (rlgui.load_world(gym.make("FrozenLake-v1", is_slippery=on)) for on in (True, False))
    assert compute_fingerprint(slippery) != compute_fingerprint(firm)


def test_unhashable_world_is_not_reused(write_module, tmp_path):
    env_class = importlib.import_module("one_step").OneStep
    rlgui.compare(env_class, "sarsa", out=tmp_path / "out", **OPTIONS)
    assert count_reused(env_class, tmp_path / "out") == 2
    env_class.lock = threading.Lock()
    rlgui.compare(env_class, "sarsa", out=tmp_path / "out", **OPTIONS)
    assert count_reused(env_class, tmp_path / "out") == 0


def test_force_and_changed_rlgui_source_reuse_nothing(tmp_path, monkeypatch):
    rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS)
    stopped = rlgui.compare("cliff", "sarsa", out=tmp_path, force=True, on_progress=lambda _: True, **OPTIONS)
    assert stopped.finished_count == count_reused("cliff", tmp_path) == 0
    rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS)
    assert count_reused("cliff", tmp_path) == 2
    monkeypatch.setattr(fingerprint, "_hash_rlgui", lambda: "edited")
    assert count_reused("cliff", tmp_path) == 0
    assert rlgui.load_comparison(tmp_path / "previous" / "1").finished_count == 2


def test_preset_replay_size_does_not_prevent_reuse(tmp_path, monkeypatch):
    def set_replay_size(size):
        monkeypatch.setattr(
            DQNSettings,
            "presets",
            lambda *_: {name: {"replay_size": size} for name in ("default", "classic")},
        )

    set_replay_size(500)
    rlgui.compare("CartPole-v1", "dqn", out=tmp_path, **OPTIONS)
    set_replay_size(400)
    assert count_reused("CartPole-v1", tmp_path, "dqn") == 2


def test_other_seeds_keep_stored_seeds(tmp_path):
    rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS)
    results = rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS | {"seeds": [1, 42]})
    assert list(results.seed_results[0]) == [1, 42]
    assert list(rlgui.load_comparison(tmp_path).seed_results[0]) == [0, 1, 42]


def test_format1_directory_is_not_overwritten(tmp_path):
    directory = shutil.copytree(
        Path(__file__).parents[1] / "runs/format1/comparisons/tabular", tmp_path / "old"
    )
    with pytest.raises(rlgui.InputError, match="earlier release"):
        rlgui.compare("cliff", "sarsa", seeds=2, steps=2_000, out=directory)
    assert rlgui.load_comparison(directory).finished_count == 8


@pytest.mark.parametrize("section", ["header", "arrays"])
def test_corrupt_seed_file_counts_as_not_run(tmp_path, section):
    expected = rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS).estimate_means("steps")
    path = min((tmp_path / "seeds").iterdir())
    content = bytearray(path.read_bytes())
    content[content.index(b":20.0") + 1 if section == "header" else -1] ^= 1
    path.write_bytes(content)
    assert rlgui.load_comparison(tmp_path).finished_count == 1
    assert rlgui.compare("cliff", "sarsa", out=tmp_path, **OPTIONS).estimate_means("steps") == expected
    assert rlgui.load_comparison(tmp_path).finished_count == 2


@pytest.mark.parametrize(
    ("expression", "file_name"),
    [
        ('(Path("data") / "reward.txt").read_text()', "data/reward.txt"),
        ('Path("reward").read_text()', "reward"),
        ('globals()["reward"]', "unused"),
    ],
)
def test_seeds_rerun_after_indirectly_named_data_changes(tmp_path, monkeypatch, expression, file_name):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    namespace = {"__name__": "__main__", "gym": gym, "Path": Path}
    source = f"""
class OneStep(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, float({expression}), True, False, {{}}
"""
    exec(source, namespace)
    for reward in 1, 2:
        namespace["reward"] = reward
        Path(file_name).write_text(str(reward))
        results = rlgui.compare(namespace["OneStep"], "sarsa", out="out", **OPTIONS)
        assert results.estimate_means("mean_return")[0].mean == reward
