"""Decides when to autosave the run and the edited world, and recovers the autosaves of an earlier window."""

import sys
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from rlgui.gui.actions import file_actions
from rlgui.gui.session_model import Callback, SessionModel
from rlgui.runs.loading import is_run_source
from rlgui.session.session import Session
from rlgui.worlds.base import World

_CHECK_INTERVAL_MILLISECONDS = 2_000


class AutosaveController(QObject):
    """Every file operation is a command, so they run one at a time and in order."""

    def __init__(self, model: SessionModel) -> None:
        super().__init__(model)
        self._model = model
        self._autosaved_world: World | None = None
        self._is_busy = False
        self.timer = QTimer(self, interval=_CHECK_INTERVAL_MILLISECONDS)
        self.timer.timeout.connect(self._autosave_if_due)
        self.timer.start()

    def recover_autosave(self, path: Path, on_success: Callback) -> None:
        def on_opened(_: None) -> None:
            self._autosaved_world = None if is_run_source(path) else self._model.world
            if self._autosaved_world:
                self._model.undo_stack.resetClean()
            self._is_busy = False
            on_success()

        def submit() -> None:
            self._is_busy = True  # until then, a check would treat the recovered world as saved
            self._model.submit_command(
                lambda session: session.recover_autosave(path), on_opened, self._clear_busy
            )

        self._model.confirm_discard(submit, True)

    def discard_autosave(self, path: Path, on_done: Callback) -> None:
        self._model.submit_command(
            lambda session: session.persistence.autosaves.adopt_orphan(path).discard(),
            lambda _: on_done(),
            lambda _: on_done(),
        )

    def autosave_all(self, on_success: Callback) -> None:
        """Autosave all unsaved work, for the next start to offer."""
        world = self._unsaved_world

        def autosave(session: Session) -> None:
            session.controller.pause()
            session.persistence.autosaves.save_world(world)
            # A quick planner run is repeated with one click.
            threshold = file_actions.SAVE_PROMPT_THRESHOLD_SECONDS if session.state.is_planner else 0
            session.persistence.autosave_run(threshold, force=True)
            for path in session.persistence.autosaves.release_all():
                print(f"Unsaved work is kept in {path}; the next start offers it.", file=sys.stderr)

        def on_error(_: BaseException) -> None:
            self._model.shutdown_requested.clear()
            print("The unsaved work could not be autosaved, so the window stays open.", file=sys.stderr)

        self._model.shutdown_requested.set()
        self._model.submit_command(autosave, lambda _: on_success(), on_error)

    def finalize_autosaves(self) -> None:
        """Delete the autosaves of the work that the user has just saved or discarded.

        A run that was too short to ask about is autosaved if it was steered or changed, since no seed
        reproduces it.
        """
        was_prompted = self._model.state.unsaved_seconds > file_actions.SAVE_PROMPT_THRESHOLD_SECONDS

        def finalize(session: Session) -> None:
            run = session.controller.run
            session.persistence.autosaves.save_world(None)
            if was_prompted:
                session.persistence.autosaves.run.discard()
            elif (
                run
                and not session.state.is_planner
                and {"steered", "changed"} & {*run.reproducibility_events}
            ):
                session.controller.pause()
                session.persistence.autosave_run(0, force=True)

        self._model.submit_command(finalize, clear_error=False)

    @property
    def _unsaved_world(self) -> World | None:
        return None if self._model.undo_stack.isClean() else self._model.world

    def _autosave_if_due(self) -> None:
        model, world = self._model, self._unsaved_world
        if self._is_busy:
            return
        if world is not self._autosaved_world:
            self._autosaved_world = world
            model.submit_command(
                lambda session: session.persistence.autosaves.save_world(world), clear_error=False
            )
        if (
            model.state.unsaved_seconds > file_actions.SAVE_PROMPT_THRESHOLD_SECONDS
            or model.state.log_directory
        ):
            self._is_busy = True
            model.submit_command(
                _update_log_and_autosave, self._clear_busy, self._clear_busy, clear_error=False
            )

    def _clear_busy(self, _: object) -> None:
        self._is_busy = False


def _update_log_and_autosave(session: Session) -> None:
    session.persistence.update_log()
    # The threshold is checked again, since a save or another run may have come first in the queue.
    session.persistence.autosave_run(file_actions.SAVE_PROMPT_THRESHOLD_SECONDS)
