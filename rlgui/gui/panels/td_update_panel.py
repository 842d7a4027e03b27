"""The panel under the view that writes out the latest TD update."""

from PySide6.QtWidgets import QFrame, QSizePolicy, QVBoxLayout

from rlgui.algorithms.common.diagnostics import TDUpdate
from rlgui.gui.session_model import SessionModel
from rlgui.gui.widgets.common import create_label, fill_layout, set_accessible_text
from rlgui.runs.analysis.td_explanation import explain_update
from rlgui.session.state import FOLLOWABLE_SPEED

_PLACEHOLDER = f"Press Step, or run at up to {FOLLOWABLE_SPEED} steps/s, to see each update written out."


class TDUpdatePanel(QFrame):
    def __init__(self, session: SessionModel) -> None:
        super().__init__()
        self._session = session
        self.setObjectName("strip")
        set_accessible_text(self, "Latest update", "α is the learning rate, γ the discount and r the reward")
        self._labels = self.transition_label, self.rule_label, self.numeric_label = (
            create_label(style="muted"),
            create_label(),
            create_label(),
        )
        fill_layout(QVBoxLayout(self), *self._labels, margins=(10, 4, 10, 4), spacing=1)
        for label in self._labels:
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.hide()
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session_state = self._session.state
        self.setVisible(session_state.visitation is not None)
        if not (session_state.visitation and session_state.snapshot):
            return
        update = None if session_state.exceeds_animation_speed else session_state.snapshot.get_extra(TDUpdate)
        lines = explain_update(update) if update else (" ", _PLACEHOLDER, " ")
        for label, text in zip(self._labels, lines, strict=True):
            label.setText(text)
