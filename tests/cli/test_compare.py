import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from rlgui import load_comparison
from rlgui.experiments.lessons import find_lesson

# Seed 0 ends at once; the others wait for as long as the directory `hold` exists.
# A file would be part of the fingerprint.
PLUGIN = """
import pathlib, time
import rlgui
from rlgui.algorithms.algorithm import RETURN, Algorithm
from rlgui.algorithms.settings import Settings

print("a greeting")

class Waiter(Algorithm):
    settings_class = Settings
    snapshot = policy = state = restore = None

    def advance(self, steps):
        if self.task.seed and self.steps and pathlib.Path("hold").exists():
            return time.sleep(0.02)
        self.steps += steps
        self.report(RETURN, self.steps, self.task.seed)

rlgui.register_algorithm("waiter", Waiter)
"""


def test_sweep_output_as_json_and_table(rlgui):
    line = (
        "compare testbed --algorithm ucb --algorithm epsilon-greedy --seeds 3 --steps 200 --set epsilon=0,0.1"
    )
    results = rlgui(f"{line} --json").json["results"]
    assert [(row["algorithm"], row["settings"].get("epsilon")) for row in results] == [
        ("ucb", None),
        ("epsilon-greedy", 0),
        ("epsilon-greedy", 0.1),
    ]
    single_run = rlgui(
        "train testbed --algorithm epsilon-greedy --steps 200 --seed 2 --set epsilon=0.1 --json"
    ).json
    assert results[2]["returns"][2] == single_run["mean_return"]
    assert all(row["interval"][0] < row["mean_return"] < row["interval"][1] for row in results)
    assert f"{results[0]['regret']:.1f} ± " in rlgui(line).out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare cliff --algorithm td0 --seeds 2 --steps 9 --set epsilon=0.1", "Unknown setting 'epsilon'"),
        ("compare cliff --algorithm ucb --seeds 2 --steps 9", "does not support"),
        ("compare cliff --algorithm sarsa --seeds 1,x --steps 9", "--seeds takes"),
        ("lesson clif", "Did you mean cliff"),
        ("list worlds --plugin", "'--plugin' requires an argument"),
        ("--plugin=absent.py list worlds", "no plug-in file"),
    ],
)
def test_bad_input_prints_one_message(rlgui, line, message):
    result = rlgui(line)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1) and message in result.err


def test_seed_list_discount_sweep_and_scientific_notation(rlgui):
    line = "compare cliff --algorithm SARSA --seeds 1,41-42 --steps 1e2 --discount 0.5,0.9 --jobs 1 --json"
    rows = [(row["seeds"], row["discount"], row["steps"]) for row in rlgui(line).json["results"]]
    assert rows == [([1, 41, 42], 0.5, 100), ([1, 41, 42], 0.9, 100)]


def test_lesson_prints_equivalent_compare_command(rlgui):
    assert len(rlgui("lesson --json").json) == 7
    shown = rlgui("lesson planning --jobs 1 --seed 3 --json")
    repeated = rlgui(f"{shown.err.splitlines()[0].removeprefix('rlgui ')} --jobs 1 --json")
    assert [row["steps"] for row in repeated.json["results"]] == [
        row["steps"] for row in shown.json["results"]
    ]
    assert find_lesson("planning").description[:40] in rlgui("lesson planning --jobs 1").out


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_killed_comparison_keeps_seeds_and_leaves_no_process(tmp_path):
    (tmp_path / "waiter.py").write_text(PLUGIN)
    (tmp_path / "hold").mkdir()
    line = (
        "compare cliff --algorithm waiter --plugin waiter.py --seeds 3 --steps 100 --jobs 2 --out kept --json"
    )
    command = [sys.executable, "-m", "rlgui", *line.split()]
    for signal_number, status in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 1):
        with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as child:
            try:
                while sum("LokyProcess" in " ".join(p.cmdline()) for p in child.children()) < 2:
                    assert child.poll() is None
                    time.sleep(0.05)
            finally:
                descendants = child.children(recursive=True)
                child.send_signal(signal_number)
            out, _ = child.communicate(timeout=60)
        assert child.returncode == status
        deadline = time.monotonic() + 60
        while any(map(is_alive, descendants)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert list(load_comparison(tmp_path / "kept").seed_results[0]) == [0]
    assert json.loads(out)["complete"] is False
    (tmp_path / "hold").rmdir()
    resumed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(resumed.stdout)["results"][0]["returns"] == [0, 1, 2]
    assert "1 of 3 runs are already" in resumed.stderr
