"""The controls above the views: the layer, and whether a planner solves after every edit."""

from PySide6.QtWidgets import QButtonGroup, QCheckBox, QHBoxLayout, QWidget

from rlgui.gui.layers import LAYERS, list_available_layers
from rlgui.gui.session_model import SessionModel
from rlgui.gui.widgets.common import create_text_button, fill_layout, set_accessible_text


class ViewOptions(QWidget):
    def __init__(self, session: SessionModel) -> None:
        super().__init__()
        self._session = session
        self.auto_solve_checkbox = set_accessible_text(
            QCheckBox("Solve while drawing"),
            "Solve while drawing",
            "Compute the exact values after every edit",
        )
        self.auto_solve_checkbox.clicked.connect(session.set_auto_solve)
        self.layer_buttons = {
            name: create_text_button(layer.button_text, f"Layer {name}", layer.tooltip)
            for name, layer in LAYERS.items()
        }
        group = QButtonGroup(self)
        for index, button in enumerate(self.layer_buttons.values()):
            button.setCheckable(True)
            button.setMinimumWidth(32)
            group.addButton(button, index)
        group.idClicked.connect(lambda index: session.set_layer(list(LAYERS)[index]))
        fill_layout(QHBoxLayout(self), self.auto_solve_checkbox, 12, *self.layer_buttons.values(), spacing=2)
        session.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        session, session_state = self._session, self._session.state
        self.auto_solve_checkbox.setVisible(session.is_editable and session_state.is_planner)
        if session.is_synchronized:
            self.auto_solve_checkbox.setChecked(session_state.auto_solve)
        available_layers = list_available_layers(session_state.snapshot)
        for layer, button in self.layer_buttons.items():
            button.setVisible(layer in available_layers and len(available_layers) > 1)
        self.layer_buttons[session.layer].setChecked(True)
