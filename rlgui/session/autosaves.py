"""The autosaves of the open run and of the edited world."""

import re
from collections.abc import Callable
from pathlib import Path

from rlgui.errors import InputError
from rlgui.files import write_atomically
from rlgui.runs.loading import RUN_SUFFIX
from rlgui.runs.persistence.autosave import Autosave
from rlgui.runs.run import Run
from rlgui.worlds.base import World
from rlgui.worlds.formats.toml_format import SUFFIX, format_world_file


def create_file_stem(*names: str) -> str:
    return re.sub(r"\W+", "-", "-".join(name[:40] for name in names)).strip("-") or "unnamed"


class AutosaveManager:
    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self.run, self.world = Autosave(data_directory), Autosave(data_directory)
        self._saved_seconds: float | None = None

    def save_run(self, run: Run, *, force: bool = False) -> None:
        """Autosave `run` if `force` is set, or if it is due and has trained since the last autosave."""
        if force or (self.run.is_due and run.seconds != self._saved_seconds):
            _write_autosave(self.run, create_file_stem(run.world.name, run.spec.name) + RUN_SUFFIX, run.save)
            self._saved_seconds = run.seconds

    def save_world(self, world: World | None) -> None:
        """Autosave `world`. With None, which means that no edit is unsaved, delete its autosave."""
        if world is None:
            self.world.discard()
        else:
            name = create_file_stem(world.name) + SUFFIX
            _write_autosave(self.world, name, lambda path: write_atomically(path, format_world_file(world)))

    def adopt_orphan(self, path: Path) -> Autosave:
        """Lock and return the autosave `path`, which an ended process left."""
        if not (autosave := Autosave(self._data_directory)).adopt(path):
            raise InputError(f"The autosave {path.name} is in use by another window.")
        return autosave

    def replace_with(self, recovered: Autosave, *, is_run: bool) -> None:
        self.world.discard()
        self.run, self.world = (recovered, self.world) if is_run else (self.run, recovered)

    def release_all(self) -> list[Path]:
        """Unlock both autosaves, so that the next start offers them, and return their paths."""
        self.world.release()
        self.run.release()
        return [path for path in (self.world.path, self.run.path) if path]


def _write_autosave(autosave: Autosave, name: str, write: Callable[[Path], object]) -> None:
    try:
        autosave.save(name, write)
    except InputError as error:
        raise InputError(f"The autosave failed, but the work is still open. {error}") from error
