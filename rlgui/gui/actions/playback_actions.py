"""The actions for demos: the gallery, second players and recordings."""

from functools import partial
from pathlib import Path

from gymnasium.spaces import Box
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from rlgui.gui.actions.file_actions import FileActions
from rlgui.gui.dialogs.background_task import BackgroundTaskDialog, ProgressCallback
from rlgui.gui.dialogs.gallery import Gallery, list_bundled_checkpoints
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.keyboard_mapping import KeyboardActionMapper
from rlgui.gui.widgets.common import create_action, format_tooltip
from rlgui.runs.run import Run
from rlgui.session.secondary_players import AgentPlayer, HumanPlayer
from rlgui.session.session import Session


class PlaybackActions(QObject):
    def __init__(self, window: QWidget, model: SessionModel, theme: Theme, files: FileActions) -> None:
        super().__init__(window)
        self._window, self._model, self._files = window, model, files
        self.gallery_action = create_action(
            window,
            "Gallery",
            "Watch pretrained agents",
            lambda: Gallery(window, theme, partial(model.open, demo=True)).open(),
            "Ctrl+G",
        )
        self.players_menu = QMenu("Players", window)
        self.players_menu.menuAction().setToolTip(
            format_tooltip("Control an agent yourself, or run two agents side by side")
        )
        self._agent_menu = QMenu("Beside another &agent", window)
        self._agent_menu.aboutToShow.connect(self._populate_agent_menu)
        play_alone, play_beside = (partial(self._add_human_player, alone=alone) for alone in (True, False))
        self._human_actions = [
            create_action(
                window, "Play it &yourself", "Select the actions with the keyboard", play_alone, "F10"
            ),
            create_action(
                window,
                "Play &beside the agent",
                "You and the agent play episodes with the same seed",
                play_beside,
                "Shift+F10",
            ),
        ]
        remove_player = partial(
            model.submit_command, lambda session: session.controller.set_secondary_player(None)
        )
        self._remove_player_action = create_action(
            window, "The agent a&lone", "Remove the second player", remove_player
        )
        self.players_menu.addActions(
            [*self._human_actions, self._agent_menu.menuAction(), self._remove_player_action]
        )
        self.record_menu = QMenu("Record", window)
        self.record_menu.menuAction().setToolTip(
            format_tooltip("Record one episode of the best agent, up to a minute")
        )
        for file_format in "GIF", "MP4":
            self.record_menu.addAction(
                create_action(window, f"Record &{file_format}…", "", partial(self._record_video, file_format))
            )
        self.actions = [
            theme.set_icon(self.gallery_action, "view-gallery-outline"),
            theme.set_icon(self.players_menu.menuAction(), "account-multiple-outline"),
            theme.set_icon(self.record_menu.menuAction(), "record-circle-outline"),
        ]
        model.changed.connect(self._refresh)

    def _refresh(self) -> None:
        state = self._model.state
        is_ready = state.progress is not None and not state.validation_error
        # The bandit view has its own manual play.
        is_playable = is_ready and state.world is not None and not state.world.is_bandit
        self.record_menu.menuAction().setEnabled(is_ready)
        self.players_menu.menuAction().setEnabled(is_playable)
        self._remove_player_action.setEnabled(state.secondary_player is not None)
        has_key_mapping = (
            is_playable and state.world and (state.action_labels or isinstance(state.world.spaces[1], Box))
        )
        for action in self._human_actions:
            action.setEnabled(bool(has_key_mapping))

    def _populate_agent_menu(self) -> None:
        menu, world = self._agent_menu, self._model.world
        menu.clear()
        for checkpoint in list_bundled_checkpoints():
            if world and checkpoint.header.world_name == world.name:
                menu.addAction(
                    create_action(
                        menu,
                        checkpoint.name,
                        checkpoint.evaluation_text,
                        partial(self._add_agent_player, checkpoint.path),
                    )
                )
        menu.addAction(
            create_action(
                menu,
                "From a &file…",
                "",
                partial(self._files.ask_run_path, "Second agent", self._add_agent_player),
            )
        )

    def _add_agent_player(self, path: Path) -> None:
        def add_player(session: Session) -> None:
            with session.publisher.show_activity("Opening"):
                session.controller.set_secondary_player(AgentPlayer(path, session.run.world))

        self._model.submit_command(add_player)

    def _add_human_player(self, *, alone: bool) -> None:
        def add_player(session: Session) -> None:
            world = session.run.world
            idle_action = KeyboardActionMapper(world, world.action_labels).noop_action
            session.controller.set_secondary_player(HumanPlayer(world, idle_action, alone=alone))

        self._model.submit_command(add_player)

    def _record_video(self, file_format: str) -> None:
        def write_video(path: Path, run: Run, on_progress: ProgressCallback) -> str:
            from rlgui.runs.recording import record  # start-up must not wait for its libraries

            recording = record(run, path, seed=run.task.seed, on_progress=on_progress)
            return f"Recorded {recording.seconds:.1f} s in {path}"

        self._files.ask_output_path(
            "video",
            self._files.run_name,
            f".{file_format.lower()}",
            lambda path: BackgroundTaskDialog(
                self._window, self._model, f"Recording {path.name}…", partial(write_video, path)
            ),
        )
