"""The real window's start-up, frame time, stalls, pause time and cost to training, and large grids.

Needs a display.
"""

import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QCoreApplication, QEvent, Qt, QTimer

from benchmarks import report
from benchmarks.gui_harness import open_window, wait_seconds, wait_until
from benchmarks.report import Row
from rlgui.gui.launch import check_display
from rlgui.gui.main_window import MainWindow
from rlgui.runs.run import Run
from rlgui.worlds.formats.toml_format import save_world
from rlgui.worlds.grid import GOAL, PIT, WALL, Grid

TURNS, TURN_SECONDS = 5, 1.5
LEARNERS = [
    ("Taxi-v4", "q-learning", "Map"),
    ("testbed", "thompson", "Bandit"),
    ("CartPole-v1", "cem", "Maps"),
    ("CartPole-v1", "a2c", "Rollout"),
    ("LunarLander-v3", "dqn", "Rollout"),
]
LEARNER_SECONDS = 3
SETTINGS = {"replay_size": 20_000, "learning_starts": 500}
GRIDS, EDITS = 10, 60
WORK = "beside DQN on Breakout at `classic`"
_LAUNCH = "from rlgui.gui.launch import load_window; load_window(); "


def measure() -> Iterator[Row]:
    """Each part gets a new process, so that importing torch and Numba counts against the window."""
    for part in _PARTS.values():
        yield from part()


def measure_start() -> Iterator[Row]:
    starts = [_run_child(f"_measure_start_times({time.time()})", _LAUNCH) for _ in range(4)][1:]
    shown, ready = np.median(starts, axis=0)
    yield Row(
        "Warm start", f"{ready:.2f} s until ready to run; grid shown at {shown:.2f} s", "2 s", ready <= 2
    )


def measure_breakout() -> Iterator[Row]:
    frame_time, stall, pause, speed, headless, frame_rate = _run_child("_measure_breakout_window()")
    measured = f"{frame_time:.0f} ms; the rollout shows {frame_rate:.0f} frames/s"
    yield Row(f"Frame time {WORK}, 95th percentile", measured, "33 ms", frame_time <= 33)
    yield Row(f"Longest stall {WORK}, start-up included", f"{stall:.0f} ms", "250 ms", stall <= 250)
    yield Row(f"Pause {WORK}, worst of 10", f"{pause:.0f} ms", "200 ms", pause <= 200)
    measured = f"{speed / headless:.0%} ({speed:.0f} against {headless:.0f} steps/s)"
    yield Row("Training speed with the window open", measured, "75% of headless", speed >= 0.75 * headless)


def measure_learners() -> Iterator[Row]:
    for world, algorithm, tab in LEARNERS:
        frame_time, stall, pause, speed, headless = _run_child(
            f"_measure_learner({world!r}, {algorithm!r}, {tab!r})"
        )
        measured = f"{frame_time:.0f} ms; longest stall {stall:.0f} ms"
        work = f"Frame time beside `{algorithm}` on `{world}` with the {tab} tab, 95th percentile"
        yield Row(work, measured, "33 ms; no stall over 250 ms", frame_time <= 33 and stall <= 250)
        measured = (
            f"{pause:.0f} ms at worst; {speed / headless:.0%} ({speed:,.0f} against {headless:,.0f} steps/s)"
        )
        met = pause <= 200 and speed >= 0.75 * headless
        yield Row(
            f"Pause, and speed in the window, of `{algorithm}`", measured, "200 ms; 75% of headless", met
        )


def measure_grids() -> Iterator[Row]:
    median, worst, cpu_times, error = _run_child("_measure_edits()")
    measured = f"{worst:.0f} ms at worst ({cpu_times:.0f} ms of CPU), {median:.0f} ms median of {EDITS}"
    measured += f"; values within {error:.0e}"
    work = "Edit one cell of a 100×100 slippery grid, to exact values on screen; goals at random"
    yield Row(work, measured, "100 ms", worst <= 100 and error <= 1e-6)
    for algorithm in "fast-solver", "value-iteration":
        gigabytes, seconds, sweep_count = _run_child(f"_measure_million_states({algorithm!r})")
        measured = (
            f"{gigabytes:.2f} GB at the peak, in {seconds:.0f} s, with {sweep_count:.0f} sweeps to rewind to"
        )
        yield Row(
            f"Load, solve and show a 1,000×1,000 grid by `{algorithm}`", measured, "2 GB", gigabytes <= 2
        )


def _build_command(call: str, first: str = "") -> list[str]:
    return [sys.executable, "-c", f"{first}from benchmarks import window; print(*window.{call})"]


