"""Editable table of a graph's transitions, with copy and paste for spreadsheets."""

import csv
import io
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QHeaderView, QTableView

from rlgui.errors import InputError
from rlgui.gui.theme import Theme
from rlgui.gui.views.value_table import ROOT_INDEX, ModelIndex
from rlgui.gui.widgets.common import format_tooltip, set_accessible_text
from rlgui.worlds.formats.csv_reader import escape_formula
from rlgui.worlds.formats.transition_csv import parse_transition_rows
from rlgui.worlds.graph import Graph, Transition
from rlgui.worlds.graph.edits import replace_transition, replace_transitions
from rlgui.worlds.number_parsing import parse_number

EditCallback = Callable[[str, Callable[[Graph], Graph]], bool]
"""Applies a change under an undo text, or reports its `InputError`. Returns whether it succeeded."""
_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_HEADERS = ("State", "Action", "Next state", "Probability", "Reward", "Terminal", "Reward σ", "Sum")
_NAME_COLUMN_COUNT, _TERMINAL_COLUMN, _SUM_COLUMN = 3, 5, 7


def parse_transition_field(transition: Transition, column: int, text: str) -> Transition:
    """Return `transition` with the field at `column` parsed from `text`."""
    if column < _NAME_COLUMN_COUNT and not text.strip():
        raise InputError("A name cannot be empty.")
    value: Any = text.strip() if column < _NAME_COLUMN_COUNT else parse_number(text)
    return Transition._make(
        (
            *transition[:column],
            bool(value) if column == _TERMINAL_COLUMN else value,
            *transition[column + 1 :],
        )
    )


