"""Shows and copies the command line that reproduces a run."""

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QToolButton, QVBoxLayout, QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import STYLE_MARGINS, Dialog, create_label, fill_layout, set_accessible_text
from rlgui.runs.commands import command_line
from rlgui.runs.loading import is_run_source
from rlgui.session.session import Session


class CommandLine(QWidget):
    def __init__(self, theme: Theme, text: str) -> None:
        super().__init__()
        self.line = set_accessible_text(QLineEdit(text, readOnly=True), "Command line", text)
        self.line.setCursorPosition(0)
        self.copy_button = set_accessible_text(
            theme.set_icon(QToolButton(self), "content-copy"), "Copy", "Copy the command"
        )
        self.copy_button.clicked.connect(lambda: QGuiApplication.clipboard().setText(text))
        fill_layout(QHBoxLayout(self), self.line, self.copy_button, spacing=2)


def show_command_line(window: QWidget, model: SessionModel, theme: Theme) -> None:
    path = model.path
    world_file = path if path and not is_run_source(path) and model.undo_stack.isClean() else None

    def build_command_line(session: Session) -> str:
        run = session.run
        if world_file and run.world is session.state.world:
            run.source = str(world_file)
        # Before the first step, the useful command is the one that trains for the whole budget.
        return command_line(run) if run.steps else command_line(run).replace(" --steps 0", "", 1)

    def show_dialog(text: str) -> None:
        dialog = Dialog(window, "Command line")
        label = create_label("This command reproduces the run up to its current step.", "muted")
        fill_layout(QVBoxLayout(dialog), label, CommandLine(theme, text), margins=STYLE_MARGINS)
        dialog.resize(min(window.width(), max(520, dialog.fontMetrics().horizontalAdvance(text) + 90)), 0)
        dialog.open()

    model.submit_command(build_command_line, show_dialog)
