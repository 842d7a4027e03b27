"""Grid world editor, which also shows the run's values and policy."""

import random
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeyEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QToolBar, QToolButton, QVBoxLayout

from rlgui.errors import InputError
from rlgui.gui.editors.grid_controls import (
    GridSettingsForm,
    ToolOptions,
    replace_grid_setting,
    summarize_grid_settings,
)
from rlgui.gui.editors.grid_tools import (
    POLICY,
    TOOLS,
    BrushStroke,
    Tool,
    compute_flood_fill_mask,
    get_line_indices,
    get_rectangle_indices,
)
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.grid_annotations import CellIndex
from rlgui.gui.views.grid_canvas import GridCanvas
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import create_action, fill_layout, set_accessible_text
from rlgui.session.state import SessionState
from rlgui.worlds.base import World
from rlgui.worlds.grid import FLOOR, Grid

_SHAPES = [
    ("Brush", "B", "brush", "Paint the cells under the pointer"),
    ("Rectangle", "R", "rectangle-outline", "Drag from one corner to the other"),
    ("Fill", "F", "format-color-fill", "Paint the connected region of equal cells"),
]


class GridEditor(View):
    title = "Grid"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.canvas = GridCanvas(session, theme, "Drag to paint, right-click to inspect, scroll to zoom.")
        self.canvas.pressed.connect(self._begin_stroke)
        self.canvas.dragged.connect(self._extend_stroke)
        self._tool, self._shape = TOOLS[0], _SHAPES[0][0]
        self._stroke, self._first_cell, self._last_cell = object(), (0, 0), (0, 0)
        self._grid_before_stroke: Grid | None = None
        self._displayed: World | None = None
        self._shortcuts: dict[int, QAction] = {}
        self.options, self.settings_form = ToolOptions(), GridSettingsForm(self, self._set_grid_setting)
        self.buttons: dict[str, QToolButton] = {}
        self.toolbar = self._create_toolbar()
        fill_layout(
            QVBoxLayout(self),
            self.toolbar,
            self._create_option_row(),
            self.canvas,
            stretched=[self.canvas],
            margins=(0, 2, 0, 0),
            spacing=2,
        )
        self.toolbar.actions()[0].trigger()

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return isinstance(world, Grid)

    def refresh(self, world: World, session_state: SessionState) -> None:
        grid = self._grid
        if grid is not self._displayed:
            self._displayed = grid
            self.settings_form.display(grid)
            self.canvas.caption = summarize_grid_settings(grid)
        self.canvas.display(grid, session_state, shows_painted_policy=self._tool is POLICY)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in self._shortcuts and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._shortcuts[event.key()].trigger()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._commit_grid(self._grid.painted(self.canvas.cursor_cell, FLOOR))
        else:
            event.ignore()

    @property
    def _grid(self) -> Grid:
        assert isinstance(self.session.world, Grid)
        return self.session.world

    def _create_choice_action(
        self, group: QActionGroup, name: str, key: str, tooltip: str, callback: partial
    ) -> QAction:
        action = group.addAction(create_action(self, name, f"{tooltip} ({key})", callback, checkable=True))
        self._shortcuts[ord(key)] = action
        return action

    def _create_toolbar(self) -> QToolBar:
        toolbar = QToolBar("Tools", self, iconSize=QSize(18, 18))
        toolbar.setObjectName("palette")
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        group = QActionGroup(toolbar)
        for tool in TOOLS:
            action = self._create_choice_action(
                group, tool.name, tool.key, tool.tooltip, partial(self._select_tool, tool)
            )
            toolbar.addAction(self.theme.set_icon(action, tool.icon_name, tool.color))
        return toolbar

    def _create_option_row(self) -> QHBoxLayout:
        self._shapes = QActionGroup(self)
        buttons = []
        for name, key, icon_name, tooltip in _SHAPES:
            select_shape = partial(setattr, self, "_shape", name)
            action = self._create_choice_action(
                self._shapes, name, key, f"{name}: {tooltip.lower()}", select_shape
            )
            buttons.append(self._create_button(name, icon_name, action))
        self._shapes.actions()[0].setChecked(True)
        tooltip = "Grid size, slip probability, and step, bump and terminal rewards"
        action = create_action(self, "Dynamics", tooltip, lambda: self.settings_form.show_below(dynamics))
        dynamics: QToolButton = self._create_button("Dynamics", "tune", action)
        dynamics.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        undo = self._create_button("Undo", "undo", self.session.undo_stack.createUndoAction(self))
        redo = self._create_button("Redo", "redo", self.session.undo_stack.createRedoAction(self))
        widgets = *buttons, self.options, dynamics, self._create_generate_button(), undo, redo
        return fill_layout(QHBoxLayout(), *widgets, stretched=[self.options], spacing=1)

    def _create_button(self, name: str, icon_name: str, action: QAction) -> QToolButton:
        self.buttons[name] = self.theme.create_button(name, icon_name, action)
        return self.buttons[name]

    def _create_generate_button(self) -> QToolButton:
        menu = QMenu(self, toolTipsVisible=True)
        for text, tooltip, callback in (
            ("Random maze", "A maze of this size", partial(self._generate_grid, "maze")),
            ("Random lake", "A slippery lake of this size, with holes", partial(self._generate_grid, "lake")),
            (
                "Clear the policy",
                "Reset the painted policy to uniform",
                lambda: self._commit_grid(replace(self._grid, policy=None)),
            ),
            (
                "Clear the cells",
                "Reset every cell to floor",
                lambda: self._commit_grid(self._grid.painted(np.s_[:], FLOOR)),
            ),
        ):
            menu.addAction(create_action(menu, text, tooltip, callback))
        button = self.theme.set_icon(
            QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup), "dice-multiple"
        )
        button.setMenu(menu)
        self.buttons["Generate"] = set_accessible_text(
            button, "Generate", "Generate a maze or a lake, or clear the grid"
        )
        return button

    def _select_tool(self, tool: Tool) -> None:
        self._tool = tool
        self.options.set_tool(tool)
        self._shapes.setEnabled(tool.uses_shape)
        if isinstance(self.session.world, Grid):
            self.refresh(self._grid, self.session.state)

    def _begin_stroke(self, row: int, column: int) -> None:
        self._stroke, self._grid_before_stroke = object(), replace(self._grid)
        self._first_cell = self._last_cell = row, column
        self._extend_stroke(row, column)

    def _extend_stroke(self, row: int, column: int) -> None:
        cell = row, column
        if self._tool.paint is None:
            self.canvas.select_cell(row, column)
        elif self._grid_before_stroke and self._grid_before_stroke.shape == self._grid.shape:
            grid, index = self._get_stroke_target(self._grid_before_stroke, cell)
            self._commit_grid(
                self._tool.paint(grid, BrushStroke(index, self.options.values, cell)), self._stroke
            )
        self._last_cell = cell

    def _get_stroke_target(self, initial_grid: Grid, cell: CellIndex) -> tuple[Grid, tuple | np.ndarray]:
        """Return the grid to paint on and the index of the cells to paint.

        A rectangle or a teleport is repainted on `initial_grid` at every pointer move.
        """
        if not self._tool.uses_shape:
            return initial_grid, self._first_cell
        if self._shape == "Rectangle":
            return initial_grid, get_rectangle_indices(self._first_cell, cell)
        return self._grid, compute_flood_fill_mask(
            initial_grid, cell
        ) if self._shape == "Fill" else get_line_indices(self._last_cell, cell)

    def _commit_grid(self, painted: Grid, gesture: object = None) -> None:
        if not painted.has_same_cells(self._grid):
            self.session.edit(painted, "paint", gesture)

    def _set_grid_setting(self, key: str, value: Any) -> None:
        self.session.edit(replace_grid_setting(self._grid, key, value), f"change the {key.replace('_', ' ')}")

    def _generate_grid(self, grid_type: str) -> None:
        from rlgui.worlds.parametric import grid_generators

        generate = grid_generators.generate_maze if grid_type == "maze" else grid_generators.generate_lake
        try:
            generated = generate(*self._grid.shape, random.getrandbits(32))
        except InputError as error:
            self.session.error_occurred.emit(str(error))
        else:
            self.session.edit(replace(generated, name=self._grid.name), f"generate a {grid_type}")
