"""Plots the value predicted at each step of the displayed episode against the realized return."""

import time

import numpy as np

from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import Chart
from rlgui.gui.widgets.common import format_tooltip
from rlgui.runs.analysis.value_predictions import ValuePredictions

_REPAINT_SECONDS = 0.3
_TOOLTIP = (
    "The realized return is computed when an episode ends, from the training rewards: on Atari, clipped "
    "rewards up to the loss of a life. After a truncation, it bootstraps from the agent's value estimate."
)


class ValuePredictionChart(Chart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Discounted return", "return", "steps of this episode")
        self.realized_curve, self.predicted_curve = self.add_curve(), self.add_curve()
        self._displayed: ValuePredictions | None = None
        self._next_update_time = 0.0
        self.is_compact = True
        self.setFixedHeight(125)
        self.setToolTip(format_tooltip(_TOOLTIP))
        self.apply_theme()

    def apply_theme(self) -> None:
        super().apply_theme()
        legend = ""
        for curve, name, color in (
            (self.predicted_curve, "predicted", "accent"),
            (self.realized_curve, "realized", "pit"),
        ):
            curve.setPen(self.theme[color], width=2)
            legend += f"&nbsp;&nbsp; <b style='color: {self.theme[color].name()}'>━ {name}</b>"
        self.set_title(f" from each step of this episode{legend}")

    def display(self, predictions: ValuePredictions, is_throttled: bool) -> None:
        if predictions is self._displayed or (is_throttled and time.perf_counter() < self._next_update_time):
            return
        self._displayed, self._next_update_time = predictions, time.perf_counter() + _REPAINT_SECONDS
        steps = predictions.first_step + np.arange(len(predictions.predicted))
        self.predicted_curve.setData(steps, predictions.predicted)
        finite_mask = np.isfinite(predictions.realized)
        self.realized_curve.setData(steps[finite_mask], predictions.realized[finite_mask])
        self.update_ranges()
