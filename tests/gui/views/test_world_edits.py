import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from rlgui.worlds.finite.world import MDP
from rlgui.worlds.graph import Transition
from tests.gui.views.planning_fixtures import CORRIDOR, DELAYED_REWARD, edit_world, get_state_value


def test_unbounded_state_warning_clears_with_discount(user):
    user.open(MDP.from_dict({"mill": {"spin": [(1, "mill", 1)]}}, 1))
    user.run_to_completion()
    assert "+∞ at mill" in user.error_text
    user.set_setting("discount", "0.5")
    user.wait_until(lambda: not user.state.is_running)
    assert (user.error_text, get_state_value(user, "mill")) == ("", pytest.approx(2))


def test_invalid_graph_reopens_without_error_dialog(user, tmp_path):
    user.open(CORRIDOR)
    user.find_action("New graph").trigger()
    user.wait_until()
    edit_world(user, transitions=(Transition("A", "go", "B", 0.5, 4),))
    user.set_setting("tolerance", "1e-8")
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "half")
    user.drop_file(tmp_path / "half.toml")
    assert "0.5" in user.window.central_widget.validation_label.text()
    assert not (user.window.central_widget.error_banner.isVisible() or user.window.findChildren(QMessageBox))
    assert not (user.window.run_toolbar.run.isEnabled() or user.find_action("Transitions…").isEnabled())
    edit_world(user, transitions=(*user.session.world.transitions, Transition("A", "go", "A", 0.5)))
    user.run_to_completion()
    assert (user.error_text, get_state_value(user, "A")) == ("", pytest.approx(2 / (1 - 0.45), abs=1e-6))


def test_run_resumes_after_validation_error(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    sweeps, valid_transitions = user.state.snapshot.steps, DELAYED_REWARD.transitions[:3]
    edit_world(user, transitions=(*valid_transitions, Transition("C", "wait", "end", 0.5, 10)))
    assert "last valid version" in user.error_text
    edit_world(user, transitions=(*valid_transitions, Transition("C", "wait", "end", 1, 20)))
    assert user.state.snapshot.steps > sweeps and get_state_value(user, "<b>A") == pytest.approx(16.2)


def test_position_edit_preserves_run(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    user.session.rewind(1)
    user.wait_until()
    before = user.state
    edit_world(user, positions={"B": (40.0, 80.0)})
    assert user.state.progress is before.progress and user.state.rewound_snapshot is before.rewound_snapshot
    assert user.session.submit_command(lambda session: session.run.world).result() == user.session.world
