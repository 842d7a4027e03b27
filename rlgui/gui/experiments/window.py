"""The experiments window: a comparison in the session's current world, or a lesson in its own."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QApplication,
    QHBoxLayout,
    QLineEdit,
    QMainWindow,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from rlgui.algorithms.registry import find_algorithm, list_compatible_algorithms
from rlgui.experiments.config import ExperimentConfig
from rlgui.experiments.lessons import Lesson
from rlgui.gui.actions.file_actions import SAVE_PROMPT_THRESHOLD_SECONDS
from rlgui.gui.experiments.comparison_thread import ComparisonThread
from rlgui.gui.experiments.config_form import ExperimentConfigForm
from rlgui.gui.experiments.results_view import ResultsView
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.titles import get_world_title
from rlgui.gui.widgets.common import (
    STYLE_MARGINS,
    create_label,
    fill_layout,
    format_duration,
    set_accessible_text,
    set_text_or_hide,
)
from rlgui.gui.widgets.prompts import Button, create_message_box
from rlgui.runs.commands import get_world_source
from rlgui.session.preloading import preload_algorithm
from rlgui.worlds.base import World
from rlgui.worlds.registry import load_world

_INITIAL_SIZE = QSize(1180, 700)
_POLL_MILLISECONDS = 100
_SEEDS, _MAX_DEFAULT_STEPS = 10, 100_000
_HINT = "Select algorithms, add any settings to sweep, and press Run. Each curve is a mean with its 95% band."


class ExperimentEnvironment(NamedTuple):
    world: World
    name: str | None
    """Its name on the command line, if it has one."""


class ExperimentsWindow(QMainWindow):
    """Closing it stops its work and deletes it."""

    def __init__(self, parent: QWidget, session: SessionModel, theme: Theme) -> None:
        super().__init__(parent)
        self.setWindowTitle("Experiments – rlgui")
        self._session, self._theme = session, theme
        self._environment: ExperimentEnvironment | None = None
        self._lesson_config: ExperimentConfig | None = None
        self._is_closed = False
        self.comparison_thread: ComparisonThread | None = None
        self._stopping_threads: list[ComparisonThread] = []
        self.form, self.results = ExperimentConfigForm(), ResultsView(theme)
        self.title_label, self.description_label = (
            create_label("Preparing…", "title"),
            create_label(wrap=True),
        )
        self.error_label, self.status = create_label(style="notice", wrap=True), create_label(style="muted")
        self.button = set_accessible_text(QToolButton(), "Run", "Run the comparison, or stop it (F5)")
        self.open_world_button = set_accessible_text(
            QPushButton("&Open this world"), "Open this world", "In the main window"
        )
        self.command = set_accessible_text(
            QLineEdit(readOnly=True), "Command line", "The command that repeats this"
        )
        self.copy_button = set_accessible_text(QPushButton("&Copy"), "Copy", "Copy the command line")
        self.progress = set_accessible_text(
            QProgressBar(maximum=1_000, textVisible=False), "Progress", "Runs done"
        )
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS)
        self._build_layout()
        self._connect_signals()
        parent.installEventFilter(self)
        self._set_error("")
        self._refresh()
        self.resize(self.screen().availableSize().boundedTo(_INITIAL_SIZE))

    @property
    def is_running(self) -> bool:
        return self._timer.isActive()

    def compare_current_world(self) -> None:
        """Start from the main window's world and algorithm."""
        session, world, resolved = self._session, self._session.world, self._session.state.resolved_config
        if (
            not (world and resolved)
            or self.is_running
            or (self._environment and self._environment.world is world)
        ):
            return
        file = (
            str(session.path)
            if session.path and session.is_editable and session.undo_stack.isClean()
            else None
        )
        family = [
            spec.name for spec in list_compatible_algorithms(world) if spec.family == resolved.spec.family
        ]
        names = list(dict.fromkeys([resolved.spec.name, *family]))[:2]
        steps, discount = min(resolved.settings.budget, _MAX_DEFAULT_STEPS), resolved.config.discount
        config = ExperimentConfig(names, _SEEDS, steps, discount=discount, device=resolved.config.device)

        def on_loaded(environment: ExperimentEnvironment) -> None:
            self._set_comparison(
                environment, config, f"Compare in {get_world_title(world.name)}", _HINT, "return"
            )

        self._confirm_discard(
            lambda: self._submit_work(
                lambda: ExperimentEnvironment(world, get_world_source(world) or file), on_loaded
            )
        )

    def run_lesson(self, lesson: Lesson) -> None:
        def on_loaded(environment: ExperimentEnvironment) -> None:
            self._set_comparison(environment, lesson.config, lesson.title, lesson.description, lesson.metric)
            self.results.zoom.setChecked(lesson.zoom)
            self._lesson_config = self.form.config
            self._start_thread()

        self._confirm_discard(
            lambda: self._submit_work(
                lambda: ExperimentEnvironment(load_world(lesson.world), lesson.world), on_loaded
            )
        )

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self._confirm_discard(self._close_when_stopped)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Closing the main window would end this one's work too, so it asks first."""
        if event.type() != QEvent.Type.Close or self._is_closed or not self._has_unsaved_work:
            return False

        def quit_all() -> None:
            self._close_when_stopped()
            cast(QWidget, watched).close()

        event.ignore()
        self.raise_()
        self._confirm_discard(quit_all)
        return True

    def shut_down(self) -> None:
        """Close without asking, and return once the work has ended."""
        self._close_when_stopped()
        for comparison_thread in self._stopping_threads:
            comparison_thread.wait()

    def _close_when_stopped(self) -> None:
        """Waiting here for a thread that is importing torch would stall the main window."""
        self._is_closed = True
        self.hide()
        self._stop_thread()
        if any(comparison_thread.isRunning() for comparison_thread in self._stopping_threads):
            QTimer.singleShot(_POLL_MILLISECONDS, self, self._close_when_stopped)
        else:
            self.deleteLater()

    @property
    def _has_unsaved_work(self) -> bool:
        comparison_thread = self.comparison_thread
        if not comparison_thread or (
            not self.is_running and self.results.exported_report is comparison_thread.report
        ):
            return False
        return (
            comparison_thread.config != self._lesson_config
            and comparison_thread.seconds >= SAVE_PROMPT_THRESHOLD_SECONDS
        )

    def _confirm_discard(self, on_confirm: Callable[[], object]) -> None:
        """Call `on_confirm`, after asking if that would discard long work that is not exported."""
        if not ((comparison_thread := self.comparison_thread) and self._has_unsaved_work):
            on_confirm()
            return
        duration = format_duration(comparison_thread.seconds)
        question = f"This comparison holds {duration} of work that is not exported."
        callbacks = {Button.Cancel: None, Button.Discard: on_confirm}
        create_message_box(self, "Unsaved work", question, callbacks, QMessageBox.Icon.Question).open()

    def _set_comparison(
        self,
        environment: ExperimentEnvironment,
        config: ExperimentConfig,
        title: str,
        description: str,
        metric: str,
    ) -> None:
        self._stop_thread()
        self._environment, self.results.requested_metric = environment, metric
        self.title_label.setText(title)
        self.description_label.setText(description)
        self.open_world_button.setVisible(environment.world is not self._session.world)
        self.results.set_report(None)
        self._set_error("")
        self.form.set_config(config, list_compatible_algorithms(environment.world))

    def _submit_work[T](self, work: Callable[[], T], on_success: Callable[[T], object]) -> None:
        """Run `work` on the worker thread, since it may import torch or build a world."""
        self._session.submit_command(lambda _: work(), lambda result: self._is_closed or on_success(result))

    def _update_available_settings(self) -> None:
        assert self._environment
        names, world = self.form.selected_algorithms, self._environment.world

        def collect_settings() -> tuple[dict[str, str], list[str]]:
            settings: dict[str, str] = {}
            presets: dict[str, Any] = {"default": {}}
            for spec in map(find_algorithm, names):
                preload_algorithm(spec)
                settings_class = spec.load_class().settings_class
                settings |= {key: info.description or "" for key, info in settings_class.model_fields.items()}
                presets |= settings_class.presets(world, "cpu")
            return {key: settings[key] for key in sorted(settings) if key != "budget"}, list(presets)

        self._submit_work(
            collect_settings,
            lambda found: (
                self.form.set_available_settings(*found) if names == self.form.selected_algorithms else None
            ),
        )

    @property
    def _is_resumable(self) -> bool:
        """Whether the form still describes a comparison that was stopped before it completed."""
        report = (
            self.comparison_thread
            and self.comparison_thread.config == self.form.config
            and self.comparison_thread.report
        )
        return bool(report and not report.results.is_complete)

    def _toggle_running(self) -> None:
        self.button.setFocus()  # commits a number that is being typed
        if self.comparison_thread and self.is_running:
            self.comparison_thread.requestInterruption()
        elif self._is_resumable:
            self._start_thread()
        elif self._environment:
            self._confirm_discard(self._start_thread)

    def _start_thread(self) -> None:
        assert self._environment
        if not (self.comparison_thread and self._is_resumable):
            self._stop_thread()
            self.comparison_thread = ComparisonThread(self._environment.world, self.form.config)
        self._set_error("")
        self.comparison_thread.start()
        self._timer.start()
        self._refresh()

    def _stop_thread(self) -> None:
        """Interrupt the thread, and keep a reference until it ends. Its later reports are ignored."""
        self._timer.stop()
        if self.comparison_thread:
            self.comparison_thread.requestInterruption()
            self._stopping_threads = [
                comparison_thread
                for comparison_thread in (*self._stopping_threads, self.comparison_thread)
                if comparison_thread.isRunning()
            ]
        self.comparison_thread = None

    def _poll_thread(self) -> None:
        assert self.comparison_thread
        if self.comparison_thread.isFinished():
            self._timer.stop()
            self._set_error(self.comparison_thread.error_message)
        # An invalid config leaves the previous results displayed.
        if self.comparison_thread.report and self.comparison_thread.report is not self.results.report:
            self.results.set_report(self.comparison_thread.report)
        self._refresh()

    def _refresh(self) -> None:
        comparison_thread, text = (
            self.comparison_thread,
            "Stop" if self.is_running else "Continue" if self._is_resumable else "Run",
        )
        if text != self.button.text():
            self.button.setText(text)
            self.button.setAccessibleName(text)
            self._theme.set_icon(self.button, "stop" if self.is_running else "play", "on_accent")
        if comparison_thread and comparison_thread.report:
            results = comparison_thread.report.results
            state = "Running" if self.is_running else "Done" if results.is_complete else "Stopped"
            self.status.setText(f"{state}: {results.finished_count:,} of {results.planned_count:,} runs")
            self.progress.setValue(
                int(
                    1_000
                    * (
                        comparison_thread.progress_fraction
                        if self.is_running
                        else results.finished_count / results.planned_count
                    )
                )
            )
        else:
            self.status.setText("Preparing…" if self.is_running else "")
            self.progress.setValue(0)
        if self._environment:
            comment = "" if self._environment.name else "  # WORLD stands for this world, saved as a file"
            if (
                line := self.form.config.format_command(self._environment.name or "WORLD") + comment
            ) != self.command.text():
                self.command.setText(line)
                self.command.setCursorPosition(0)

    def _set_error(self, message: str) -> None:
        set_text_or_hide(self.error_label, message)

    def _open_world(self) -> None:
        if self._environment and self._environment.name and (main := self.parentWidget()):
            self._session.open(self._environment.name)
            main.activateWindow()

    def _connect_signals(self) -> None:
        self._timer.timeout.connect(self._poll_thread)
        self.button.clicked.connect(self._toggle_running)
        self.open_world_button.clicked.connect(self._open_world)
        self.copy_button.clicked.connect(lambda: QApplication.clipboard().setText(self.command.text()))
        self.form.edited.connect(self._refresh)
        self.form.algorithms_changed.connect(self._update_available_settings)
        self.results.error_occurred.connect(self._set_error)
        QShortcut(QKeySequence("F5"), self).activated.connect(self._toggle_running)
        QShortcut(QKeySequence("Ctrl+W"), self).activated.connect(self.close)

    def _build_layout(self) -> None:
        self.button.setObjectName("primary")
        self.button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.form.setFixedWidth(290)
        self.open_world_button.hide()
        run_row = fill_layout(QHBoxLayout(), self.button, self.status, stretched=[self.status])
        left = fill_layout(QVBoxLayout(), run_row, self.progress, self.form, stretched=[self.form])
        right = fill_layout(
            QVBoxLayout(),
            fill_layout(
                QHBoxLayout(), self.title_label, self.open_world_button, stretched=[self.title_label]
            ),
            self.description_label,
            self.error_label,
            self.results,
            fill_layout(QHBoxLayout(), self.command, self.copy_button, stretched=[self.command]),
            stretched=[self.results],
        )
        page = QWidget()
        fill_layout(QHBoxLayout(page), left, right, stretched=[right], margins=STYLE_MARGINS, spacing=8)
        self.setCentralWidget(page)
