"""Opening, saving and exporting files, and asking before unsaved work is discarded."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QSettings, Qt
from PySide6.QtWidgets import QMenu, QMessageBox, QWidget

from rlgui.gui.dialogs.import_dialog import ImportDialog
from rlgui.gui.session_model import Callback, SessionModel
from rlgui.gui.widgets.common import create_action, format_duration
from rlgui.gui.widgets.prompts import Button, PathCallback, ask_open_path, ask_save_path, create_message_box
from rlgui.runs.exporting import export_policy, export_transitions, export_values
from rlgui.runs.loading import RUN_SUFFIX
from rlgui.session.run_persistence import RunPersistence
from rlgui.session.state import get_policy_weights
from rlgui.worlds.formats.toml_format import SUFFIX
from rlgui.worlds.registry import WORLD_SUFFIXES

SAVE_PROMPT_THRESHOLD_SECONDS = 10.0
_RUN_PATTERNS = f"*{RUN_SUFFIX} *.zip *.cleanrl_model"
_MAX_RECENT_FILES = 8


class FileActions(QObject):
    def __init__(self, window: QWidget, model: SessionModel, store: QSettings) -> None:
        super().__init__(window)
        self._window, self._model, self._store = window, model, store
        self.recent_menu = QMenu("Open &recent", window)
        self.recent_menu.aboutToShow.connect(self._populate_recent_menu)
        model.confirm_discard = self.confirm_discard
        model.file_used.connect(self._add_recent_path)
        model.world_required.connect(self._show_import_dialog)

    @property
    def recent_paths(self) -> list[Path]:
        names = self._store.value("recent", [], list)
        return [Path(name) for name in names] if isinstance(names, list) else []

    @property
    def directory(self) -> Path:
        """The directory in which file dialogs start."""
        return self.recent_paths[0].parent if self.recent_paths else Path.cwd()

    @property
    def can_save_world(self) -> bool:
        world = self._model.world
        return world is not None and (world.is_editable or world.is_bandit)

    @property
    def run_name(self) -> str:
        world, config = self._model.state.world, self._model.state.resolved_config
        return f"{world.name}-{config.spec.name}" if world and config else "run"

    def open_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in WORLD_SUFFIXES)
        name_filter = f"Worlds, runs and agents ({patterns} {_RUN_PATTERNS})"
        ask_open_path(self._window, "Open", self.directory, name_filter, self._model.open)

    def load_plugin(self) -> None:
        def load(path: Path) -> None:
            def on_loaded(_: None) -> None:
                self._model.plugin_loaded.emit()
                self._model.status_message.emit(
                    f"Loaded {path.name}: its worlds and algorithms are in the library"
                )

            self._model.submit_command(lambda session: session.config.load_plugin(path), on_loaded)

        title = "Load a plug-in (this runs its code)"
        ask_open_path(self._window, title, self.directory, "Python files (*.py)", load)

    def ask_run_path(self, title: str, on_selected: PathCallback) -> None:
        ask_open_path(self._window, title, self.directory, f"Runs and agents ({_RUN_PATTERNS})", on_selected)

    def ask_output_path(self, content_name: str, stem: str, suffix: str, on_selected: PathCallback) -> None:
        ask_save_path(self._window, f"Save {content_name}", self.directory, stem, suffix, on_selected)

    def save_file(self) -> None:
        """Save the world if it is one that the user edits, and otherwise the run."""
        (self.save_world if self.can_save_world else self.save_run)()

    def save_world(self, on_success: Callback = lambda: None, *, ask_path: bool = False) -> None:
        model = self._model
        world, source, generation = model.world, model.path, model.state.generation
        if world is None:
            return

        def on_saved(path: Path) -> None:
            if model.state.generation == generation:  # or the next Save would put another world in this file
                (model.undo_stack.setClean if model.world is world else model.undo_stack.resetClean)()
                model.set_path(path)
            on_success()

        write = partial(
            self._write_file,
            lambda persistence, path, overwrite: persistence.save_world(world, source, path, overwrite),
            on_saved,
            partial(self.save_world, on_success, ask_path=True),
        )
        if not ask_path and source and source.suffix.lower() == SUFFIX:
            write(source)
        else:
            self.ask_output_path("world", world.name, SUFFIX, write)

    def save_run(self, on_success: Callback = lambda: None) -> None:
        def on_saved(path: Path) -> None:
            self._model.status_message.emit(f"Saved the run in {path}")
            on_success()

        if self._model.state.resolved_config:
            write = partial(
                self._write_file, RunPersistence.save_run, on_saved, partial(self.save_run, on_success)
            )
            self.ask_output_path("run", self.run_name, RUN_SUFFIX, write)

    def export_transitions(self) -> None:
        if world := self._model.world:
            resolved = self._model.state.resolved_config
            discount = resolved.config.discount if resolved else None
            self._export_csv(
                "transitions", lambda path: export_transitions(world.mdp, path, discount=discount)
            )

    def export_values(self) -> None:
        snapshot = self._model.state.snapshot
        if snapshot and (mdp := snapshot.mdp) and (values := snapshot.values) is not None:
            self._export_csv("values", lambda path: export_values(mdp, values, path))

    def export_policy(self) -> None:
        snapshot = self._model.state.snapshot
        if snapshot and (mdp := snapshot.mdp) and (weights := get_policy_weights(snapshot)) is not None:
            self._export_csv("policy", lambda path: export_policy(mdp, weights, path))

    def confirm_discard(self, on_confirmed: Callback, includes_world: bool) -> None:
        """Call `on_confirmed` once the run, and with `includes_world` the world, is saved or discarded."""
        if includes_world and not self._model.undo_stack.isClean():
            question = "The world has unsaved changes. Save them first?"
            self._ask_to_save(question, self.save_world, lambda: self.confirm_discard(on_confirmed, False))
        elif (seconds := self._model.state.unsaved_seconds) > SAVE_PROMPT_THRESHOLD_SECONDS:
            question = f"This run has {format_duration(seconds)} of unsaved training. Save it first?"
            self._ask_to_save(question, self.save_run, on_confirmed)
        else:
            on_confirmed()

    def _ask_to_save(self, question: str, save: Callable[[Callback], None], on_confirmed: Callback) -> None:
        callbacks: dict[Button, Callback] = {
            Button.Save: lambda: save(on_confirmed),
            Button.Discard: on_confirmed,
            Button.Cancel: self._model.changed.emit,  # restores the control that asked
        }
        create_message_box(
            self._window, "Unsaved work", question, callbacks, QMessageBox.Icon.Question
        ).open()

    def _write_file(
        self,
        save: Callable[[RunPersistence, Path, bool], str],
        on_saved: PathCallback,
        save_as: Callback,
        path: Path,
        overwrite: bool = False,
    ) -> None:
        """Run `save` on the worker thread, and ask the user about any conflict that it returns."""
        generation = self._model.state.generation

        def on_result(conflict: str) -> None:
            if not conflict:
                self._add_recent_path(path)
                on_saved(path)
                return
            callbacks = {Button.Cancel: self._model.changed.emit}
            box = create_message_box(self._window, "Overwrite the file?", conflict, callbacks)
            save_as_button = box.addButton("Save &as…", QMessageBox.ButtonRole.AcceptRole)
            save_as_button.setEnabled(self._model.state.generation == generation)
            save_as_button.clicked.connect(lambda: save_as())
            overwrite_button = box.addButton("&Overwrite", QMessageBox.ButtonRole.DestructiveRole)
            overwrite_button.clicked.connect(lambda: self._write_file(save, on_saved, save_as, path, True))
            box.setDefaultButton(save_as_button)
            box.open()

        self._model.submit_command(lambda session: save(session.persistence, path, overwrite), on_result)

    def _export_csv(self, content_name: str, write: PathCallback) -> None:
        model = self._model
        assert model.world
        stem = f"{model.path.stem if model.path else model.world.name}-{content_name}"
        self.ask_output_path(
            content_name, stem, ".csv", lambda path: model.submit_command(lambda _: write(path))
        )

    def _show_import_dialog(self, path: Path) -> None:
        dialog = ImportDialog(self._window, path, self._model.world.name if self._model.world else "")

        def open_agent() -> None:
            normalization = dialog.normalization.text().strip() or None
            self._model.open(path, world=dialog.world.currentText().strip(), normalization=normalization)

        dialog.accepted.connect(open_agent, Qt.ConnectionType.SingleShotConnection)
        dialog.open()

    def _add_recent_path(self, path: Path) -> None:
        paths = dict.fromkeys([path.resolve(), *self.recent_paths])
        self._store.setValue("recent", [str(path) for path in paths][:_MAX_RECENT_FILES])

    def _populate_recent_menu(self) -> None:
        menu = self.recent_menu
        menu.clear()
        for path in self.recent_paths:
            menu.addAction(
                create_action(menu, str(path).replace("&", "&&"), "", partial(self._model.open, path))
            )
        if menu.isEmpty():
            menu.addAction("No recent files").setEnabled(False)
