"""The bandit view: edit the arms and follow a strategy, play manually, or compare strategies."""

import numpy as np
from PySide6.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from rlgui.algorithms.bandits.arm_statistics import ArmStatistics
from rlgui.gui.editors.bandit_editor import BanditEditor
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.bandit.arms_chart import ArmsChart, create_empty_statistics
from rlgui.gui.views.bandit.comparison_pages import ManualPlayPage, StrategyComparisonPage
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import create_label, fill_layout, set_text_or_hide
from rlgui.session.state import SessionState
from rlgui.worlds.bandit.world import Bandit
from rlgui.worlds.base import World


class BanditView(View):
    title = "Bandit"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.chart = ArmsChart(theme, "The strategy's estimate of each arm's mean, in the first run")
        self.editor, self.status_label = BanditEditor(session, theme), create_label(wrap=True)
        self.manual_page = ManualPlayPage(session, theme)
        self.comparison_page = StrategyComparisonPage(session, theme)
        self._displayed: dict[QWidget, Bandit] = {}
        self._generation = session.state.generation
        arms = QWidget()
        fill_layout(
            QVBoxLayout(arms),
            self.chart,
            self.status_label,
            self.editor,
            stretched=[self.chart],
            margins=(0, 4, 0, 0),
        )
        self.pages = QTabWidget()
        self.pages.setAccessibleName("Bandit pages")
        for page, title in (
            (arms, "Arms"),
            (self.manual_page, "Manual play"),
            (self.comparison_page, "Comparison"),
        ):
            self.pages.addTab(page, title)
        self.pages.currentChanged.connect(lambda: self.refresh(session.world, session.state))
        fill_layout(QVBoxLayout(self), self.pages)

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return world.is_bandit

    def refresh(self, world: World | None, session_state: SessionState) -> None:
        if not isinstance(world, Bandit):
            return
        if session_state.generation != self._generation:
            self._generation = session_state.generation
            self.pages.setCurrentIndex(0)
        page = (self.editor, self.manual_page, self.comparison_page)[self.pages.currentIndex()]
        if self._displayed.get(page) is not world:
            self._displayed[page] = world
            page.display(world)
        if page is self.editor:
            self._show_arm_statistics(world, session_state)

    def _show_arm_statistics(self, bandit: Bandit, session_state: SessionState) -> None:
        arm_statistics = session_state.snapshot.get_extra(ArmStatistics) if session_state.snapshot else None
        message = arm_statistics.status_message if arm_statistics else ""
        is_strategy = arm_statistics is not None
        is_outdated = session_state.world is not bandit or bool(
            session_state.resolved_config and "world" in session_state.resolved_config.pending_settings
        )
        if is_outdated and session_state.snapshot and session_state.snapshot.steps:
            arm_statistics, message = None, "The bandit has changed. Reset the run to use it."
        if arm_statistics is None or len(arm_statistics.means) != len(bandit.arms):
            arm_statistics = create_empty_statistics(
                np.array([np.nan if bandit.drawn else arm.mean for arm in bandit.arms])
            )
        shows_means, active_arm = True, None
        if session_state.is_demo and (record := session_state.step_record) and not is_outdated:
            active_arm = int(record.action)
            name = bandit.arms[active_arm].name
            message = (
                f"Episode {record.episode}: pulling “{name}”, return so far {record.episode_return:,.1f}."
            )
            if not bandit.is_fixed:  # this episode's arms differ from those of training
                unknown = np.full(len(bandit.arms), np.nan)
                estimates = record.scores if is_strategy and record.scores is not None else unknown
                arm_statistics, shows_means = ArmStatistics(unknown, estimates, unknown), False
        self.chart.display(
            bandit.action_labels, arm_statistics, shows_means=shows_means, active_arm=active_arm
        )
        set_text_or_hide(self.status_label, message)
