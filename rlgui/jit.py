"""Numba compilation, with a disk cache that is keyed by all the source that a kernel can depend on.

Numba's own key covers only the kernel's file, so it would keep running the old code of a helper, constant
or named tuple in another module after an upgrade.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
from platformdirs import user_cache_path

_TOP_LEVEL_IMPORT = re.compile(rb"^from (rlgui[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCE_ROOT = Path(__file__).parents[1]


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate `function` with `numba.njit(**options)`, cached on disk and releasing the GIL."""
    if function is None:
        return partial(jit, **options)
    cache_directory = _create_cache_directory(function.__module__)
    # Numba reads this setting when it decorates a function.
    previous_directory = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = cache_directory  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=bool(cache_directory), nogil=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = previous_directory  # type: ignore[attr-defined]


@cache
def _create_cache_directory(module_name: str) -> str:
    """Return the cache directory for the current source of `module_name`, or "" if it is not writable."""
    root = numba.config.CACHE_DIR or user_cache_path("rlgui", appauthor=False) / "kernels"  # type: ignore[attr-defined]
    directory = Path(root, _hash_sources(Path(sys.modules[module_name].__file__ or "")))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError:
        return ""
    return str(directory)


def _hash_sources(path: Path) -> str:
    """Hash the module at `path` and every rlgui module that it imports at top level, transitively."""
    digest, paths = hashlib.sha256(), [path]
    for source_path in paths:
        source, imported_paths = _read_module(source_path)
        digest.update(source)
        paths += [imported for imported in imported_paths if imported not in paths]
    return digest.hexdigest()[:16]


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the source at `path` and the paths of the rlgui modules that it imports at top level."""
    source, candidates = path.read_bytes(), list[Path]()
    for module, names in _TOP_LEVEL_IMPORT.findall(source):
        base = _SOURCE_ROOT.joinpath(*module.decode().split("."))
        if base.is_dir():
            candidates += [base / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names.decode())]]
        else:
            candidates.append(base.with_suffix(".py"))
    return source, [candidate for candidate in dict.fromkeys(candidates) if candidate.is_file()]
