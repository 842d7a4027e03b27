"""Compare bandit strategies, and a human player, on common random numbers.

Unlike `ExperimentRunner`, this advances every strategy in lockstep, and averages over the vectorized runs
inside one `Run` instead of over seeds. Its curves are `ConfidenceBand`s too.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlgui.algorithms.bandits.arm_statistics import ArmStatistics
from rlgui.algorithms.registry import list_compatible_algorithms
from rlgui.experiments.results import CURVE_POINT_COUNT, ConfidenceBand
from rlgui.runs.run import Run
from rlgui.runs.time_slicing import TimeSlicer
from rlgui.worlds.bandit.world import Bandit

HUMAN_LABEL = "You"
_INITIAL_POINT = 0, 0, 0, np.nan
"""A point holds the pull count, the regret, its 95% margin and the fraction of optimal pulls."""


class BanditComparison:
    """`settings` holds overrides of the default preset, by strategy name."""

    def __init__(
        self,
        bandit: Bandit,
        run_count: int,
        seed: int = 0,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.bandit, self._run_count = bandit, run_count
        self.runs = [
            Run(bandit, spec.name, seed=seed, **{**(settings or {}).get(spec.name, {}), "runs": run_count})
            for spec in list_compatible_algorithms(bandit)
            if spec.capabilities.is_bandit_strategy
        ]
        self._points: dict[str, list[tuple]] = {run.spec.title: [_INITIAL_POINT] for run in self.runs}
        self._time_slicers = [TimeSlicer() for _ in self.runs]

    @property
    def is_done(self) -> bool:
        return all(run.steps >= self.bandit.max_episode_steps for run in self.runs)

    def run_slice(self) -> None:
        """Advance each strategy by one time slice, at most to the next point of the curves."""
        horizon = self.bandit.max_episode_steps
        stride = math.ceil(horizon / CURVE_POINT_COUNT)
        target_step = min(horizon, (min(run.steps for run in self.runs) // stride + 1) * stride)
        for run, time_slicer in zip(self.runs, self._time_slicers, strict=True):
            if run.steps < target_step:
                time_slicer.run_slice(run.advance, target_step - run.steps)
                if run.steps == target_step:
                    self._record_point(run)

    def get_bands(self, metric: str) -> list[ConfidenceBand]:
        """Return each player's curve of `metric`: "regret", or "best_pulls", whose band has zero width."""
        bands = []
        for label, points in self._points.items():
            pulls, regret, regret_margin, best_pulls = np.array(points, np.float64).T
            mean, margin = {"regret": (regret, regret_margin), "best_pulls": (best_pulls, 0.0)}[metric]
            run_counts = np.full(len(pulls), self._run_count)
            bands.append(ConfidenceBand(label, pulls, mean, mean - margin, mean + margin, run_counts))
        return bands

    def _record_point(self, run: Run) -> None:
        metrics = run.algorithm.get_metrics()
        point = run.steps, metrics["regret"], metrics["regret_margin"] or 0, metrics["best_pulls"]
        self._points[run.spec.title].append(point)


class InteractiveBanditComparison(BanditComparison):
    """Every strategy pulls once each time the human player does."""

    def __init__(self, bandit: Bandit, seed: int, settings: Mapping[str, Mapping[str, Any]] | None = None):
        from rlgui.worlds.bandit.env import BanditInstances  # imports Numba

        super().__init__(bandit, 1, seed, settings)
        self._instances = BanditInstances(bandit, 1, seed)
        self._reward_sums, self._pull_counts = np.zeros((2, len(bandit.arms)))
        self._optimal_pull_count = 0
        self._points[HUMAN_LABEL] = [_INITIAL_POINT]

    def pull(self, arm: int) -> float:
        """Pull `arm` for the human player and return the reward."""
        points = self._points[HUMAN_LABEL]
        step = len(points)
        reward, regret = self._instances.pull(arm, step)
        self._reward_sums[arm] += reward
        self._pull_counts[arm] += 1
        self._optimal_pull_count += regret == 0
        points.append((step, points[-1][1] + regret, 0, self._optimal_pull_count / step))
        for run in self.runs:
            run.advance(1)
            self._record_point(run)
        return reward

    def get_arm_statistics(self) -> ArmStatistics:
        """Return the human player's statistics. The estimate of an arm with no pulls is NaN."""
        estimates = self._reward_sums / np.where(self._pull_counts, self._pull_counts, np.nan)
        return ArmStatistics(self._instances.means[0].copy(), estimates, self._pull_counts.copy())
