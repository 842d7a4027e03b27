"""The main window: wiring only. Views and panels are listed in their own packages."""

from pathlib import Path

import qtawesome
from PySide6.QtCore import QByteArray, QSettings, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QAbstractSpinBox, QDockWidget, QLineEdit, QMainWindow, QTableView

from rlgui.gui.actions import menus
from rlgui.gui.actions.export_actions import ExportActions
from rlgui.gui.actions.file_actions import FileActions
from rlgui.gui.actions.playback_actions import PlaybackActions
from rlgui.gui.actions.presentation import PresentationMode
from rlgui.gui.autosave_controller import AutosaveController
from rlgui.gui.central_widget import CentralWidget
from rlgui.gui.experiments.menu import create_algorithm_help_action, populate_experiments_menu
from rlgui.gui.panels.registry import PANELS, Panel
from rlgui.gui.recovery_banner import RecoveryBanner
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_action
from rlgui.gui.widgets.run_toolbar import RunToolBar
from rlgui.gui.widgets.status_bar import RunStatusBar

_DEFAULT_SIZE = QSize(1366, 768)


class MainWindow(QMainWindow):
    closed = Signal()

    def __init__(self, store: QSettings, data_directory: Path | None = None) -> None:
        """Autosaves go in `data_directory`, or else beside the file of `store`."""
        super().__init__()
        data_directory = data_directory or Path(store.fileName()).parent
        self._store, self._can_close = store, False
        self.theme = Theme(self, str(store.value("theme", "system")))
        self.session = SessionModel(self, data_directory)
        self.file_actions = FileActions(self, self.session, store)
        self.run_toolbar = RunToolBar(self.session, self.theme)
        self.central_widget = CentralWidget(self.session, self.theme)
        self.status_bar = RunStatusBar(self.session)
        self.addToolBar(self.run_toolbar)
        self.setCentralWidget(self.central_widget)
        self.setStatusBar(self.status_bar)
        self.docks = [self._create_dock(panel) for panel in PANELS]
        self.autosave_controller = AutosaveController(self.session)
        self.recovery_banner = RecoveryBanner(self.autosave_controller, data_directory)
        self.central_widget.add_banner(self.recovery_banner)
        self.export_actions = ExportActions(self, self.session, self.theme, self.file_actions)
        self.playback_actions = PlaybackActions(self, self.session, self.theme, self.file_actions)
        self.presentation = PresentationMode(self, self.session, self.theme, self.docks)
        self.run_toolbar.add_trailing_actions(
            [*self.playback_actions.actions, self.presentation.toggle_action]
        )
        self._populate_menu_bar()
        self.setAcceptDrops(True)
        self.setWindowIcon(qtawesome.icon("mdi6.view-grid-plus", color=self.theme["accent"]))
        self.setWindowTitle("rlgui[*]")
        self.session.about_to_open.connect(self._commit_pending_input)
        self.session.changed.connect(self._update_title)
        self.session.undo_stack.cleanChanged.connect(self._update_modified_flag)
        self.resize(self.screen().availableSize().boundedTo(_DEFAULT_SIZE))
        if self.screen().availableSize().height() <= _DEFAULT_SIZE.height():
            # Otherwise the title bar pushes the status bar off the screen.
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.reset_layout()
        for key, restore in ("geometry", self.restoreGeometry), ("layout", self.restoreState):
            if isinstance(saved := store.value(key), QByteArray):
                restore(saved)
        self._visibility_keys: dict[Panel, tuple] = {}
        self.session.changed.connect(self._update_panel_visibility)
        self.session.selection_changed.connect(self._update_panel_visibility)
        self._update_panel_visibility()

    def reset_layout(self) -> None:
        for panel, dock in zip(PANELS, self.docks, strict=True):
            dock.setFloating(False)
            self.addDockWidget(panel.area, dock)
            dock.setVisible(panel.has_content is None or panel.has_content(self.session))
        self.resizeDocks(self.docks, [panel.width for panel in PANELS], Qt.Orientation.Horizontal)
        self.resizeDocks(self.docks, [panel.height for panel in PANELS], Qt.Orientation.Vertical)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.session.open(next(Path(u.toLocalFile()) for u in event.mimeData().urls() if u.isLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._can_close:
            self.session.confirm_discard(self._close_after_confirmation, True)
        event.setAccepted(self._can_close)

    def autosave_and_close(self) -> None:
        """Close without a prompt, for a signal, when nobody may be there to answer."""
        self.autosave_controller.autosave_all(self._shut_down)

    def _close_after_confirmation(self) -> None:
        self.autosave_controller.finalize_autosaves()
        self._shut_down()

    def _shut_down(self) -> None:
        self._can_close = True
        self.autosave_controller.timer.stop()
        self.presentation.exit_presentation()
        self._store.setValue("geometry", self.saveGeometry())
        self._store.setValue("layout", self.saveState())
        self._store.setValue("theme", self.theme.name)
        self.close()
        self.hide()
        self.session.close()
        self.closed.emit()

    def _populate_menu_bar(self) -> None:
        bar = self.menuBar()
        menus.populate_file_menu(
            bar.addMenu("&File"), self, self.session, self.file_actions, self.export_actions
        )
        menus.populate_edit_menu(bar.addMenu("&Edit"), self.session.undo_stack)
        run_groups = (
            self.run_toolbar.run_actions,
            self.playback_actions.actions,
            self.export_actions.run_actions,
        )
        menus.add_action_groups(bar.addMenu("&Run"), *run_groups)
        populate_experiments_menu(bar.addMenu("E&xperiments"), self, self.session, self.theme, self.closed)
        layout_actions = [
            *(dock.toggleViewAction() for dock in self.docks),
            create_action(self, "&Reset layout", "Restore the default panel layout", self.reset_layout),
            self.presentation.toggle_action,
        ]
        menus.add_action_groups(
            bar.addMenu("&View"), layout_actions, menus.create_theme_actions(self, self.theme)
        )
        help_menu = bar.addMenu("&Help")
        help_menu.addActions(
            [
                create_algorithm_help_action(help_menu, self, self.session, self.theme),
                *menus.create_help_actions(self),
            ]
        )

    def _create_dock(self, panel: Panel) -> QDockWidget:
        dock = QDockWidget(panel.title, self)
        dock.setObjectName(panel.title)
        dock.setWidget(panel.factory(self.session, self.theme))
        return dock

    def _update_panel_visibility(self) -> None:
        """Show or hide conditional panels. One that the user closed stays so until the selection changes."""
        for panel, dock in zip(PANELS, self.docks, strict=True):
            if panel.has_content is None:
                continue
            is_visible = panel.has_content(self.session)
            if self._visibility_keys.get(panel) != (key := (is_visible, self.session.selected_state)):
                self._visibility_keys[panel], is_appearing = key, is_visible and dock.isHidden()
                dock.toggleViewAction().setEnabled(is_visible)
                dock.setVisible(is_visible)
                if is_appearing:
                    self.resizeDocks([dock], [panel.height], Qt.Orientation.Vertical)

    def _commit_pending_input(self) -> None:
        """Commit pending input now. Qt would commit it when its widget is hidden, editing the next world."""
        for box in self.central_widget.findChildren(QAbstractSpinBox):
            if box.isVisible():
                box.interpretText()
        if isinstance(line := self.focusWidget(), QLineEdit) and self.central_widget.isAncestorOf(line):
            line.clearFocus()
        for table in self.central_widget.findChildren(QTableView):
            table.reset()  # closes a cell's editor

    def _update_modified_flag(self, is_clean: bool) -> None:
        self.setWindowModified(not is_clean)

    def _update_title(self) -> None:
        if world := self.session.world:
            self.setWindowTitle(f"{self.session.path.name if self.session.path else world.name}[*] – rlgui")
