"""Small worlds and helpers for the tests of the planning widgets."""

from dataclasses import replace

from PySide6.QtCore import Qt

from rlgui.gui.views.value_table import ValueTable
from rlgui.worlds.graph import Graph, Transition
from rlgui.worlds.grid import GOAL, START, Grid

CORRIDOR = Grid.blank(1, 5).painted((0, 0), START).painted((0, 4), GOAL)
# "cash" returns 1. "wait" returns 0.9 × 0.9 × 10, which first reaches state A in sweep 3.
DELAYED_REWARD = Graph(
    discount=0.9,
    transitions=(
        Transition("<b>A", "cash", "end", 1, 1),
        Transition("<b>A", "wait", "B", 1),
        Transition("B", "wait", "C", 1),
        Transition("C", "wait", "end", 1, 10),
    ),
)


def get_state_value(user, name):
    snapshot = user.state.snapshot
    return snapshot.values[list(snapshot.mdp.state_names).index(name)]


def edit_world(user, **changes):
    user.session.edit(replace(user.session.world, **changes), "edit")
    user.wait_until(lambda: not user.state.is_running)


def click_row(user, row):
    tabs = user.window.central_widget.tabs
    tabs.setCurrentWidget(tabs.findChild(ValueTable))
    table = user.view.table
    point = table.visualRect(table.model().index(row, 0)).center()
    user.qtbot.mouseClick(table.viewport(), Qt.LeftButton, pos=point)
