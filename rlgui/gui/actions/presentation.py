"""The full-screen mode with large fonts."""

from PySide6.QtCore import QByteArray, QObject, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QDockWidget, QMainWindow

from rlgui.gui.panels.registry import PANELS
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_action

_MIN_SCALE, _UNSCALED_HEIGHT = 1.4, 600


class PresentationMode(QObject):
    """Hides the left panels. The results and plots are visible during training, and hidden in a demo."""

    def __init__(
        self, window: QMainWindow, model: SessionModel, theme: Theme, docks: list[QDockWidget]
    ) -> None:
        super().__init__(window)
        self._window, self._model, self._theme, self._docks = window, model, theme, docks
        self._saved_state: tuple[QByteArray, Qt.WindowState] | None = None
        self._was_demo: bool | None = None
        self.toggle_action = create_action(
            window,
            "Present",
            "Full screen with large fonts; Escape exits",
            self._toggle_presentation,
            "F11",
            checkable=True,
        )
        theme.set_icon(self.toggle_action, "fullscreen")
        self._escape_shortcut = QShortcut(QKeySequence("Escape"), window, self.exit_presentation)
        self._escape_shortcut.setEnabled(False)
        model.changed.connect(self._update_docks)

    def exit_presentation(self) -> None:
        if self._saved_state:
            (layout, state), self._saved_state = self._saved_state, None
            self._update_chrome(1)
            self._window.setWindowState(state)
            self._window.restoreState(layout)

    def _toggle_presentation(self) -> None:
        if self._saved_state:
            self.exit_presentation()
            return
        window = self._window
        self._saved_state, self._was_demo = (window.saveState(), window.windowState()), None
        self._update_chrome(max(_MIN_SCALE, window.screen().size().height() / _UNSCALED_HEIGHT))
        self._update_docks()
        window.showFullScreen()

    def _update_chrome(self, scale: float) -> None:
        is_presenting = self._saved_state is not None
        self.toggle_action.setChecked(is_presenting)
        self._escape_shortcut.setEnabled(is_presenting)
        self._window.addActions(self._window.menuBar().actions())  # keeps their shortcuts while it is hidden
        self._window.menuBar().setVisible(not is_presenting)
        self._theme.set_scale(scale)

    def _update_docks(self) -> None:
        if not self._saved_state or self._was_demo == self._model.state.is_demo:
            return
        self._was_demo = self._model.state.is_demo
        for panel, dock in zip(PANELS, self._docks, strict=True):
            is_right = panel.area == Qt.DockWidgetArea.RightDockWidgetArea
            is_visible = panel.has_content is None or panel.has_content(self._model)
            dock.setVisible(is_right and is_visible and not self._was_demo)
        widths = [round(panel.width * self._theme.scale) for panel in PANELS]
        self._window.resizeDocks(self._docks, widths, Qt.Orientation.Horizontal)
