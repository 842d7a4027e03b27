"""The contents of the menus."""

from functools import partial
from importlib.metadata import version

from PySide6.QtGui import QAction, QActionGroup, QKeySequence, QUndoStack
from PySide6.QtWidgets import QMenu, QMessageBox, QWidget

from rlgui.gui.actions.export_actions import ExportActions
from rlgui.gui.actions.file_actions import FileActions
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import THEME_NAMES, Theme
from rlgui.gui.widgets.common import create_action
from rlgui.session.state import get_policy_weights
from rlgui.worlds.bandit.world import Bandit
from rlgui.worlds.graph import Graph
from rlgui.worlds.grid import GOAL, START, Grid

_Key = QKeySequence.StandardKey
_SHORTCUTS_TEXT = """F5  run or pause;  F6  step;  F7  reset
F8  demo or walk;  F9  steer;  F11  present
F10  play it yourself;  Shift+F10  play beside the agent
Ctrl+F  search;  Ctrl+G  gallery;  Ctrl+K  compare
Ctrl+L  command line;  Shift+F1  about this algorithm

On a grid:
Click or drag to paint; arrow keys move the cursor
Space paints, Shift+arrow paints a line, Delete erases
1 to 9, P, E and I pick a tool; right-click shows a cell's backup
Wheel, + and − zoom; right-drag pans; 0 fits the grid

On a graph:
1 to 5 pick a tool; Space uses it; Shift+arrow moves a node
Arrow keys select; Page Up and Page Down select each element
Enter edits, Delete removes, Escape clears the selection
Wheel, + and − zoom; 0 fits the graph; Ctrl+V pastes rows

Playing a bandit manually:
Click an arm or press its number; ← and → choose, Enter pulls"""


def add_action_groups(menu: QMenu, *groups: list[QAction]) -> None:
    for group in groups:
        menu.addSeparator()  # Qt hides a leading one
        menu.addActions(group)


def populate_file_menu(
    menu: QMenu, window: QWidget, model: SessionModel, files: FileActions, exports: ExportActions
) -> None:
    create = partial(create_action, menu)
    save_as = partial(files.save_world, ask_path=True)
    save_world = create("Save &world as…", "Save the world in a new file", save_as, "Ctrl+Shift+S")
    save_run = create("Save r&un as…", "Save the agent with its world and curves", files.save_run, "Ctrl+E")
    transitions = create("&Transitions…", "The world as a CSV table", files.export_transitions)
    values = create("&Values…", "The displayed values as a CSV table", files.export_values)
    policy = create("&Policy…", "The displayed policy as a CSV table", files.export_policy)
    export_menu = QMenu("&Export", menu)
    export_menu.addActions(
        [transitions, values, policy, exports.agent_action, exports.plot_menu.menuAction()]
    )
    add_action_groups(
        menu,
        [
            create("&New grid", "Draw a grid world", lambda: model.open(_create_starter_grid()), _Key.New),
            create(
                "New &graph",
                "Draw any MDP as states and transitions",
                lambda: model.open(Graph.blank()),
                "Ctrl+Shift+N",
            ),
            create("New &bandit", "Edit the arms of a bandit", lambda: model.open(Bandit.blank())),
            create("&Open…", "Open a world or a saved run", files.open_file, _Key.Open),
            files.recent_menu.menuAction(),
            create("Load &plug-in…", "Run a Python file that adds worlds or algorithms", files.load_plugin),
        ],
        [
            create("&Save", "Save the edited world, or else the run", files.save_file, _Key.Save),
            save_world,
            save_run,
            export_menu.menuAction(),
        ],
        [create("&Quit", "Close rlgui", window.close, "Ctrl+Q")],
    )

    def update_enabled() -> None:
        state = model.state
        snapshot = None if state.validation_error else state.snapshot
        save_world.setEnabled(files.can_save_world)
        save_run.setEnabled(state.progress is not None)
        transitions.setEnabled(bool(model.world and model.world.is_finite and not state.validation_error))
        values.setEnabled(bool(snapshot and snapshot.values is not None))
        policy.setEnabled(bool(snapshot and get_policy_weights(snapshot) is not None))

    model.changed.connect(update_enabled)


def _create_starter_grid() -> Grid:
    return Grid.blank(6, 8).painted((5, 0), START).painted((0, 7), GOAL)


def populate_edit_menu(menu: QMenu, undo_stack: QUndoStack) -> None:
    undo, redo = undo_stack.createUndoAction(menu), undo_stack.createRedoAction(menu)
    undo.setShortcuts(_Key.Undo)
    redo.setShortcuts(_Key.Redo)
    menu.addActions([undo, redo])


def create_theme_actions(window: QWidget, theme: Theme) -> list[QAction]:
    group = QActionGroup(window)
    for name in THEME_NAMES:
        select = partial(theme.select_theme, name)
        action = create_action(window, f"{name.capitalize()} theme", "", select, checkable=True)
        group.addAction(action).setChecked(name == theme.name)
    return group.actions()


def create_help_actions(window: QWidget) -> list[QAction]:
    def show_about() -> None:
        text = f"rlgui {version('rlgui')}\nDraw an MDP, train an agent, watch it learn."
        QMessageBox.about(window, "About rlgui", text)

    show_shortcuts = partial(QMessageBox.about, window, "Keys and mouse", _SHORTCUTS_TEXT)
    return [
        create_action(window, "&Keys and mouse", "", show_shortcuts, "F1"),
        create_action(window, "&About", "", show_about),
    ]
