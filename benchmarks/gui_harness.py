"""Opens the real window for a benchmark, and waits for conditions on it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QEventLoop, QSettings, QTimer

from rlgui.gui.application import configure_application
from rlgui.gui.launch import FIRST_WORLD
from rlgui.gui.main_window import MainWindow


@contextmanager
def open_window() -> Iterator[MainWindow]:
    with configure_application(), tempfile.TemporaryDirectory() as directory:
        window = MainWindow(QSettings(f"{directory}/settings.ini", QSettings.Format.IniFormat))
        window.session.error_occurred.connect(lambda message: window.setProperty("error_message", message))
        window.session.open(FIRST_WORLD)
        window.show()
        try:
            yield window
        finally:
            window.session.close()


def wait_until(window: MainWindow, condition: Callable[[], object]) -> None:
    loop, timer = QEventLoop(), QTimer(interval=5)
    timer.timeout.connect(lambda: (condition() or window.property("error_message")) and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()
    if error_message := window.property("error_message"):
        raise RuntimeError(error_message)


def wait_seconds(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(int(1000 * seconds), loop.quit)
    loop.exec()
