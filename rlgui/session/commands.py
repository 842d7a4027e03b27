"""The command loop: the one place where the window's background work runs.

User commands, autosaves and cancellable tasks share one queue. They run in submission order on the thread
that calls `CommandLoop.run`, between slices of training, so the `Session` needs no locks.
"""

import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from rlgui.errors import InputError, RunError
from rlgui.session.session import Session

type Command[T] = Callable[[Session], T]
_HANDLED_ERRORS = Exception, SystemExit  # a plug-in that calls `sys.exit` must not end the loop


class CommandLoop:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._queue: SimpleQueue[tuple[Command[Any], Future[Any]] | None] = SimpleQueue()
        self.completed: deque[Future[Any]] = deque()
        """Done futures in order, for the GUI thread to pop. A training error adds a failed future."""
        self.shutdown_requested = Event()
        """Cancels every `CancellableTask`."""

    def submit_command[T](self, command: Command[T]) -> Future[T]:
        """Queue `command` from any thread, and return the future of its result or exception."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # a queued command cannot be withdrawn
        self._queue.put((command, future))
        return future

    def stop(self) -> None:
        """Make `run` return after the commands that are already queued, such as a save."""
        self.shutdown_requested.set()
        self._queue.put(None)

    def run(self) -> None:
        """Alternate between scheduled work and queued commands until `stop`."""
        try:
            while self._execute_queued_commands(self._run_scheduled_work()):
                pass
        finally:
            self._session.close()

    def _run_scheduled_work(self) -> float | None:
        try:
            return self._session.controller.run_scheduled_work()
        except _HANDLED_ERRORS as error:
            self._session.controller.abort()
            future: Future[None] = Future()
            future.set_exception(error)
            self.completed.append(future)
            return None

    def _execute_queued_commands(self, timeout: float | None) -> bool:
        """Wait up to `timeout` seconds for a command, then drain the queue. Return False after `stop`."""
        try:
            while item := self._queue.get(timeout=timeout):
                command, future = item
                try:
                    future.set_result(command(self._session))
                except _HANDLED_ERRORS as error:
                    future.set_exception(error)
                self.completed.append(future)
                timeout = 0
        except Empty:
            return True
        return False


@dataclass
class CancellableTask:
    """The progress and the cancellation flag of a long command, shared between the threads."""

    shutdown_requested: Event
    progress_fraction: float = 0.0
    is_cancelled: bool = False

    def cancel(self) -> None:
        self.is_cancelled = True

    def report_progress(self, fraction: float) -> None:
        """Record `fraction`, or raise `CancelledError` inside the command so that it writes nothing."""
        self.progress_fraction = fraction
        if self.is_cancelled or self.shutdown_requested.is_set():
            raise CancelledError


def format_error(error: BaseException) -> str:
    """Return the message for the user. An unexpected error also prints its traceback to stderr."""
    if isinstance(error, InputError | RunError):
        return str(error)
    traceback.print_exception(error)
    return f"An unexpected error occurred: {type(error).__name__}: {error}"
