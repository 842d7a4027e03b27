"""Autosaves, which the next start offers to recover after a kill or a crash.

Each has its own directory, locked while its process lives; the operating system releases the lock on exit.
An autosave is deleted only when its work is saved, or on the user's request.
"""

import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from rlgui.errors import InputError, RunError

AUTOSAVE_INTERVAL_SECONDS = 60.0

_DIRECTORY_NAME = "autosaves"
_MIN_WORK_TO_SAVE_RATIO = 50  # so that saving takes at most 2% of the time


class OrphanedAutosave(NamedTuple):
    path: Path
    """An ordinary run file or world file."""
    saved_at: float
    size: int


class Autosave:
    """Maintains one autosave under `data_directory`. Nothing is written before the first `save`."""

    def __init__(self, data_directory: Path) -> None:
        self.path: Path | None = None
        """The latest autosave."""
        self._data_directory = data_directory
        self._directory = data_directory / _DIRECTORY_NAME / secrets.token_hex(4)
        self._lock = _create_lock(self._directory)
        self._next_save_time = time.monotonic() + AUTOSAVE_INTERVAL_SECONDS

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save_time

    def save(self, name: str, write: Callable[[Path], object]) -> None:
        """Replace the autosave by calling `write`, such as `run.save`. An error keeps the old one."""
        started, path = time.monotonic(), self._directory / name
        try:
            if not self._lock.is_locked:
                _remove_empty_directories(self._data_directory)
                self._directory.mkdir(parents=True, exist_ok=True)
                self._lock.acquire()
            write(path)
            if self.path and self.path != path:
                self.path.unlink(missing_ok=True)
            self.path = path
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
        except RunError as error:
            raise InputError(str(error)) from error
        finally:
            now = time.monotonic()
            self._next_save_time = now + max(
                AUTOSAVE_INTERVAL_SECONDS, _MIN_WORK_TO_SAVE_RATIO * (now - started)
            )

    def adopt(self, path: Path) -> bool:
        """Take over an orphan, before the first `save`. Return False if `path` is none, or is locked."""
        lock = _create_lock(path.parent)
        if not (is_autosave(self._data_directory, path) and _try_acquire(lock)):
            return False
        self._directory, self._lock, self.path = path.parent, lock, path
        return True

    def discard(self) -> None:
        """Delete the autosave."""
        if self._lock.is_locked:
            if self.path:
                self.path.unlink(missing_ok=True)  # while locked, so that no other process lists it
            self.release()
            shutil.rmtree(self._directory, ignore_errors=True)
            self.path = None

    def release(self) -> None:
        """Unlock the autosave, which makes it an orphan, as a kill would."""
        self._lock.release()


def is_autosave(data_directory: Path, path: Path) -> bool:
    return path.resolve().parent.parent == (data_directory / _DIRECTORY_NAME).resolve()


def discard_autosave(data_directory: Path, path: Path) -> bool:
    """Delete the autosave at `path`. Return False if it is not an autosave, or a process is using it."""
    autosave = Autosave(data_directory)
    is_adopted = path.is_file() and autosave.adopt(path.resolve())
    autosave.discard()
    return is_adopted


def list_orphaned_autosaves(data_directory: Path) -> list[OrphanedAutosave]:
    """Return the autosaves whose processes have ended, newest first."""
    orphans = []
    for directory in _list_unlocked_directories(data_directory):
        with suppress(OSError):  # another process may be deleting it
            stats = {path: path.stat() for path in directory.glob("[!.]*")}
            orphans += [OrphanedAutosave(path, stat.st_mtime, stat.st_size) for path, stat in stats.items()]
    return sorted(orphans, key=lambda orphan: orphan.saved_at, reverse=True)


def _list_unlocked_directories(data_directory: Path) -> list[Path]:
    directories = []
    for directory in (data_directory / _DIRECTORY_NAME).glob("*/"):
        if _try_acquire(lock := _create_lock(directory)):
            lock.release()
            directories.append(directory)
    return directories


def _remove_empty_directories(data_directory: Path) -> None:
    for directory in _list_unlocked_directories(data_directory):
        # Its process was killed in its first save. A new directory may be about to be locked.
        with suppress(OSError):
            if not any(directory.glob("[!.]*")) and time.time() - directory.stat().st_mtime > 3600:
                shutil.rmtree(directory)


def _create_lock(directory: Path) -> BaseFileLock:
    return FileLock(directory / ".lock", thread_local=False)


def _try_acquire(lock: BaseFileLock) -> bool:
    with suppress(Timeout, OSError):
        lock.acquire(blocking=False)
    return lock.is_locked
