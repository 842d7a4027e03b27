"""Message boxes and file dialogs. They return immediately and call back, so that polling continues."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

type PathCallback = Callable[[Path], object]
Button = QMessageBox.StandardButton


def create_message_box(
    parent: QWidget,
    title: str,
    text: str,
    callbacks: Mapping[Button, Callable[[], object] | None],
    icon: QMessageBox.Icon = QMessageBox.Icon.Warning,
) -> QMessageBox:
    """Return a box of plain `text`, with a button for each key of `callbacks`. The first is the default."""
    box = QMessageBox(icon, title, text, parent=parent, textFormat=Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    for button, callback in callbacks.items():
        box.addButton(button).clicked.connect(lambda *_, callback=callback: callback and callback())
    box.setDefaultButton(next(iter(callbacks)))
    return box


def ask_open_path(
    parent: QWidget, title: str, directory: Path, name_filter: str, on_selected: PathCallback
) -> None:
    """Ask for an existing file that matches `name_filter`, or for a directory if that is empty."""
    dialog = QFileDialog(parent, title, str(directory), name_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile if name_filter else QFileDialog.FileMode.Directory)
    _open_file_dialog(dialog, on_selected)


def ask_save_path(
    parent: QWidget, title: str, directory: Path | str, stem: str, suffix: str, on_selected: PathCallback
) -> None:
    dialog = QFileDialog(parent, title, str(directory), f"{suffix[1:].upper()} (*{suffix})")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(stem.replace("/", "-") + suffix)
    _open_file_dialog(dialog, on_selected)


def _open_file_dialog(dialog: QFileDialog, on_selected: PathCallback) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: on_selected(Path(name)))
    dialog.open()
