"""Shows two players' episodes side by side, or the user's alone. It reads the keyboard for a human player."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from rlgui.gui.layers import get_mdp
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.views.grid_annotations import GridAnnotations
from rlgui.gui.views.grid_canvas import GridCanvas
from rlgui.gui.views.keyboard_mapping import KeyboardActionMapper
from rlgui.gui.views.rollout_view import RenderWidget
from rlgui.gui.views.view import View
from rlgui.gui.widgets.common import create_label, fill_layout, set_accessible_text
from rlgui.session.state import PlayerState, SessionState, format_agent_caption
from rlgui.worlds.base import World
from rlgui.worlds.grid import Grid

_NAME_WIDTH_CHARACTERS = 26
_Direction = QBoxLayout.Direction


class PlayerPane(QWidget):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self.name = create_label(wrap=True)
        self.return_label = create_label(style="score")
        self.episode_label = create_label(style="muted")
        self.render_widget, self.canvas = RenderWidget(theme), GridCanvas(session, theme, "")
        self.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.canvas.setMinimumSize(160, 160)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        labels = self.return_label, self.episode_label, self.name
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        label_column = fill_layout(QVBoxLayout(), *labels)
        label_column.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        displays = self.render_widget, self.canvas
        self.box = fill_layout(
            QVBoxLayout(self), *displays, label_column, stretched=displays, margins=(4, 0, 4, 0), spacing=2
        )

    def display(self, world: World, session_state: SessionState, player: PlayerState) -> None:
        record, mdp = player.step_record, get_mdp(player.snapshot)
        self.name.setText(player.name)
        self.name.setMinimumWidth(_NAME_WIDTH_CHARACTERS * self.name.fontMetrics().averageCharWidth())
        self.name.setFixedHeight(2 * self.name.fontMetrics().lineSpacing())  # keeps the two panes aligned
        if record is None:
            return
        self.return_label.setText(f"{record.episode_return:z,.5g}")
        last = "" if record.last_return is None else f"; last return {record.last_return:z,.5g}"
        self.episode_label.setText(f"Episode {record.episode:,}{last}")
        has_map = record.image is None and bool(mdp and mdp.layout)
        self.canvas.setVisible(has_map)
        self.render_widget.setVisible(not has_map)
        if has_map:
            self.canvas.display(
                world if isinstance(world, Grid) else None,
                replace(session_state, step_record=record, rewound_snapshot=player.snapshot),
                annotations=GridAnnotations(world.metadata.landmarks),
            )
        else:
            self.render_widget.show_step(record, mdp.state_names if mdp else ())


class SideBySideView(View):
    title = "Players"

    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__(session, theme)
        self.primary_pane, self.secondary_pane = PlayerPane(session, theme), PlayerPane(session, theme)
        self.hint = create_label(style="notice", wrap=True)
        self._held_keys: list[str] = []
        self._world: World | None = None
        self._key_mapper: KeyboardActionMapper | None = None
        self._is_human_playing = False
        set_accessible_text(self, "Players", "Both episodes start from the same seed")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._row = fill_layout(
            QHBoxLayout(),
            self.primary_pane,
            self.secondary_pane,
            stretched=[self.primary_pane, self.secondary_pane],
        )
        fill_layout(QVBoxLayout(self), self._row, self.hint, stretched=[self._row], margins=(0, 6, 0, 0))

    @staticmethod
    def supports(world: World, session_state: SessionState) -> bool:
        return session_state.secondary_player is not None and not session_state.validation_error

    def refresh(self, world: World, session_state: SessionState) -> None:
        player, progress = session_state.secondary_player, session_state.progress
        assert player and progress and session_state.resolved_config and session_state.world
        if session_state.world is not self._world:
            self._world = session_state.world
            self._key_mapper = KeyboardActionMapper(self._world, session_state.action_labels)
        caption = format_agent_caption(
            session_state.resolved_config.spec, progress.best_step, progress.step_name
        )
        self.primary_pane.setVisible(not player.is_alone)
        # A human player must not see the agent's values, which would reveal the policy.
        snapshot = player.snapshot if player.is_human else session_state.snapshot
        self._update_orientation(player)
        self.primary_pane.display(
            session_state.world,
            session_state,
            PlayerState(caption, snapshot, step_record=session_state.step_record),
        )
        self.secondary_pane.display(session_state.world, session_state, player)
        if player.is_human and not self._is_human_playing:
            self.setFocus()
        self._is_human_playing = player.is_human
        self._update_hint()

    def _update_orientation(self, player: PlayerState) -> None:
        """Stack the two panes vertically if the map is wide."""
        layout = mdp.layout if (mdp := get_mdp(player.snapshot)) else None
        is_wide = bool(layout and layout.shape[1] > 1.5 * layout.shape[0] and not player.is_alone)
        self._row.setDirection(_Direction.TopToBottom if is_wide else _Direction.LeftToRight)
        for pane in self.primary_pane, self.secondary_pane:
            pane.box.setDirection(_Direction.LeftToRight if is_wide else _Direction.TopToBottom)

    def hideEvent(self, event: object) -> None:
        self._is_human_playing = False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        player, key = self.session.state.secondary_player, QKeySequence(event.key()).toString()
        if not (player and player.is_human):
            super().keyPressEvent(event)
        elif player.is_turn_based:
            self._send_keys([key], is_pressed=True)
        elif not event.isAutoRepeat() and key not in self._held_keys:
            self._held_keys.append(key)
            self._send_keys(self._held_keys, is_pressed=True)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if not event.isAutoRepeat() and (key := QKeySequence(event.key()).toString()) in self._held_keys:
            self._held_keys.remove(key)
            self._send_keys(self._held_keys, is_pressed=False)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._update_hint()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        """Release all keys, since their release events will go to another widget."""
        if self._held_keys:
            self._held_keys = []
            self._send_keys([], is_pressed=False)
        self._update_hint()

    def _send_keys(self, held_keys: list[str], *, is_pressed: bool) -> None:
        if self._key_mapper:
            # The worker maps the keys, since the available actions depend on its latest state.
            select_action = partial(self._key_mapper.select_action, tuple(held_keys))
            self.session.submit_command(
                lambda session: session.playback.handle_key(session.run, select_action, is_pressed)
            )

    def _update_hint(self) -> None:
        player = self.session.state.secondary_player
        self.hint.setVisible(bool(player and player.is_human))
        if not (player and player.is_human and player.step_record and self._key_mapper):
            return
        start_hint = "" if self.session.state.is_running else "Press a key to start."
        pacing_hint = "Each key takes one step." if player.is_turn_based else start_hint
        text = (
            "The episode is over: press any key."
            if player.step_record.is_terminal
            else f"{self._key_mapper.format_key_hint(player.step_record.observation)}     {pacing_hint}"
        )
        self.hint.setText(text if self.hasFocus() else "Click here to play with the keyboard.")
