"""Splitting work into time slices, so that the caller stays responsive between them."""

import time
from collections.abc import Callable

SLICE_SECONDS = 0.015


class TimeSlicer:
    def __init__(self, seconds: float = SLICE_SECONDS) -> None:
        self._seconds = seconds
        self._step_count = 1

    def run_slice(self, advance: Callable[[int], object], at_most: int | None = None) -> None:
        """Call `advance` once with about as many steps as fit in a slice."""
        step_count = self._step_count if at_most is None else min(self._step_count, at_most)
        started = time.perf_counter()
        advance(step_count)
        elapsed = max(time.perf_counter() - started, 1e-6)
        # Growth is capped, since a few cheap steps do not predict the next ones.
        self._step_count = max(1, min(2 * self._step_count, int(step_count * self._seconds / elapsed)))
