import numpy as np
import pytest

import rlgui
from rlgui.algorithms.snapshot import Snapshot
from rlgui.algorithms.tabular.q_learning import QLearning
from rlgui.gui.error_reporting import report_uncaught_errors


def test_q_table_snapshot_is_drawn(user, monkeypatch):
    def make_snapshot(self):
        table = np.tile([0.0, 5, 1, 2], (self.task.world.mdp.state_count, 1))
        return Snapshot(self.steps, q_values=table)

    monkeypatch.setattr(QLearning, "snapshot", make_snapshot)
    user.open("cliff")
    user.select_algorithm("q-learning")
    user.click_button("Step")
    for layer in "V", "Q", "advantage":
        user.session.set_layer(layer)
        user.window.grab()
    assert not user.error_text
    assert "right" in user.view.canvas.scene.describe_cell(0, 0) and user.state.snapshot.values[0] == 5


@pytest.mark.parametrize("method", ["advance", "snapshot", "policy"])
def test_algorithm_error_is_shown_once(user, monkeypatch, capfd, method):
    def raise_error(*_):
        raise KeyError("broken")

    user.open("cliff")
    user.select_algorithm("q-learning")
    monkeypatch.setattr(QLearning, method, raise_error)
    user.click_button("Demo" if method == "policy" else "Run")
    user.wait_until(lambda: "broken" in user.error_text and not user.state.is_running)
    user.qtbot.wait(100)
    assert capfd.readouterr().err.count("Traceback") == 1


def test_repeated_gui_thread_error_is_shown_once(user, capfd):
    user.open("cliff")
    user.session.changed.connect(lambda: [][0])
    with report_uncaught_errors(user.session):
        for _ in range(5):
            user.session.changed.emit()
        user.wait_until(lambda: "IndexError" in user.error_text)
        user.session.timer.stop()
    assert capfd.readouterr().err.count("Traceback") == 1


def test_render_error_is_shown_once_and_training_continues(user, monkeypatch, capfd):
    monkeypatch.setattr("rlgui.runs.episode_runner.EpisodeRunner._build_record", lambda *_: {}["broken"])
    user.open(rlgui.Run("CartPole-v1", "cem", budget=2_000))
    assert "broken" in user.error_text
    user.run_to_completion()
    assert user.state.snapshot.steps >= 2_000
    assert capfd.readouterr().err.count("Traceback") == 1
