"""Importing an algorithm's heavy libraries on the worker thread without freezing the window."""

import ctypes
import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from rlgui.algorithms.registry import AlgorithmSpec


def preload_algorithm(spec: AlgorithmSpec | None) -> None:
    """Import the algorithm of `spec`. With None, prepare for a saved run of an unknown algorithm."""
    module_count = len(sys.modules)
    if spec is None or spec.capabilities.uses_torch:
        _load_torch_libraries()
    if spec:
        spec.load_class()
    if len(sys.modules) > module_count:
        gc.freeze()  # or every full collection would stall the window to traverse these libraries' objects


def _load_torch_libraries() -> None:
    """`import` holds the GIL while a shared library initializes; a foreign call to `dlopen` does not."""
    if sys.platform != "linux" or "torch" in sys.modules:
        return
    if (spec := find_spec("torch")) and spec.origin:
        directory, dlopen = Path(spec.origin).parent / "lib", ctypes.CDLL(None).dlopen
        # A failure here costs only the stall: the import then loads the library itself.
        dlopen(os.fsencode(directory / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL)
        dlopen(os.fsencode(directory / "libtorch.so"), os.RTLD_NOW)
