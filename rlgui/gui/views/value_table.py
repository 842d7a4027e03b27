"""Table of a finite world's values, greedy actions and Q-values. Only visible rows are formatted."""

from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QHeaderView, QTableView, QVBoxLayout

from rlgui.algorithms.snapshot import Snapshot
from rlgui.gui.layers import get_pair_slice
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.colormap import ColorScale, get_contrasting_color
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import fill_layout, format_number, set_accessible_text
from rlgui.session.state import SessionState
from rlgui.worlds.base import World

ModelIndex = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_HEADERS = ("State", "Value", "Greedy")
ROOT_INDEX = QModelIndex()


class _ValueModel(QAbstractTableModel):
    snapshot = Snapshot(0)
    shows_advantages = False
    _scale = ColorScale(0, 1)

    def display(self, snapshot: Snapshot) -> None:
        assert snapshot.values is not None
        self._scale = ColorScale.from_values(snapshot.values)
        if snapshot.mdp is self.snapshot.mdp:
            self.snapshot = snapshot
        else:
            self.beginResetModel()
            self.snapshot = snapshot
            self.endResetModel()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return self.snapshot.mdp.state_count if self.snapshot.mdp else 0

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(_HEADERS) + self.snapshot.mdp.action_count if self.snapshot.mdp else 0

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role != _Role.DisplayRole or orientation != Qt.Orientation.Horizontal or not self.snapshot.mdp:
            return None
        action = section - len(_HEADERS)
        if action < 0:
            return _HEADERS[section]
        return f"Q({self.snapshot.mdp.action_names[action]}){' − V' if self.shows_advantages else ''}"

    def data(self, index: ModelIndex, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole:
            return self._format_cell(index.row(), index.column())
        if role == _Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        values = self.snapshot.values
        if (
            role in (_Role.BackgroundRole, _Role.ForegroundRole)
            and index.column() == 1
            and values is not None
        ):
            color = self._scale.get_color(values[index.row()], 0xFF808080)
            return (
                QColor.fromRgb(color)
                if role == _Role.BackgroundRole
                else QColor(get_contrasting_color(color))
            )
        return None

    def _format_cell(self, state: int, column: int) -> str:
        snapshot, mdp = self.snapshot, self.snapshot.mdp
        assert mdp and snapshot.values is not None
        pairs = np.r_[get_pair_slice(mdp, state)]
        if column == 0:
            return mdp.state_names[state]
        if column == 1:
            return _format_value(snapshot.values[state], 6)
        if column == 2:
            greedy_actions = (
                [] if snapshot.greedy_mask is None else mdp.pair_action[pairs[snapshot.greedy_mask[pairs]]]
            )
            return (
                ", ".join(mdp.action_names[action] for action in greedy_actions) if len(pairs) else "terminal"
            )
        pair = pairs[mdp.pair_action[pairs] == column - len(_HEADERS)]
        if not len(pair) or snapshot.q_values is None:
            return ""
        return _format_value(
            float(snapshot.q_values[pair[0]])
            - (float(snapshot.values[state]) if self.shows_advantages else 0),
            4,
        )


def _format_value(value: float, digits: int) -> str:
    if np.isnan(value):
        return "undefined"
    return f"{value:z.{digits}g}" if np.isfinite(value) else format_number(value)


class ValueTable(View):
    title = "Table"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self._model = _ValueModel(self)
        self.table = set_accessible_text(
            QTableView(wordWrap=False), "Values", "Each state's value, greedy actions and Q-values"
        )
        self.table.setTabKeyNavigation(False)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.table.setModel(self._model)
        self.table.verticalHeader().hide()
        self.table.selectionModel().selectionChanged.connect(self._on_selection_changed)
        fill_layout(QVBoxLayout(self), self.table, margins=(0, 4, 0, 0))

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return bool(
            session_state.snapshot
            and session_state.snapshot.mdp
            and session_state.snapshot.values is not None
        )

    def refresh(self, world: World, session_state: SessionState) -> None:
        if session_state.snapshot and session_state.snapshot is not self._model.snapshot:
            self._model.display(session_state.snapshot)
            modes, has_few_columns = QHeaderView.ResizeMode, self._model.columnCount() <= 9
            self.table.horizontalHeader().setSectionResizeMode(
                modes.Stretch if has_few_columns else modes.Interactive
            )
            self.table.viewport().update()
        if self._model.shows_advantages != (shows_advantages := self.session.layer == "advantage"):
            self._model.shows_advantages = shows_advantages
            self._model.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, self._model.columnCount() - 1)
            self.table.viewport().update()
        if (state := self.session.selected_state) is None:
            self.table.clearSelection()
        elif not self.table.selectionModel().isRowSelected(state):
            self.table.selectRow(state)

    def _on_selection_changed(self) -> None:
        if rows := self.table.selectionModel().selectedRows():
            self.session.select_state(rows[0].row())
