import pytest
from PySide6.QtCore import Qt

from tests.gui.views.planning_fixtures import DELAYED_REWARD, edit_world, get_state_value


def test_demo_follows_rewound_policy(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    for sweep, reward in (99, 10), (1, 1):
        user.session.rewind(sweep)
        user.click_button("Walk")
        user.press_key(Qt.Key_End, widget=user.window.run_toolbar.slider)
        user.wait_until(lambda: user.state.step_record and user.state.step_record.last_return is not None)
        assert f"last episode return {reward}" in user.window.status_bar.label.text()
        assert user.state.step_record.last_return == reward
        user.click_button("Walk")


def test_edit_stops_demo_and_solves(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    user.click_button("Walk")
    edit_world(user, discount=0.5)
    assert (user.state.is_demo, user.state.step_record, get_state_value(user, "<b>A")) == (
        False,
        None,
        pytest.approx(2.5),
    )
