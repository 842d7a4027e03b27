"""Drives a session through its command loop on a real thread, without Qt."""

import math
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest

import rlgui
from rlgui.errors import InputError
from rlgui.session.commands import CancellableTask, CommandLoop
from rlgui.session.session import Session
from rlgui.session.state import Mode

TIMEOUT_SECONDS = 600
"""Only ends a hang: compiling with a cold Numba cache takes minutes on a busy machine."""


class SessionDriver:
    def __init__(self, data_directory):
        self.session = Session(data_directory)
        self.loop = CommandLoop(self.session)
        self.thread = Thread(target=self.loop.run)
        self.thread.start()

    @property
    def state(self):
        return self.session.state

    def execute(self, command):
        return self.loop.submit_command(command).result(TIMEOUT_SECONDS)

    def open(self, source):
        self.execute(lambda session: session.config.open_source(source))

    def start(self):
        self.execute(lambda session: session.controller.set_speed(math.inf))
        self.execute(lambda session: session.controller.start())

    def edit_world(self, **changes):
        generation, world = self.state.generation, replace(self.state.world, **changes)
        self.execute(lambda session: session.config.edit_world(generation, world))
        return world

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition(self.state):
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def run_to_completion(self):
        self.start()
        self.wait_until(lambda state: not state.is_running)

    def close(self):
        self.loop.stop()
        self.thread.join()


@pytest.fixture
def driver(tmp_path):
    driver = SessionDriver(tmp_path)
    yield driver
    driver.close()


def test_session_does_not_import_qt():
    code = "import sys, rlgui.session.commands; assert 'PySide6' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_planner_finishes_with_exact_values(driver):
    driver.open("cliff")
    assert (driver.state.mode, driver.state.generation, driver.state.snapshot.steps) == (Mode.PAUSED, 1, 0)
    driver.run_to_completion()
    assert driver.state.mode is Mode.FINISHED
    assert driver.state.snapshot.values[list(driver.state.world.mdp.state_names).index("3,0")] == -13


def test_paused_and_resumed_run_equals_headless_run(driver):
    driver.open(rlgui.Run("cliff", "q-learning", budget=10**9))
    for _ in range(2):
        start_step = driver.state.snapshot.steps
        driver.execute(lambda session: session.controller.set_speed(1_000))
        driver.execute(lambda session: session.controller.start())
        assert driver.state.mode is Mode.TRAINING
        driver.wait_until(lambda state, start_step=start_step: state.snapshot.steps > start_step)
        driver.execute(lambda session: session.controller.pause())
    steps = driver.execute(lambda session: session.run.steps)
    assert (driver.state.mode, driver.state.snapshot.steps) == (Mode.PAUSED, steps)
    expected = rlgui.train("cliff", "q-learning", steps=steps, budget=10**9).snapshot()
    assert np.array_equal(driver.state.snapshot.q_values, expected.q_values)


def test_edit_resumes_finished_planner(driver):
    driver.open("tour")
    driver.run_to_completion()
    world = driver.edit_world(discount=0.5)
    driver.wait_until(lambda state: not state.is_running)
    assert driver.state.mode is Mode.FINISHED
    assert driver.state.snapshot.values == pytest.approx(rlgui.solve(world).values, abs=1e-5)


def test_edit_does_not_resume_paused_planner(driver):
    driver.open("tour")
    driver.execute(lambda session: session.controller.step())
    driver.edit_world(discount=0.5)
    assert (driver.state.mode, driver.state.snapshot.steps) == (Mode.PAUSED, 1)


def test_edit_of_previous_world_is_ignored(driver):
    driver.open("tour")
    generation, world = driver.state.generation, driver.state.world
    driver.open("cliff")
    driver.execute(lambda session: session.config.edit_world(generation, world))
    assert driver.state.world.name == "cliff"


def test_demo_plays_optimal_episode_without_training(driver):
    driver.open("cliff")
    driver.run_to_completion()
    sweep_count = driver.state.snapshot.steps
    driver.execute(lambda session: session.controller.set_demo(True))
    driver.start()
    driver.wait_until(lambda state: state.step_record and state.step_record.last_return is not None)
    driver.execute(lambda session: session.controller.pause())
    assert (driver.state.mode, driver.state.step_record.last_return) == (Mode.DEMO_PAUSED, -13)
    driver.execute(lambda session: session.controller.set_demo(False))
    assert (driver.state.mode, driver.state.step_record) == (Mode.FINISHED, None)
    assert driver.state.snapshot.steps == sweep_count


def test_failed_command_raises_from_future_and_keeps_open_world(driver):
    driver.open("tour")
    with pytest.raises(InputError, match="no-such-world"):
        driver.open("no-such-world")
    assert driver.execute(lambda session: session.run.world.name) == "tour"
    assert not driver.state.activity


def test_training_error_pauses_and_adds_failed_future(driver, monkeypatch):
    driver.open("tour")
    monkeypatch.setattr(rlgui.Run, "advance", lambda *_: {}["broken"])
    driver.run_to_completion()
    driver.close()
    errors = [future.exception() for future in driver.loop.completed if future.exception()]
    assert ([error.args for error in errors], driver.state.mode) == ([("broken",)], Mode.PAUSED)


@pytest.mark.parametrize("is_shutdown", [False, True])
def test_cancelled_task_raises_cancelled_error(driver, is_shutdown):
    task = CancellableTask(driver.loop.shutdown_requested)

    def loop_forever(_):
        while True:
            task.report_progress(0.5)

    future = driver.loop.submit_command(loop_forever)
    driver.wait_until(lambda _: task.progress_fraction == 0.5)
    (driver.loop.stop if is_shutdown else task.cancel)()
    assert isinstance(future.exception(TIMEOUT_SECONDS), CancelledError)


def test_stop_completes_queued_save(driver, tmp_path):
    driver.open(rlgui.train("cliff", "q-learning", steps=10))
    driver.loop.submit_command(lambda session: session.persistence.save_run(tmp_path / "run.safetensors"))
    driver.close()
    assert rlgui.load_run(tmp_path / "run.safetensors").steps == 10
