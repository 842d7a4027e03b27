"""Widget factories and formatters. Labels are plain text, and every control has a tooltip."""

import html
from collections.abc import Callable, Container

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QFont, QKeySequence
from PySide6.QtWidgets import QBoxLayout, QDialog, QFrame, QLabel, QLayout, QToolButton, QWidget

STYLE_MARGINS = (-1, -1, -1, -1)
"""The style's default margins, for `fill_layout`."""
STRETCH = None
"""An expanding spacer among the items of `fill_layout`."""


class Card(QFrame):
    """The background of a panel's contents."""


class Dialog(QDialog):
    """A dialog that is deleted when it closes."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)


def fill_layout[LayoutT: QBoxLayout](
    layout: LayoutT,
    *items: QWidget | QLayout | int | None,
    stretched: Container[object] = (),
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
    spacing: int = -1,
) -> LayoutT:
    """Add `items` to `layout` and return it.

    Args:
        layout: The layout to fill.
        items: Widgets, nested layouts, `STRETCH`, and integers for gaps of that many pixels.
        stretched: The items that share the spare space equally.
        margins: Left, top, right and bottom margins in pixels.
        spacing: Pixels between items; -1 is the style's default.
    """
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, int):
            layout.addSpacing(item)
        elif isinstance(item, QLayout):
            layout.addLayout(item, int(item in stretched))
        else:
            layout.addWidget(item, int(item in stretched))
    return layout


def create_label(text: str = "", style: str = "", *, wrap: bool = False, can_shrink: bool = False) -> QLabel:
    """Create a plain-text label. `style` is an object name in style.qss.

    With `can_shrink`, a long text is clipped and does not widen the window.
    """
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    label.setObjectName(style)
    label.setMinimumWidth(int(can_shrink))
    return label


def set_text_or_hide(label: QLabel, text: str) -> None:
    label.setText(text)
    label.setVisible(bool(text))


def format_tooltip(text: str) -> str:
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def set_accessible_text[WidgetT: QWidget](widget: WidgetT, name: str, description: str) -> WidgetT:
    widget.setAccessibleName(name)
    widget.setAccessibleDescription(description)
    widget.setToolTip(format_tooltip(description))
    return widget


def create_text_button(text: str, name: str, description: str) -> QToolButton:
    button = set_accessible_text(QToolButton(), name, description)
    button.setText(text)
    return button


def create_action(
    parent: QWidget,
    text: str,
    description: str,
    on_triggered: Callable[[], object],
    shortcut: str | QKeySequence.StandardKey = "",
    *,
    checkable: bool = False,
) -> QAction:
    action = QAction(text, parent, checkable=checkable)
    action.setShortcut(QKeySequence(shortcut))
    keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    action.setToolTip(format_tooltip(f"{description} ({keys})" if keys else description))
    action.triggered.connect(lambda: on_triggered())
    return action


def resize_font(base: QFont, pixels: float, *, bold: bool = False) -> QFont:
    font = QFont(base)
    font.setPixelSize(max(1, round(pixels)))
    font.setBold(bold)
    return font


def format_number(value: float) -> str:
    """Format `value` to fit a grid cell, with a Unicode minus sign."""
    magnitude = abs(value)
    if value != value:
        return "–"
    if magnitude == float("inf"):
        return "∞" if value > 0 else "−∞"
    text = f"{value:z.2f}" if magnitude < 100 else f"{value:.0f}" if magnitude < 1e5 else f"{value:.1e}"
    return text.replace("-", "−")


def format_count(count: float) -> str:
    """Format `count` to fit a grid cell, with the suffix k or M."""
    unit, suffix = (1e6, "M") if count >= 999_500 else (1e3, "k") if count >= 1e4 else (1, "")
    return f"{count / unit:.3g}{suffix}" if suffix and count < 999.5e6 else f"{count / unit:.0f}{suffix}"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
