"""Ten thousand seeded random actions in the real window: `python -m benchmarks.gui_fuzzing [ACTIONS [SEED]]`.

A seed fixes the actions but not the worker's timing, so a failure is printed with the actions that led to it.
"""

import gc
import math
import random
import sys
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil
from PySide6.QtCore import QCoreApplication, QEvent, QPoint, QSettings, Qt, QThread
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QMenu,
    QMessageBox,
    QToolButton,
    QWidget,
)
from shiboken6 import isValid

from benchmarks import report
from benchmarks.gui_harness import wait_seconds
from benchmarks.report import Row
from benchmarks.state_consistency import find_stale_parts
from rlgui.algorithms.registry import BANDITS, PLANNING, TEMPORAL_DIFFERENCE
from rlgui.gui.actions import file_actions
from rlgui.gui.application import configure_application
from rlgui.gui.launch import FIRST_WORLD, check_display
from rlgui.gui.main_window import MainWindow
from rlgui.runs.run import Run
from rlgui.session.state import SPEEDS
from rlgui.worlds.atari.world import AtariWorld

ACTIONS = 10_000
HANG_SECONDS = 300
LIGHT_WORLDS = ["tour", "4x3", "windy", "cliff", "student", "forest", "random-walk", "website", "testbed"]
OTHER_WORLDS = ["gambler", "FrozenLake-v1", "Taxi-v4", "Blackjack-v1", "CartPole-v1", "Pendulum-v1"]
_SMALL_ATARI = {"environments": 2, "replay_size": 1_000, "learning_starts": 100, "batch_size": 8}
_SLOW_ACTION_WEIGHT = 0.1
"""The relative weight of actions that take seconds to start."""
_TEXTS = ["0", "1", "2", "7", "0.5", "0.999", "-1", "300", "nan", "", "a", "<b>=", "1 to 0 over 50"]
_KEY_NAMES = "Up Down Left Right Space Delete Return Escape Plus Minus 0 1 2 3 4 5 6 7 8 9 B R F P E I"
_KEYS = [Qt.Key[f"Key_{name}"] for name in _KEY_NAMES.split()]
_EXCLUDED_ITEMS = (
    "Quit",
    "About",
    "Keys and mouse",
    "Load plug-in",
)  # they close, block, or need a file of code
_SLOW_ITEMS = (
    "Record",
    "Gallery",
    "Beside another",
    "Experiments",
    "Agent",
    "Plot",
    "TensorBoard",
    "theme",
    "Present",
)


