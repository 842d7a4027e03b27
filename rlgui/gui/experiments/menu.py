"""The Experiments menu, and the algorithms' pages in Help. Their windows are imported on first use."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import SignalInstance
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from rlgui.experiments.lessons import Lesson, list_lessons
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_action

if TYPE_CHECKING:
    from rlgui.gui.experiments.window import ExperimentsWindow


def populate_experiments_menu(
    menu: QMenu, window: QWidget, session: SessionModel, theme: Theme, closed: SignalInstance
) -> None:
    """Fill `menu`. `closed` is the signal of `window` on which a running comparison must stop."""
    show_window = partial(_show_experiments_window, window, session, theme, closed)

    def open_lesson(lesson: Lesson) -> None:
        show_window().run_lesson(lesson)

    tooltip = "Algorithms and settings over many seeds, in this world"
    menu.addAction(
        create_action(menu, "&Compare…", tooltip, lambda: show_window().compare_current_world(), "Ctrl+K")
    )
    menu.addSeparator()
    menu.addAction("Lessons").setEnabled(False)
    for number, lesson in enumerate(list_lessons().values(), 1):
        menu.addAction(create_action(menu, f"&{number}  {lesson.title}", "", partial(open_lesson, lesson)))


def create_algorithm_help_action(
    menu: QMenu, window: QWidget, session: SessionModel, theme: Theme
) -> QAction:
    def show_help() -> None:
        from rlgui.gui.dialogs.algorithm_help import AlgorithmHelpDialog

        resolved = session.state.resolved_config
        for dialog in window.findChildren(AlgorithmHelpDialog):
            dialog.close()
        AlgorithmHelpDialog(window, theme, resolved.spec.name if resolved else None).show()

    return create_action(
        menu, "This a&lgorithm", "Its description and update equation", show_help, "Shift+F1"
    )


def _show_experiments_window(
    window: QWidget, session: SessionModel, theme: Theme, closed: SignalInstance
) -> ExperimentsWindow:
    """Show the only experiments window; one comparison already uses every core."""
    from rlgui.gui.experiments.window import ExperimentsWindow

    experiments_window = next(
        (child for child in window.findChildren(ExperimentsWindow) if child.isVisible()), None
    )
    if experiments_window is None:
        experiments_window = ExperimentsWindow(window, session, theme)
        closed.connect(experiments_window.shut_down)
        experiments_window.show()
    experiments_window.raise_()
    experiments_window.activateWindow()
    return experiments_window
