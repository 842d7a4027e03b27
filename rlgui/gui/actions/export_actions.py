"""The actions that export a run's results: the agent, plots, a TensorBoard log and the command line."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from rlgui.gui.actions.file_actions import FileActions
from rlgui.gui.dialogs.background_task import BackgroundTaskDialog, ProgressCallback
from rlgui.gui.dialogs.command_line import show_command_line
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.chart import Chart
from rlgui.gui.widgets.common import create_action
from rlgui.gui.widgets.prompts import ask_open_path
from rlgui.runs.loading import RUN_SUFFIX
from rlgui.runs.run import Run

_EVALUATION_EPISODES = 10


class ExportActions(QObject):
    def __init__(self, window: QWidget, model: SessionModel, theme: Theme, files: FileActions) -> None:
        super().__init__(window)
        self._window, self._model, self._files = window, model, files
        self.agent_action = create_action(
            window,
            "&Agent…",
            "A small file of the best agent, with its mean evaluation return",
            self._export_agent,
        )
        self.plot_menu = QMenu("P&lot", window)
        self.plot_menu.aboutToShow.connect(self._populate_plot_menu)
        self.log_action = create_action(
            window,
            "Log to Tensor&Board…",
            "Write each run's curves to a directory",
            self._toggle_log,
            checkable=True,
        )
        show_command = partial(show_command_line, window, model, theme)
        self.command_line_action = create_action(
            window, "&Command line…", "The command that reproduces this run", show_command, "Ctrl+L"
        )
        self.overlay_action = create_action(
            window, "&Overlay a saved run…", "Draw its curves on the plots", self._overlay_run
        )
        self.run_actions = [self.command_line_action, self.overlay_action, self.log_action]
        model.changed.connect(self._refresh)

    def _refresh(self) -> None:
        state = self._model.state
        self.log_action.setChecked(state.log_directory is not None)
        for action in self.agent_action, self.command_line_action:
            action.setEnabled(state.progress is not None)

    def _export_agent(self) -> None:
        def export(path: Path, run: Run, on_progress: ProgressCallback) -> str:
            run.export(
                path,
                None
                if run.evaluation_summary
                else run.evaluate(_EVALUATION_EPISODES, on_progress=on_progress),
            )
            return f"Exported the agent to {path}"

        self._files.ask_output_path(
            "agent",
            f"{self._files.run_name}-agent",
            RUN_SUFFIX,
            lambda path: BackgroundTaskDialog(
                self._window, self._model, "Evaluating the agent…", partial(export, path)
            ),
        )

    def _populate_plot_menu(self) -> None:
        self.plot_menu.clear()
        for chart in self._window.findChildren(Chart):
            if chart.isVisible() and chart.window() is self._window:
                chart.add_export_actions(self.plot_menu.addMenu(chart.title.replace("&", "&&")))
        if self.plot_menu.isEmpty():
            self.plot_menu.addAction("No plots yet").setEnabled(False)

    def _toggle_log(self) -> None:
        self._refresh()  # the action is checked only once a directory is selected
        if self._model.state.log_directory:
            self._set_log_directory(None)
        else:
            title = "Directory for TensorBoard"
            ask_open_path(self._window, title, self._files.directory, "", self._set_log_directory)

    def _set_log_directory(self, directory: Path | None) -> None:
        message = f"Logging for: tensorboard --logdir {directory}" if directory else "Stopped logging"
        self._model.submit_command(
            lambda session: session.persistence.set_log_directory(directory),
            lambda _: self._model.status_message.emit(message),
        )

    def _overlay_run(self) -> None:
        self._files.ask_run_path(
            "Overlay a run",
            lambda path: self._model.submit_command(lambda session: session.persistence.load_overlay(path)),
        )
