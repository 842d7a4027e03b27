"""The process-wide setup for one window."""

import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEventLoop, QSettings, QTimer
from PySide6.QtWidgets import QApplication

from rlgui.files import get_user_directory
from rlgui.gui.error_reporting import report_uncaught_errors
from rlgui.gui.main_window import MainWindow
from rlgui.runs.run import Run
from rlgui.worlds.base import World

# Every Qt call releases the GIL; at Python's default of 5 ms a frame would wait for it hundreds of times.
_GIL_SWITCH_INTERVAL_SECONDS = 0.0002


def run_window(source: World | Run, path: Path | None, demo: bool) -> None:
    with configure_application():
        window = MainWindow(QSettings("rlgui", "rlgui"), get_user_directory())
        window.session.open(source, path=path, demo=demo)
        window.show()
        loop = QEventLoop()
        window.closed.connect(loop.quit)
        with _close_on_signals(window), report_uncaught_errors(window.session):
            loop.exec()


@contextmanager
def configure_application() -> Iterator[None]:
    """Create the Qt application, and tune the interpreter for a busy worker thread."""
    from pyqtgraph.util.garbage_collector import GarbageCollector

    app = QApplication.instance() or QApplication(["rlgui"])
    app.setApplicationName("rlgui")
    interval, was_gc_enabled = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    gc.freeze()  # the libraries' objects are never freed, and traversing them would stall the window
    # A collection on the worker thread would destroy Qt objects there, and crash.
    collector = GarbageCollector(interval=0.5)
    try:
        yield
    finally:
        collector.timer.stop()
        sys.setswitchinterval(interval)
        gc.unfreeze()
        if was_gc_enabled:
            gc.enable()


@contextmanager
def _close_on_signals(window: MainWindow) -> Iterator[None]:
    """Make SIGINT (Ctrl-C) and SIGTERM autosave the work and close the window."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda *_: QTimer.singleShot(0, window.autosave_and_close)
        )
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
