from pydantic import Field

from rlgui.algorithms.planning.value_iteration import ValueIteration
from rlgui.worlds.grid import WALL
from tests.gui.views.planning_fixtures import CORRIDOR


def test_dqn_applies_new_discount_but_defers_new_wall(user):
    user.open(CORRIDOR)
    user.session.set_option("algorithm", "dqn")
    user.click_button("Step")
    user.set_setting("discount", "0.5")
    assert (user.state.resolved_config.pending_settings, user.state.progress.discount) == ((), 0.5)
    user.session.edit(user.session.world.painted((0, 1), WALL), "paint")
    user.wait_until()
    assert user.state.resolved_config.pending_settings == ("world",)


def test_hidden_setting_has_no_field(user, monkeypatch):
    class SettingsWithHiddenField(ValueIteration.settings_class):
        visible: int = 1
        hidden: int = Field(0, json_schema_extra={"hidden": True})

    monkeypatch.setattr(ValueIteration, "settings_class", SettingsWithHiddenField)
    user.open(CORRIDOR)
    assert {"visible", "hidden"} & set(user.get_panel("Settings").fields) == {"visible"}
