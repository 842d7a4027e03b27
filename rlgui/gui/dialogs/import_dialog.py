"""Asks for what an imported agent's file lacks: its world and normalization statistics."""

from pathlib import Path

from PySide6.QtWidgets import (
    QComboBox,
    QDialogButtonBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QWidget,
)

from rlgui.gui.widgets.common import Dialog, create_label, fill_layout, set_accessible_text
from rlgui.gui.widgets.prompts import ask_open_path
from rlgui.worlds.registry import list_worlds

_Button = QDialogButtonBox.StandardButton


class ImportDialog(Dialog):
    def __init__(self, parent: QWidget, path: Path, world_name: str) -> None:
        super().__init__(parent, f"Open {path.name}")
        self.world = set_accessible_text(
            QComboBox(editable=True), "World", "The world that the agent was trained in"
        )
        self.world.addItems([entry.name for entry in list_worlds()])
        self.world.setEditText(world_name)
        self.normalization = set_accessible_text(
            QLineEdit(placeholderText="Only for VecNormalize: a JSON file, or none"),
            "Normalization",
            "The VecNormalize statistics of a Stable-Baselines3 agent",
        )
        self.browse_button = QPushButton("&Browse…", autoDefault=False)
        self.browse_button.clicked.connect(
            lambda: ask_open_path(
                self,
                "VecNormalize statistics",
                path.parent,
                "JSON (*.json)",
                lambda selected: self.normalization.setText(str(selected)),
            )
        )
        buttons = QDialogButtonBox(_Button.Ok | _Button.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        for line in self.world.findChildren(QLineEdit):
            line.returnPressed.connect(self.accept)  # the editable list would swallow Enter
        form = QFormLayout(self)
        form.addRow(
            create_label("This file does not name its world. Select the one that the agent was trained in.")
        )
        form.addRow("&World", self.world)
        form.addRow("Normalization", fill_layout(QHBoxLayout(), self.normalization, self.browse_button))
        form.addRow(buttons)
        self.setMinimumWidth(520)
