"""The selected state's Bellman backup, written out with the displayed values."""

from PySide6.QtWidgets import QPlainTextEdit, QVBoxLayout

from rlgui.algorithms.snapshot import Snapshot
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import Card, create_label, fill_layout, set_accessible_text
from rlgui.runs.backup import explain_backup
from rlgui.session.state import SessionState


class BackupPanel(Card):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._displayed: tuple[Snapshot | None, int | None] = None, None
        self.caption = create_label(style="muted", wrap=True)
        self.caption.setMargin(4)
        self.equations = set_accessible_text(
            QPlainTextEdit(readOnly=True), "Bellman backup", "The selected state's backup, term by term"
        )
        self.equations.setFrameShape(QPlainTextEdit.Shape.NoFrame)
        self.equations.setTabChangesFocus(True)
        fill_layout(
            QVBoxLayout(self),
            self.caption,
            self.equations,
            stretched=[self.equations],
            margins=(8, 2, 2, 4),
            spacing=2,
        )
        session.changed.connect(self._refresh)
        session.selection_changed.connect(self._refresh)

    @staticmethod
    def has_content(session: SessionModel) -> bool:
        snapshot = session.state.snapshot
        return session.selected_state is not None and snapshot is not None and snapshot.values is not None

    def _refresh(self) -> None:
        session_state, state = self._session.state, self._session.selected_state
        snapshot = session_state.snapshot
        if not self.has_content(self._session):
            self._displayed = None, None  # release the closed world's MDP
            return
        if (snapshot, state) == self._displayed:
            return
        assert snapshot and session_state.progress and state is not None
        self._displayed, scroll_position = (snapshot, state), self.equations.verticalScrollBar().value()
        self.equations.setPlainText(explain_backup(snapshot, state, session_state.progress.discount).text())
        self.equations.verticalScrollBar().setValue(scroll_position)
        self.caption.setText(_format_caption(session_state))


def _format_caption(session_state: SessionState) -> str:
    """Say whether the backup equals the next sweep's value, which only synchronous sweeps guarantee."""
    assert session_state.progress and session_state.resolved_config and session_state.snapshot
    unit, steps = session_state.progress.step_name, session_state.snapshot.steps
    source = f"From the values after {unit} {steps:,}."
    if session_state.progress.status != "running" and not session_state.rewound_snapshot:
        return f"{source} They have converged, so the backup returns them."
    settings = session_state.resolved_config.settings.to_dict()
    if settings.get("evaluation") == "linear":
        return f"{source} Evaluation solves these equations for every state at once."
    if "sweeps" not in settings:
        return source
    if settings["sweeps"] == "in-place":
        return f"{source} An in-place sweep reads updated values, so its result can differ."
    sweep_name = f"Sweep {steps + 1:,}" if unit == "sweep" else "An evaluation sweep"
    return f"{source} {sweep_name} computes this backup."
