"""The memory of the real window and its emulators over half an hour of DQN on Pong. Needs a display."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import psutil

from benchmarks import report
from benchmarks.gui_harness import open_window, wait_seconds, wait_until
from benchmarks.report import Row
from rlgui.gui.launch import check_display

MINUTES, SAMPLE_SECONDS = 30, 5
REPLAY_SIZE = 30_000
MAX_GROWTH = 0.02
"""The maximum relative growth, from the first fifth of the time with a full replay buffer to the last."""


def measure() -> Iterator[Row]:
    check_display()
    with open_window() as window:
        session, sizes = window.session, []
        wait_until(window, lambda: session.is_synchronized)
        session.open("pong")
        session.set_option("algorithm", "dqn")
        session.set_option("replay_size", REPLAY_SIZE)
        session.set_speed(math.inf)
        wait_until(window, lambda: session.is_synchronized)
        session.toggle_running()
        end = time.monotonic() + 60 * MINUTES
        while time.monotonic() < end:
            wait_seconds(SAMPLE_SECONDS)
            wait_until(window, lambda: True)
            progress, size = session.state.progress, _get_resident_megabytes()
            if "-v" in sys.argv:
                print(progress.snapshot.steps, f"{size:.0f} MB", progress.mean_return, file=sys.stderr)
            if progress.snapshot.steps > REPLAY_SIZE:
                sizes.append(size)
        is_running = session.state.is_running
    first, *_, last = (np.median(part) for part in np.array_split(sizes, 5))
    measured = (
        f"{first:,.0f} MB with the replay full, {last:,.0f} MB at the end, {max(sizes):,.0f} MB at most; "
        f"{progress.snapshot.steps:,} steps, to a mean training return of {progress.mean_return:.1f}"
    )
    work = f"{MINUTES} minutes of DQN on Pong in the window, with a replay of {REPLAY_SIZE:,}"
    yield Row(
        work,
        measured,
        f"Flat memory (within {MAX_GROWTH:.0%})",
        is_running and last <= (1 + MAX_GROWTH) * first,
    )


def _get_resident_megabytes() -> float:
    total, parent = 0, psutil.Process()
    for process in parent, *parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


if __name__ == "__main__":
    report.main(measure)
