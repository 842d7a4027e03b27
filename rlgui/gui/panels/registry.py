"""Every docked panel. A new panel is one module and one row here."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from rlgui.gui.panels.backup import BackupPanel
from rlgui.gui.panels.catalog_panel import CatalogPanel
from rlgui.gui.panels.elites import ElitesPanel
from rlgui.gui.panels.plots import PlotsPanel
from rlgui.gui.panels.settings_form import SettingsForm
from rlgui.gui.panels.summary_panel import SummaryPanel
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme


class Panel(NamedTuple):
    title: str
    factory: Callable[[SessionModel, Theme], QWidget]
    area: Qt.DockWidgetArea
    width: int
    height: int
    has_content: Callable[[SessionModel], bool] | None = None
    """Returns whether the panel is visible. Without it, the panel always is."""


_LEFT, _RIGHT = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.RightDockWidgetArea
PANELS = [
    Panel("Library", CatalogPanel, _LEFT, 290, 330),
    Panel("Settings", SettingsForm, _LEFT, 290, 330),
    Panel("Results", SummaryPanel, _RIGHT, 350, 80),
    Panel("Bellman backup", BackupPanel, _RIGHT, 350, 330, BackupPanel.has_content),
    Panel("Elites", ElitesPanel, _RIGHT, 350, 220, ElitesPanel.has_content),
    Panel("Plots", PlotsPanel, _RIGHT, 350, 580),
]
