"""A row of fields that edit the selected graph element."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QWidget

from rlgui.gui.editors.transition_table import EditCallback, format_field, parse_transition_field
from rlgui.gui.widgets.common import create_label, create_text_button, fill_layout, set_accessible_text
from rlgui.worlds.graph import Graph, Pair, edits
from rlgui.worlds.graph.edits import GraphElement
from rlgui.worlds.number_parsing import parse_number

_TOOLTIPS = {
    "State": "The state's name",
    "Start probability": "Probability that an episode starts here; the other states share the remainder",
    "Action": "The action's name, in this state",
    "Policy": "Probability π(a|s) in the painted policy; the other actions share the remainder",
    "Probability": "Transition probability, such as 0.25, 1/4 or 25%",
    "Reward": "Reward of this transition",
}


class Inspector(QWidget):
    renamed = Signal(object)
    finished = Signal()

    def __init__(self, apply_edit: EditCallback) -> None:
        super().__init__()
        self._apply_edit, self._graph = apply_edit, Graph()
        self._element: GraphElement | None = None
        self._title = create_label(style="muted", can_shrink=True)
        self.fields = {name: set_accessible_text(QLineEdit(), name, text) for name, text in _TOOLTIPS.items()}
        self._labels = {name: create_label(name, "muted") for name in self.fields}
        self.normalize_button = create_text_button(
            "Normalize", "Normalize", "Scale this action's transition probabilities to sum to 1"
        )
        self.normalize_button.clicked.connect(self._normalize_probabilities)
        for name, field in self.fields.items():
            field.setFixedWidth(110 if name in ("State", "Action") else 70)
            field.editingFinished.connect(partial(self._commit_field, name))
        widgets = [widget for name, field in self.fields.items() for widget in (self._labels[name], field)]
        fill_layout(
            QHBoxLayout(self),
            *widgets,
            self.normalize_button,
            self._title,
            stretched=[self._title],
            margins=(4, 0, 0, 0),
        )
        self.setFixedHeight(28)

    def display(self, graph: Graph, element: GraphElement | None) -> None:
        self._graph, self._element = graph, element
        values: dict[str, str | float] = {}
        title = "Arrows show their probability, then their reward. Squares are terminal."
        if isinstance(element, int):
            transition = graph.transitions[element]
            values = {
                "Probability": transition.probability,
                "Reward": transition.reward,
                "Action": transition.action,
            }
            title = f"{transition.state} → {transition.next_state}"
        elif isinstance(element, str):
            values, title = {"State": element}, "Terminal until it has an action"
            if graph.available_actions[element]:
                values["Start probability"], title = graph.start_probabilities.get(element, 0.0), ""
        elif element:
            values = {"Action": element[1], "Policy": graph.get_state_policy(element[0]).get(element[1], "")}
            title = f"in {element[0]}"
        for name, field in self.fields.items():
            field.setText(format_field(values.get(name, "")))
            field.setVisible(name in values)
            self._labels[name].setVisible(name in values)
        self.normalize_button.setVisible(self._pair in graph.invalid_sums)
        self._title.setText(title)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.display(self._graph, self._element)
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            self.finished.emit()
        else:
            event.ignore()

    def focus_first_field(self) -> None:
        first_fields = {int: "Probability", str: "State", tuple: "Action"}
        if name := first_fields.get(type(self._element)):
            self.fields[name].setFocus()
            self.fields[name].selectAll()

    @property
    def _pair(self) -> Pair | None:
        if isinstance(self._element, int):
            return self._graph.transitions[self._element].pair
        return self._element if isinstance(self._element, tuple) else None

    def _normalize_probabilities(self) -> None:
        if pair := self._pair:
            self._apply_edit(
                "normalize the probabilities", lambda graph: edits.normalize_probabilities(graph, pair)
            )
            self.finished.emit()

    def _commit_field(self, name: str) -> None:
        field, element = self.fields[name], self._element
        if element is None or not field.isModified():
            return
        text = field.text()
        field.setModified(False)
        if not self._apply_edit(f"change the {name.lower()}", self._build_edit(name, element, text)):
            self.display(self._graph, element)
        elif name in ("State", "Action") and not isinstance(element, int):
            self.renamed.emit(text.strip() if isinstance(element, str) else (element[0], text.strip()))

    def _build_edit(self, name: str, element: GraphElement, text: str) -> Callable[[Graph], Graph]:
        if name in ("State", "Action"):
            node = self._graph.transitions[element].pair if isinstance(element, int) else element
            return lambda graph: edits.rename_node(graph, node, text)[0]
        if isinstance(element, int):
            column = 3 if name == "Probability" else 4
            return lambda graph: edits.replace_transition(
                graph, element, parse_transition_field(graph.transitions[element], column, text)
            )
        if isinstance(element, str):
            return lambda graph: edits.set_start_probability(graph, element, parse_number(text))
        if not text.strip():
            return lambda graph: edits.set_state_policy(graph, element[0], {})
        return lambda graph: edits.set_action_probability(graph, element, parse_number(text))
