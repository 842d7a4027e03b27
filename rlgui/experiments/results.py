"""The results of a comparison: per-seed metrics, and their means with 95% confidence intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rlgui.algorithms.algorithm import RETURN, Metric
from rlgui.errors import build_unknown_name_error
from rlgui.experiments.config import Variant
from rlgui.runs.exporting import write_columns
from rlgui.runs.history import BINS, Series
from rlgui.worlds.formats.csv_reader import escape_formula

Axis = Literal["steps", "seconds"]
AXES: tuple[Axis, ...] = ("steps", "seconds")
CURVE_POINT_COUNT = 100
POLICY_VALUE_KEY = "policy_value"
_MIN_RETURNS_PER_POINT = 10
SUMMARY_METRICS = {
    "mean_return": "Mean return",
    "regret": "Regret",
    "best_pulls": "Best pulls",
    "policy_value": "Policy value",
    "value_error": "Value error",
    "steps": "Steps",
    "seconds": "Seconds",
}
"""The table's columns. Each appears if some seed has it."""


@dataclass(frozen=True, eq=False)
class SeedResult:
    scalars: dict[str, float]
    """The run's final metrics. NaN stands for one that was measured and is not finite."""
    series: dict[str, Series]
    error_message: str = ""
    """Why the run halted early. A halted run still counts, since omitting it would bias the mean."""


class MeanWithInterval(NamedTuple):
    """A mean over seeds, and the half-width of its 95% confidence interval, which is NaN for one seed.

    Both are NaN if any seed has no finite value, since a mean over the others would be biased.
    """

    mean: float
    margin: float
    finite_count: int
    non_finite_count: int = 0
    finite_mean: float = np.nan
    """The mean over only the seeds with a finite value."""

    @property
    def interval(self) -> list[float] | None:
        return None if np.isnan(self.margin) else [self.mean - self.margin, self.mean + self.margin]

    def __str__(self) -> str:
        if self.non_finite_count:
            seed_count = self.non_finite_count + self.finite_count
            others = f" (others {MeanWithInterval(self.finite_mean, 0, 0)})" if self.finite_count else ""
            return f"no finite value in {self.non_finite_count} of {seed_count} seeds{others}"
        magnitude = max(abs(self.mean), np.nan_to_num(self.margin))
        is_integer = magnitude >= 1_000 or (self.mean.is_integer() and not self.margin > 0)
        decimals = 0 if is_integer else 1 if magnitude >= 10 else 2 if magnitude >= 1 else 3
        margin = f"{np.nan_to_num(self.margin):z,.{decimals}f}"
        return f"{self.mean:z,.{decimals}f}" + (f" ± {margin}" if margin.strip("0.") else "")


class ConfidenceBand(NamedTuple):
    """A mean curve, with the bounds of its 95% confidence interval."""

    label: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seeds: np.ndarray
    """The number of seeds with a finite value at each point. Where some have none, the mean is NaN."""


