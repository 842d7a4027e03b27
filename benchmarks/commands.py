"""Wall time of the main commands, each in a new process, at the usual size and at ten times that."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.report import Row, main
from benchmarks.td import measure_python_loop_speed

LAKES = {"lake.toml": 100, "large-lake.toml": 316}
TAXI = "train Taxi-v4 --algorithm q-learning --out taxi.safetensors --force --steps"
CLIFF = "compare cliff --algorithm sarsa --algorithm q-learning --steps 20000 --seeds"
# Each command with its time limit in seconds.
FIRST_LAUNCH = {"solve 4x3": 20, f"{TAXI} 1000": 20}
LATER = {
    "list algorithms": 1,
    "solve 4x3": 2,
    "solve lake.toml": 2,
    "solve large-lake.toml": 5,
    f"{TAXI} 5000000": 3,
    f"{TAXI} 50000000": 6,
    "resume taxi.safetensors --steps 5000000": 3,
    "evaluate taxi.safetensors --episodes 100": 2,
    "evaluate taxi.safetensors --episodes 1000": 3,
    f"{CLIFF} 10": 3,
    f"{CLIFF} 100": 10,
    "train CartPole-v1 --algorithm a2c --device cpu --out pole.safetensors --steps 10000": 8,
}


def time_command(command: str, directory: Path) -> tuple[float, Any]:
    """Return the seconds and the JSON. Kernels are cached in `directory`, so the first commands compile."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "kernels")}
    arguments, start_time = [sys.executable, "-m", "rlgui", *command.split(), "--json"], time.perf_counter()
    process = subprocess.run(arguments, cwd=directory, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start_time, json.loads(process.stdout)


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        directory = Path(name)
        for file, side in LAKES.items():
            (directory / file).write_text(f'kind = "lake"\nrows = {side}\ncolumns = {side}\n', "utf-8")
        for command, limit_seconds in FIRST_LAUNCH.items():
            seconds = time_command(command, directory)[0]
            yield _build_row(f"First launch: `rlgui {command}`", seconds, limit_seconds)
        time_command("solve lake.toml", directory)  # a large grid has kernels of its own
        results = {}
        for command, limit_seconds in LATER.items():
            seconds, results[command] = time_command(command, directory)
            yield _build_row(f"`rlgui {command}`", seconds, limit_seconds)
    rlgui_speed, baseline_speed = (
        results[f"{TAXI} 5000000"]["steps_per_second"],
        measure_python_loop_speed("Taxi-v4"),
    )
    speedup = rlgui_speed / baseline_speed
    measured = f"{speedup:.0f}x: {rlgui_speed / 1e6:.1f} million steps/s against {baseline_speed:,.0f}"
    yield Row(
        "`steps_per_second` of 5 million steps on Taxi-v4",
        measured,
        "100x",
        speedup >= 100,
    )


def _build_row(label: str, seconds: float, limit_seconds: float) -> Row:
    return Row(label, f"{seconds:.1f} s", f"{limit_seconds} s", seconds <= limit_seconds)


if __name__ == "__main__":
    main(measure)
