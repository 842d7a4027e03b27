"""The status bar, which says what the session is doing, and the error banner."""

from PySide6.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QStatusBar, QToolButton

from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import create_label, fill_layout, format_duration, set_accessible_text
from rlgui.session.state import SessionState

_MESSAGE_TIMEOUT_MILLISECONDS = 6_000


class RunStatusBar(QStatusBar):
    def __init__(self, model: SessionModel) -> None:
        super().__init__(sizeGripEnabled=False)
        self._model = model
        self.label, self.hardware = create_label("Starting…", can_shrink=True), create_label(style="muted")
        self._progress_bar = set_accessible_text(
            QProgressBar(maximum=1000, textVisible=False), "Progress", "The completed fraction of the budget"
        )
        self._progress_bar.setFixedWidth(140)
        self.addWidget(self.label, 1)
        self.addPermanentWidget(self._progress_bar)
        self.addPermanentWidget(set_accessible_text(self.hardware, "Device", "The device that the run uses"))
        self._progress_bar.hide()
        model.changed.connect(self._refresh)
        model.status_message.connect(lambda message: self.showMessage(message, _MESSAGE_TIMEOUT_MILLISECONDS))

    def _refresh(self) -> None:
        state = self._model.state
        progress = state.progress
        self.label.setText("  ·  ".join(filter(None, _describe_status(state))))
        self.hardware.setText(progress.hardware if progress else "")
        self._progress_bar.setVisible(bool(progress and progress.episodes and not state.is_demo))
        if progress:
            self._progress_bar.setValue(min(1000, 1000 * progress.snapshot.steps // progress.target_step))


def _describe_status(state: SessionState) -> list[str]:
    progress = state.progress
    if state.validation_error and not state.activity:
        return ["Waiting for a valid MDP"]
    if state.activity or not progress:
        return [f"{state.activity}…" if state.activity else "Nothing to run"]
    steps, unit, message = progress.snapshot.steps, progress.step_name, progress.snapshot.status_message
    count = f"{steps:,} {unit}{'' if steps == 1 else 's'}"
    if (player := state.secondary_player) and player.is_human:
        return [
            "Your turn"
            if player.is_turn_based
            else "You are playing"
            if state.is_running
            else "Your episode is paused"
        ]
    if state.is_demo and state.is_planner:
        return ["Walking the policy" if state.is_running else "Walk paused", *_describe_playback_step(state)]
    if state.rewound_snapshot:
        return [
            f"Rewound to {unit} {state.rewound_snapshot.steps:,} of {steps:,}",
            state.rewound_snapshot.status_message,
        ]
    if state.is_demo:
        episode_text = (
            f"episode {state.step_record.episode:,}, return {state.step_record.episode_return:,.5g}"
            if state.step_record
            else ""
        )
        agent = f"the agent from {unit} {progress.best_step:,} of {steps:,}"
        return ["Playing a demo" if state.is_running else "Demo paused", agent, episode_text]
    if progress.status != "running":
        return [f"{progress.status.capitalize()} after {count}", message]
    if not state.is_running:
        status = "Finished" if steps >= progress.target_step else "Paused"
        return [status, count, message] if steps else ["Ready: press Run"]
    if progress.is_warming_up or not progress.steps_per_second:
        return ["Collecting experience" if progress.is_warming_up else "Running", count, message]
    speed = min(progress.steps_per_second, state.speed)
    remaining = f"{format_duration((progress.target_step - steps) / speed)} left" if progress.episodes else ""
    return ["Running", count, f"{speed:,.0f} {unit}s/s", remaining, message]


def _describe_playback_step(state: SessionState) -> list[str]:
    record, mdp = state.step_record, state.snapshot.mdp if state.snapshot else None
    if not (record and mdp):
        return []
    truncation = " (truncated)" if record.last_truncated else ""
    state_name, action = mdp.state_names[int(record.observation)], mdp.action_names[int(record.action)]
    return [
        f"terminated in {state_name}" if record.is_terminal else f"in {state_name}, taking {action}",
        f"episode {record.episode:,}, return so far {record.episode_return:z,.5g}",
        "" if record.last_return is None else f"last episode return {record.last_return:z,.5g}{truncation}",
    ]


class ErrorBanner(QFrame):
    """Unlike a dialog, it lets the user correct the input while reading the message."""

    def __init__(self, model: SessionModel, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.label = create_label(wrap=True)
        dismiss = set_accessible_text(
            theme.set_icon(QToolButton(self), "close"), "Dismiss", "Hide this message"
        )
        dismiss.clicked.connect(self.hide)
        fill_layout(QHBoxLayout(self), self.label, dismiss, stretched=[self.label], margins=(10, 4, 4, 4))
        self.hide()
        model.error_occurred.connect(self._show_error)

    def _show_error(self, message: str) -> None:
        self.label.setText(message)
        self.setVisible(bool(message))
