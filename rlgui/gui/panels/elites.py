"""The latest generation's returns as a histogram, with the elite episodes highlighted."""

import time

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from rlgui.algorithms.common.diagnostics import EliteSelection
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import Chart
from rlgui.gui.widgets.common import format_tooltip

_BIN_COUNT = 24
_REPAINT_SECONDS = 0.3


class ElitesPanel(Chart):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(theme, "Returns", "episodes", "return")
        self._session, self._next_repaint_time = session, 0.0
        self.elites: EliteSelection | None = None
        self.all_bars, self.elite_bars = (pg.BarGraphItem(x=[0], height=[0], width=1) for _ in range(2))
        self.threshold_line = pg.InfiniteLine()
        for item in self.all_bars, self.elite_bars, self.threshold_line:
            self.addItem(item)
        self.setMinimumHeight(150)
        self.setToolTip(
            format_tooltip("The policy is fitted to the highlighted elites. The line is their lowest return.")
        )
        session.changed.connect(self._refresh)
        self.apply_theme()

    @staticmethod
    def has_content(session: SessionModel) -> bool:
        return _get_elites(session) is not None

    def apply_theme(self) -> None:
        super().apply_theme()
        for bars, color in (self.all_bars, "faint"), (self.elite_bars, "accent"):
            bars.setOpts(brush=self.theme[color], pen=self.theme["surface"])
        self.threshold_line.setPen(self.theme["pit"], width=2, style=Qt.PenStyle.DashLine)
        self._draw_histogram()

    def _refresh(self) -> None:
        elites, now = _get_elites(self._session), time.perf_counter()
        if elites is not self.elites and (
            now >= self._next_repaint_time or not self._session.state.is_running
        ):
            self.elites, self._next_repaint_time = elites, now + _REPAINT_SECONDS
            self._draw_histogram()

    def _draw_histogram(self) -> None:
        if (elites := self.elites) is None:
            return
        edges, elite_returns = (
            np.histogram_bin_edges(elites.returns, _BIN_COUNT),
            elites.returns[elites.elite_mask],
        )
        for bars, returns in (self.all_bars, elites.returns), (self.elite_bars, elite_returns):
            heights = np.histogram(returns, edges)[0]
            bars.setOpts(x=(edges[1:] + edges[:-1]) / 2, width=edges[1] - edges[0], height=heights)
        self.threshold_line.setVisible(len(elite_returns) > 0)
        self.threshold_line.setValue(elite_returns.min() if len(elite_returns) else edges[0])
        self.title = f"Generation {elites.generation:,}"
        self.set_title(f": {len(elite_returns):,} of {len(elites.returns):,} elite")
        self.update_ranges()


def _get_elites(session: SessionModel) -> EliteSelection | None:
    elites = session.state.snapshot.get_extra(EliteSelection) if session.state.snapshot else None
    return elites if elites and len(elites.returns) else None
