"""The grid editor's forms: the options of the selected tool, and the grid's dynamics."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QFrame, QHBoxLayout, QWidget

from rlgui.gui.editors.grid_tools import TOOLS, Options, Tool
from rlgui.gui.widgets.common import create_label, fill_layout, set_accessible_text
from rlgui.gui.widgets.fields import Field, create_boolean_field, create_choice_field, create_number_field
from rlgui.worlds.grid import MAX_SIDE, MAX_WIND, MOVES, Grid

_create_reward_field = partial(create_number_field, -1e9, 1e9)
_create_probability_field = partial(create_number_field, 0, 1, 0.05)
_create_nonnegative_field = partial(create_number_field, 0, 1e9, 0.5)
_create_size_field = partial(create_number_field, 1, MAX_SIDE, 1)
_TERMINAL_REWARD_TITLES = {"entry": "on entry", "exit": "by an exit action"}

FieldSpec = tuple[str, str, Callable[..., Field]]
"""A field's label, tooltip and factory."""
_TOOL_FIELDS: dict[str, FieldSpec] = {
    "reward": ("Reward", "Reward of the painted cells", partial(_create_reward_field, 0.5)),
    "reward_std": (
        "±",
        "Standard deviation of the reward; 0 makes it deterministic",
        _create_nonnegative_field,
    ),
    "direction": (
        "Direction",
        "Direction in which the wind moves the agent",
        partial(create_choice_field, tuple(MOVES)),
    ),
    "strength": (
        "Strength",
        "Number of cells by which the wind moves the agent",
        partial(create_number_field, 0, MAX_WIND, 1),
    ),
    "slip": ("Slip", "Probability that a move from this cell goes sideways", _create_probability_field),
    "action": (
        "Action",
        "The policy's action in the painted cells",
        partial(create_choice_field, (*MOVES, "uniform", "mixed")),
    ),
} | {
    move: (symbol, f"Relative probability of {move} in the mixed policy", _create_nonnegative_field)
    for move, symbol in zip(MOVES, "↑→↓←", strict=True)
}
_GRID_FIELDS: dict[str, FieldSpec] = {
    "rows": ("Rows", "The grid's height", _create_size_field),
    "columns": ("Columns", "The grid's width", _create_size_field),
    "slip": (
        "Slip",
        "Probability that a move goes sideways, split equally between the two sides",
        _create_probability_field,
    ),
    "step_reward": ("Step reward", "Reward of every move", partial(_create_reward_field, 0.01)),
    "bumps": ("Use bump reward", "Give a blocked move a separate reward", create_boolean_field),
    "bump_reward": (
        "Bump reward",
        "Replaces the step reward when a wall or the edge blocks a move",
        partial(_create_reward_field, 0.5),
    ),
    "cell_reward": (
        "Cell reward",
        "Whether a cell's reward replaces the step reward or adds to it",
        partial(create_choice_field, ("replaces", "adds"), titles=("replaces the step reward", "adds to it")),
    ),
    "terminal_reward": (
        "Terminal reward",
        "Received on entering a terminal cell, or one step later through an exit action",
        partial(
            create_choice_field,
            tuple(_TERMINAL_REWARD_TITLES),
            titles=tuple(_TERMINAL_REWARD_TITLES.values()),
        ),
    ),
}


def _create_fields(specs: dict[str, FieldSpec], on_change: Callable[[str, Any], object]) -> dict[str, Field]:
    fields = {key: create_field(partial(on_change, key)) for key, (_, _, create_field) in specs.items()}
    for key, field in fields.items():
        set_accessible_text(field.widget, key.replace("_", " ").capitalize(), specs[key][1])
    return fields


class ToolOptions(QWidget):
    """Shows the fields of the selected tool and keeps each tool's values."""

    def __init__(self) -> None:
        super().__init__()
        self._tool, self._values = TOOLS[0], {tool: dict(tool.options) for tool in TOOLS}
        self.fields = _create_fields(_TOOL_FIELDS, self._set_value)
        self._labels = {key: create_label(row[0], "muted") for key, row in _TOOL_FIELDS.items()}
        self._hint = create_label(style="muted", can_shrink=True)
        widgets: list[QWidget] = []
        for key, field in self.fields.items():
            field.widget.setFixedWidth(48 if key in MOVES else 80 if key == "action" else 70)
            widgets += self._labels[key], field.widget
        fill_layout(
            QHBoxLayout(self),
            *widgets,
            4,
            self._hint,
            stretched=[self._hint],
            margins=(6, 0, 0, 0),
            spacing=4,
        )

    @property
    def values(self) -> Options:
        return self._values[self._tool]

    def set_tool(self, tool: Tool) -> None:
        self._tool = tool
        is_mixed = self.values.get("action") == "mixed"
        self._hint.setText("" if is_mixed else tool.tooltip)
        for key, field in self.fields.items():
            if is_used := key in self.values and (is_mixed or key not in MOVES):
                field.set_value(self.values[key])
            field.widget.setVisible(is_used)
            self._labels[key].setVisible(is_used)

    def _set_value(self, key: str, value: Any) -> None:
        self._values[self._tool][key] = value
        self.set_tool(self._tool)


class GridSettingsForm(QFrame):
    """Popup form for the grid's size, slip probability and rewards."""

    def __init__(self, parent: QWidget, on_change: Callable[[str, Any], object]) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.setObjectName("popup")
        self.setAttribute(Qt.WidgetAttribute.WA_NoMouseReplay)
        self.fields = _create_fields(_GRID_FIELDS, on_change)
        form = QFormLayout(self)
        for key, field in self.fields.items():
            field.widget.setMinimumWidth(190)
            form.addRow(create_label(_GRID_FIELDS[key][0]), field.widget)

    def display(self, grid: Grid) -> None:
        has_bump_reward = grid.bump_reward is not None
        derived = {"rows": grid.shape[0], "columns": grid.shape[1], "bumps": has_bump_reward}
        values = derived if has_bump_reward else derived | {"bump_reward": grid.step_reward}
        for key, field in self.fields.items():
            field.set_value(values[key] if key in values else getattr(grid, key))
        self.fields["bump_reward"].widget.setEnabled(has_bump_reward)

    def show_below(self, button: QWidget) -> None:
        self.adjustSize()
        self.move(button.mapToGlobal(button.rect().bottomRight()) - self.rect().topRight())
        self.show()
        self.fields["rows"].widget.setFocus()


def replace_grid_setting(grid: Grid, key: str, value: Any) -> Grid:
    if key in ("rows", "columns"):
        return grid.resize(value, grid.shape[1]) if key == "rows" else grid.resize(grid.shape[0], value)
    if key == "bumps":
        return replace(grid, bump_reward=-1.0 if value else None)
    return replace(grid, **{key: value})


def summarize_grid_settings(grid: Grid) -> str:
    parts = [
        "{}×{}".format(*grid.shape),
        f"slip {grid.slip:.3g}",
        f"step {grid.step_reward:g}",
        *([] if grid.bump_reward is None else [f"bump {grid.bump_reward:g}"]),
        f"cell reward {grid.cell_reward}",
        f"terminal reward {_TERMINAL_REWARD_TITLES[grid.terminal_reward]}",
    ]
    return "  ·  ".join(parts).replace("-", "−")
