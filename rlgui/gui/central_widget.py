"""The center of the window: the world's name, and a tab for each view that supports the world and the run."""

import numpy as np
from PySide6.QtWidgets import QHBoxLayout, QTabWidget, QVBoxLayout, QWidget

from rlgui.algorithms.common.diagnostics import OptimalityMetrics
from rlgui.gui.panels.td_update_panel import TDUpdatePanel
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.titles import get_world_title
from rlgui.gui.view_registry import VIEWS
from rlgui.gui.views.view import View
from rlgui.gui.views.view_options import ViewOptions
from rlgui.gui.widgets.common import Card, create_label, fill_layout, set_text_or_hide
from rlgui.gui.widgets.manual_control import ManualControlBar
from rlgui.gui.widgets.status_bar import ErrorBanner
from rlgui.gui.widgets.timeline_bar import TimelineBar
from rlgui.session.state import SessionState


class CentralWidget(Card):
    def __init__(self, model: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._model, self._theme = model, theme
        self._views: dict[type[View], View] = {}
        self._view_classes: list[type[View]] = []
        self._title, self._description = (
            create_label(style="title", can_shrink=True),
            create_label(style="muted", wrap=True),
        )
        self.error_banner = ErrorBanner(model, theme)
        self.options, self.timeline = ViewOptions(model), TimelineBar(model, theme)
        self.td_update_panel, self.manual_control_bar = TDUpdatePanel(model), ManualControlBar(model)
        self.validation_label = create_label(style="notice", wrap=True)
        self.validation_label.hide()
        self.reference_label = create_label(style="muted", wrap=True)
        self.reference_label.hide()
        self.tabs = QTabWidget(tabBarAutoHide=True)
        self.tabs.setAccessibleName("Views")
        self._column = fill_layout(
            QVBoxLayout(self),
            fill_layout(QHBoxLayout(), self._title, self.options, stretched=[self._title]),
            self._description,
            self.tabs,
            self.reference_label,
            self.timeline,
            self.td_update_panel,
            self.manual_control_bar,
            self.validation_label,
            self.error_banner,
            stretched=[self.tabs],
            margins=(14, 8, 14, 8),
            spacing=4,
        )
        model.changed.connect(self._refresh)
        model.selection_changed.connect(self._refresh_view)
        model.opened.connect(lambda: self.tabs.setCurrentIndex(0))
        self.tabs.currentChanged.connect(self._refresh_view)

    def add_banner(self, banner: QWidget) -> None:
        self._column.insertWidget(0, banner)

    def _refresh(self) -> None:
        world = self._model.world
        if world is None:
            return
        path = self._model.path
        self._title.setText(path.stem if path else get_world_title(world.name))
        snapshot = self._model.state.snapshot
        metrics = snapshot.get_extra(OptimalityMetrics) if snapshot else None
        set_text_or_hide(self._description, world.description[:400])
        set_text_or_hide(self.validation_label, _get_world_warning(self._model.state))
        set_text_or_hide(
            self.reference_label, metrics.reference_text if metrics and metrics.is_on_policy else ""
        )
        view_classes = [view_class for view_class in VIEWS if view_class.supports(world, self._model.state)]
        if view_classes != self._view_classes:
            self._update_tabs(view_classes)
        self._refresh_view()

    def _update_tabs(self, view_classes: list[type[View]]) -> None:
        """Add and remove tabs. The others are not touched, so that an editor keeps its focus and any drag."""
        old_classes, self._view_classes = self._view_classes, view_classes
        for view_class in old_classes:
            if view_class not in view_classes:
                self.tabs.removeTab(self.tabs.indexOf(self._views[view_class]))
        for index, view_class in enumerate(view_classes):
            if view_class not in self._views:
                self._views[view_class] = view_class(self._model, self._theme)
            if view_class not in old_classes:
                self.tabs.insertTab(index, self._views[view_class], view_class.title)
        if view_classes[:1] != old_classes[:1]:
            self.tabs.setCurrentIndex(0)

    def _refresh_view(self) -> None:
        view, world = self.tabs.currentWidget(), self._model.world
        if isinstance(view, View) and world and view.supports(world, self._model.state):
            view.refresh(world, self._model.state)
            self._model.request_visualization(view.visualization_request)


def _get_world_warning(state: SessionState) -> str:
    """Return the warning about the world itself, which disappears once the world is corrected."""
    if state.validation_error:
        stale = (
            " The values shown are those of the last valid version."
            if state.snapshot and state.snapshot.steps
            else ""
        )
        return f"Not ready to solve: {state.validation_error}{stale}"
    snapshot = state.snapshot
    if (
        state.is_planner
        and snapshot
        and snapshot.status_message
        and snapshot.values is not None
        and not np.isfinite(snapshot.values).all()
    ):
        return f"{snapshot.status_message}. The return there is unbounded; a discount γ below 1 bounds it."
    return ""