def _run_child(call: str, first: str = "") -> list[float]:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    output = subprocess.check_output(_build_command(call, first), text=True, env=environment)
    return [float(token) for token in output.split()]


def _measure_start_times(launched: float) -> tuple[float, float]:
    with open_window() as window:
        wait_until(window, lambda: window.central_widget.tabs.count())
        window.repaint()
        shown = time.time() - launched
        wait_until(window, lambda: window.session.state.progress)
        return shown, time.time() - launched


def _start_heartbeat() -> tuple[QTimer, list[float]]:
    """Start a timer, the gaps between whose ticks are the window's stalls."""
    timer, tick_times = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer), []
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.start()
    return timer, tick_times


def _measure_learner(world: str, algorithm: str, tab: str) -> tuple[float, ...]:
    with open_window() as window:
        session, tabs, frames = window.session, window.central_widget.tabs, []
        wait_until(window, lambda: session.is_synchronized)
        timer, tick_times = _start_heartbeat()
        session.open(world)
        session.set_option("algorithm", algorithm)
        session.set_option("budget", 10**12)
        session.set_speed(math.inf)
        wait_until(window, lambda: session.is_synchronized)
        tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index(tab))
        session.toggle_running()
        wait_until(window, lambda: session.state.progress.snapshot.steps)
        with _record_frame_times(window, frames):
            wait_seconds(LEARNER_SECONDS)
        pause = max(_measure_pause(window, delay) for delay in (0.1, 0.2, 0.3))
        timer.stop()
        times = np.percentile(frames, 95), np.diff(tick_times).max(), pause
        return *(1000 * seconds for seconds in times), *_measure_speeds(
            window, world, algorithm, budget=10**12
        )


def _measure_breakout_window() -> tuple[float, ...]:
    with open_window() as window:
        session, frames, records = window.session, [], set()
        wait_until(window, lambda: session.is_synchronized)
        timer, tick_times = _start_heartbeat()
        session.open("breakout")
        for key, value in ({"preset": "classic"} | SETTINGS).items():
            session.set_option(key, value)
        wait_until(window, lambda: session.is_synchronized)
        session.toggle_running()
        wait_until(window, lambda: session.state.progress.snapshot.steps > 2 * SETTINGS["learning_starts"])
        session.changed.connect(lambda: records.add(session.state.step_record))
        with _record_frame_times(window, frames):
            wait_seconds(TURNS * TURN_SECONDS)
        frame_rate = len(records) / (TURNS * TURN_SECONDS)
        pause = max(_measure_pause(window, delay) for delay in np.linspace(0.2, 0.5, 10))
        timer.stop()
        times = np.percentile(frames, 95), np.diff(tick_times).max(), pause
        speeds = _measure_speeds(window, "breakout", "dqn", preset="classic", **SETTINGS)
        return *(1000 * seconds for seconds in times), *speeds, frame_rate


def _create_slippery_grid(side: int, goals: int, rng: np.random.Generator) -> Grid:
    grid = replace(Grid.blank(side, side), slip=0.2, step_reward=-0.04, discount=0.99)
    return grid.painted(tuple(rng.integers(side, size=(2, goals))), GOAL)


def _is_solved(window: MainWindow) -> bool:
    session = window.session
    return (
        session.is_synchronized
        and session.state.progress.status == "converged"
        and not session.state.is_running
    )


