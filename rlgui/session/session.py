"""The object that every command receives. Only the worker thread uses it.

| Attribute | Job |
|---|---|
| `config` | Opens worlds and runs; applies settings and edits |
| `controller` | Run, Pause, Step, Reset and Demo: the transitions between modes |
| `playback` | Plays the displayed episodes |
| `persistence` | Writes files, autosaves, TensorBoard logs and plot overlays |

They all write to `publisher`, whose immutable `SessionState` is the only thing that the window reads.
"""

from pathlib import Path

from rlgui.errors import InputError
from rlgui.runs.loading import is_run_source
from rlgui.runs.run import Run
from rlgui.session.config_controller import ConfigController
from rlgui.session.playback_controller import PlaybackController
from rlgui.session.run_controller import RunController
from rlgui.session.run_persistence import RunPersistence
from rlgui.session.state import SessionState, StatePublisher


class Session:
    def __init__(self, data_directory: Path) -> None:
        """Create an empty session that keeps its autosaves under `data_directory`."""
        self.publisher = StatePublisher()
        self.playback = PlaybackController(self.publisher)
        self.persistence = RunPersistence(self.publisher, data_directory)
        self.controller = RunController(self.publisher, self.playback, self.persistence)
        self.config = ConfigController(self.publisher, self.controller, self.persistence.file_versions)

    @property
    def state(self) -> SessionState:
        return self.publisher.state

    @property
    def run(self) -> Run:
        """The open run. Without one, the command fails with an `InputError`."""
        if self.controller.run is None:
            raise InputError("No run is open.")
        return self.controller.run

    def recover_autosave(self, path: Path) -> None:
        """Open the orphaned autosave `path` as unsaved work. The file stays until a save or a discard."""
        autosave = self.persistence.autosaves.adopt_orphan(path)
        try:
            self.config.open_source(path)
        except BaseException:
            autosave.release()
            raise
        self.persistence.autosaves.replace_with(autosave, is_run=is_run_source(path))
        if is_run_source(path) and self.controller.training:
            self.controller.training.set_saved_seconds(0.0)

    def close(self) -> None:
        self.controller.close_environments()
        self.persistence.autosaves.release_all()
        self.persistence.close_log()
