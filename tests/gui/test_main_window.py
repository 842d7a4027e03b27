import numpy as np
import pytest
from PySide6.QtWidgets import QMessageBox

from rlgui.gui.actions import file_actions
from rlgui.gui.main_window import MainWindow
from rlgui.runs.loading import load_run
from rlgui.runs.run import Run


def test_searched_world_solves_to_known_value(user):
    user.type_into(user.get_panel("Library").search, "frozenlake8x8")
    user.run_to_completion()
    assert user.view.canvas.scene.get_cell_info(0, 0).value == pytest.approx(0.414640, abs=2e-6)
    assert user.get_panel("Results").tiles[1][1].text() == "0.4146"


def test_world_without_layout_shows_value_table(user):
    user.open("Taxi-v4")
    user.run_to_completion()
    user.select_tab("Table")
    model = user.view.table.model()
    # In state 0 the passenger waits at the taxi's stop, which is also the destination.
    assert model.rowCount() == 500
    assert float(model.index(0, 1).data()) == pytest.approx(-1 + 0.99 * 20)


def test_corrupt_file_reports_error_and_keeps_run(user, tmp_path):
    user.open("tour")
    user.click_button("Step")
    for name in ("broken.toml", "broken.safetensors"):
        (tmp_path / name).write_text("[[<b>")
        user.drop_file(tmp_path / name)
        assert name in user.error_text
        assert (user.session.world.name, user.state.snapshot.steps, user.session.path) == ("tour", 1, None)


def test_invalid_setting_is_rejected_and_seed_waits_for_reset(user):
    user.open("tour")
    form = user.get_panel("Settings")
    user.set_setting("tolerance", "-1")
    assert "tolerance" in user.error_text
    assert float(form.fields["tolerance"].widget.text()) == 1e-6
    user.click_button("Step")
    user.set_setting("seed", "7")
    assert (form.pending_label.text(), user.state.snapshot.steps) == ("Reset to apply: seed", 1)
    user.click_button("Reset")
    assert (user.state.resolved_config.config.seed, form.pending_label.isVisible()) == (7, False)


def test_dqn_matches_headless_run_then_saves_and_plays(user, tmp_path, monkeypatch):
    monkeypatch.setattr(file_actions, "SAVE_PROMPT_THRESHOLD_SECONDS", 0)
    settings = {"budget": 640, "learning_starts": 128}
    user.open("CartPole-v1")
    for key, value in (settings | {"seed": 3}).items():
        user.set_setting(key, str(value))
    user.run_to_completion()
    assert user.view.step_record.image.shape == (400, 600, 3)
    with Run("CartPole-v1", "dqn", seed=3, **settings).train() as headless:
        for key, series in headless.history.series().items():
            assert np.array_equal(user.state.progress.series[key].values, series.values)
        assert len(user.get_panel("Plots").plots) == len(headless.history.curves)

    user.click_button("Reset")
    user.click_dialog_button(QMessageBox.Save)
    user.select_file(tmp_path / "pole")
    assert user.state.snapshot.steps == 0
    assert load_run(tmp_path / "pole.safetensors").steps == headless.steps

    user.drop_file(tmp_path / "pole.safetensors")
    user.click_button("Demo")
    user.wait_until(lambda: user.state.step_record)
    user.click_button("Pause")
    user.click_button("Reset")
    user.click_button("Step")
    assert (user.view.step_record.episode_return, user.state.snapshot.steps) == (1, headless.steps)


def test_layout_and_theme_persist(user, store):
    user.window.theme.select_theme("dark")
    user.window.docks[0].close()
    assert user.window.close()
    reopened = MainWindow(store)
    reopened.show()
    visibility, theme_name = [dock.isVisible() for dock in reopened.docks[:2]], reopened.theme.name
    reopened.close()
    assert (visibility, theme_name) == ([False, True], "dark")
