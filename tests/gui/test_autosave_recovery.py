import csv
import os
import signal
import sys

import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QMenu, QMessageBox

import rlgui
from rlgui import plugins
from rlgui.algorithms.algorithm import Metric
from rlgui.gui.actions import file_actions
from rlgui.gui.application import _close_on_signals
from rlgui.gui.dialogs.command_line import CommandLine
from rlgui.gui.dialogs.import_dialog import ImportDialog
from rlgui.runs.persistence import autosave
from rlgui.runs.persistence.autosave import list_orphaned_autosaves
from rlgui.worlds import registry


@pytest.fixture
def immediate_autosave(monkeypatch):
    """Autosave any amount of training at every check."""
    monkeypatch.setattr(file_actions, "SAVE_PROMPT_THRESHOLD_SECONDS", 0)
    monkeypatch.setattr(autosave.Autosave, "is_due", True)


def train_q_learning(user, steps=2_000):
    user.open("cliff")
    user.select_algorithm("q-learning")
    user.set_setting("budget", f"{steps:,}")
    user.run_to_completion()


def edit_new_grid(user):
    user.find_action("New grid").trigger()
    user.wait_until()
    user.drag((2, 2), (2, 4))
    return user.session.world.to_record().document


def trigger_autosave(user):
    user.window.autosave_controller.timer.timeout.emit()
    user.wait_until()


def test_recovered_run_resumes_exactly(user, restart, immediate_autosave, tmp_path):
    train_q_learning(user)
    trigger_autosave(user)
    restart()
    assert list(user.window.recovery_banner.prompts) == ["run"]
    user.click(user.window.recovery_banner.prompts["run"].buttons["Recover"])
    assert (user.state.snapshot.steps, user.session.path) == (2_000, None)
    user.run_to_completion()
    uninterrupted = rlgui.train("cliff", "q-learning", steps=4_000, budget=2_000)
    assert np.array_equal(user.state.snapshot.q_values, uninterrupted.snapshot().q_values)
    user.find_action("Save run as…").trigger()
    user.select_file(tmp_path / "kept")
    restart()
    assert not user.window.recovery_banner.prompts


def test_world_autosave_persists_until_discarded(user, restart):
    document = edit_new_grid(user)
    trigger_autosave(user)
    for _ in range(2):  # recovering it does not delete it
        restart()
        user.click(user.window.recovery_banner.prompts["world"].buttons["Recover"])
        trigger_autosave(user)
        assert user.session.world.to_record().document == document and user.window.isWindowModified()
    user.window.close()
    user.click_dialog_button(QMessageBox.Discard)
    restart()
    assert not user.window.recovery_banner.prompts


@pytest.mark.skipif(sys.platform == "win32", reason="on Windows, os.kill terminates the process")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_autosaves_run_and_world(user, restart, tmp_path, signal_number):
    edit_new_grid(user)
    user.select_algorithm("q-learning")
    user.click_button("Step")
    with _close_on_signals(user.window), user.qtbot.waitSignal(user.window.closed):
        os.kill(os.getpid(), signal_number)
    restart()
    prompts = user.window.recovery_banner.prompts
    assert sorted(prompts) == ["run", "world"]
    user.click(prompts["world"].buttons["Discard"])
    assert [rlgui.load_run(orphan.path).steps for orphan in list_orphaned_autosaves(tmp_path)] == [1]


def test_failed_save_reports_error_and_keeps_run(user, immediate_autosave, tmp_path):
    train_q_learning(user)
    (tmp_path / "autosaves").write_text("a file instead of the directory")
    trigger_autosave(user)
    assert "autosave failed" in user.error_text
    user.window.autosave_and_close()
    user.wait_until()
    assert user.window.isVisible()
    user.click_button("Reset")
    user.click_dialog_button(QMessageBox.Save)
    user.select_file(tmp_path / "gone" / "run")
    assert "Cannot write" in user.error_text and user.state.snapshot.steps == 2_000


def test_exported_agent_includes_evaluation(user, tmp_path):
    user.open("cliff")
    user.run_to_completion()
    user.find_action("Agent…").trigger()
    user.select_file(tmp_path / "agent")
    assert rlgui.load_run(tmp_path / "agent.safetensors").evaluation_summary.mean == -13


