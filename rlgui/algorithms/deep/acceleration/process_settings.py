"""The process-wide settings that deep algorithms change: threads, cuDNN and the memory allocator."""

import ctypes
import os
import platform
import re
import weakref

import torch

from rlgui.system_resources import get_cpu_count

_pause_openmp = (
    getattr(ctypes.CDLL(None), "omp_pause_resource_all", None) if platform.system() == "Linux" else None
)
_OMP_PAUSE_SOFT = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class TorchSettingsLease:
    """Restores torch's thread count and cuDNN flag when the last reference to it is dropped.

    Restoring them after every call would be slow: setting the thread count empties oneDNN's kernel cache.
    """

    def __init__(self) -> None:
        original_settings = torch.get_num_threads(), torch.backends.cudnn.deterministic
        weakref.finalize(self, _apply_torch_settings, *original_settings).atexit = False
        _leases.add(self)


_leases: weakref.WeakSet[TorchSettingsLease] = weakref.WeakSet()
"""At most one, which all runs and policies share, so that they can end in any order."""


def acquire_torch_settings(thread_count: int) -> TorchSettingsLease:
    """Use `thread_count` threads and reproducible cuDNN kernels while the result is referenced."""
    lease = next(iter(_leases), None) or TorchSettingsLease()
    _apply_torch_settings(thread_count, is_deterministic=True)
    return lease


def _apply_torch_settings(thread_count: int, is_deterministic: bool) -> None:
    torch.backends.cudnn.deterministic = is_deterministic
    if torch.get_num_threads() != thread_count:
        torch.set_num_threads(thread_count)


def select_thread_count(device: str, has_images: bool, shares_cpus: bool) -> int:
    """Return 1 for a small network or a GPU, else all CPUs, or half of them if emulators need the rest."""
    if not has_images or device != "cpu":
        return 1
    # The variable lists a count for each level of nesting. Like OpenMP, ignore an invalid one.
    limit = re.match(r"\s*0*([1-9][0-9]{0,8})\s*(,|$)", os.environ.get("OMP_NUM_THREADS", ""))
    cpu_count = min(get_cpu_count(), int(limit[1])) if limit else get_cpu_count()
    return max(1, cpu_count // 2 if shares_cpus else cpu_count)


def retain_freed_memory() -> None:
    """Stop glibc from unmapping each update's large tensors, which the next update would page-fault in.

    glibc cannot report the previous thresholds, so this lasts until the process ends. It changes no result.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def pause_idle_threads() -> None:
    """Free the CPUs for emulators: under GNU OpenMP, torch's idle threads spin for some milliseconds."""
    if torch.get_num_threads() > 1 and _pause_openmp:
        _pause_openmp(_OMP_PAUSE_SOFT)
