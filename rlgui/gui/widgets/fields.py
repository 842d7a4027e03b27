"""An input widget for each type of setting. They only collect values; the settings class validates them."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import QLocale, QSignalBlocker, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QLineEdit, QWidget

ChangeCallback = Callable[[Any], object]
_GROUPED_INTEGER = re.compile(r"-?\d{1,3}(,\d{3})+")


class Field(NamedTuple):
    widget: QWidget
    set_value: Callable[[Any], object]
    """Displays a value without calling the change callback."""


class _ComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the form must not change the field under the pointer


class _SpinBox(QDoubleSpinBox):
    def textFromValue(self, value: float) -> str:
        return f"{value:.10g}"

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def create_choice_field(
    values: Sequence[Any], on_change: ChangeCallback, titles: Sequence[str] = ()
) -> Field:
    box = _ComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.addItems(list(titles or map(str, values)))
    displayed_index = -1

    def set_value(value: Any) -> None:
        nonlocal displayed_index
        displayed_index = values.index(value) if value in values else -1
        box.setCurrentIndex(displayed_index)

    def on_activated(index: int) -> None:
        if index != displayed_index:
            box.setCurrentIndex(displayed_index)  # until the change is accepted: the user may cancel
            on_change(values[index])

    box.activated.connect(on_activated)
    return Field(box, set_value)


def create_number_field(low: float, high: float, step: float, on_change: ChangeCallback) -> Field:
    """Create a spin box, which reports integers if `step` is an `int`."""
    is_integer = isinstance(step, int)
    box = _SpinBox(decimals=0 if is_integer else 10, minimum=low, maximum=high, singleStep=step)
    locale = QLocale.c()
    locale.setNumberOptions(QLocale.NumberOption.RejectGroupSeparator)
    box.setLocale(locale)
    box.setKeyboardTracking(False)
    box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    box.valueChanged.connect(lambda value: on_change(int(value) if is_integer else value))

    def set_value(value: float) -> None:
        if value != box.value():
            with QSignalBlocker(box):
                box.setValue(value)

    return Field(box, set_value)


def create_boolean_field(on_change: ChangeCallback) -> Field:
    box = QCheckBox()
    box.clicked.connect(lambda: on_change(box.isChecked()))  # Qt would pass a `partial` no argument
    return Field(box, box.setChecked)


def create_text_field(on_change: ChangeCallback, *, count: bool = False) -> Field:
    """Create a field for any number, schedule or list. With `count`, it has thousands separators."""
    line = QLineEdit()

    def on_editing_finished() -> None:
        if line.isModified():
            line.setModified(False)
            text = line.text().strip()
            on_change(
                _parse_value(text.replace(",", "") if count and _GROUPED_INTEGER.fullmatch(text) else text)
            )

    def set_value(value: Any) -> None:
        if not line.isModified():
            line.setText(f"{value:,}" if count else _format_value(value))
            line.setCursorPosition(0)

    line.editingFinished.connect(on_editing_finished)
    return Field(line, set_value)


def create_setting_field(info: FieldInfo, on_change: ChangeCallback) -> Field:
    if info.annotation is bool:
        return create_boolean_field(on_change)
    if get_origin(info.annotation) is Literal:
        return create_choice_field(get_args(info.annotation), on_change)
    return create_text_field(on_change, count=info.annotation is int)


def _format_value(value: Any) -> str:
    if isinstance(value, str):
        return re.sub(r"(?<= over )\d+$", lambda steps: f"{int(steps[0]):,}", value)
    return json.dumps(value)


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text.strip()