def test_previous_runs_are_overlaid_and_exported(user, tmp_path):
    train_q_learning(user)
    user.set_setting("learning_rate", "0.125")  # live, but the finished run never learned with it
    user.click_button("Reset")
    user.run_to_completion()
    saved = rlgui.train("cliff", "q-learning", steps=5_000, seed=5)
    saved.save(tmp_path / "a&b.safetensors")
    user.find_action("Overlay a saved run…").trigger()
    user.select_file(tmp_path / "a&b.safetensors")
    panel = user.get_panel("Plots")
    (plot,) = [plot for plot in panel.plots.values() if plot.plotted_metric.key == "return"]
    names = [f"1. Q-learning, learning rate {saved.settings.to_dict()['learning_rate']}", "2. a&b"]
    assert [overlay.name for overlay in plot.overlays] == names
    menu = QMenu(user.window)
    plot.add_export_actions(menu)
    for item, suffix in zip(menu.actions(), ("png", "svg", "pdf", "csv"), strict=True):
        item.trigger()
        user.select_file(tmp_path / f"plot.{suffix}")
    with (tmp_path / "plot.csv").open(encoding="utf-8-sig") as file:
        values = [float(row["return"]) for row in csv.DictReader(file) if row["run"] == "2. a&b"]
    assert values == saved.history.series()["return"].values.tolist()
    assert "#009e73" in (tmp_path / "plot.svg").read_text("utf-8")
    with Image.open(tmp_path / "plot.png") as image:
        assert image.size == (1520, 960)
    user.click(panel.clear_button)
    assert plot.overlays == []
    user.open("tour")
    assert user.state.previous_runs == ()


def test_command_line_and_tensorboard_log_match_run(user, tmp_path):
    user.find_action("Log to TensorBoard…").trigger()
    user.select_file(tmp_path)
    train_q_learning(user)
    user.find_action("Command line…").trigger()
    user.wait_until()
    displayed = user.window.findChild(CommandLine).line.text()
    assert displayed == "rlgui train cliff --algorithm q-learning --steps 2000 --set budget=2000"
    user.session.reset()
    user.wait_until()
    (log,) = tmp_path.glob("cliff-q-learning-*/events.*")
    assert log.read_bytes().count(b"\n\x06return") == len(user.state.previous_runs[0].series["return"].values)


@pytest.mark.parametrize("std", [1, 4])
def test_imported_agent_prompts_for_world(user, tmp_path, std):
    import torch

    weights = torch.tensor([0.1, 0.5, 10, 2])
    path = tmp_path / "dqn.cleanrl_model"
    torch.save({"network.0.weight": torch.stack([-weights, weights]), "network.0.bias": torch.zeros(2)}, path)
    user.drop_file(path)
    dialog = user.window.findChild(ImportDialog)
    if std != 1:
        (tmp_path / "statistics.json").write_text('{"mean": [0, 0, 0, 0], "var": [16, 16, 16, 16]}')
        user.click(dialog.browse_button)
        user.select_file(tmp_path / "statistics.json")
    user.type_into(dialog.world.lineEdit(), "CartPole-v1")
    assert user.state.generation == 1
    user.wait_until(lambda: user.state.step_record)
    for button in "Demo", "Reset", "Pause", "Step":  # a reset must not discard its weights
        user.click_button(button)
    record = user.state.step_record
    assert record.scores[1] == pytest.approx(weights.numpy() @ record.observation / std, abs=1e-5)
    assert (
        user.get_panel("Settings").fields["algorithm"].widget.currentText()
        == user.state.resolved_config.spec.title
    )


def test_plugin_world_appears_in_catalog(user, tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_loaded_paths", [])
    monkeypatch.setattr(registry, "_plugin_worlds", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = "import gymnasium, rlgui\nrlgui.register_world('mine', lambda: gymnasium.make('FrozenLake-v1'))"
    (tmp_path / "mine.py").write_text(code)
    user.find_action("Load plug-in…").trigger()
    user.select_file(tmp_path / "mine.py")
    assert "mine" in user.get_panel("Library").worlds.items


def test_form_orders_and_hides_settings(user):
    train_q_learning(user, 12_000)
    fields = user.get_panel("Settings").fields
    displayed = [key for key, field in fields.items() if not field.widget.isHidden()]
    assert displayed[:4] == ["algorithm", "preset", "epsilon", "learning_rate"]
    assert not {"bins", "ranges", "temperature"} & set(displayed)
    assert (fields["budget"].widget.text(), user.state.snapshot.steps) == ("12,000", 12_000)


def test_bandit_has_one_view_and_optimal_action_percentage(user):
    user.open("testbed")
    user.run_to_completion()
    tiles = {caption.text(): value_label.text() for caption, value_label in user.get_panel("Results").tiles}
    assert tiles["Best pulls"] == f"{100 * user.state.progress.metrics['best_pulls']:.1f}%"
    user.click_button("Demo")
    user.wait_until(lambda: user.state.step_record)
    assert user.window.central_widget.tabs.count() == 1


def test_plot_appears_with_first_finite_point(user):
    user.open("cliff")
    user.select_algorithm("q-learning")

    def report_loss(value):
        user.session.submit_command(
            lambda session: session.run.history.add(Metric("loss", "Loss", ""), 1, value, 0)
        )
        user.click_button("Step")
        return [plot for plot in user.get_panel("Plots").plots.values() if plot.title == "Loss"]

    assert report_loss(np.nan) == []
    (plot,) = report_loss(3.0)
    assert plot.isVisible() and plot.series.values[-1] == 3
