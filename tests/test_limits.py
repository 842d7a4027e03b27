"""Oversized input is rejected before any work, which the memory and CPU limits here verify."""

import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest

import rlgui
from rlgui.worlds.grid import GOAL

_LIMITED_SCRIPT = """
import json, resource, sys, time
import psutil, rlgui, torch

limit = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
for world, algorithm, settings in json.loads(sys.argv[1]):
    try:
        rlgui.train(world, algorithm, steps=1, device="cpu", **settings)
        print("accepted")
    except rlgui.InputError as error:
        print(error)
"""


def format_toml(kind, **keys):
    return "\n".join(f"{key} = {json.dumps(value)}" for key, value in {"kind": kind, **keys}.items())


FILES = {
    "wide.toml": (format_toml("grid", map="." * 2_001), "2,000"),
    "tall.toml": (format_toml("grid", map=".\n" * 2_001), "2,000"),
    "lake.txt": ("S" + "F" * 2_000, "2,000"),
    "maze.toml": (format_toml("maze", rows=10**6, columns=10**6), "2000"),
    "gambler.toml": (format_toml("gambler", goal=10**6), "100,000,000"),
    "unfitting.toml": (format_toml("gambler", goal=10**4), "is free"),
    **{f"long{suffix}": (None, "1 GiB") for suffix in (".toml", ".csv", ".tsv", ".txt", ".npz")},
}
SETTINGS = [
    ("CartPole-v1", "dqn", {"replay_size": 10**9}, "replay_size="),
    ("CartPole-v1", "a2c", {"hidden_units": 16_384}, "hidden_units"),
    ("CartPole-v1", "q-learning", {"bins": 10_000}, "20,000,000"),
    ("testbed", "ucb", {"runs": 10**9}, "runs"),
    ("CartPole-v1", "cem", {"episodes": 100_000, "episode_limit": 10**6}, "episode"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_input_is_rejected_before_allocation(tmp_path):
    for name, (text, _) in FILES.items():
        with (tmp_path / name).open("w") as file:
            file.write(text) if text else file.truncate(2**30 + 1)
    cases = [(name, "fast-solver", {}, expected) for name, (_, expected) in FILES.items()] + SETTINGS
    command = [sys.executable, "-c", _LIMITED_SCRIPT, json.dumps([case[:3] for case in cases])]
    child = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stderr
    for (*_, expected), message in zip(cases, child.stdout.splitlines(), strict=True):
        assert expected in message


def test_saving_large_grid_uses_linear_memory(tmp_path):
    grid = replace(rlgui.Grid.blank(300, 300), slip=0.2, step_reward=-1).painted((70, 200), GOAL)
    run = rlgui.train(grid, "fast-solver")
    tracemalloc.start()
    rlgui.save_world(grid, tmp_path / "grid.toml")
    run.save(tmp_path / "run.safetensors")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * grid.mdp.state_count
    assert (rlgui.load_world(tmp_path / "grid.toml").mdp.next_state == grid.mdp.next_state).all()


def test_looping_policy_is_truncated():
    loop = rlgui.MDP.from_dict({"A": {"go": [(1, "B", -1)]}, "B": {"go": [(1, "A", -1)]}}, discount=0.9)
    evaluation = rlgui.train(loop, "value-iteration").evaluate(3)
    assert (evaluation.cut_off, evaluation.cap, evaluation.mean_return) == (3, 1_000, -1_000)
