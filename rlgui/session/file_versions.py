"""Detecting that another program has changed a file since the window opened or saved it."""

from pathlib import Path

type FileVersion = tuple[int, int] | None


def read_version(path: Path) -> FileVersion:
    """Return the modification time and the size of `path`, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class FileVersions:
    def __init__(self) -> None:
        self._versions: dict[Path, FileVersion] = {}

    def record_version(self, path: Path, version: FileVersion) -> None:
        self._versions[path.resolve()] = version

    def describe_conflict(self, path: Path) -> str:
        """Return a warning if `path` was recorded and now holds another version, and otherwise nothing."""
        version = read_version(path)
        if version is None or version == self._versions.get(path.resolve(), version):
            return ""
        return f"{path.name} was changed by another program. Overwriting it discards that change."
