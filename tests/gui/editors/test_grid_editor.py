from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from rlgui.gui.editors.grid_tools import get_line_indices
from rlgui.gui.views.colormap import ColorScale
from rlgui.worlds.grid import FLOOR, GOAL, START, WALL, Cell, Grid
from rlgui.worlds.registry import load_world

SMALL_GRID = Grid.blank(3, 4).painted((2, 0), START).painted((0, 3), GOAL)


def test_converged_run_shows_values_and_tied_greedy_actions(user):
    user.open(SMALL_GRID)
    user.run_to_completion()
    start = user.view.canvas.scene.get_cell_info(2, 0)
    assert start.value == pytest.approx(0.9**4)
    assert {user.view.canvas.scene.layout.arrows[action] for action in start.greedy_actions} == {
        (-1, 0),
        (0, 1),
    }
    assert user.window.status_bar.label.text().startswith("Converged")
    (plot,) = user.get_panel("Plots").plots.values()
    assert plot.series.values[:3] == pytest.approx([1, 0.9, 0.81])


def test_step_runs_one_sweep_until_reset(user):
    user.open(SMALL_GRID)
    user.click_button("Step")
    assert [user.view.canvas.scene.get_cell_info(0, column).value for column in (1, 2)] == [0, 1]
    user.click_button("Reset")
    assert user.state.snapshot.steps == 0


def test_edit_warm_starts_from_current_values(user):
    user.open(SMALL_GRID)
    user.run_to_completion()
    sweeps = user.state.snapshot.steps
    user.click_button("Goal")
    user.type_into(user.view.options.fields["reward"].widget, "5")
    user.drag((2, 2))
    user.wait_until(lambda: not user.state.is_running)
    assert user.state.snapshot.steps > sweeps
    assert user.view.canvas.scene.get_cell_info(2, 0).value == pytest.approx(0.9 * 5)


def test_contiguous_stroke_is_one_undo_step(user):
    user.open(SMALL_GRID)
    user.drag((1, 0), (1, 2))
    assert [user.session.world.get_cell(1, column) for column in range(4)] == [WALL, WALL, WALL, FLOOR]
    user.press_key(Qt.Key_Z, Qt.ControlModifier)
    assert np.array_equal(user.session.world.cells, SMALL_GRID.cells)
    user.press_key(Qt.Key_Z, Qt.ControlModifier | Qt.ShiftModifier)
    assert user.state.snapshot.mdp.state_count == 9


def test_resize_during_stroke_keeps_cells_under_pointer(user):
    """An edit can show a validation message below the grid, which shrinks the canvas."""
    user.open(SMALL_GRID)
    canvas = user.view.canvas
    cell_size, start, end = (
        canvas.get_cell_rect(0, 0).width(),
        canvas.get_cell_rect(1, 0).center(),
        canvas.get_cell_rect(1, 2).center(),
    )
    user.qtbot.mousePress(canvas, Qt.LeftButton, pos=start.toPoint())
    canvas.setFixedSize(canvas.size() * 0.7)
    user.qtbot.mouseMove(canvas, end.toPoint())
    user.qtbot.mouseRelease(canvas, Qt.LeftButton, pos=end.toPoint())
    assert np.array_equal(user.session.world.cells, SMALL_GRID.painted((1, slice(3)), WALL).cells)
    assert canvas.get_cell_rect(0, 0).width() < cell_size


def test_keyboard_edits_survive_save_and_reopen(user, tmp_path):
    user.open(SMALL_GRID)
    for key in (Qt.Key_4, Qt.Key_Down, Qt.Key_Right, Qt.Key_Space):
        user.press_key(key, widget=user.view.canvas)
    user.qtbot.mouseClick(user.view.buttons["Dynamics"], Qt.LeftButton)
    for key, text in {"rows": "5", "slip": "0.2", "step_reward": "-0.04"}.items():
        user.type_into(user.view.settings_form.fields[key].widget, text)
    user.press_key(Qt.Key_Escape, widget=user.view.settings_form)
    assert not user.view.settings_form.isVisible()
    user.set_setting("discount", "0.5")
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "room")
    saved = load_world(tmp_path / "room.toml")
    assert (saved.shape, saved.slip, saved.step_reward, saved.discount) == ((5, 4), 0.2, -0.04, 0.5)
    assert saved.get_cell(1, 1) == Cell("terminal", -1)
    assert not user.window.isWindowModified()
    user.press_key(Qt.Key_N, Qt.ControlModifier)
    user.window.file_actions.recent_menu.aboutToShow.emit()
    user.window.file_actions.recent_menu.actions()[0].trigger()
    user.wait_until()
    assert np.array_equal(user.session.world.cells, saved.cells)


def test_unsaved_grid_survives_cancel_and_failed_save(user, tmp_path):
    user.open(SMALL_GRID)
    user.drag((1, 1))
    assert not user.window.close()
    user.click_dialog_button(QMessageBox.Cancel)
    user.session.path = tmp_path / "gone" / "room.toml"
    user.open("tour")
    user.click_dialog_button(QMessageBox.Save)
    user.wait_until()
    assert "Cannot write" in user.error_text
    assert user.session.world.get_cell(1, 1) == WALL
    user.window.close()
    user.click_dialog_button(QMessageBox.Discard)
    assert not user.window.isVisible()


def test_all_wall_grid_reports_recoverable_error(user):
    user.open(replace(Grid.blank(1, 2), step_reward=1.0))
    user.click_button("Step")
    user.drag((0, 0), (0, 1))
    assert user.error_text and "unexpected" not in user.error_text
    user.click_button("Erase")
    user.drag((0, 0))
    user.run_to_completion()
    assert user.view.canvas.scene.get_cell_info(0, 0).value == pytest.approx(10, abs=1e-5)


cell_indices = st.tuples(st.integers(0, 50), st.integers(0, 50))


@given(cell_indices, cell_indices)
def test_index_line_connects_endpoints(start, end):
    cells = np.array(get_line_indices(start, end)).T
    assert (tuple(cells[0]), tuple(cells[-1])) == (start, end)
    assert (np.abs(np.diff(cells, axis=0)) <= 1).all()


@given(st.lists(st.floats(-1e12, 1e12) | st.sampled_from([np.nan, np.inf, -np.inf]), min_size=1))
def test_color_scale_handles_constant_and_nonfinite_values(values):
    values = np.array(values)
    scale = ColorScale.from_values(values)
    assert scale.low < scale.high
    assert np.array_equal(scale.get_colors(values, 0) != 0, np.isfinite(values))
