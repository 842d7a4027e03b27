"""Validation of the arguments that the Python API and the command line share."""

import math
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.integers import MAX_COUNT

type ProgressCallback = Callable[[float], bool | None]
"""Receives the progress fraction, from 0 to 1, and stops the work by returning True."""

DEVICES = ("auto", "cpu", "cuda", "mps")


def normalize_device(device: object) -> str:
    """Return `device`, a string in any letter case or a `torch.device`, as one of `DEVICES` or `cuda:N`."""
    name = str(device).strip().lower()
    if name in DEVICES or re.fullmatch(r"cuda:(0|[1-9][0-9]?)", name):
        return name
    if name in ("cpu:0", "mps:0"):
        return name.removesuffix(":0")
    raise build_unknown_name_error("device", str(device), (*DEVICES, "cuda:0"))


def validate_count(name: str, value: Any, minimum: int = 0, maximum: float = MAX_COUNT) -> int:
    """Return `value` as an `int`. A float with an integer value, such as `1e4`, is accepted."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value < math.inf and value % 1 == 0):
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r:.60}.")
    count = int(value)
    if count > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {value!r:.60}.")
    return count


def validate_callback(on_progress: object) -> None:
    if on_progress is not None and not callable(on_progress):
        raise InputError(f"on_progress must be a function, not {on_progress!r:.60}.")


def validate_seed(seed: object) -> int:
    return validate_count("seed", seed, maximum=2**256)
