import sys

import pytest
from PySide6.QtWidgets import QAbstractSpinBox, QMessageBox

import rlgui
from rlgui import plugins
from rlgui.gui.actions import file_actions
from rlgui.runs.persistence.autosave import list_orphaned_autosaves
from rlgui.worlds.formats.toml_format import save_world
from rlgui.worlds.registry import load_world


def wait_for_worker(session):
    """Wait without running the event loop, so that one poll finds all the completed commands."""
    session.submit_command(lambda _: None).result()


@pytest.mark.parametrize("is_saving", [False, True])
def test_opening_world_clears_save_path(user, tmp_path, is_saving):
    save_world(load_world("cliff"), path := tmp_path / "mine.toml")
    user.session.open(path)
    if is_saving:
        user.wait_until()
        user.window.file_actions.save_file()
    user.session.open("windy")
    wait_for_worker(user.session)
    user.wait_until()
    assert (user.session.world.name, user.session.path) == ("windy", None)


def test_edit_during_save_stays_unsaved(user, tmp_path):
    save_world(load_world("cliff"), path := tmp_path / "mine.toml")
    user.open(path)
    grid, stroke = user.session.world, object()
    user.session.edit(grid.painted((0, 1), grid.get_cell(3, 1)), "paint", stroke)
    user.window.file_actions.save_file()
    user.session.edit(grid.painted((0, 2), grid.get_cell(3, 1)), "paint", stroke)
    user.wait_until()
    assert user.window.isWindowModified()


def test_restarting_finished_planner_prompts(user, monkeypatch):
    user.open("tour")
    user.run_to_completion()
    solved = user.state.progress
    monkeypatch.setattr(file_actions, "SAVE_PROMPT_THRESHOLD_SECONDS", 0)
    for trigger in (
        user.window.run_toolbar.run.trigger,
        user.window.central_widget.options.auto_solve_checkbox.click,
    ):
        trigger()
        user.click_dialog_button(QMessageBox.Cancel)
        user.wait_until()
        assert (
            user.state.progress is solved
            and not user.window.central_widget.options.auto_solve_checkbox.isChecked()
        )


@pytest.mark.parametrize("is_steered", [False, True])
def test_close_autosaves_short_steered_run(user, tmp_path, is_steered):
    user.open("cliff")
    user.select_algorithm("q-learning")
    user.session.override_action(0) if is_steered else user.session.step()
    user.wait_until()
    assert user.window.close()
    assert [rlgui.load_run(orphan.path).steps for orphan in list_orphaned_autosaves(tmp_path)] == [
        1
    ] * is_steered


def test_plugin_system_exit_keeps_worker_alive(user, tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_loaded_paths", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "script.py").write_text("raise SystemExit('no arguments given')")
    user.find_action("Load plug-in…").trigger()
    user.select_file(tmp_path / "script.py")
    assert "no arguments given" in user.error_text
    user.open("tour")
    assert user.session.world.name == "tour"


def test_uncommitted_text_does_not_edit_next_world(user):
    user.open("website")
    box = next(box for box in user.view.findChildren(QAbstractSpinBox) if box.isVisible() and box.isEnabled())
    box.setFocus()
    box.selectAll()
    user.qtbot.keyClicks(box, "1")
    user.open("tour")
    assert user.session.world.name == "tour" and not user.window.isWindowModified()
