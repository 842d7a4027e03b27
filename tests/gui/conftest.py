import gc
import math
from functools import partial

import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, QSettings, Qt, QUrl
from PySide6.QtGui import QAction, QDropEvent
from PySide6.QtWidgets import QDockWidget, QFileDialog, QLineEdit, QMessageBox

from rlgui.gui.actions import file_actions
from rlgui.gui.application import configure_application
from rlgui.gui.main_window import MainWindow

TIMEOUT_MILLISECONDS = 600_000
"""Only ends a hang: a cold Numba cache on a busy machine takes minutes."""


@pytest.fixture
def qtbot(qtbot, monkeypatch):
    """pytest-qt's default timeout of five seconds would fail a test on a slow machine."""
    for name in "waitUntil", "waitSignal", "waitActive", "waitExposed":
        monkeypatch.setattr(qtbot, name, partial(getattr(qtbot, name), timeout=TIMEOUT_MILLISECONDS))
    return qtbot


@pytest.fixture(autouse=True)
def disable_save_prompt(monkeypatch):
    """Compilation counts as training time, so a slow machine would trigger the save prompt."""
    monkeypatch.setattr(file_actions, "SAVE_PROMPT_THRESHOLD_SECONDS", math.inf)


class GuiDriver:
    """Operates the window with clicks and keys, waiting for the worker after each."""

    def __init__(self, qtbot, store):
        self.qtbot, self.window = qtbot, MainWindow(store)
        self.session = self.window.session
        self.window.show()
        self.window.activateWindow()

    @property
    def state(self):
        return self.session.state

    @property
    def view(self):
        return self.window.central_widget.tabs.currentWidget()

    @property
    def error_text(self):
        """The displayed error of a command, or else the world's validation warning."""
        return (
            self.window.central_widget.error_banner.label.text()
            or self.window.central_widget.validation_label.text()
        )

    def get_panel(self, title):
        return self.window.findChild(QDockWidget, title).widget()

    def wait_until(self, condition=lambda: True):
        self.qtbot.waitUntil(lambda: bool(self.session.is_synchronized and condition()))

    def open(self, source):
        self.session.open(source)
        self.wait_until()

    def select_tab(self, title):
        bar = self.window.central_widget.tabs.tabBar()
        index = [bar.tabText(index) for index in range(bar.count())].index(title)
        self.qtbot.mouseClick(bar, Qt.LeftButton, pos=bar.tabRect(index).center())
        self.wait_until()

    def select_algorithm(self, algorithm):
        self.session.set_option("algorithm", algorithm)
        self.wait_until()

    def click_button(self, text):
        bars = [self.window.run_toolbar, *([self.view.toolbar] if hasattr(self.view, "toolbar") else [])]
        (button,) = [bar.widgetForAction(a) for bar in bars for a in bar.actions() if a.text() == text]
        self.qtbot.mouseClick(button, Qt.LeftButton)
        self.wait_until()

    def click(self, widget):
        self.qtbot.mouseClick(widget, Qt.LeftButton, pos=QPoint(8, widget.height() // 2))
        self.wait_until()

    def find_action(self, text):
        (action,) = [a for a in self.window.findChildren(QAction) if a.text().replace("&", "") == text]
        return action

    def drop_file(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(path)])
        self.window.dropEvent(QDropEvent(QPointF(), Qt.CopyAction, data, Qt.LeftButton, Qt.NoModifier))
        self.wait_until()

    def press_key(self, key, modifier=Qt.NoModifier, widget=None):
        self.qtbot.keyClick(widget or self.window, key, modifier)
        self.wait_until()

    def type_into(self, widget, text):
        widget.selectAll()
        self.qtbot.keyClicks(widget, text)
        self.press_key(Qt.Key_Return, widget=widget)

    def set_setting(self, key, text):
        self.type_into(self.get_panel("Settings").fields[key].widget, text)

    def drag(self, *cells):
        canvas = self.view.canvas
        points = [canvas.get_cell_rect(*cell).center().toPoint() for cell in cells]
        self.qtbot.mousePress(canvas, Qt.LeftButton, pos=points[0])
        for point in points[1:]:
            self.qtbot.mouseMove(canvas, point)
        self.qtbot.mouseRelease(canvas, Qt.LeftButton, pos=points[-1])
        self.wait_until()

    def run_to_completion(self):
        self.press_key(Qt.Key_End, widget=self.window.run_toolbar.slider)
        self.click_button("Run")
        self.wait_until(lambda: not self.state.is_running)

    def click_dialog_button(self, button):
        (box,) = [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]
        self.qtbot.mouseClick(box.button(button), Qt.LeftButton)

    def select_file(self, path):
        (dialog,) = [dialog for dialog in self.window.findChildren(QFileDialog) if dialog.isVisible()]
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.wait_until()

    def close(self):
        """Close as a killed process would, without a prompt."""
        self.session.close()
        self.window.autosave_controller.timer.stop()
        self.window.hide()


@pytest.fixture
def store(tmp_path):
    return QSettings(str(tmp_path / "settings.ini"), QSettings.IniFormat)


@pytest.fixture
def user(qtbot, store):
    with configure_application():
        user = GuiDriver(qtbot, store)
        qtbot.waitUntil(user.window.isActiveWindow)
        yield user
        user.close()
        user.window.deleteLater()
        qtbot.wait(1)
    gc.collect()  # here, so that no later test's thread destroys Qt objects


@pytest.fixture
def restart(user, qtbot, store):
    """A function that closes the window and opens a new one on the same data directory."""

    def restart():
        user.close()
        user.window.deleteLater()
        user.__init__(qtbot, store)
        qtbot.waitUntil(user.window.isActiveWindow)

    return restart