def _measure_edits() -> tuple[float, ...]:
    """Time from an edit until the window has painted its values, which are then checked."""
    rng, times, cpu_times, errors = np.random.default_rng(0), [], [], []
    with open_window() as window:
        session = window.session
        wait_until(window, lambda: session.is_synchronized)
        for index in range(GRIDS):
            session.undo_stack.setClean()
            session.open(_create_slippery_grid(100, 1 + index % 3, rng))
            session.set_auto_solve(True)
            wait_until(window, lambda: _is_solved(window))
            for cell in (WALL, GOAL, PIT) * (EDITS // GRIDS // 3):
                wait_seconds(rng.uniform(0.1, 0.2))
                started, used = time.perf_counter(), time.process_time()
                session.edit(session.world.painted(tuple(rng.integers(100, size=2)), cell), "paint")
                wait_until(window, lambda: _is_solved(window))
                QCoreApplication.sendPostedEvents(None, QEvent.Type.UpdateRequest)
                times.append(1000 * (time.perf_counter() - started))
                cpu_times.append(1000 * (time.process_time() - used))
                errors.append(_compute_value_error(session.world, session.state.snapshot.values))
    return np.median(times), max(times), max(cpu_times), max(errors)


def _compute_value_error(grid: Grid, values: np.ndarray) -> float:
    """Return the maximum error against plain NumPy value iteration, which shares no code with rlgui."""
    mdp, exact = grid.mdp, values.copy()
    for _ in range(100_000):
        terms = mdp.probability * (
            mdp.reward + grid.discount * np.where(mdp.terminated, 0, exact[mdp.next_state])
        )
        swept = np.maximum.reduceat(
            np.add.reduceat(terms, mdp.outcome_offsets[:-1]), mdp.pair_offsets[:-1][~mdp.terminal_mask]
        )
        change = np.abs(swept - exact[~mdp.terminal_mask]).max()
        exact[~mdp.terminal_mask] = swept
        if change < 1e-10:
            break
    return np.abs(exact - values).max()


def _measure_million_states(algorithm: str) -> tuple[float, float, int]:
    with open_window() as window, tempfile.TemporaryDirectory() as directory:
        session, path = window.session, Path(directory, "million.toml")
        save_world(_create_slippery_grid(1_000, 2, np.random.default_rng(0)), path)
        wait_until(window, lambda: session.is_synchronized)
        started = time.perf_counter()
        session.open(path)
        session.set_option("algorithm", algorithm)
        wait_until(window, lambda: session.is_synchronized)
        session.toggle_running()
        wait_until(window, lambda: _is_solved(window))
        window.repaint()
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return peak / 1e9, seconds, len(session.state.progress.timeline.steps)


def _measure_speeds(window: MainWindow, world: str, algorithm: str, **settings: object) -> np.ndarray:
    """The window and a headless process take turns, so that other load on the machine falls on both."""
    _toggle_running(window)
    speeds, command = (
        [],
        _build_command(f"_run_headless{world, algorithm, settings, _get_timed_step_count(window)[0]}"),
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as headless_process:
        headless_process.stdout.readline()
        _toggle_running(window)
        for _ in range(TURNS):
            first, started = _get_timed_step_count(window)
            wait_seconds(TURN_SECONDS)
            last, ended = _get_timed_step_count(window)
            _toggle_running(window)
            headless_process.stdin.write(b"\n")
            headless_process.stdin.flush()
            speeds.append(((last - first) / (ended - started), float(headless_process.stdout.readline())))
            _toggle_running(window)
        headless_process.communicate()
    return np.mean(speeds, axis=0)


@contextmanager
def _record_frame_times(window: MainWindow, frames: list[float]) -> Iterator[None]:
    """A frame is the time to poll the worker and paint everything that it changed."""
    session = window.session

    def time_frame() -> None:
        before, started = session.state, time.perf_counter()
        session.poll_worker()
        for kind in (QEvent.Type.MetaCall, QEvent.Type.LayoutRequest, QEvent.Type.UpdateRequest):
            QCoreApplication.sendPostedEvents(None, kind)
        elapsed = time.perf_counter() - started
        if session.state is not before or elapsed > 0.002:  # plots are also painted between new frames
            frames.append(elapsed)

    session.timer.timeout.disconnect()
    session.timer.timeout.connect(time_frame)
    try:
        yield
    finally:
        session.timer.timeout.disconnect()
        session.timer.timeout.connect(session.poll_worker)


def _get_timed_step_count(window: MainWindow) -> tuple[int, float]:
    future = window.session.submit_command(lambda session: (session.run.steps, time.perf_counter()))
    wait_until(window, future.done)
    return future.result()


def _toggle_running(window: MainWindow) -> None:
    window.run_toolbar.run.trigger()
    wait_until(window, lambda: window.session.is_synchronized)


def _measure_pause(window: MainWindow, delay: float) -> float:
    wait_seconds(delay)
    started = time.perf_counter()
    _toggle_running(window)
    elapsed = time.perf_counter() - started
    _toggle_running(window)
    return elapsed


def _run_headless(world: str, algorithm: str, settings: dict[str, object], steps: int) -> tuple[()]:
    """Train for `steps`, then train for one turn per line of input and print the speed."""
    with Run(world, algorithm, **settings) as run:
        run.train(steps)
        print("ready", flush=True)
        for _ in sys.stdin:
            first, started = run.steps, time.perf_counter()
            run.train(minutes=TURN_SECONDS / 60)
            print((run.steps - first) / (time.perf_counter() - started), flush=True)
    return ()


_PARTS = {
    "start": measure_start,
    "breakout": measure_breakout,
    "learners": measure_learners,
    "grids": measure_grids,
}

if __name__ == "__main__":
    check_display()
    report.main(*[_PARTS[name] for name in sys.argv[1:]] or [measure])
