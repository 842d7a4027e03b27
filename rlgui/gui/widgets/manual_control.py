"""The keys that move a learning agent, and the bar that lists them."""

from collections.abc import Iterable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLabel

from rlgui.gui.session_model import SessionModel
from rlgui.session.state import SessionState

_ARROWS = {"Left": ("←", "west"), "Right": ("→", "east"), "Up": ("↑", "north"), "Down": ("↓", "south")}
_ARROW_BY_LABEL = {label: key for key, (_, compass) in _ARROWS.items() for label in (key.lower(), compass)}
_DIGITS = "1234567890"


def map_keys_to_actions(labels: Sequence[str], available_actions: Iterable[int]) -> dict[str, int]:
    """Map arrow keys to the actions named after directions, and digits to the first ten others."""
    keys: dict[str, int] = {}
    other_actions = []
    for action in available_actions:
        if (arrow := _ARROW_BY_LABEL.get(labels[action].lower())) and arrow not in keys:
            keys[arrow] = action
        else:
            other_actions.append(action)
    return keys | dict(zip(_DIGITS, other_actions, strict=False))


def get_key_symbol(key: str) -> str:
    return _ARROWS[key][0] if key in _ARROWS else f"{key}:"


class ManualControlBar(QLabel):
    """Its shortcuts work only while it is visible, and never take a key from a text field."""

    def __init__(self, model: SessionModel) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self._model = model
        self.setObjectName("notice")
        for key in (*_ARROWS, *_DIGITS):
            QShortcut(QKeySequence(key), self).activated.connect(partial(self._handle_key, key))
        self.hide()
        model.changed.connect(self._refresh)

    def _handle_key(self, key: str) -> None:
        if (action := _get_key_map(self._model.state).get(key)) is not None:
            self._model.override_action(action)

    def _refresh(self) -> None:
        state = self._model.state
        keys = _get_key_map(state) if self._model.has_manual_control else {}
        if keys and self.isHidden():
            self.show()
            self.setFocus()  # away from any text field
        self.setVisible(bool(keys))
        self.setText(
            "     ".join(
                ["Steer with", *(f"{get_key_symbol(k)} {_get_action_labels(state)[keys[k]]}" for k in keys)]
            )
        )


def _get_action_labels(state: SessionState) -> Sequence[str]:
    """Prefer the run's own labels, since the edited world can be an edit ahead."""
    return state.snapshot.mdp.action_names if state.snapshot and state.snapshot.mdp else state.action_labels


def _get_key_map(state: SessionState) -> dict[str, int]:
    if (
        not (
            state.progress and state.progress.supports_manual_control and state.visitation and state.snapshot
        )
        or state.validation_error
    ):
        return {}
    available_actions: Iterable[int] = range(len(_get_action_labels(state)))
    if mdp := state.snapshot.mdp:
        observation = int(state.visitation.observation)
        available_actions = mdp.pair_action[
            mdp.pair_offsets[observation] : mdp.pair_offsets[observation + 1]
        ].tolist()
    return map_keys_to_actions(_get_action_labels(state), available_actions)
