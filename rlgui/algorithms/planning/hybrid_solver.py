"""The exact solver as a planner, with one solver iteration per step."""

from collections.abc import Iterator

import numpy as np

from rlgui.algorithms.algorithm import AlgorithmConfig
from rlgui.algorithms.planning.planner import Planner, PlannerSettings


class HybridSolver(Planner[PlannerSettings]):
    """Restarts from a lower bound after an edit or a load, which is faster than lowering stale values."""

    settings_class = PlannerSettings
    resumes_exactly = False
    _iterator: Iterator[tuple[np.ndarray, float]] | None = None

    def sweep(self) -> float:
        self._iterator = self._iterator or self.problem.iterate_solver()
        if result := next(self._iterator, None):
            self.values, residual = result
            return residual
        self.values = self.problem.finite_values
        self.finish()
        return 0.0

    def reconfigure(self, task: AlgorithmConfig[PlannerSettings]) -> None:
        super().reconfigure(task)
        self._iterator = None
