from dataclasses import replace

import pytest
from PySide6.QtCore import Qt

from rlgui.worlds.grid import WALL
from tests.gui.views.planning_fixtures import CORRIDOR, DELAYED_REWARD, click_row, get_state_value


def test_rewound_backup_equals_next_sweep_value(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    timeline, panel = user.window.central_widget.timeline, user.get_panel("Bellman backup")
    assert not panel.isVisible()
    assert timeline.change.text() == "Last policy change at 2"
    user.click(timeline.change)
    click_row(user, 0)
    assert (get_state_value(user, "<b>A"), user.get_panel("Results").tiles[1][1].text()) == (1, "1")
    assert panel.isVisible() and "Sweep 3 computes this backup" in panel.caption.text()
    assert "V(<b>A) = max(1, 8.1) = 8.1" in panel.equations.toPlainText()
    assert "1 × (0 + 0.9 × 9)" in panel.equations.toPlainText()
    user.click_button("Step")
    assert (user.state.snapshot.steps, get_state_value(user, "<b>A")) == (3, pytest.approx(8.1))
    user.press_key(Qt.Key_Home, widget=timeline.slider)
    assert not user.state.snapshot.values.any()
    user.press_key(Qt.Key_End, widget=timeline.slider)
    assert user.state.rewound_snapshot is None


@pytest.mark.parametrize("algorithm", ["value-iteration", "q-value-iteration", "policy-evaluation"])
def test_displayed_backup_predicts_next_sweep(user, algorithm):
    user.open(replace(CORRIDOR, slip=0.2, step_reward=-0.1))
    user.session.set_option("algorithm", algorithm)
    user.click_button("Step")
    user.session.select_state(2)
    panel = user.get_panel("Bellman backup")
    for sweep in 2, 3, 4:
        assert f"Sweep {sweep} computes this backup" in panel.caption.text()
        predicted = panel.equations.toPlainText().splitlines()[0].split(" = ")[-1].replace("−", "-")
        user.click_button("Step")
        assert get_state_value(user, "0,2") == pytest.approx(float(predicted), rel=1e-5)


def test_auto_solve_keeps_selected_cell(user):
    user.open(CORRIDOR)
    user.click(user.window.central_widget.options.auto_solve_checkbox)
    user.wait_until(lambda: not user.state.is_running)
    assert get_state_value(user, "0,0") == pytest.approx(0.9**3)
    user.session.select_state(2)
    user.session.edit(user.session.world.painted((0, 1), WALL), "paint")
    user.wait_until(lambda: not user.state.is_running)
    assert [get_state_value(user, "0,0"), get_state_value(user, "0,2")] == pytest.approx([0, 0.9], abs=1e-6)
    assert user.get_panel("Bellman backup").equations.toPlainText().startswith("V(0,2) = ")
