"""Data directories, path validation and atomic writes."""

import glob
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from rlgui.errors import InputError

_STALE_SECONDS = 600
_FORMAT_SUFFIXES = frozenset(
    f".{extension}"
    for extensions in (
        "safetensors onnx pt pt2 pth ckpt cleanrl_model h5 hdf5 keras pb tflite gguf mlmodel msgpack",
        "pkl pickle joblib npy npz mat rds parquet feather arrow db sqlite",
        "csv tsv txt json jsonl toml yaml yml xml xls xlsx ods",
        "zip tar gz tgz bz2 xz zst 7z",
        "png jpg jpeg gif svg webp bmp tif tiff mp4 webm avi mov mkv",
        "pdf html htm md tex doc docx py ipynb",
    )
    for extension in extensions.split()
)


def get_data_directory(name: str) -> Path:
    """Return `envs`, `models` or `resources`: in the package if installed, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def get_user_directory() -> Path:
    """Return the directory for autosaves, and for runs that were given no output path."""
    return user_data_path("rlgui", appauthor=False)


def validate_path(name: str, path: object) -> Path:
    """Return the argument `name` as a `Path`."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"{name} must be a path, not {path!r:.60}.")
    return Path(path)


def has_foreign_suffix(path: Path, *suffixes: str) -> bool:
    """Return whether the suffix of `path` denotes a well-known file format that is not among `suffixes`."""
    return path.suffix.lower() in _FORMAT_SUFFIXES.difference(suffixes)


def check_suffix(path: Path, *suffixes: str) -> None:
    """Refuse to write the format `suffixes[0]` under the suffix of another format."""
    if has_foreign_suffix(path, *suffixes):
        raise InputError(
            f"Cannot write {path}: the output format is {suffixes[0]}, not {path.suffix}. "
            f"Use a name such as {path.with_suffix(suffixes[0]).name}."
        )


def check_writable(path: Path, *, replace: bool) -> None:
    """Raise `InputError` if `path` cannot be written. Call it before long work."""
    try:
        _check_target(path, replace)
        probe = _build_temporary_path(Path(os.path.realpath(path)))
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise _build_write_error(path, error) from error


def write_atomically(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Write `content` so that, after a crash or a full disk, `path` is either unchanged or complete."""
    target = Path(os.path.realpath(path))
    try:
        _check_target(path, replace)
        _remove_stale_temporary_files(target)
        temporary_path = _build_temporary_path(target)
        try:
            with temporary_path.open("xb") as file:
                with suppress(OSError):  # there may be no old file, or no permissions on this disk
                    shutil.copymode(target, temporary_path)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _check_target(path, replace)  # another process may have created it during the write
            temporary_path.replace(target)
        finally:
            if os.path.lexists(temporary_path):
                temporary_path.unlink()
    except OSError as error:
        raise _build_write_error(path, error) from error
    _sync_directory(target.parent)


def _check_target(path: Path, replace: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(
            f"Cannot write {path}: it is {'a directory' if path.is_dir() else 'a device or pipe'}."
        )
    if not replace:
        raise InputError(f"{path} already exists. Choose another name, or pass --force to replace it.")
    if not os.access(path, os.W_OK):  # a rename ignores the file's permissions
        raise InputError(f"Cannot write {path}: it is read-only.")


def _build_temporary_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


def _remove_stale_temporary_files(path: Path) -> None:
    """Remove the temporary files of writers that were killed."""
    for temporary_path in path.parent.glob(f".{glob.escape(path.name[:50])}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            if time.time() - temporary_path.stat().st_mtime > _STALE_SECONDS:
                temporary_path.unlink()


def _sync_directory(directory: Path) -> None:
    """Make a rename survive a power failure. Windows and some network disks cannot, which is harmless."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _build_write_error(path: Path, error: OSError) -> InputError:
    reason = "its directory does not exist" if isinstance(error, FileNotFoundError) else error.strerror
    return InputError(f"Cannot write {path}: {reason}.")