class GuiFuzzer:
    """With `is_lightweight`, it uses only small worlds and tabular algorithms, and starts no process."""

    def __init__(self, directory: Path, seed: int, is_lightweight: bool) -> None:
        self._folder, self._rng, self._is_lightweight = directory, random.Random(seed), is_lightweight
        self._slow_action_weight = 0 if is_lightweight else _SLOW_ACTION_WEIGHT
        self._action_log: deque[str] = deque(maxlen=12)
        self._files: dict[Path, int] = {}
        """Each with the session generation that it was saved from."""
        self.failures: dict[str, str] = {}
        """The first report of each kind."""
        self.check_count = 0
        session = lambda: self.window.session  # noqa: E731
        self._weights: dict[Callable[[], object], float] = {
            self._drag_mouse: 16,
            self._press_key: 10,
            self._use_random_control: 12,
            self._use_menu_bar: 8,
            self._change_setting: 8,
            self._change_algorithm: 5,
            self._open_world: 2.5,
            self._use_file_action: 1.5,
            self._select_tab: 5,
            self._use_run_toolbar: 18,
            self._undo_or_redo: 6,
            self._rewind_timeline: 3,
            self._change_speed: 3,
            lambda: session().set_auto_solve(self._rng.random() < 0.5): 1,
            self._reopen_window: 0.2,
        }
        self._open_window()

    def perform_action(self) -> None:
        """Most actions do not wait for the one before, so that they race with the worker."""
        (action,) = self._rng.choices(list(self._weights), list(self._weights.values()))
        if isinstance(self.window.session.world, AtariWorld) and self._rng.random() < 0.1:
            action = self._open_world  # every reset there starts processes
        self._action_log.append(action.__name__.strip("_"))
        try:
            action()
            self._answer_dialogs()
            if (sample := self._rng.random()) < 0.12:
                self._check_consistency()
            elif sample < 0.3:
                QCoreApplication.processEvents()
        except Exception as error:
            self.record_exception(error)
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def record_exception(self, error: BaseException) -> None:
        location = traceback.extract_tb(error.__traceback__)[-1:]
        self.record_failure(
            f"{type(error).__name__} at {location}", "".join(traceback.format_exception(error))
        )

    def record_failure(self, kind: str, details: str = "") -> None:
        if kind not in self.failures:
            state = self.window.session.state
            config = state.resolved_config
            context = f"{state.world and state.world.name}, {config and config.spec.name}"
            self.failures[kind] = f"{kind}\n{details}in {context}, after: {'; '.join(self._action_log)}\n"
            print(self.failures[kind], file=sys.stderr, flush=True)

    def close(self) -> None:
        closed = []
        self.window.closed.connect(lambda: closed.append(True))
        self._wait_until_idle()
        while not closed:  # the answer to a question may be Cancel
            self.window.close()
            self._wait_until_idle()
        self.window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def _open_window(self) -> None:
        self.window = MainWindow(QSettings(str(self._folder / "settings.ini"), QSettings.Format.IniFormat))
        self.window.session.error_occurred.connect(self._check_error_message)
        self.window.session.open(FIRST_WORLD)
        self.window.show()
        self._wait_until_idle()

    def _check_error_message(self, text: str) -> None:
        if "unexpected" in text:
            self.record_failure(text[:90], text + "\n")

    def _log_detail(self, text: object) -> None:
        self._action_log[-1] += f" {text}"

    def _wait_until_idle(self) -> None:
        session, end = self.window.session, time.monotonic() + HANG_SECONDS
        while self._answer_dialogs() or (not session.is_synchronized and session.timer.isActive()):
            if time.monotonic() > end:
                raise SystemExit(f"The window hung after: {'; '.join(self._action_log)}")
            wait_seconds(0.05 if session.state.activity else 0.004)

    def _check_consistency(self) -> None:
        QCoreApplication.processEvents()
        self._wait_until_idle()
        self.check_count += 1
        path, state = self.window.session.path, self.window.session.state
        if path != state.path and self._files.get(path) != state.generation:
            self.record_failure("Save would write over another world's file")
        for part in find_stale_parts(self.window):
            self.record_failure(f"Stale: {part}")

    def _answer_dialogs(self) -> bool:
        """Answer every open dialog. Return False if there was none."""
        dialogs = [
            top for top in QApplication.topLevelWidgets() if top.isVisible() and top is not self.window
        ]
        for top in dialogs:
            if isinstance(top, QMessageBox):
                button = self._rng.choice([button for button in top.buttons() if button.isEnabled()])
                self._action_log.append(f"answer {button.text()}")
                button.click()
            elif isinstance(top, QFileDialog):
                self._select_file(top)
            else:
                if top.windowType() == Qt.WindowType.Popup and not isinstance(top, QMenu):
                    self._use_random_control(top)
                top.close()
        return bool(dialogs)

    def _select_file(self, dialog: QFileDialog) -> None:
        if dialog.acceptMode() == QFileDialog.AcceptMode.AcceptSave:
            path = self._folder / f"{len(self._files)}.{dialog.defaultSuffix()}"
            self._files[path] = self.window.session.state.generation
        elif dialog.fileMode() == QFileDialog.FileMode.Directory:
            path = self._folder
        else:
            path = self._sample_saved_file()
        QDialog.done(dialog, QDialog.DialogCode.Rejected)
        self._action_log.append(f"name {path.name}")
        dialog.fileSelected.emit(str(path))

    def _sample_saved_file(self) -> Path:
        openable = [path for path in self._files if path.suffix in (".toml", ".safetensors", ".csv")]
        return self._rng.choice(openable or [self._folder / "missing.toml"])

    def _sample_point(self, widget: QWidget) -> QPoint:
        return QPoint(*(self._rng.randrange(max(1, side)) for side in widget.size().toTuple()))

    def _sample_widget(self) -> QWidget:
        """Return the widget at a random point of the view, or occasionally of the whole central widget."""
        area = self.window.central_widget if self._rng.random() < 0.15 else self.window.central_widget.tabs
        target = area.childAt(self._sample_point(area)) or area
        self._log_detail(type(target).__name__)
        return area if isinstance(target, QToolButton) and target.menu() else target  # a menu would block

    def _drag_mouse(self) -> None:
        target = self._sample_widget()
        button = Qt.MouseButton.RightButton if self._rng.random() < 0.2 else Qt.MouseButton.LeftButton
        QTest.mousePress(target, button, pos=(point := self._sample_point(target)))
        for _ in range(self._rng.randrange(3)):
            QTest.mouseMove(target, point := self._sample_point(target))
        QTest.mouseRelease(target, button, pos=point)

    def _press_key(self) -> None:
        target, key = self._sample_widget(), self._rng.choice(_KEYS)
        self._log_detail(key.name)
        QTest.keyClick(target, key)

    def _use_random_control(self, area: QWidget | None = None) -> None:
        kinds = QAbstractButton, QComboBox, QLineEdit, QAbstractSpinBox
        widgets = [w for kind in kinds for w in (area or self.window.central_widget).findChildren(kind)]
        if usable := [widget for widget in widgets if widget.isVisible() and widget.isEnabled()]:
            self._use_control(self._rng.choice(usable))

    def _use_control(self, widget: QWidget) -> None:
        self._log_detail(widget.accessibleName())
        if isinstance(widget, QToolButton) and widget.menu():
            self._trigger_menu_item(widget.menu())
        elif isinstance(widget, QAbstractButton):
            if not (self._is_lightweight and widget.accessibleName() == "Compare strategies"):
                widget.click()
        elif isinstance(widget, QComboBox):
            widget.setCurrentIndex(index := self._rng.randrange(max(1, widget.count())))
            widget.activated.emit(index)
        else:
            self._log_detail(repr(text := self._rng.choice(_TEXTS)))
            widget.selectAll()
            QTest.keyClicks(widget, text)
            QTest.keyClick(widget, Qt.Key.Key_Return)

    def _use_menu_bar(self) -> None:
        self._trigger_menu_item(self.window.menuBar())

    def _trigger_menu_item(self, menu: QWidget) -> None:
        def is_allowed(item: QAction) -> bool:
            text = item.text().replace("&", "")
            lesson = text[:1].isdigit() and self._rng.random() < 0.98  # each takes every core
            heavy = _SLOW_ITEMS if self._rng.random() >= 3 * self._slow_action_weight else ()
            is_excluded = lesson or any(word in text for word in _EXCLUDED_ITEMS + heavy)
            return bool(text) and item.isEnabled() and item.isVisible() and not is_excluded

        if isinstance(menu, QMenu):
            menu.aboutToShow.emit()
        if items := list(filter(is_allowed, menu.actions())):
            (item,) = self._rng.choices(items, [4 if i.text() == "&File" else 1 for i in items])
            self._log_detail(item.text())
            inner = [one for one in self.window.findChildren(QMenu) if one.menuAction() is item]
            self._trigger_menu_item(inner[0]) if inner else item.trigger()

    def _change_setting(self) -> None:
        fields = self.window.findChild(QWidget, "Settings").widget().fields
        widgets = [field.widget for key, field in fields.items() if key not in ("algorithm", "environments")]
        if usable := [widget for widget in widgets if widget.isEnabled() and not widget.isHidden()]:
            self._use_control(self._rng.choice(usable))

    def _change_algorithm(self) -> None:
        tables = PLANNING, TEMPORAL_DIFFERENCE, BANDITS
        entries = self.window.session.state.algorithms
        if any(weights := [1 if entry.family in tables else self._slow_action_weight for entry in entries]):
            self._log_detail(name := self._rng.choices(entries, weights)[0].name)
            self.window.session.set_option("algorithm", name)

    def _open_world(self) -> None:
        (names,) = self._rng.choices(
            [LIGHT_WORLDS, OTHER_WORLDS, ["pong"]],
            [1, 2 * self._slow_action_weight, self._slow_action_weight / 8],
        )
        self._log_detail(name := self._rng.choice(names))
        self.window.session.open(Run(name, "dqn", **_SMALL_ATARI) if name == "pong" else name)

    def _use_file_action(self) -> None:
        files, action = self.window.file_actions, self._rng.randrange(4)
        self._log_detail(action)
        (files.save_file, files.save_run, files.open_file, files.open_file)[action]()

    def _select_tab(self) -> None:
        tabs = self.window.central_widget.tabs
        tabs.setCurrentIndex(self._rng.randrange(max(1, tabs.count())))

    def _use_run_toolbar(self) -> None:
        (command,) = self._rng.choices(self.window.run_toolbar.run_actions, [7, 6, 1, 2, 1])
        self._log_detail(command.text())
        command.trigger()

    def _undo_or_redo(self) -> None:
        history = self.window.session.undo_stack
        history.undo() if self._rng.random() < 0.7 else history.redo()

    def _rewind_timeline(self) -> None:
        slider = self.window.central_widget.timeline.slider
        if slider.isVisible():
            slider.setValue(self._rng.randint(0, slider.maximum()))

    def _change_speed(self) -> None:
        self._log_detail(speed := self._rng.choice([*SPEEDS, math.inf]))
        self.window.run_toolbar.slider.setValue(SPEEDS.index(speed))

    def _reopen_window(self) -> None:
        self.close()
        self._open_window()


