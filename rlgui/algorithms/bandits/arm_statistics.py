"""A strategy's per-arm statistics and its metrics. The window imports this module without loading Numba."""

from dataclasses import dataclass

import numpy as np

from rlgui.algorithms.algorithm import Metric

Z_95 = 1.959963984540054
REGRET = Metric("regret", "Cumulative regret", "regret")
BEST_PULLS = Metric("best_pulls", "Optimal action", "fraction of all pulls")


@dataclass(frozen=True, eq=False)
class ArmStatistics:
    """Every array has one entry per arm."""

    means: np.ndarray
    """The current true means."""
    estimates: np.ndarray
    counts: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """With `low`, an interval around each estimate; not finite while the arm has no data."""
    interval_name: str = ""
    beta_parameters: tuple[np.ndarray, np.ndarray] | None = None
    """α and β of Beta posteriors."""
    posterior_stds: np.ndarray | None = None
    """The standard deviations of normal posteriors, whose means are `estimates`."""
    status_message: str = ""
