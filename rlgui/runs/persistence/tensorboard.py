"""Writing a run's curves for TensorBoard."""

import secrets
import time
from pathlib import Path

import numpy as np

from rlgui.errors import InputError
from rlgui.files import check_writable
from rlgui.runs.history import History

_WRITE_INTERVAL_SECONDS = 5.0


class TensorBoardLog:
    """Writes the points of the run's own plots, so the log stays small however many episodes there are.

    A directory with an existing log is assumed to hold the history so far; a new one receives all of it.
    """

    def __init__(self, history: History, directory: str | Path) -> None:
        from tensorboardX import SummaryWriter

        directory = Path(directory).absolute()
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the directory {directory}: {error.strerror}.") from error
        check_writable(directory / "events", replace=True)
        logged = history.series() if any(directory.glob("events.out.tfevents.*")) else {}
        self._history = history
        self._last_steps = {key: series.steps[-1] for key, series in logged.items()}
        self._last_write_time = time.monotonic()
        # Without a suffix, two logs created in one second would share a file.
        self._writer = SummaryWriter(str(directory), filename_suffix=f".{secrets.token_hex(4)}")

    def update(self) -> None:
        """Write the new points if the write interval has elapsed. Call it between time slices."""
        if time.monotonic() - self._last_write_time >= _WRITE_INTERVAL_SECONDS:
            self._write_points(final=False)

    def close(self) -> None:
        self._write_points(final=True)
        self._writer.close()

    def _write_points(self, *, final: bool) -> None:
        for key, series in self._history.series().items():
            # A curve's last bin may still be filling.
            is_complete = series.steps < (np.inf if final else series.steps[-1])
            for index in np.flatnonzero(is_complete & (series.steps > self._last_steps.get(key, -1))):
                self._writer.add_scalar(key, series.values[index], int(series.steps[index]))
                self._last_steps[key] = series.steps[index]
        self._writer.flush()
        self._last_write_time = time.monotonic()
