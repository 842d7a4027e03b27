"""The window's model: the open world with its undo stack, and the latest `SessionState` of the worker.

Widgets read this model and submit commands through it. They never call the run or each other.
"""

import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from rlgui.gui.layers import list_available_layers
from rlgui.gui.worker import WorkerThread
from rlgui.runs.loading import RUN_SUFFIX, is_run_source
from rlgui.runs.run import Run
from rlgui.session.commands import Command, CommandLoop, format_error
from rlgui.session.session import Session
from rlgui.session.state import SessionState, VisualizationRequest
from rlgui.worlds.base import World

type Callback = Callable[[], object]
type ResultCallback[T] = Callable[[T], object] | None
_POLL_MILLISECONDS = 16
_PENDING_POLL_MILLISECONDS = 4  # while a command is pending
_UNDO_LIMIT = 200
_MANUAL_CONTROL_SPEED = 2


class SessionModel(QObject):
    changed = Signal()
    """There is a new `state` or a new `world`."""
    idle = Signal()
    """A poll found nothing new: the time for deferred painting."""
    about_to_open = Signal()
    """Another world is about to replace this one."""
    opened = Signal()
    error_occurred = Signal(str)
    """An error message for the user; empty to clear the last one."""
    status_message = Signal(str)
    """A success message for the status bar."""
    world_required = Signal(object)
    """The file of an imported agent is to be opened, and does not name its world."""
    plugin_loaded = Signal()
    file_used = Signal(object)
    selection_changed = Signal()

    def __init__(self, parent: QObject, data_directory: Path) -> None:
        super().__init__(parent)
        self.state = SessionState()
        self.world: World | None = None
        """The world as edited, which can be an edit ahead of `state.world`."""
        self.path: Path | None = None
        self.selected_state: int | None = None
        """The inspected state, as an index into the MDP of `state.snapshot`."""
        self._layer = "V"
        self.has_manual_control = False
        """Whether the arrow and number keys move the learning agent."""
        self.undo_stack = QUndoStack(self, undoLimit=_UNDO_LIMIT)
        self.confirm_discard: Callable[[Callback, bool], object] = lambda on_confirmed, _: on_confirmed()
        """Calls back unless the user keeps the unsaved run (and, with True, the unsaved world)."""
        self._callbacks: dict[Future[Any], tuple[ResultCallback[Any], ResultCallback[BaseException]]] = {}
        self._is_edit_pending = False
        self._last_request: tuple[int, VisualizationRequest] = 0, None
        session = Session(data_directory)
        self._publisher, self._loop = session.publisher, CommandLoop(session)
        self.shutdown_requested = self._loop.shutdown_requested
        self._thread = WorkerThread(self._loop)
        self._thread.start()
        self.timer = QTimer(self, interval=_POLL_MILLISECONDS, timerType=Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.poll_worker)
        self.timer.start()

    @property
    def is_synchronized(self) -> bool:
        """Whether `state` reflects every submitted command."""
        return not self._callbacks

    @property
    def layer(self) -> str:
        """The key in `LAYERS` that the views color by: the selected one, while the run has it."""
        return self._layer if self._layer in list_available_layers(self.state.snapshot) else "V"

    @property
    def is_editable(self) -> bool:
        return self.world is not None and self.world.is_editable

    def submit_command[T](
        self,
        command: Command[T],
        on_success: ResultCallback[T] = None,
        on_error: ResultCallback[BaseException] = None,
        *,
        clear_error: bool = True,
    ) -> Future[T]:
        """Run `command(session)` on the worker thread, between slices of training.

        Args:
            command: Must not use Qt objects. The window displays any exception that it raises.
            on_success: Called with its result on the GUI thread, once `state` reflects the command.
            on_error: Called with its exception, likewise.
            clear_error: Whether to clear the last error message. False if no user action caused this.

        Returns:
            The future of the result. The worker thread resolves it, so update widgets from `on_success`.
        """
        if clear_error:
            self.error_occurred.emit("")
        future = self._loop.submit_command(command)
        self._callbacks[future] = on_success, on_error
        self._update_poll_interval()
        return future

    def request_visualization(self, request: VisualizationRequest) -> None:
        """Request the expensive data that the visible view needs."""
        generation = self.state.generation
        if (generation, request) != self._last_request:
            self._last_request = generation, request
            if request or self.state.visualization_request or not self.is_synchronized:
                self.submit_command(
                    lambda session: session.controller.request_visualization(generation, request),
                    clear_error=False,
                )

    def open(
        self,
        source: World | Run | str | Path,
        path: Path | None = None,
        demo: bool = False,
        world: str | None = None,
        normalization: str | None = None,
    ) -> None:
        """Submit `ConfigController.open_source`, once the user has saved or discarded unsaved work."""
        if isinstance(source, Path) and _is_imported_agent(source) and world is None:
            self.world_required.emit(source)
            return
        path = source if isinstance(source, Path) else path
        self._confirm_and_submit(
            lambda session: session.config.open_source(
                source, demo=demo, world_name=world, path=path, normalization=normalization
            ),
            discards_world=True,
        )

    def set_path(self, path: Path) -> None:
        self.path = path
        self.file_used.emit(path)
        self.changed.emit()

    def set_option(self, key: str, value: Any) -> None:
        if key == "algorithm":
            self._confirm_and_submit(lambda session: session.config.set_algorithm(value))
        elif key == "discount" and self.world and self.is_editable:
            self.edit(replace(self.world, discount=value), "change the discount")
        else:
            self.submit_command(lambda session: session.config.set_option(key, value))

    def edit(self, world: World, description: str, gesture: object = None) -> None:
        """Replace the world with an edited one. Edits that share a `gesture` are undone together."""
        self.undo_stack.push(_EditCommand(self, world, description, gesture))

    def select_state(self, state: int | None) -> None:
        if state != self.selected_state:
            self.selected_state = state
            self.selection_changed.emit()

    def set_layer(self, layer: str) -> None:
        self._layer = layer
        self.changed.emit()

    def set_manual_control(self, is_enabled: bool) -> None:
        self.has_manual_control = is_enabled
        if is_enabled and self.state.speed > _MANUAL_CONTROL_SPEED:
            self.set_speed(_MANUAL_CONTROL_SPEED)
        self.changed.emit()

    def override_action(self, action: int) -> None:
        self.submit_command(lambda session: session.controller.override_action(action))

    def toggle_running(self) -> None:
        state = self.state
        if state.is_running:
            self.submit_command(lambda session: session.controller.pause())
        else:
            # Starting a run that has ended resets it.
            resets = not state.is_demo and state.progress is not None and state.progress.status != "running"
            self._confirm_and_submit(lambda session: session.controller.start(), discards_run=resets)

    def step(self) -> None:
        self.submit_command(lambda session: session.controller.step())

    def reset(self) -> None:
        self._confirm_and_submit(
            lambda session: session.controller.reset(), discards_run=not self.state.is_demo
        )

    def set_demo(self, is_demo: bool) -> None:
        self.submit_command(lambda session: session.controller.set_demo(is_demo))

    def set_speed(self, speed: float) -> None:
        self.submit_command(lambda session: session.controller.set_speed(speed))

    def set_auto_solve(self, is_enabled: bool) -> None:
        # Enabling it may replace the run with another planner's.
        self._confirm_and_submit(
            lambda session: session.config.set_auto_solve(is_enabled), discards_run=is_enabled
        )

    def rewind(self, step: int) -> None:
        self.submit_command(lambda session: session.controller.rewind(step))

    def close(self) -> None:
        """Return once the pending commands, such as a save, are done."""
        self.timer.stop()
        self._loop.stop()
        self._thread.wait()

    def set_world(self, world: World) -> None:
        """Display and submit an edited world, bypassing the undo stack."""
        self.world = world
        self.changed.emit()
        if not self._is_edit_pending:
            self._submit_edit(world)

    def poll_worker(self) -> None:
        """Read the latest state, emit the signals for it, and run the callbacks of completed commands."""
        # Futures first: the state that is read after them is then at least as new as they are.
        futures = [self._loop.completed.popleft() for _ in range(len(self._loop.completed))]
        old, new = self.state, self._publisher.state
        if has_opened := new.generation != old.generation:
            self.about_to_open.emit()
        self.state = new
        callbacks = [self._callbacks.pop(future, (None, None)) for future in futures]
        old_selection = self.selected_state
        self.selected_state = None if has_opened else _remap_state(old_selection, old, new)
        if has_opened:
            self.world, self.path, self.has_manual_control = new.world, new.path, False
            self.undo_stack.clear()
            if self.path:
                self.file_used.emit(self.path)
            self.opened.emit()
        (self.changed if new is not old or futures else self.idle).emit()
        if self.selected_state != old_selection:
            self.selection_changed.emit()
        for future, (on_success, on_error) in zip(futures, callbacks, strict=True):
            self._run_callbacks(future, on_success, on_error)
        self._update_poll_interval()

    def _run_callbacks[T](
        self, future: Future[T], on_success: ResultCallback[T], on_error: ResultCallback[BaseException]
    ) -> None:
        if (error := future.exception()) is not None:
            if not isinstance(error, CancelledError):
                self.error_occurred.emit(format_error(error))
            traceback.clear_frames(error.__traceback__)  # their locals may hold a failed run's memory
            if on_error:
                on_error(error)
        elif on_success:
            on_success(future.result())

    def _confirm_and_submit(
        self, command: Command[None], *, discards_run: bool = True, discards_world: bool = False
    ) -> None:
        if discards_run:
            self.confirm_discard(lambda: self.submit_command(command), discards_world)
        else:
            self.submit_command(command)

    def _submit_edit(self, world: World) -> None:
        """At most one edit is pending, so that a fast drag over a large world builds no backlog."""
        generation = self.state.generation

        def on_done(_: object) -> None:
            self._is_edit_pending = False
            if self.world and self.world is not world and self.world is not self.state.world:
                self._submit_edit(self.world)

        self._is_edit_pending = True
        self.submit_command(lambda session: session.config.edit_world(generation, world), on_done, on_done)

    def _update_poll_interval(self) -> None:
        is_waiting = not (self.is_synchronized or self.state.activity)
        interval = _PENDING_POLL_MILLISECONDS if is_waiting else _POLL_MILLISECONDS
        if interval != self.timer.interval():
            self.timer.setInterval(interval)


