"""A run's measurements, in bounded memory however long it runs."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rlgui.algorithms.algorithm import RETURN, Metric, saved_array

BINS = 1024
RECENT_EPISODES = 100


class Series(NamedTuple):
    """A copy of a curve's points. Each is the mean of one bin, at the bin's last step."""

    metric: Metric
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


class Curve:
    """Bins that hold equally many measurements. When all are full, adjacent pairs merge."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.count = 0
        self.bins = np.zeros((3, BINS))  # the last step, the last second, the sum

    @property
    def _bin_size(self) -> int:
        return 1 << max(0, (self.count - 1) // BINS).bit_length()

    def add(self, steps: np.ndarray, values: np.ndarray, seconds: float) -> None:
        while len(values):
            bin_size = self._bin_size
            if self.count == BINS * bin_size:
                self._merge_bins()
                bin_size *= 2
            chunk_size = min(len(values), BINS * bin_size - self.count)
            # `add.at` sums in order, so the result does not depend on how measurements were batched.
            np.add.at(
                self.bins[2], np.arange(self.count, self.count + chunk_size) // bin_size, values[:chunk_size]
            )
            bin_indices = np.arange(self.count // bin_size, (self.count + chunk_size - 1) // bin_size + 1)
            self.bins[0, bin_indices] = steps[
                np.minimum((bin_indices + 1) * bin_size - self.count, chunk_size) - 1
            ]
            self.bins[1, bin_indices] = seconds
            self.count += chunk_size
            steps, values = steps[chunk_size:], values[chunk_size:]

    def to_series(self) -> Series:
        sizes = np.diff(np.arange(0, self.count, self._bin_size), append=self.count)
        steps, seconds, sums = self.bins[:, : len(sizes)].copy()
        return Series(self.metric, steps, seconds, sums / sizes)

    def _merge_bins(self) -> None:
        merged = np.zeros_like(self.bins)
        merged[:, : BINS // 2] = self.bins[:, 1::2]
        merged[2, : BINS // 2] += self.bins[2, ::2]
        self.bins = merged


class History:
    def __init__(self) -> None:
        self.curves: dict[str, Curve] = {}
        self.recent_returns = np.empty(0)

    @property
    def episodes(self) -> int:
        return self.curves[RETURN.key].count if RETURN.key in self.curves else 0

    @property
    def mean_return(self) -> float | None:
        """The mean over the last 100 finished episodes."""
        return float(self.recent_returns.mean()) if len(self.recent_returns) else None

    def add(self, metric: Metric, steps: ArrayLike, values: ArrayLike, seconds: float) -> None:
        steps, values = np.broadcast_arrays(steps, np.atleast_1d(np.asarray(values, np.float64)))
        if not len(values):
            return
        if metric.key not in self.curves:
            self.curves[metric.key] = Curve(metric)
        self.curves[metric.key].add(steps, values, seconds)
        if metric.key == RETURN.key:
            self.recent_returns = np.append(self.recent_returns, values[-RECENT_EPISODES:])[-RECENT_EPISODES:]

    def series(self) -> dict[str, Series]:
        return {key: curve.to_series() for key, curve in self.curves.items()}

    def to_record(self) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
        """Return a JSON header for each curve, and the arrays."""
        headers = [{"metric": asdict(curve.metric), "count": curve.count} for curve in self.curves.values()]
        arrays = {f"curve.{key}": curve.bins for key, curve in self.curves.items()}
        return headers, arrays | {"recent_returns": self.recent_returns}

    def restore(self, counts: Mapping[Metric, int], arrays: Mapping[str, np.ndarray]) -> None:
        for metric, count in counts.items():
            curve = self.curves[metric.key] = Curve(metric)
            curve.count, curve.bins = count, saved_array(arrays, f"curve.{metric.key}", curve.bins)
        self.recent_returns = saved_array(
            arrays, "recent_returns", np.empty(min(self.episodes, RECENT_EPISODES))
        )
