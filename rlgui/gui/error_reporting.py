"""Shows an unexpected exception once in the window, however often painting or a timer repeats it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from PySide6.QtCore import QTimer

from rlgui.gui.session_model import SessionModel
from rlgui.session.commands import format_error


@contextmanager
def report_uncaught_errors(model: SessionModel) -> Iterator[None]:
    """Show exceptions from slots and event handlers in the banner, once per location and opened world."""
    reported: set[tuple[int, str]] = set()

    def report_error(_: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        key = model.state.generation, "".join(traceback.format_tb(trace)[-1:])
        if key not in reported:
            reported.add(key)
            message = format_error(error)
            QTimer.singleShot(0, lambda: model.error_occurred.emit(message))  # not during a paint event

    previous_hook, sys.excepthook = sys.excepthook, report_error
    try:
        yield
    finally:
        sys.excepthook = previous_hook