def run_fuzzer(actions: int, seed: int, directory: Path, *, is_lightweight: bool = False) -> GuiFuzzer:
    """Return the fuzzer, whose `failures` include threads and processes that outlived the last window."""
    before = _list_live_resources()
    # Short runs then trigger the prompts and autosaves that long ones do.
    with configure_application(), patch.object(file_actions, "SAVE_PROMPT_THRESHOLD_SECONDS", 0.2):
        fuzzer = GuiFuzzer(directory, seed, is_lightweight)
        with _catch_uncaught_errors(fuzzer.record_exception):
            try:
                for count in range(1, actions + 1):
                    fuzzer.perform_action()
                    if count % 500 == 0:
                        print(
                            f"{count:,} actions in {time.process_time():.0f} CPU-s",
                            file=sys.stderr,
                            flush=True,
                        )
            finally:
                fuzzer.close()
    gc.collect()
    for name in _list_live_resources() - before:
        fuzzer.record_failure(f"Leaked: {name}")
    return fuzzer


@contextmanager
def _catch_uncaught_errors(record_exception: Callable[[BaseException], None]) -> Iterator[None]:
    with (
        patch.object(sys, "excepthook", lambda kind, error, trace: record_exception(error)),
        patch.object(sys, "unraisablehook", lambda details: record_exception(details.exc_value)),
        patch.object(threading, "excepthook", lambda details: record_exception(details.exc_value)),
    ):
        yield


def _list_live_resources() -> set[str]:
    """Python lists a Qt thread that has ended for ever, and keeps one resource tracker for the process."""
    threads = [t for t in threading.enumerate() if not t.name.startswith("Dummy")]
    threads += [t for t in gc.get_objects() if issubclass(type(t), QThread) and _is_running(t)]
    children = [f"{p.pid} {' '.join(p.cmdline())}" for p in psutil.Process().children(recursive=True)]
    return {name for name in (*map(repr, threads), *children) if "resource_tracker" not in name}


def _is_running(thread: QThread) -> bool:
    return isValid(thread) and thread.isRunning()


def measure(actions: int = ACTIONS, seed: int = 0) -> Iterator[Row]:
    check_display()
    with tempfile.TemporaryDirectory() as directory:
        fuzzer = run_fuzzer(actions, seed, Path(directory))
    measured = f"{len(fuzzer.failures)} kinds of failure, with {fuzzer.check_count:,} checks of what is shown"
    target = "No exception, hang, stale view or leak"
    yield Row(f"{actions:,} random actions in the window", measured, target, not fuzzer.failures)


if __name__ == "__main__":
    report.main(lambda: measure(*map(int, sys.argv[1:])))
