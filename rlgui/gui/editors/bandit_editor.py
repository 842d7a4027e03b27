"""Editor for a bandit's parameters and arms. Every edit is undoable."""

from dataclasses import replace
from functools import partial
from itertools import chain, count
from string import ascii_uppercase
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from rlgui.errors import InputError
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import STRETCH, create_action, fill_layout, set_accessible_text
from rlgui.gui.widgets.fields import create_choice_field, create_number_field
from rlgui.worlds.bandit.world import MAX_MAGNITUDE, MIN_SHAPE, Arm, Bandit

_create_shape_field = partial(create_number_field, MIN_SHAPE, MAX_MAGNITUDE, 0.5)
_PARAMETERS: dict[str, tuple[str, str, Any]] = {
    "rewards": (
        "Rewards",
        "Bernoulli arms give a reward of 1 or 0; Gaussian arms give their mean plus normal noise",
        partial(create_choice_field, ("bernoulli", "gaussian"), titles=("Bernoulli", "Gaussian")),
    ),
    "drawn": (
        "Means",
        "Use the means in the table, or sample new means from a prior for every run",
        partial(create_choice_field, (False, True), titles=("fixed", "sampled from a prior")),
    ),
    "prior_mean": (
        "Prior mean",
        "Mean of the normal prior",
        partial(create_number_field, -MAX_MAGNITUDE, MAX_MAGNITUDE, 0.5),
    ),
    "prior_std": (
        "Prior σ",
        "Standard deviation of the normal prior",
        partial(create_number_field, 0, MAX_MAGNITUDE, 0.5),
    ),
    "prior_alpha": ("Prior α", "Pseudo-count of successes in the Beta prior", _create_shape_field),
    "prior_beta": ("Prior β", "Pseudo-count of failures in the Beta prior", _create_shape_field),
    "drift": (
        "Drift σ",
        "Standard deviation of the random-walk step of each mean after every pull",
        partial(create_number_field, 0, MAX_MAGNITUDE, 0.005),
    ),
    "switch_every": (
        "Switch every",
        "Number of pulls between random permutations of the means; 0 disables switching",
        partial(create_number_field, 0, 1e9, 100),
    ),
    "step_limit": (
        "Pulls per episode",
        "Number of pulls in a run or a comparison",
        partial(create_number_field, 1, 1e9, 100),
    ),
}
_COLUMNS = ("Arm", "Mean", "Reward σ")


class BanditEditor(QWidget):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._form, self.fields = QFormLayout(), {}
        self._form.setVerticalSpacing(3)
        for key, (name, tooltip, create_field) in _PARAMETERS.items():
            self.fields[key] = create_field(partial(self._set_parameter, key))
            self._form.addRow(name, set_accessible_text(self.fields[key].widget, name, tooltip))
        self.table = set_accessible_text(
            QTableWidget(0, len(_COLUMNS)), "Arms", "Edit an arm's name, mean reward or standard deviation"
        )
        self.table.setHorizontalHeaderLabels(_COLUMNS)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(24)
        self.table.setSizePolicy(
            QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored
        )  # the form sets the height
        self.table.setTabKeyNavigation(False)
        self.table.itemChanged.connect(self._set_cell)
        buttons = (
            ("Add arm", "plus", create_action(self, "Add arm", "Add an arm", self._add_arm)),
            (
                "Remove arm",
                "minus",
                create_action(self, "Remove arm", "Remove the selected arm", self._remove_arm),
            ),
            ("Undo", "undo", session.undo_stack.createUndoAction(self)),
            ("Redo", "redo", session.undo_stack.createRedoAction(self)),
        )
        self.buttons = {name: theme.create_button(name, icon, action) for name, icon, action in buttons}
        button_column = fill_layout(QVBoxLayout(), *self.buttons.values(), STRETCH)
        fill_layout(
            QHBoxLayout(self), self._form, self.table, button_column, stretched=[self._form, self.table]
        )

    def display(self, bandit: Bandit) -> None:
        for key, field in self.fields.items():
            field.set_value(bandit.max_episode_steps if key == "step_limit" else getattr(bandit, key))
            if key.startswith("prior"):
                is_beta_parameter = key in ("prior_alpha", "prior_beta")
                self._form.setRowVisible(field.widget, bandit.drawn and is_beta_parameter == bandit.bernoulli)
        self.table.setColumnHidden(1, bandit.drawn)
        self.table.setColumnHidden(2, bandit.bernoulli)
        self.table.setRowCount(len(bandit.arms))
        with QSignalBlocker(self.table):
            for row, arm in enumerate(bandit.arms):
                for column, text in enumerate((arm.name, f"{arm.mean:.10g}", f"{arm.std:.10g}")):
                    if (item := self.table.item(row, column)) is None:
                        self.table.setItem(row, column, item := QTableWidgetItem())
                        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                    item.setText(text)

    @property
    def _bandit(self) -> Bandit:
        assert isinstance(self._session.world, Bandit)
        return self._session.world

    def _apply_edit(self, undo_text: str, **changes: Any) -> None:
        try:
            self._session.edit(replace(self._bandit, **changes), undo_text)
        except InputError as error:
            self._reject_edit(str(error))

    def _reject_edit(self, message: str) -> None:
        self.display(self._bandit)
        self._session.error_occurred.emit(message)

    def _set_parameter(self, key: str, value: Any) -> None:
        arms = self._bandit.arms
        if value == "bernoulli":
            arms = tuple(arm._replace(mean=min(1.0, max(0.0, arm.mean))) for arm in arms)
        self._apply_edit(f"change “{_PARAMETERS[key][0]}”", arms=arms, **{key: value})

    def _set_cell(self, item: QTableWidgetItem) -> None:
        arms, key, text = list(self._bandit.arms), Arm._fields[item.column()], item.text().strip()
        try:
            value: Any = text if key == "name" else float(text)
        except ValueError:
            self._reject_edit(f"Arm {arms[item.row()].name!r}: {text!r} is not a number such as 0.25.")
        else:
            arms[item.row()] = arms[item.row()]._replace(**{key: value})
            self._apply_edit("change an arm", arms=tuple(arms))

    def _add_arm(self) -> None:
        arms, used_names = self._bandit.arms, self._bandit.action_labels
        letters = ascii_uppercase if used_names[-1] in ascii_uppercase else ""
        name = next(name for name in chain(letters, map(str, count(len(arms) + 1))) if name not in used_names)
        self._apply_edit("add an arm", arms=(*arms, arms[-1]._replace(name=name)))

    def _remove_arm(self) -> None:
        arms = list(self._bandit.arms)
        if len(arms) == 2:
            self._reject_edit("A bandit needs at least two arms.")
        else:
            del arms[self.table.currentRow()]  # currentRow() is -1, the last arm, without a selection
            self._apply_edit("remove an arm", arms=tuple(arms))
