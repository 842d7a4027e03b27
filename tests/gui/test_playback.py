import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLabel, QPushButton

import rlgui
from rlgui.gui.dialogs.background_task import BackgroundTaskDialog
from rlgui.gui.dialogs.command_line import CommandLine
from rlgui.gui.dialogs.gallery import Gallery
from rlgui.gui.views.keyboard_mapping import KeyboardActionMapper
from rlgui.runs import loading, recording
from rlgui.session.state import Mode


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Replace the bundled models with an optimal cliff agent and a corrupt file."""
    directory = tmp_path / "models"
    directory.mkdir()
    run = rlgui.train("cliff", "value-iteration")
    run.export(directory / "walker.safetensors", run.evaluate(3))
    Image.new("RGB", (30, 20), "red").save(directory / "walker.png")
    (directory / "damaged.safetensors").write_text("?")
    monkeypatch.setattr(loading, "get_data_directory", lambda _: directory)
    return directory


def solve_cliff(user):
    user.open("cliff")
    user.run_to_completion()


def test_gallery_shows_return_and_command_and_plays_agent(user, models):
    user.click_button("Gallery")
    gallery = user.window.findChild(Gallery)
    assert list(gallery.buttons) == ["walker"]
    assert gallery.buttons["walker"].icon().pixmap(30).toImage().pixelColor(5, 5).name() == "#ff0000"
    user.click(gallery.findChild(CommandLine).copy_button)
    assert QGuiApplication.clipboard().text() == "rlgui solve cliff --algorithm value-iteration"
    assert any(label.text().startswith("Return -13 ± 0") for label in gallery.findChildren(QLabel))
    user.click(gallery.buttons["walker"])
    assert (user.session.world.name, user.state.mode) == ("cliff", Mode.DEMO_PLAYING)


def test_walk_ends_in_terminal_state(user):
    solve_cliff(user)
    user.click_button("Walk")
    user.click_button("Pause")
    user.click_button("Reset")
    for _ in range(13):
        user.click_button("Step")
    assert (user.view.canvas.agent_cell, user.state.step_record.episode_return) == ((3, 11), -13)
    user.click_button("Step")
    assert (
        user.view.canvas.agent_cell,
        user.state.step_record.episode,
        user.state.step_record.last_return,
    ) == (
        (3, 0),
        2,
        -13,
    )


def test_turn_based_human_player_steps_with_agent(user):
    solve_cliff(user)
    user.find_action("Play beside the agent").trigger()
    user.wait_until()
    assert user.view.hasFocus()
    for key in Qt.Key_Right, Qt.Key_X, Qt.Key_Up:  # off the cliff, an unmapped key, and up
        user.press_key(key, widget=user.view)
    primary, secondary = user.view.primary_pane, user.view.secondary_pane
    assert (secondary.return_label.text(), secondary.canvas.agent_cell) == ("-101", (2, 0))
    assert (primary.return_label.text(), primary.canvas.agent_cell) == ("-2", (2, 1))
    user.click_button("Walk")
    assert (user.state.secondary_player, user.view.title) == (None, "Grid")


def test_held_keys_control_real_time_episode(user):
    user.open(rlgui.Run("MountainCar-v0", "q-learning"))
    user.find_action("Play it yourself").trigger()
    user.wait_until()
    assert not user.state.is_running and user.view.primary_pane.isHidden()
    user.qtbot.keyPress(user.view, Qt.Key_Right)
    user.wait_until(lambda: user.state.secondary_player.step_record.episode_return <= -3)
    assert user.state.secondary_player.step_record.action == 2
    user.qtbot.keyRelease(user.view, Qt.Key_Right)
    user.wait_until(lambda: user.state.secondary_player.step_record.action == 1)


@pytest.mark.parametrize(
    ("world", "held_keys", "expected"),
    [
        ("breakout", ["Left", "Space"], "FIRE"),
        ("breakout", ["Left", "Up"], "LEFT"),
        ("pong", ["Space", "Left"], "LEFTFIRE"),
        ("pong", ["Right", "Left"], "LEFT"),
        ("pong", [], "NOOP"),
        ("Pendulum-v1", ["Left"], [-2]),
        ("Pendulum-v1", ["Left", "Right"], [0]),
    ],
)
def test_keys_map_to_actions(world, held_keys, expected):
    world = rlgui.load_world(world)
    action = KeyboardActionMapper(world, world.action_labels).select_action(held_keys, np.zeros(1))
    assert (world.action_labels[action] if world.action_labels else action.tolist()) == expected


def test_second_agent_shares_seed_and_must_match_world(user, models):
    rlgui.train("FrozenLake-v1", "value-iteration").save(models / "skater.safetensors")
    user.open("FrozenLake-v1")
    user.run_to_completion()
    agent_menu = user.find_action("Beside another agent").menu()
    agent_menu.aboutToShow.emit()
    skater, other = agent_menu.actions()
    other.trigger()
    user.select_file(models / "walker.safetensors")
    assert "trained in cliff" in user.error_text and user.state.secondary_player is None
    skater.trigger()
    user.wait_until()
    user.click_button("Pause")
    states = []
    for _ in range(20):
        user.click_button("Step")
        states.append(
            (
                int(user.state.step_record.observation),
                int(user.state.secondary_player.step_record.observation),
            )
        )
    assert all(left == right for left, right in states) and len(set(states)) > 1


def test_recording_is_written_unless_cancelled(user, tmp_path, monkeypatch):
    solve_cliff(user)
    user.find_action("Record GIF…").trigger()
    user.select_file(tmp_path / "walk.gif")
    with Image.open(tmp_path / "walk.gif") as image:
        assert image.n_frames >= 14  # the start, 13 steps and a pause

    def record_forever(run, path, seed, on_progress):
        while True:
            on_progress(0.5)

    monkeypatch.setattr(recording, "record", record_forever)
    monkeypatch.setattr(user, "wait_until", lambda: None)
    user.find_action("Record MP4…").trigger()
    user.select_file(tmp_path / "walk.mp4")
    dialog = user.window.findChildren(BackgroundTaskDialog)[-1]
    user.qtbot.waitUntil(lambda: dialog.value() == 50)
    user.click(dialog.findChild(QPushButton))
    user.qtbot.waitUntil(lambda: user.session.is_synchronized)
    assert not user.error_text


def test_escape_restores_layout_after_presentation(user):
    solve_cliff(user)
    window = user.window

    def get_layout():
        visible_docks = [dock.windowTitle() for dock in window.docks if dock.isVisible()]
        return window.isFullScreen(), visible_docks, window.status_bar.label.font().pointSize()

    before = get_layout()
    user.press_key(Qt.Key_F11)
    assert get_layout()[:2] == (True, ["Results", "Plots"]) and get_layout()[2] > 1.3 * before[2]
    user.press_key(Qt.Key_F8)
    assert get_layout()[1] == []
    user.press_key(Qt.Key_Escape)
    assert get_layout() == before
