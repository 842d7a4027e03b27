"""The system's CPUs, memory and shell."""

import shlex
import subprocess
import sys
from pathlib import Path

import psutil

from rlgui.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, within its affinity and a container's quota."""
    from joblib import cpu_count  # slow to import

    return cpu_count()


def get_available_memory() -> int:
    """Return the bytes that can be allocated. A container or `ulimit -v` can allow less than the host has."""
    available, process = psutil.virtual_memory().available, psutil.Process()
    if (
        sys.platform == "linux"
        and (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        available = min(available, address_limit - process.memory_info().vms)
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(available, int(limit) - process.memory_info().rss)
    return available


def quote_command(arguments: list[str]) -> str:
    """Quote `arguments` for this system's shell. The Windows shell has no single quotes."""
    return subprocess.list2cmdline(arguments) if sys.platform == "win32" else shlex.join(arguments)


def check_memory(consumer: str, size: int, advice: str) -> None:
    """Raise `InputError`, with `advice`, if the `size` bytes that `consumer` needs are not available."""
    if size > (available := get_available_memory()):
        raise InputError(
            f"{consumer} needs {size / 1e9:,.1f} GB, but only {available / 1e9:,.1f} GB is free. {advice}"
        )
