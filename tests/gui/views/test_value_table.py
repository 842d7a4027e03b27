from tests.gui.views.planning_fixtures import DELAYED_REWARD, click_row


def test_table_shows_advantage_layer(user):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    click_row(user, 0)
    user.click(user.window.central_widget.options.layer_buttons["advantage"])
    assert [user.view.table.model().index(0, column).data() for column in (3, 4)] == ["-7.1", "0"]
