"""Show progress, and stop gracefully on SIGINT, SIGTERM or SIGHUP."""

import signal
import sys
import time
from collections.abc import Callable
from typing import Any, Self

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rlgui.cli.output import create_console, print_message

_BAR_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 15.0


class ProgressReporter:
    """An `on_progress` callback: a progress bar on a terminal, and a periodic line in a log.

    The first signal requests a stop after the current time slice; a second has its default effect.
    """

    def __init__(self, title: str, format_status: Callable[[], str] = str) -> None:
        self.is_interrupted = False
        self._title, self._format_status = title, format_status
        console = create_console(sys.stderr)
        self._bar = Progress(
            TextColumn(title, markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("preparing", total=1)
        self._last_update_time = time.monotonic()
        self._previous_handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        signals = [signal.SIGINT, signal.SIGTERM]
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
            signals.append(signal.SIGHUP)
        self._previous_handlers = {
            signal_number: signal.signal(signal_number, self._handle_signal) for signal_number in signals
        }
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._restore_handlers()

    def __call__(self, fraction: float) -> bool:
        now = time.monotonic()
        if now - self._last_update_time >= (
            _LOG_INTERVAL_SECONDS if self._bar.disable else _BAR_INTERVAL_SECONDS
        ):
            self._last_update_time = now
            if self._bar.disable:
                print_message(f"{self._title} {fraction:.0%} {self._format_status()}".rstrip())
            else:
                self._bar.update(self._task, completed=fraction, description=self._format_status())
        return self.is_interrupted

    def exit_if_interrupted(self) -> None:
        """Exit with status 1 after the results are written, so that a script can tell they are partial."""
        if self.is_interrupted:
            print_message("Interrupted. The result is partial.")
            raise typer.Exit(1)

    def _handle_signal(self, signal_number: int, _: object) -> None:
        self.is_interrupted = True
        if signal_number in (signal.SIGINT, signal.SIGTERM):  # a closing terminal may send SIGHUP twice
            self._restore_handlers()

    def _restore_handlers(self) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)
