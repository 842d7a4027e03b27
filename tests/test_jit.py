import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rlgui.jit

HELPER = "from rlgui.jit import jit\n\n@jit\ndef get_offset():\n    return {}\n"
KERNEL = """
from rlgui.jit import jit
from rlgui.wrapper import get_offset

@jit
def add_offset(value):
    return value + get_offset()
"""
MAIN = "from rlgui.kernel import add_offset as f; print(f(10), sum(f.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "rlgui"
    directory.mkdir()
    shutil.copy(rlgui.jit.__file__, directory)
    (directory / "__init__.py").touch()
    (directory / "helper.py").write_text(HELPER.format(1))
    (directory / "wrapper.py").write_text("from rlgui.helper import get_offset\n")
    (directory / "kernel.py").write_text(KERNEL)
    return directory


def run_kernel(package: Path, cache_directory: Path):
    """Return the kernel's result and its number of cache hits, in a new process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory), "PYTHONPATH": str(package.parent)}
    output = subprocess.check_output([sys.executable, "-B", "-c", MAIN], cwd=package.parent, env=environment)
    return tuple(map(int, output.split()))


def test_cache_is_invalidated_by_change_in_imported_module(package, tmp_path):
    assert run_kernel(package, tmp_path / "cache") == (11, 0)
    assert run_kernel(package, tmp_path / "cache") == (11, 1)
    (package / "helper.py").write_text(HELPER.format(2))
    assert run_kernel(package, tmp_path / "cache") == (12, 0)


def test_kernel_runs_without_writable_cache_directory(package):
    assert run_kernel(package, package / "kernel.py" / "cache") == (11, 0)
