"""The lessons in resources/lessons.toml: comparisons, each with a claim that can be checked."""

import tomllib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlgui.errors import build_unknown_name_error
from rlgui.experiments.config import ExperimentConfig
from rlgui.experiments.results import (
    CURVE_POINT_COUNT,
    ExperimentResults,
    MeanWithInterval,
    SeedResult,
    estimate_mean,
    get_series,
    resample_series,
)
from rlgui.files import get_data_directory


@dataclass(frozen=True)
class Lesson:
    name: str
    description: str
    """A description of the effect, in a few lines."""
    config: ExperimentConfig
    title: str
    world: str
    metric: str
    """The key of the curve that shows the effect."""
    claim_metric: str
    """A key of `SUMMARY_METRICS`, or "curve" for the mean of the `metric` curve over steps."""
    ascending_groups: list[list[int]]
    """The claim: groups of variant indices, in ascending order of `claim_metric`."""
    zoom: bool = False
    """Whether the plot's y range excludes the start of the curves."""

    def estimate_claim_metric(self, results: ExperimentResults) -> list[MeanWithInterval | None]:
        if self.claim_metric != "curve":
            return results.estimate_means(self.claim_metric)
        grid = np.linspace(0, results.steps, CURVE_POINT_COUNT + 1)[1:]
        return [
            estimate_mean([self._compute_curve_mean(result, grid) for result in by_seed.values()])
            for by_seed in results.seed_results
        ]

    def is_claim_supported(self, results: ExperimentResults) -> bool:
        """Return whether the claim holds, with no overlap between the 95% confidence intervals."""
        intervals = [
            (estimate and estimate.interval) or [np.nan] * 2
            for estimate in self.estimate_claim_metric(results)
        ]
        return all(
            intervals[lower_index][1] < intervals[higher_index][0]
            for lower_group, higher_group in pairwise(self.ascending_groups)
            for lower_index in lower_group
            for higher_index in higher_group
        )

    def _compute_curve_mean(self, result: SeedResult, grid: np.ndarray) -> float:
        """Return the mean from the curve's first point on, or NaN if `result` has no such curve."""
        if (series := get_series(result, self.metric)) is None:
            return np.nan
        return float(resample_series(series, "steps", grid)[grid >= min(series.steps[0], grid[-1])].mean())


def list_lessons() -> dict[str, Lesson]:
    tables = tomllib.loads((get_data_directory("resources") / "lessons.toml").read_text("utf-8"))
    return {
        name: Lesson(
            name, " ".join(table.pop("description").split()), ExperimentConfig(**table.pop("config")), **table
        )
        for name, table in tables.items()
    }


def find_lesson(name: str) -> Lesson:
    if name not in (lessons := list_lessons()):
        raise build_unknown_name_error("lesson", name, lessons)
    return lessons[name]
