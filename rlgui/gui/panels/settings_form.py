"""The settings form, generated from the algorithm's settings class."""

from collections.abc import Iterable
from functools import partial
from inspect import get_annotations

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QCheckBox, QFormLayout, QLineEdit, QScrollArea, QVBoxLayout

from rlgui.algorithms.registry import IMPORTED
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import Card, create_label, fill_layout, set_accessible_text
from rlgui.gui.widgets.fields import (
    Field,
    create_choice_field,
    create_number_field,
    create_setting_field,
    create_text_field,
)
from rlgui.runs.run import DEVICES
from rlgui.session.state import ResolvedRunConfig, SessionState

_FIELD_WIDTH = 150
_TEXT_MARGINS, _FORM_MARGINS = 20, 32  # the second includes the scroll bar
_ON_RESET = " During a run, a change applies on reset."


class SettingsForm(Card):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self.fields: dict[str, Field] = {}
        self._resolved_config: ResolvedRunConfig | None = None
        self._layout_key: tuple = ()
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.pending_label = create_label(style="notice", wrap=True)
        fill_layout(QVBoxLayout(self), self._scroll, self.pending_label, margins=(4, 4, 2, 4))
        self.pending_label.hide()
        session.changed.connect(self._refresh)

    def _refresh(self) -> None:
        session_state = self._session.state
        if (resolved := session_state.resolved_config) is self._resolved_config:
            return
        self._resolved_config = resolved
        self._scroll.setEnabled(resolved is not None and resolved.spec is not IMPORTED)
        self.pending_label.setVisible(bool(resolved and resolved.pending_settings))
        if resolved is None:
            return
        if (layout_key := (resolved.spec, resolved.presets, session_state.algorithms)) != self._layout_key:
            self._layout_key = layout_key
            self._build_form(session_state, resolved)
        values = vars(resolved.config) | {"discount": resolved.discount} | resolved.settings.to_dict()
        unused = resolved.settings.list_unused_keys(session_state.world) if session_state.world else set()
        for key, field in self.fields.items():
            self._form.setRowVisible(field.widget, key not in unused)
            field.set_value(values[key])
        self._resize_text_fields()
        self.pending_label.setText(
            f"Reset to apply: {', '.join(resolved.pending_settings).replace('_', ' ')}"
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._resize_text_fields()

    def _resize_text_fields(self) -> None:
        """Give a long value its own row. Clipped, "over 150,000" would read as "over 1"."""
        for field in self.fields.values():
            if isinstance(line := field.widget, QLineEdit):
                required_width = line.fontMetrics().horizontalAdvance(line.text()) + _TEXT_MARGINS
                line.setMinimumWidth(max(_FIELD_WIDTH, min(required_width, self.width() - _FORM_MARGINS)))

    def _build_form(self, session_state: SessionState, resolved: ResolvedRunConfig) -> None:
        page = Card()
        form = self._form = QFormLayout(page)
        form.setContentsMargins(6, 4, 6, 4)
        form.setVerticalSpacing(5)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)  # or one long name narrows every field
        self.fields = {}

        def bind_option(key: str) -> partial:
            return partial(self._session.set_option, key)

        def add_row(key: str, field: Field, tooltip: str, title: str | None = None) -> None:
            name = title or key.replace("_", " ").capitalize()
            field.widget.setMinimumWidth(0 if isinstance(field.widget, QCheckBox) else _FIELD_WIDTH)
            form.addRow(
                set_accessible_text(create_label(name), name, tooltip),
                set_accessible_text(field.widget, name, tooltip),
            )
            self.fields[key] = field

        specs = session_state.algorithms if resolved.spec in session_state.algorithms else (resolved.spec,)
        names, titles = [e.name for e in specs], [e.title for e in specs]
        add_row(
            "algorithm", create_choice_field(names, bind_option("algorithm"), titles), resolved.spec.summary
        )
        add_row(
            "preset",
            create_choice_field(resolved.presets, bind_option("preset")),
            "Sets the values of the settings below.",
        )
        settings_class = type(resolved.settings)

        def add_settings(keys: Iterable[str]) -> None:
            for key in keys:
                info = settings_class.model_fields[key]
                is_hidden = isinstance(info.json_schema_extra, dict) and info.json_schema_extra.get("hidden")
                if not is_hidden and key not in self.fields:
                    timing = "" if key in settings_class.live else _ON_RESET
                    add_row(
                        key,
                        create_setting_field(info, bind_option(key)),
                        f"{info.description or ''}{timing} Key: {key}.",
                        info.title,
                    )

        add_settings(settings_class.list_primary_keys())
        add_row(
            "discount",
            create_number_field(0, 1, 0.01, bind_option("discount")),
            "The factor by which a reward one step later is multiplied. Stable-Baselines3: gamma.",
            "Discount γ",
        )
        add_settings(["budget"])
        add_row(
            "seed",
            create_text_field(bind_option("seed")),
            "The random seed. Equal seeds give equal runs." + _ON_RESET,
        )
        for ancestor in settings_class.__mro__:  # an algorithm's own settings before those that it shares
            add_settings(key for key in get_annotations(ancestor) if key in settings_class.model_fields)
        add_row(
            "device",
            create_choice_field(DEVICES, bind_option("device")),
            "Only neural networks use a GPU." + _ON_RESET,
        )
        self._scroll.setWidget(page)
