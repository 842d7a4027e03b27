"""The form that edits an `ExperimentConfig`. Validation is left to the config."""

from collections.abc import Mapping
from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QScrollArea,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from rlgui.algorithms.registry import AlgorithmSpec
from rlgui.experiments.config import MAX_RUNS, ExperimentConfig, join_values, parse_sweeps
from rlgui.gui.widgets.common import (
    STRETCH,
    STYLE_MARGINS,
    Card,
    create_label,
    create_text_button,
    fill_layout,
    format_tooltip,
    set_accessible_text,
)
from rlgui.gui.widgets.fields import create_number_field

_NAME = Qt.ItemDataRole.UserRole
_MAX_VISIBLE_ROWS = 8


class ExperimentConfigForm(QScrollArea):
    edited = Signal()
    algorithms_changed = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._base_config = ExperimentConfig([], 1, 1)
        self._descriptions: Mapping[str, str] = {}
        self.values: dict[str, QLineEdit] = {}
        self.algorithms = set_accessible_text(QListWidget(), "Algorithms", "Select the algorithms to compare")
        self.algorithms.setFrameShape(QListWidget.Shape.NoFrame)
        self.algorithms.setStyleSheet(
            "::item { padding: 2px 0; }::indicator:unchecked { border: 1px solid palette(placeholder-text); }"
        )
        self.algorithms.itemChanged.connect(self.algorithms_changed)
        self.algorithms.itemChanged.connect(self.edited)
        self.seeds = set_accessible_text(
            QSpinBox(minimum=1, maximum=MAX_RUNS), "Seeds", "The number of runs of each variant"
        )
        self.first_seed = set_accessible_text(
            QSpinBox(maximum=2**30), "First seed", "The random seed of the first run"
        )
        self.steps = create_number_field(1, 1e12, 1_000, lambda _: self.edited.emit())
        self.preset = set_accessible_text(
            QComboBox(), "Preset", "The settings that each algorithm starts from"
        )
        self.setting_selector = set_accessible_text(
            QComboBox(), "Add a setting", "Fix a setting, or sweep several values of it"
        )
        self.setting_selector.setPlaceholderText("Add a setting…")
        self.setting_selector.activated.connect(self._add_selected_setting)
        for signal in self.seeds.valueChanged, self.first_seed.valueChanged, self.preset.activated:
            signal.connect(self.edited)
        self._build_layout()

    @property
    def selected_algorithms(self) -> list[str]:
        """In the order of the displayed config, so that a lesson's variants keep their colors."""
        items = map(self.algorithms.item, range(self.algorithms.count()))
        checked_names = [item.data(_NAME) for item in items if item.checkState() == Qt.CheckState.Checked]
        return list(
            dict.fromkeys(
                [*(name for name in self._base_config.algorithms if name in checked_names), *checked_names]
            )
        )

    @property
    def config(self) -> ExperimentConfig:
        sweeps = parse_sweeps({key: line.text() for key, line in self.values.items() if line.text().strip()})
        return replace(
            self._base_config,
            algorithms=self.selected_algorithms,
            seeds=self.seeds.value(),
            steps=int(self.steps.widget.property("value")),
            sweeps=sweeps,
            first_seed=self.first_seed.value(),
            preset=self.preset.currentText(),
        )

    def set_config(self, config: ExperimentConfig, specs: list[AlgorithmSpec]) -> None:
        self._base_config = config
        with QSignalBlocker(self):
            self.algorithms.clear()
            for spec in sorted(specs, key=lambda spec: spec.name not in config.algorithms):
                item = QListWidgetItem(spec.title, self.algorithms)
                item.setData(_NAME, spec.name)
                item.setToolTip(format_tooltip(spec.summary))
                item.setCheckState(Qt.CheckState(2 * (spec.name in config.algorithms)))
            self.algorithms.setFixedHeight(
                self.algorithms.sizeHintForRow(0) * min(len(specs), _MAX_VISIBLE_ROWS) + 8
            )
            self.seeds.setValue(config.seeds)
            self.first_seed.setValue(config.first_seed)
            self.steps.set_value(config.steps)
            self.preset.clear()
            self.preset.addItem(config.preset)
            for key in list(self.values):
                self._remove_setting(key)
            for key, values in sorted(config.sweeps.items(), key=lambda pair: len(pair[1]) == 1):
                self._add_setting(key, join_values(values))
        self.algorithms_changed.emit()
        self.edited.emit()

    def set_available_settings(self, descriptions: Mapping[str, str], presets: list[str]) -> None:
        """Offer the settings and presets of the selected algorithms."""
        self._descriptions, preset = descriptions, self.preset.currentText()
        self.preset.clear()
        self.preset.addItems(presets)
        self.preset.setCurrentText(preset)
        self.setting_selector.clear()
        for index, (key, description) in enumerate(descriptions.items()):
            self.setting_selector.addItem(key)
            self.setting_selector.setItemData(index, format_tooltip(description), Qt.ItemDataRole.ToolTipRole)
        for key, line in self.values.items():
            self._update_tooltip(key, line)
        self.edited.emit()

    def _build_layout(self) -> None:
        page, general_form, self._sweeps = Card(), QFormLayout(), QFormLayout()
        general_form.addRow("Seeds", self.seeds)
        general_form.addRow(
            "Steps", set_accessible_text(self.steps.widget, "Steps", "The number of steps in each run")
        )
        general_form.addRow("First seed", self.first_seed)
        general_form.addRow("Preset", self.preset)
        fill_layout(
            QVBoxLayout(page),
            create_label("Algorithms", "muted"),
            self.algorithms,
            general_form,
            create_label("Settings (sweep several values: 0.1, 0.5)", "muted", wrap=True),
            self.setting_selector,
            self._sweeps,
            STRETCH,
            margins=STYLE_MARGINS,
        )
        self.setWidget(page)

    def _add_selected_setting(self, index: int) -> None:
        if (key := self.setting_selector.itemText(index)) not in self.values:
            self._add_setting(key, "")
        self.setting_selector.setCurrentIndex(-1)
        self.values[key].setFocus()

    def _add_setting(self, key: str, text: str) -> None:
        line = self.values[key] = QLineEdit(text, placeholderText="one, or several")
        line.setCursorPosition(0)
        line.textEdited.connect(self.edited)
        self._update_tooltip(key, line)
        remove_button = create_text_button("×", f"Remove {key}", "Leave this setting to the preset")
        remove_button.clicked.connect(lambda: self._remove_setting(key))
        container = QWidget()
        fill_layout(QHBoxLayout(container), line, remove_button, spacing=0)
        self._sweeps.addRow(create_label(key), container)

    def _update_tooltip(self, key: str, line: QLineEdit) -> None:
        set_accessible_text(
            line, f"Values of {key}", self._descriptions.get(key, "No selected algorithm has this setting")
        )

    def _remove_setting(self, key: str) -> None:
        container = self.values.pop(key).parentWidget()
        assert container
        for widget in self._sweeps.labelForField(container), container:
            widget.hide()
            widget.deleteLater()  # its own button may be in the middle of a click
        self._sweeps.takeRow(container)
        self.edited.emit()
