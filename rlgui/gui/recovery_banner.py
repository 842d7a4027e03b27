"""The banner that offers the autosaves of an earlier window."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QComboBox, QFrame, QHBoxLayout, QToolButton, QVBoxLayout, QWidget

from rlgui.gui.autosave_controller import AutosaveController
from rlgui.gui.session_model import Callback
from rlgui.gui.widgets.common import create_label, create_text_button, fill_layout, set_accessible_text
from rlgui.gui.widgets.prompts import Button, create_message_box
from rlgui.runs.loading import is_run_source
from rlgui.runs.persistence.autosave import OrphanedAutosave, list_orphaned_autosaves


class RecoveryPrompt(QFrame):
    """Offers the autosaves of either runs or worlds, the newest first."""

    def __init__(
        self, controller: AutosaveController, category: str, autosaves: list[OrphanedAutosave]
    ) -> None:
        super().__init__()
        self.setObjectName("notice")
        self._controller, self._category, self._autosaves = controller, category, autosaves
        self.label = create_label(wrap=True)
        self.selector = set_accessible_text(
            QComboBox(), f"Unsaved {category}s", "The autosave to recover or discard"
        )
        self.selector.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.selector.addItems([_describe_autosave(autosave) for autosave in autosaves])
        self.buttons: dict[str, QToolButton] = {}
        for text, description, on_clicked in (
            ("Recover", f"Open this {category}", lambda: self._process_selected(controller.recover_autosave)),
            ("Discard", "Delete it permanently", lambda: self._process_selected(controller.discard_autosave)),
            ("Discard all…", "Delete all of them permanently", self._confirm_discard_all),
            ("Later", "Offer it again at the next start", self.hide),
        ):
            button = self.buttons[text] = create_text_button(text, f"{text}: {category}", description)
            button.setObjectName("recovery")
            button.clicked.connect(on_clicked)
        row = fill_layout(QHBoxLayout(), self.label, *self.buttons.values(), stretched=[self.label])
        fill_layout(QVBoxLayout(self), row, self.selector, margins=(10, 2, 4, 2), spacing=2)
        self._update_label()

    def _process_selected(self, process: Callable[[Path, Callback], None]) -> None:
        autosave = self._autosaves[self.selector.currentIndex()]
        process(autosave.path, partial(self._remove_autosave, autosave))

    def _confirm_discard_all(self) -> None:
        megabytes = sum(autosave.size for autosave in self._autosaves) / 1e6
        count = len(self._autosaves)
        question = f"Delete all {count:,} unsaved {self._category}s ({megabytes:,.1f} MB) permanently?"
        callbacks = {Button.Cancel: None, Button.Discard: self._discard_all}
        create_message_box(self.window(), "Unsaved work", question, callbacks).open()

    def _discard_all(self) -> None:
        for autosave in self._autosaves:
            self._controller.discard_autosave(autosave.path, partial(self._remove_autosave, autosave))

    def _remove_autosave(self, autosave: OrphanedAutosave) -> None:
        if autosave in self._autosaves:  # a double click asks twice
            self.selector.removeItem(self._autosaves.index(autosave))
            self._autosaves.remove(autosave)
        if self._autosaves:
            self._update_label()
        else:
            self.hide()

    def _update_label(self) -> None:
        has_several = len(self._autosaves) > 1
        self.selector.setVisible(has_several)
        self.buttons["Discard all…"].setVisible(has_several)
        self.label.setText(
            f"{len(self._autosaves):,} unsaved {self._category}s"
            if has_several
            else f"An unsaved {self._category} was autosaved: {_describe_autosave(self._autosaves[0])}"
        )


def _describe_autosave(autosave: OrphanedAutosave) -> str:
    return f"{autosave.path.stem}, {time.strftime('%d %b, %H:%M', time.localtime(autosave.saved_at))}"


class RecoveryBanner(QWidget):
    def __init__(self, controller: AutosaveController, data_directory: Path) -> None:
        super().__init__()
        categories: dict[str, list[OrphanedAutosave]] = {}
        for autosave in list_orphaned_autosaves(data_directory):
            categories.setdefault("run" if is_run_source(autosave.path) else "world", []).append(autosave)
        self.prompts = {
            category: RecoveryPrompt(controller, category, autosaves)
            for category, autosaves in categories.items()
        }
        fill_layout(QVBoxLayout(self), *self.prompts.values(), spacing=2)