@dataclass(frozen=True, eq=False)
class ExperimentResults:
    """The finished seeds of a comparison, as `compare` and `load_comparison` return them."""

    world: str
    protocol: str
    variants: Sequence[Variant]
    seeds: Sequence[int]
    steps: int
    seed_results: Sequence[dict[int, SeedResult]]
    """For each variant, its results by seed."""

    @property
    def finished_count(self) -> int:
        return sum(map(len, self.seed_results))

    @property
    def planned_count(self) -> int:
        return len(self.variants) * len(self.seeds)

    @property
    def is_complete(self) -> bool:
        return self.finished_count == self.planned_count

    @property
    def metrics(self) -> dict[str, Metric]:
        """Every metric that has a curve, the return first."""
        metrics = {
            key: series.metric
            for result in chain(*self._sort_results())
            for key, series in result.series.items()
        }
        return dict(sorted(metrics.items(), key=lambda item: item[0] != RETURN.key))

    def estimate_means(self, key: str) -> list[MeanWithInterval | None]:
        """Return each variant's mean of the scalar `key` over its finished seeds; None if no seed has it."""
        return [
            estimate_mean([result.scalars.get(key, np.nan) for result in results])
            if any(key in result.scalars for result in results)
            else None
            for results in self._sort_results()
        ]

    def curves(self, metric: str = RETURN.key, by: Axis = "steps") -> list[ConfidenceBand]:
        """Return one confidence band per variant, which is empty if the variant did not report `metric`.

        Args:
            metric: A key of `metrics`, such as "return".
            by: The x axis, "steps" or "seconds".
        """
        if metric not in self.metrics:
            raise build_unknown_name_error("metric", metric, self.metrics)
        if by not in AXES:
            raise build_unknown_name_error("axis", by, AXES)
        return [
            _compute_band(variant.label, results, metric, by)
            for variant, results in zip(self.variants, self._sort_results(), strict=True)
        ]

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the column headers, and a row of text for each variant."""
        columns = {
            "Variant": [variant.label for variant in self.variants],
            "Seeds": [
                f"{len(by_seed):,}" + (f" ({halted_count} halted)" if halted_count else "")
                for by_seed, halted_count in zip(self.seed_results, self._count_halted_seeds(), strict=True)
            ],
        }
        for key, header in SUMMARY_METRICS.items():
            if any(estimates := self.estimate_means(key)):
                columns[header] = [str(estimate or "–") for estimate in estimates]
        return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]

    def summary(self) -> dict[str, Any]:
        """Return the JSON values that `rlgui compare --json` prints."""
        sorted_results = [sorted(by_seed.items()) for by_seed in self.seed_results]
        rows: list[dict[str, Any]] = [
            {
                "label": variant.label,
                "algorithm": variant.algorithm,
                "settings": variant.settings,
                "discount": variant.discount,
                "device": variant.device,
                "seeds": [seed for seed, _ in items],
                "returns": [_to_json_number(result.scalars.get("mean_return")) for _, result in items],
                "halted": {str(seed): result.error_message for seed, result in items if result.error_message},
            }
            for variant, items in zip(self.variants, sorted_results, strict=True)
        ]
        for key in SUMMARY_METRICS:
            interval_key = "interval" if key == "mean_return" else f"{key}_interval"
            for row, items, estimate in zip(rows, sorted_results, self.estimate_means(key), strict=True):
                if estimate or key == "mean_return":
                    row[key] = _to_json_number(estimate and estimate.mean)
                    row[interval_key] = estimate and estimate.interval
                if estimate and estimate.non_finite_count:
                    row[f"{key}_finite_mean"] = _to_json_number(estimate.finite_mean)
                    row[f"{key}_non_finite_seeds"] = [
                        seed for seed, result in items if _to_json_number(result.scalars.get(key)) is None
                    ]
        return {
            "world": self.world,
            "rules": self.protocol,
            "steps": self.steps,
            "complete": self.is_complete,
            "results": rows,
        }

    def export_table(self, path: str | Path) -> None:
        """Write a CSV file with one row per variant to `path`."""
        columns: dict[str, Sequence[Any]] = {
            "world": [self.world] * len(self.variants),
            "variant": [variant.label for variant in self.variants],
            "algorithm": [variant.algorithm for variant in self.variants],
            "seeds": [len(by_seed) for by_seed in self.seed_results],
        }
        for key in SUMMARY_METRICS:
            if any(estimates := self.estimate_means(key)):
                intervals = [(estimate and estimate.interval) or [np.nan, np.nan] for estimate in estimates]
                columns[key] = [estimate and estimate.mean for estimate in estimates]
                columns[f"{key}_low"], columns[f"{key}_high"] = zip(*intervals, strict=True)
                if any(counts := [estimate and estimate.non_finite_count for estimate in estimates]):
                    columns[f"{key}_non_finite_seeds"] = counts
                    columns[f"{key}_finite_mean"] = [
                        estimate and estimate.finite_mean for estimate in estimates
                    ]
        if any(halted_counts := self._count_halted_seeds()):
            columns["halted_seeds"] = halted_counts
        write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def export_curves(self, path: str | Path) -> None:
        """Write a CSV file with every metric's confidence bands, by steps and by seconds, to `path`."""
        rows = (
            (band.label, metric, axis, *point)
            for metric in self.metrics
            for axis in AXES
            for band in self.curves(metric, axis)
            for point in zip(*(column.tolist() for column in band[1:]), strict=True)
        )
        write_csv(path, ["variant", "metric", "by", *ConfidenceBand._fields[1:]], rows)

    def _count_halted_seeds(self) -> list[int]:
        return [
            sum(bool(result.error_message) for result in by_seed.values()) for by_seed in self.seed_results
        ]

    def _sort_results(self) -> list[list[SeedResult]]:
        """Return each variant's results in seed order, so that no sum depends on the completion order."""
        return [[by_seed[seed] for seed in sorted(by_seed)] for by_seed in self.seed_results]


