"""The progress dialog of a cancellable command, such as a recording."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressDialog, QWidget

from rlgui.gui.session_model import SessionModel
from rlgui.gui.widgets.common import create_label
from rlgui.runs.run import Run
from rlgui.session.commands import CancellableTask

type ProgressCallback = Callable[[float], None]


class BackgroundTaskDialog(QProgressDialog):
    def __init__(
        self,
        window: QWidget,
        model: SessionModel,
        text: str,
        function: Callable[[Run, ProgressCallback], str],
    ) -> None:
        """Submit `function(run, on_progress)`, which returns a message for the status bar."""
        super().__init__(window, autoClose=False, autoReset=False, minimumDuration=0)
        self.setWindowTitle("rlgui")
        self.setLabel(create_label(text, wrap=True))
        self.setMinimumWidth(380)
        self._model = model
        self._task = task = CancellableTask(model.shutdown_requested)
        self.canceled.connect(lambda: task.cancel())
        model.idle.connect(self._update_progress)
        model.submit_command(
            lambda session: function(session.run, task.report_progress),
            self._close_with_message,
            lambda _: self._close_with_message(""),
        )
        self.show()

    def _update_progress(self) -> None:
        if not self._task.is_cancelled:
            self.setValue(int(100 * self._task.progress_fraction))

    def _close_with_message(self, message: str) -> None:
        self._model.idle.disconnect(self._update_progress)
        self.hide()
        self.deleteLater()
        self._model.status_message.emit(message)
