from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication

from rlgui.gui.views.colormap import ColorScale
from rlgui.worlds.grid import FLOOR, GOAL, START, UNIFORM, WALL, Cell, Grid
from rlgui.worlds.registry import load_world

SMALL_GRID = Grid.blank(3, 4).painted((2, 0), START).painted((0, 3), GOAL)


def click_tool_button(user, name):
    user.qtbot.mouseClick(user.view.buttons[name], Qt.LeftButton)


def get_pixel_color(user, cell, right, down):
    canvas = user.view.canvas
    box = canvas.get_cell_rect(*cell)
    return canvas.grab().toImage().pixel((box.center() + QPointF(right, down) * box.width()).toPoint())


def test_rectangle_and_fill_paint_expected_cells(user):
    user.open(SMALL_GRID)
    click_tool_button(user, "Rectangle")
    user.drag((0, 1), (2, 2), (2, 1))
    walls = [cell for cell in np.ndindex(3, 4) if user.session.world.get_cell(*cell) == WALL]
    assert walls == [(0, 1), (1, 1), (2, 1)]
    click_tool_button(user, "Fill")
    user.click_button("Wind")
    user.drag((0, 0))
    winds = [cell for cell in np.ndindex(3, 4) if user.session.world.get_cell(*cell).wind == (-1, 0)]
    assert (winds, user.session.undo_stack.count()) == ([(0, 0), (1, 0)], 2)


def test_keyboard_stroke_sets_teleport_destination(user):
    user.open(SMALL_GRID)
    user.press_key(Qt.Key_7, widget=user.view.canvas)
    for _ in range(3):  # keyClick would release Shift after each key
        QApplication.sendEvent(
            user.view.canvas, QKeyEvent(QKeyEvent.KeyPress, Qt.Key_Right, Qt.ShiftModifier)
        )
    assert [user.session.world.get_cell(0, column).to for column in range(3)] == [(0, 3), None, None]
    user.run_to_completion()
    assert user.view.canvas.scene.get_cell_info(2, 0).value == pytest.approx(0.9**2)


def test_slip_and_reward_merge_into_start_cell(user):
    user.open(SMALL_GRID)
    user.click_button("Slip")
    user.drag((2, 0))
    user.click_button("Reward")
    user.type_into(user.view.options.fields["reward_std"].widget, "2")
    user.drag((2, 0))
    assert user.session.world.get_cell(2, 0) == Cell("start", -0.5, 2, 0.5)


def test_painted_stochastic_policy_is_evaluated_and_saved(user, tmp_path):
    user.open(Grid.blank(1, 2).painted((0, 1), GOAL))
    user.click_button("Policy")
    user.press_key(Qt.Key_End, widget=user.view.options.fields["action"].widget)
    user.type_into(user.view.options.fields["up"].widget, "3")
    user.drag((0, 0))
    user.click_button("Inspect")
    user.session.set_option("algorithm", "policy-evaluation")
    user.wait_until()
    user.run_to_completion()
    assert user.view.canvas.scene.get_cell_info(0, 0).value == pytest.approx(
        0.25 / (1 - 0.75 * 0.9), abs=1e-5
    )
    assert user.view.canvas.scene.describe_cell(0, 0).endswith("policy: up 75%, right 25%")
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "mix")
    saved = load_world(tmp_path / "mix.toml")
    assert (saved.get_action_probabilities(0, 0), saved.get_action_probabilities(0, 1)) == (
        (0.75, 0.25, 0, 0),
        UNIFORM,
    )


def test_inspect_selects_state_without_editing(user):
    user.open(SMALL_GRID)
    canvas = user.view.canvas
    user.qtbot.mouseClick(canvas, Qt.RightButton, pos=canvas.get_cell_rect(1, 1).center().toPoint())
    assert user.session.selected_state == 5
    user.click_button("Inspect")
    user.drag((2, 3))
    assert (user.session.selected_state, user.session.undo_stack.count()) == (11, 0)


@pytest.mark.parametrize(("layer", "baseline"), [("Q", 0), ("advantage", 1)])
def test_wedge_colors_match_pair_values(user, layer, baseline):
    user.open(Grid.blank(1, 2).painted((0, 1), GOAL))
    user.run_to_completion()
    user.session.set_layer(layer)
    assert user.view.canvas.scene.scale[:2] == pytest.approx((0.9 - baseline, 1 - baseline))
    low, high = ColorScale(0, 1).get_colors(np.arange(2.0), 0)
    assert (get_pixel_color(user, (0, 0), 0.42, 0.25), get_pixel_color(user, (0, 0), -0.42, 0.25)) == (
        high,
        low,
    )


def test_enclosed_cell_is_marked_unbounded(user):
    user.open(
        replace(Grid.blank(1, 4), discount=1, step_reward=-1).painted((0, 1), WALL).painted((0, 3), GOAL)
    )
    user.run_to_completion()
    scene = user.view.canvas.scene
    assert scene.image.pixel(0, 0) == user.view.theme["unbounded"].rgb() != scene.image.pixel(2, 0)
    assert "no finite value" in scene.describe_cell(0, 0)


def test_generated_maze_is_one_undo_step(user):
    user.open(SMALL_GRID)
    user.view.buttons["Generate"].menu().actions()[0].trigger()
    user.wait_until()
    assert user.session.world.get_cell(1, 1) == WALL
    click_tool_button(user, "Undo")
    assert user.session.world.get_cell(1, 1) == FLOOR


def test_invalid_grid_survives_save_and_reopen(user, tmp_path):
    user.open(SMALL_GRID.painted((0, 0), Cell("teleport", to=(1, 1))))
    user.drag((1, 1))
    assert "teleport at 0,0" in user.error_text
    user.press_key(Qt.Key_S, Qt.ControlModifier)
    user.select_file(tmp_path / "half")
    user.open("tour")
    user.open(tmp_path / "half.toml")
    assert user.session.world.get_cell(1, 1) == WALL
    user.click_button("Erase")
    user.drag((1, 1))
    user.run_to_completion()
    assert user.view.canvas.scene.get_cell_info(0, 0).value == pytest.approx(0.9**3)
