"""What a session stores: the user's files, autosaves, TensorBoard logs and the curves of previous runs."""

import secrets
import time
from pathlib import Path

from rlgui.errors import InputError
from rlgui.files import write_atomically
from rlgui.runs.history import History
from rlgui.runs.persistence.checkpoint import read_checkpoint
from rlgui.runs.persistence.tensorboard import TensorBoardLog
from rlgui.session.autosaves import AutosaveManager, create_file_stem
from rlgui.session.file_versions import FileVersions, read_version
from rlgui.session.state import RunOverlay, StatePublisher, describe_settings
from rlgui.session.training_scheduler import TrainingScheduler
from rlgui.worlds.base import World
from rlgui.worlds.formats.toml_format import SUFFIX, check_suffix, format_world_file, update_world_file

_MAX_PREVIOUS_RUNS = 5


class RunPersistence:
    def __init__(self, publisher: StatePublisher, data_directory: Path) -> None:
        self._publisher = publisher
        self.autosaves, self.file_versions = AutosaveManager(data_directory), FileVersions()
        self._training: TrainingScheduler | None = None
        self._log: TensorBoardLog | None = None

    def replace_run(self, training: TrainingScheduler | None) -> None:
        """Switch to another run. The user has saved or discarded the old one; its curves stay as overlays."""
        if old := self._training:
            self.close_log()
            self.autosaves.run.discard()
            if series := old.run.history.series():
                config = old.last_step_config
                settings = describe_settings(config.settings, config.discount, config.seed)
                self._add_overlay(RunOverlay(old.run.spec.title, series, settings))
        self._training = training

    def save_run(self, path: Path, overwrite: bool = False) -> str:
        """Write the run and return "". Without `overwrite`, a conflict writes nothing and is returned."""
        if self._training is None:
            raise InputError("There is no run to save.")
        if not overwrite and (conflict := self.file_versions.describe_conflict(path)):
            return conflict
        with self._publisher.show_activity("Saving"):
            self._training.run.save(path)
        self.file_versions.record_version(path, read_version(path))
        self.autosaves.run.discard()
        self._training.set_saved_seconds(self._training.run.seconds)
        return ""

    def save_world(self, world: World, source: Path | None, path: Path, overwrite: bool = False) -> str:
        """Write `world` with the comments and layout of the file `source`. The result is as in `save_run`."""
        check_suffix(path)
        with self._publisher.show_activity("Saving"):
            source = source if source and source.suffix.lower() == SUFFIX and source.is_file() else None
            content = update_world_file(world, source) if source else None
            conflict = self.file_versions.describe_conflict(path)
            if content is None and source and source.resolve() == path.resolve():
                conflict += (
                    f"\n\nThe edited world can no longer be written in the form of {path.name}. Overwriting "
                    "it replaces its formula and comments with the full transition table."
                )
            if conflict and not overwrite:
                return conflict.strip()
            write_atomically(path, content or format_world_file(world))
        self.file_versions.record_version(path, read_version(path))
        return ""

    def autosave_run(self, min_unsaved_seconds: float, *, force: bool = False) -> None:
        """Autosave the run if more than `min_unsaved_seconds` of its training are unsaved."""
        if self._training and self._publisher.state.unsaved_seconds > min_unsaved_seconds:
            self.autosaves.save_run(self._training.run, force=force)

    def set_log_directory(self, directory: Path | None) -> None:
        self.close_log()
        self._publisher.publish(log_directory=directory)
        self.update_log()

    def update_log(self) -> None:
        """Write new points. Each run gets its own subdirectory, which TensorBoard shows as one line."""
        directory, run = self._publisher.state.log_directory, self._training.run if self._training else None
        if directory and run and run.history.curves and not self._log:
            self._publisher.publish(log_directory=None)  # so that an unwritable directory is reported once
            suffixes = time.strftime("%H%M%S"), secrets.token_hex(2)
            name = create_file_stem(run.world.name, run.spec.name, *suffixes)
            self._log = TensorBoardLog(run.history, directory / name)
            self._publisher.publish(log_directory=directory)
        if self._log:
            self._log.update()

    def close_log(self) -> None:
        self.update_log()
        log, self._log = self._log, None
        if log:
            log.close()

    def load_overlay(self, path: Path) -> None:
        """Add the curves of the saved run `path` to the plots."""
        try:
            checkpoint, history = read_checkpoint(path), History()
            point_counts = {curve.metric: curve.count for curve in checkpoint.header.curves}
            history.restore(point_counts, checkpoint.get_section("history"))
        except InputError as error:
            raise InputError(f"Cannot open {path}: {error}") from error
        if not history.curves:
            raise InputError(f"{path} contains no curves.")
        self._add_overlay(RunOverlay(path.stem, history.series(), {}))

    def _add_overlay(self, overlay: RunOverlay) -> None:
        overlays = *self._publisher.state.previous_runs, overlay
        self._publisher.publish(previous_runs=overlays[-_MAX_PREVIOUS_RUNS:])