def estimate_mean(values: Sequence[float]) -> MeanWithInterval | None:
    if not len(values):
        return None
    mean, margin, count = _compute_mean_and_margin(np.array(values, np.float64)[:, None])
    if non_finite_count := len(values) - int(count[0]):
        return MeanWithInterval(np.nan, np.nan, int(count[0]), non_finite_count, float(mean[0]))
    return MeanWithInterval(float(mean[0]), float(margin[0]), len(values), 0, float(mean[0]))


def resample_series(series: Series, axis: Axis, grid: np.ndarray) -> np.ndarray:
    """Return the latest value at each point of `grid`, or NaN before the first.

    Returns are noisy, so a point averages those since the previous point, and at least the last 10.
    """
    stops = np.searchsorted(getattr(series, axis), grid, side="right")
    if series.metric.key != RETURN.key:
        return np.append(np.nan, series.values)[stops]
    starts = np.clip(np.append(0, stops[:-1]), 0, np.maximum(stops - _MIN_RETURNS_PER_POINT, 0))
    is_finite = np.isfinite(series.values)
    sums, gaps = (np.append(0, part.cumsum()) for part in (np.where(is_finite, series.values, 0), ~is_finite))
    counts = np.where((stops > 0) & (gaps[stops] == gaps[starts]), stops - starts, np.nan)
    return (sums[stops] - sums[starts]) / counts


def write_csv(path: str | Path, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `rows` with spreadsheet formulas escaped, and NaN or None as an empty cell."""
    cells = [
        [escape_formula(cell) if isinstance(cell, str) else cell if cell == cell else None for cell in row]
        for row in rows
    ]
    table = np.array(cells, object).reshape(-1, len(headers))
    write_columns(path, dict(zip(headers, table.T, strict=True)))


def _to_json_number(value: float | None) -> float | None:
    return value if value is not None and np.isfinite(value) else None


def get_series(result: SeedResult, metric: str) -> Series | None:
    """Return the seed's curve, with NaN wherever a policy value was measured and was not finite.

    A learner reports no point there, so the curve alone would carry the last finite value forward.
    """
    series, value_errors = result.series.get(metric), result.series.get("value_error")
    if series is None or metric != POLICY_VALUE_KEY:
        return series
    points = np.array(series[1:])
    # Both are measured at the same steps, which coincide until a long curve merges its bins.
    if value_errors and len(value_errors.steps) <= BINS // 2:
        is_gap = ~np.isin(value_errors.steps, series.steps)
        points = np.hstack([points, np.array(value_errors[1:])[:, is_gap] * [[1], [1], [np.nan]]])
    if np.isnan(result.scalars.get(metric, 0)):
        points = np.hstack([points, [[result.scalars["steps"]], [result.scalars["seconds"]], [np.nan]]])
    return Series(series.metric, *points[:, np.argsort(points[0], kind="stable")])


def _compute_band(label: str, results: list[SeedResult], metric: str, axis: Axis) -> ConfidenceBand:
    if not (curves := [series for result in results if (series := get_series(result, metric))]):
        return ConfidenceBand(label, *np.empty((5, 0)))
    grid = np.unique(np.concatenate([getattr(series, axis) for series in curves]))
    if len(grid) > CURVE_POINT_COUNT:
        grid = np.linspace(0, grid[-1], CURVE_POINT_COUNT + 1)[1:]
        grid = np.ceil(grid) if axis == "steps" else grid
    # The band starts once every seed that reports the metric has a point.
    grid = grid[grid >= max(getattr(series, axis)[0] for series in curves)]
    values = np.array([resample_series(series, axis, grid) for series in curves])
    if is_logarithmic := curves[0].metric.logarithmic:
        is_plottable = ~(values <= 0).any(axis=0)
        grid, values = grid[is_plottable], np.log(values[:, is_plottable])
    mean, margin, count = _compute_mean_and_margin(values)
    lines = np.where(count == len(results), [mean, mean - margin, mean + margin], np.nan)
    mean, low, high = np.exp(lines) if is_logarithmic else lines
    return ConfidenceBand(label, grid, mean, low, high, count)


def _compute_mean_and_margin(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the 95% Student's t margin and the count of each column's finite values."""
    from scipy.special import stdtrit  # keeps SciPy out of start-up

    is_finite = np.isfinite(values)
    count = is_finite.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        mean = np.where(is_finite, values, 0).sum(axis=0) / count
        variance = np.square(np.where(is_finite, values - mean, 0)).sum(axis=0) / (count - 1)
        return mean, stdtrit(count - 1, 0.975) * np.sqrt(variance / count), count