def _is_imported_agent(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in ("", RUN_SUFFIX) and is_run_source(path)


def _remap_state(index: int | None, before: SessionState, after: SessionState) -> int | None:
    """Return the new index of the state `index`, since an edit renumbers the states."""
    old, new = (state.snapshot.mdp if state.snapshot else None for state in (before, after))
    if index is None or not (old and new):
        return None
    if new is old:
        return index
    candidates: Iterable[int] = range(new.state_count)
    if old.layout and new.layout:  # the cell narrows the search, since a grid's names are slow to build
        row, column = divmod(int(old.layout.cells[index]), old.layout.shape[1])
        candidates = np.flatnonzero(new.layout.cells == row * new.layout.shape[1] + column).tolist()
    name = old.state_names[index]
    return next((other for other in candidates if new.state_names[other] == name), None)


class _EditCommand(QUndoCommand):
    def __init__(self, model: SessionModel, world: World, description: str, gesture: object) -> None:
        super().__init__(description)
        assert model.world
        self._model, self._before, self._after, self._gesture = model, model.world, world, gesture

    def id(self) -> int:
        return -1 if self._gesture is None else 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, _EditCommand) or other._gesture != self._gesture:
            return False
        self._after = other._after
        return True

    # Each sets a copy: the undo stack would otherwise keep alive the transition table that a world caches.
    def redo(self) -> None:
        self._model.set_world(replace(self._after))

    def undo(self) -> None:
        self._model.set_world(replace(self._before))