def format_field(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


class _TransitionModel(QAbstractTableModel):
    """The last row is a draft, which becomes a transition once it has a state, action and next state."""

    def __init__(self, theme: Theme, apply_edit: EditCallback) -> None:
        super().__init__()
        self._theme, self._apply_edit = theme, apply_edit
        self.graph, self.is_editable, self._draft = Graph(), True, dict[int, str]()

    def display(self, graph: Graph) -> None:
        old_count, new_count = len(self.graph.transitions), len(graph.transitions)
        if new_count != old_count:
            (self.beginInsertRows if new_count > old_count else self.beginRemoveRows)(
                ROOT_INDEX, min(old_count, new_count) + 1, max(old_count, new_count)
            )
        self.graph = graph
        if new_count != old_count:
            (self.endInsertRows if new_count > old_count else self.endRemoveRows)()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.graph.transitions) + 1

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(_HEADERS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role != _Role.DisplayRole:
            return None
        return _HEADERS[section] if orientation == Qt.Orientation.Horizontal else section + 1

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        flags = _Flag.ItemIsEnabled | _Flag.ItemIsSelectable
        is_draft = index.row() == len(self.graph.transitions)
        if not self.is_editable or index.column() >= (_NAME_COLUMN_COUNT if is_draft else _SUM_COLUMN):
            return flags
        return flags | (
            _Flag.ItemIsUserCheckable if index.column() == _TERMINAL_COLUMN else _Flag.ItemIsEditable
        )

    def data(self, index: ModelIndex, role: int = _Role.DisplayRole) -> Any:
        column = index.column()
        if role == _Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        if index.row() >= len(self.graph.transitions):
            return self._get_draft_data(column, role)
        row = self.graph.transitions[index.row()]
        is_unbalanced, total = row.pair in self.graph.invalid_sums, self.graph.probability_sums[row.pair]
        if role in (_Role.DisplayRole, _Role.EditRole) and column != _TERMINAL_COLUMN:
            return (
                format_field(row[column])
                if column < _SUM_COLUMN
                else f"⚠ {total:.4g}"
                if is_unbalanced
                else f"{total:.4g}"
            )
        if role == _Role.CheckStateRole and column == _TERMINAL_COLUMN:
            return Qt.CheckState.Checked if row.terminal else Qt.CheckState.Unchecked
        if role == _Role.BackgroundRole and is_unbalanced:
            return self._theme["warning"]
        if role == _Role.ForegroundRole and column == _SUM_COLUMN:
            return self._theme["pit" if is_unbalanced else "muted"]
        if role == _Role.ToolTipRole and is_unbalanced:
            return format_tooltip(
                f"The probabilities of {row.action} in {row.state} sum to {total:.6g}, not 1."
            )
        return None

    def _get_draft_data(self, column: int, role: int) -> str | None:
        if role == _Role.DisplayRole and column == 0 and self.is_editable:
            return self._draft.get(0, "+")
        return self._draft.get(column, "") if role in (_Role.DisplayRole, _Role.EditRole) else None

    def setData(self, index: ModelIndex, value: Any, role: int = _Role.EditRole) -> bool:
        row_index, column = index.row(), index.column()
        if row_index == len(self.graph.transitions):
            return self._fill_draft(column, value.strip())
        if role == _Role.CheckStateRole:
            value = str(int(Qt.CheckState(value) == Qt.CheckState.Checked))
        elif value == self.data(index):
            return True  # the unchanged text is rounded and must not replace the exact value
        return self._apply_edit(
            "edit the table",
            lambda graph: replace_transition(
                graph, row_index, parse_transition_field(graph.transitions[row_index], column, value)
            ),
        )

    def _fill_draft(self, column: int, name: str) -> bool:
        self._draft = {key: text for key, text in (self._draft | {column: name}).items() if text}
        if len(self._draft) < _NAME_COLUMN_COUNT:
            return True
        state, action, next_state = (self._draft.pop(key) for key in range(_NAME_COLUMN_COUNT))
        row = Transition(
            state,
            action,
            next_state,
            max(0.0, round(1 - self.graph.probability_sums.get((state, action), 0), 12)),
        )
        return self._apply_edit(
            "add a transition", lambda graph: replace_transitions(graph, (*graph.transitions, row))
        )


class TransitionTable(QTableView):
    def __init__(self, theme: Theme, apply_edit: EditCallback) -> None:
        super().__init__()
        self._apply_edit, self.table_model = apply_edit, _TransitionModel(theme, apply_edit)
        self.setModel(self.table_model)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setDefaultSectionSize(22)
        self.setTabKeyNavigation(False)
        self.setMinimumHeight(70)
        set_accessible_text(
            self, "Transitions", "Type in the last row to add a transition, or paste rows from a spreadsheet"
        )

    def display(self, graph: Graph, is_editable: bool) -> None:
        self.table_model.is_editable = is_editable
        self.table_model.display(graph)
        self.viewport().update()

    def paste(self) -> None:
        self._apply_edit("paste", lambda graph: self._paste_into(graph, QGuiApplication.clipboard().text()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        selected_rows = {index.row() for index in self.selectedIndexes()}
        if event.matches(QKeySequence.StandardKey.Copy):
            self._copy_rows(selected_rows)
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._apply_edit(
                "delete rows", lambda graph: replace_transitions(graph, _exclude_rows(graph, selected_rows))
            )
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if self.state() != self.State.EditingState and self.currentIndex().flags() & _Flag.ItemIsEditable:
                self.edit(self.currentIndex())
        else:
            super().keyPressEvent(event)
            event.accept()  # otherwise a digit would select a tool

    def _paste_into(self, graph: Graph, text: str) -> Graph:
        """Return `graph` with `text` pasted.

        Complete rows replace the selected rows or are appended. A narrower block overwrites cells.
        """
        lines, current_index = text.strip("\r\n").splitlines(), self.currentIndex()
        if (
            any(line.count(delimiter) >= _NAME_COLUMN_COUNT for line in lines for delimiter in "\t;,")
            or not current_index.isValid()
        ):
            replaced = {index.row() for index in self.selectionModel().selectedRows()}
            return replace_transitions(graph, [*_exclude_rows(graph, replaced), *parse_transition_rows(text)])
        rows = list(graph.transitions)
        for row_index, cells in enumerate(csv.reader(lines, "excel-tab"), current_index.row()):
            if row_index >= len(rows) or current_index.column() + len(cells) > _SUM_COLUMN:
                raise InputError(
                    "The pasted cells exceed the table. "
                    "A new row needs a state, an action, a next state and a probability."
                )
            for column, cell in enumerate(cells, current_index.column()):
                rows[row_index] = parse_transition_field(rows[row_index], column, cell)
        return replace_transitions(graph, rows)

    def _copy_rows(self, selected_rows: set[int]) -> None:
        selected = [
            row for index, row in enumerate(self.table_model.graph.transitions) if index in selected_rows
        ]
        rows = [
            [*map(escape_formula, (*row.pair, row.next_state)), *row[_NAME_COLUMN_COUNT:]] for row in selected
        ]
        text = io.StringIO()
        csv.writer(text, "excel-tab").writerows([Transition._fields, *rows])
        QGuiApplication.clipboard().setText(text.getvalue())


def _exclude_rows(graph: Graph, indices: set[int]) -> list[Transition]:
    return [row for index, row in enumerate(graph.transitions) if index not in indices]
