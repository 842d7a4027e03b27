import numpy as np
import pytest
from PySide6.QtCore import Qt

import rlgui
from rlgui.worlds.bandit.world import Arm, Bandit


def select_page(user, page):
    bar = user.view.pages.tabBar()
    user.qtbot.mouseClick(bar, Qt.LeftButton, pos=bar.tabRect(page).center())
    user.wait_until()


def type_cell(user, row, column, text):
    table = user.view.editor.table
    table.setCurrentCell(row, column)
    user.press_key(Qt.Key_F2, widget=table)
    user.type_into(table.indexWidget(table.currentIndex()), text)
    user.qtbot.wait(20)
    user.wait_until()


def test_arm_edits_are_validated_and_undoable(user):
    user.open(Bandit.blank())
    editor = user.view.editor
    type_cell(user, 0, 1, "0.9")
    user.click(editor.buttons["Add arm"])
    assert user.view.chart.arm_statistics.means.tolist() == [0.9, 0.5, 0.6, 0.6]
    type_cell(user, 1, 1, "7")
    assert "from 0 to 1" in user.error_text and editor.table.item(1, 1).text() == "0.5"
    user.click(editor.buttons["Undo"])
    user.click(editor.buttons["Undo"])
    assert user.session.world.arms == Bandit.blank().arms


def test_pull_counts_match_python_api(user):
    user.open("testbed")
    user.session.set_option("algorithm", "ucb")
    user.wait_until()
    user.run_to_completion()
    run = rlgui.train("testbed", "ucb")
    assert user.view.chart.arm_statistics.counts.tolist() == run.algorithm.counts[0].tolist()
    user.click_button("Demo")
    user.wait_until(lambda: user.view.chart.active_arm is not None)
    assert np.isnan(user.view.chart.arm_statistics.means).all()  # the demo samples new arms


def test_new_bandit_saves_edited_arms(user, tmp_path):
    user.find_action("New bandit").trigger()
    user.wait_until()
    user.click(user.view.editor.buttons["Add arm"])
    type_cell(user, 3, 1, "0.25")
    user.find_action("Save").trigger()
    user.select_file(tmp_path / "mine.toml")
    assert rlgui.load_world(tmp_path / "mine.toml").arms == (*Bandit.blank().arms, Arm("D", 0.25))
    assert user.session.undo_stack.isClean()


def test_manual_pulls_update_counts_and_regret(user):
    user.open(Bandit.blank())
    select_page(user, 1)
    manual_page = user.view.manual_page
    user.qtbot.mouseClick(
        manual_page.chart, Qt.LeftButton, pos=manual_page.chart.get_column_rect(0).center().toPoint()
    )
    user.press_key(Qt.Key_2, widget=manual_page.chart)
    assert manual_page.chart.arm_statistics.counts.tolist() == [1, 1, 0]
    assert manual_page.regret.plot.bands[-1].mean.tolist() == pytest.approx([0, 0.3, 0.4])


def test_comparison_plots_and_exports_regret_of_each_strategy(user, tmp_path):
    user.open(Bandit.blank())
    select_page(user, 2)
    user.wait_until(lambda: not user.view.comparison_page.is_running)
    bands = user.view.comparison_page.regret.plot.bands
    assert [band.x[-1] for band in bands] == [1_000] * 5
    assert all(
        0 < band.high[-1] - band.mean[-1] < band.mean[-1] < 133 for band in bands
    )  # a random policy's regret is 133
    user.view.comparison_page.regret.plot.export(tmp_path / "race.svg")
    svg = (tmp_path / "race.svg").read_text("utf-8")
    assert all(title in svg for title in ("Thompson sampling", "UCB", "A/B test"))
