"""Draw any small MDP as a graph, with its values shown on it as they are worked out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QModelIndex, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QSplitter, QToolBar, QToolButton, QVBoxLayout

from rlgui.errors import InputError
from rlgui.gui.editors.graph_annotations import GraphAnnotations
from rlgui.gui.editors.graph_canvas import GraphCanvas
from rlgui.gui.editors.graph_inspector import Inspector
from rlgui.gui.editors.transition_table import TransitionTable
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import create_action
from rlgui.session.state import SessionState
from rlgui.worlds.base import World
from rlgui.worlds.graph import edits as edits
from rlgui.worlds.graph.edits import GraphElement
from rlgui.worlds.graph.world import MAX_DRAWN_STATES, MAX_DRAWN_TRANSITIONS, Graph, Node

_TOOLS = {
    "Move": ("cursor-default-outline", "Drag to move or pan. Double-click to edit, or to add a state."),
    "State": ("plus-circle-outline", "Click to add a state, then join states with the Arrow tool."),
    "Arrow": ("arrow-top-right", "Drag from a state for a new action, or from its dot for another outcome."),
    "Start": ("map-marker", "Click the state where episodes start. Shift+click for several."),
    "Policy": ("brush", "Click the action to take; Shift+click to mix several. Click a state to clear it."),
}
_LIMIT = f"A graph is drawn up to {MAX_DRAWN_STATES} states and {MAX_DRAWN_TRANSITIONS} transitions."
_PASTE = "Or paste rows from a spreadsheet (Ctrl+V): state, action, next state, probability, reward."
_READ_ONLY = "This world is built by a program. Choose Edit a copy to change it."


class GraphEditor(View):
    title = "Graph"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.graph, self._tool, self._opening = Graph(), "Move", -1
        self._world: World | None = None
        self._shown: tuple = ()
        self.canvas = GraphCanvas(theme)
        self.inspector = Inspector(self._edit)
        self.table = TransitionTable(theme, self._edit)
        self.toolbar = QToolBar("Tools", self, iconSize=QSize(18, 18))
        self._fill_toolbar()
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.canvas)
        splitter.addWidget(self.table)
        splitter.setStretchFactor(0, 1)
        splitter.setSizes([400, 120])
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 2, 0, 0)
        column.setSpacing(2)
        for widget in self.toolbar, self.inspector, splitter:
            column.addWidget(widget, int(widget is splitter))
        self.canvas.chosen.connect(self._inspect)
        self.canvas.used.connect(self._use_tool)
        self.canvas.double_clicked.connect(self._open_part)
        self.canvas.moved.connect(self._move)
        self.canvas.linked.connect(self._link)
        self.inspector.renamed.connect(self._select)
        self.inspector.finished.connect(self.canvas.setFocus)
        self.table.selectionModel().currentRowChanged.connect(self._follow_table)
        session.selection_changed.connect(self._follow_session)
        QShortcut(QKeySequence.StandardKey.Paste, self, self._paste)

    @staticmethod
    def supports(world: World, frame: SessionState) -> bool:
        if isinstance(world, Graph):
            return True
        mdp = frame.snapshot.mdp if frame.snapshot else None
        small = mdp and mdp.state_count <= MAX_DRAWN_STATES and len(mdp.next_state) <= MAX_DRAWN_TRANSITIONS
        return bool(small and mdp and mdp.layout is None)

    def refresh(self, world: World, frame: SessionState) -> None:
        if world is not self._world:
            self._world = world
            self.graph = world if isinstance(world, Graph) else Graph.from_mdp(world.mdp)
        if frame.generation != self._opening:
            self._begin(frame.generation)
        self._display()
        mdp = frame.snapshot.mdp if frame.snapshot else None
        if frame.agent_observation is not None and mdp and int(frame.agent_observation) < mdp.state_count:
            state = mdp.state_names[
                int(frame.agent_observation) if frame.terminal_state is None else frame.terminal_state
            ]
            scene = None if frame.visitation else frame.step_record
            move = (
                (state, mdp.action_names[int(scene.action) % mdp.action_count])
                if scene and not scene.is_terminal
                else None
            )
            self.canvas.show_agent(state, move)
        else:
            self.canvas.show_agent(None, None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not self.canvas.hasFocus():
            event.ignore()
        elif 0 <= (index := event.key() - Qt.Key.Key_1) < len(_TOOLS):
            self._tools.actions()[index].trigger()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._delete()
        elif event.key() in (Qt.Key.Key_F2, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.inspector.begin()
        else:
            event.ignore()

    def _paste(self) -> None:
        """From anywhere in the window but a text field, so that a new graph needs no click first."""
        if not self.table.hasFocus():
            self.table.selectionModel().clear()
        self.table.paste()

    @property
    def _editable(self) -> bool:
        return isinstance(self._world, Graph)

    def _fill_toolbar(self) -> None:
        bar = self.toolbar
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self._tools = QActionGroup(bar)
        for key, (name, (glyph, words)) in enumerate(_TOOLS.items(), 1):
            pick = create_action(bar, name, f"{words} ({key})", partial(self._pick, name))
            pick.setCheckable(True)
            self._add(self._tools.addAction(pick), glyph, named=True)
        self._convert = create_action(
            bar, "Edit a copy", "Open this world as a graph to draw on", self._edit_copy
        )
        self._add(self._convert, "pencil", named=True)
        bar.addSeparator()
        self._add(
            create_action(bar, "Delete", "Delete what is selected (Del)", self._delete), "delete-outline"
        )
        self._add(create_action(bar, "Arrange", "Lay the graph out afresh", self._arrange), "auto-fix")
        self._add(
            create_action(bar, "Fit", "Show the whole graph (0)", self.canvas.fit), "fit-to-screen-outline"
        )
        self._rows = create_action(bar, "Transitions", "Show or hide the table of transitions", lambda: None)
        self._rows.setCheckable(True)
        self._rows.setChecked(True)
        self._rows.toggled.connect(self.table.setVisible)
        self._add(self._rows, "table")
        self._add(self.session.undo_stack.createUndoAction(self), "undo")
        self._add(self.session.undo_stack.createRedoAction(self), "redo")

    def _add(self, command: QAction, glyph: str, named: bool = False) -> None:
        self.theme.set_icon(command, glyph)
        self.toolbar.addAction(command)
        button = self.toolbar.widgetForAction(command)
        assert isinstance(button, QToolButton)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.setAccessibleName(command.text())
        if not named:
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)

    def _begin(self, opening: int) -> None:
        self._opening, self.canvas.selected = opening, None
        self.table.selectionModel().clear()
        self.table.scrollToTop()
        self._convert.setVisible(not self._editable)
        self.inspector.setEnabled(self._editable)
        for tool in self._tools.actions()[1:]:
            tool.setVisible(self._editable)
        self._tools.actions()[0 if self.graph.state_names else 1].trigger()
        self.canvas.fit()

    def _display(self) -> None:
        graph, snapshot = self.graph, self.session.state.snapshot
        before, self._shown = self._shown, (graph, snapshot, self.session.layer)
        if before == self._shown:
            return
        self._explain()
        self.canvas.display(
            GraphAnnotations(graph if graph.drawable else Graph(), snapshot, self.session.layer)
        )
        if not before or graph is not before[0]:
            self.table.display(graph, self._editable)
            self.inspector.display(graph, self.canvas.selected)

    def _explain(self) -> None:
        usual = _TOOLS[self._tool][1] if self._editable else _READ_ONLY
        if self._editable and not self.graph.state_names:
            usual += f"\n\n{_PASTE}"
        self.canvas.hint = usual if self.graph.drawable else f"{_LIMIT} Edit this one in the table."

    def _pick(self, tool: str) -> None:
        self._tool, self.canvas.source = tool, None
        self.canvas.dragging = {"Move": "moves", "Arrow": "links"}.get(tool, "")
        self._explain()
        self.canvas.update()

    def _edit(self, words: str, change: Callable[[Graph], Graph], gesture: object = None) -> bool:
        before = self.graph
        try:
            if not self._editable:
                raise InputError(_READ_ONLY)
            graph = change(before)
        except InputError as error:
            self.session.error_occurred.emit(str(error))
            return False
        if (graph.meaning, graph.positions) != (before.meaning, before.positions):
            self.session.edit(graph, words, gesture)
        return True

    def _select(self, part: GraphElement | None) -> None:
        self.canvas.select(part)
        self.inspector.display(self.graph, self.canvas.selected)
        if isinstance(part, int) and self.table.currentIndex().row() != part:
            self.table.setCurrentIndex(self.table.rows.index(part, 3))

    def _inspect(self, part: GraphElement | None) -> None:
        """Select `part`, and have its state's backup written out."""
        self._select(part)
        state, names = None if part is None else edits.get_element_state(self.graph, part), self._run_states()
        self.session.select_state(names.index(state) if state in names else None)

    def _run_states(self) -> list[str]:
        snapshot = self.session.state.snapshot
        drawn = snapshot and snapshot.mdp and snapshot.mdp.state_count <= MAX_DRAWN_STATES
        return list(snapshot.mdp.state_names) if drawn and snapshot and snapshot.mdp else []

    def _follow_session(self) -> None:
        index, names, part = self.session.selected_state, self._run_states(), self.canvas.selected
        marked = None if part is None else edits.get_element_state(self.graph, part)
        if index is not None and index < len(names) and names[index] != marked:
            self._select(names[index])

    def _follow_table(self, current: QModelIndex) -> None:
        if self.table.hasFocus() and current.isValid():
            self._select(current.row())

    def _use_tool(self, part: GraphElement | None, place: complex | None, also: bool) -> None:
        if self._tool == "State" and (part is None or place is None):
            self._add_state(place)
        elif self._tool == "Arrow":
            source, self.canvas.source = self.canvas.source, None
            if source is not None and isinstance(part, str):
                self._connect(source, part)
            elif not isinstance(part, int):
                self.canvas.source = part
        elif self._tool == "Start" and isinstance(part, str):
            self._edit("choose the start", lambda graph: edits.select_start_state(graph, part, also))
        elif self._tool == "Policy" and isinstance(part, str):
            self._edit("clear the policy", lambda graph: edits.set_state_policy(graph, part, {}))
        elif self._tool == "Policy" and part is not None:
            pair = part if isinstance(part, tuple) else self.graph.transitions[part].pair  # type: ignore[index]
            self._edit("paint the policy", lambda graph: edits.select_policy_action(graph, pair, also))
        self.canvas.update()

    def _open_part(self, part: GraphElement | None, place: complex) -> None:
        if part is None:
            self._add_state(place)
        else:
            self.inspector.begin()

    def _add_state(self, place: complex | None) -> None:
        at = None if place is None else (round(place.real, 0), round(place.imag, 0))
        self._draw("add a state", *edits.add_state(self.graph, at))
        if place is None:
            self.canvas.fit()

    def _link(self, source: Node, place: complex) -> None:
        target = self.canvas.figure.part_at(place)
        if isinstance(target, str):
            self._connect(source, target)
        elif target is None:
            graph, name = edits.add_state(self.graph, (round(place.real, 0), round(place.imag, 0)))
            self._draw("draw an arrow", *edits.connect_nodes(graph, source, name))

    def _connect(self, source: Node, target: str) -> None:
        self._draw("draw an arrow", *edits.connect_nodes(self.graph, source, target))

    def _draw(self, words: str, graph: Graph, new: GraphElement) -> None:
        if not graph.drawable:
            self.session.error_occurred.emit(f"{_LIMIT} Add more in the table.")
        elif self._edit(words, lambda _: graph):
            self._inspect(new)

    def _move(self, node: Node, place: complex, gesture: object) -> None:
        place -= 0 if isinstance(node, str) else self.canvas.figure.states[node[0]]
        self._rearrange(
            "move", edits.move_node(self.graph, node, (float(place.real), float(place.imag))), gesture
        )

    def _arrange(self) -> None:
        self._rearrange("arrange", replace(self.graph, positions={}), None)
        self.canvas.fit()

    def _rearrange(self, words: str, graph: Graph, gesture: object) -> None:
        if self._editable:
            self._edit(words, lambda _: graph, gesture)
        else:
            self.graph = graph
            self._display()

    def _delete(self) -> None:
        if (part := self.canvas.selected) is not None:
            self._inspect(None)
            self._edit("delete", lambda graph: edits.remove_element(graph, part))

    def _edit_copy(self) -> None:
        self.session.open(self.graph)
