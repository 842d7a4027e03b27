import csv
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QApplication, QMessageBox

import rlgui
from rlgui.algorithms.algorithm import RETURN
from rlgui.algorithms.registry import ALGORITHMS
from rlgui.algorithms.tabular.q_learning import QLearning
from rlgui.experiments.results import ConfidenceBand
from rlgui.gui.dialogs.algorithm_help import AlgorithmHelpDialog
from rlgui.gui.experiments.window import ExperimentsWindow
from rlgui.gui.widgets.chart import COLORS
from rlgui.gui.widgets.confidence_band_plot import ConfidenceBandPlot
from rlgui.gui.widgets.plot_export import export_plot
from rlgui.system_resources import get_cpu_count


def open_experiments(user, command="Compare…"):
    user.find_action(command).trigger()
    user.wait_until()
    return user.window.findChild(ExperimentsWindow)


@pytest.fixture
def window(user, monkeypatch):
    user.open("testbed")
    monkeypatch.setattr("rlgui.gui.experiments.window.SAVE_PROMPT_THRESHOLD_SECONDS", 10**6)
    window = open_experiments(user)
    yield window
    for child in user.window.findChildren(ExperimentsWindow):
        child.shut_down()


def toggle_algorithm(user, window, title):
    view = window.form.algorithms
    (item,) = view.findItems(title, Qt.MatchExactly)
    user.qtbot.mouseClick(
        view.viewport(), Qt.LeftButton, pos=QPoint(10, view.visualItemRect(item).center().y())
    )
    user.wait_until()


def add_setting(user, window, key, text):
    window.form.setting_selector.activated.emit(window.form.setting_selector.findText(key))
    user.type_into(window.form.values[key], text)


def run_comparison(user, window):
    user.click(window.button)
    user.wait_until(lambda: not window.is_running)


def test_sweep_matches_api_and_exports(user, window, tmp_path):
    for title in "Thompson sampling", "ε-greedy":
        toggle_algorithm(user, window, title)
    add_setting(user, window, "epsilon", "0.1, 7")
    user.type_into(window.form.seeds, "4")
    user.type_into(window.form.steps.widget, "300")
    run_comparison(user, window)
    assert "epsilon = '7'" in window.error_label.text()
    user.type_into(window.form.values["epsilon"], "0.1, 0.5")
    run_comparison(user, window)
    assert (window.error_label.isVisible(), window.status.text()) == (False, "Done: 12 of 12 runs")
    user.click(window.copy_button)
    assert QApplication.clipboard().text() == (
        "rlgui compare testbed --algorithm ucb --algorithm epsilon-greedy --seeds 4 --steps 300 "
        "--set epsilon=0.1,0.5"
    )
    view = window.results
    expected = rlgui.compare(
        "testbed", ["ucb", "epsilon-greedy"], seeds=4, steps=300, epsilon=[0.1, 0.5], jobs=1
    )
    user.press_key(Qt.Key_Down, widget=view.metrics)
    np.testing.assert_equal(view.plot.bands, expected.curves("regret"))
    assert view.table.item(2, 0).text() == "ε-greedy, epsilon=0.5"

    user.find_action("Plot as PNG…").trigger()
    user.select_file(tmp_path / "plot.png")
    image = QImage(str(tmp_path / "plot.png"))
    pixels = np.frombuffer(image.constBits(), np.uint32)
    assert all((pixels == QColor(color).rgb()).sum() > 500 for color in COLORS[:3])
    for suffix in "svg", "pdf", "csv":
        export_plot(view.plot, tmp_path / f"plot.{suffix}")
    figure = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert "Cumulative regret" in "".join(figure.itertext()) and not figure.findall(".//{*}image")
    assert figure.findall(".//{*}clipPath")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    rows = list(csv.DictReader((tmp_path / "plot.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["y"]) for row in rows] == [y for band in expected.curves("regret") for y in band.mean]

    user.press_key(Qt.Key_Down, widget=view.axis)
    assert view.plot.bands[0].x[-1] < 60 and view.plot.getAxis("bottom").labelText == "seconds"


def test_stop_keeps_finished_seeds_and_close_ends_workers(user, window, monkeypatch):
    user.type_into(window.form.seeds, "5000")
    user.type_into(window.form.steps.widget, "100000")
    user.click(window.button)
    user.wait_until(lambda: window.results.report and window.results.report.results.finished_count)
    run_comparison(user, window)
    first_result = window.results.report.results.seed_results[0][0]
    assert window.button.text() == "Continue" and window.status.text().startswith("Stopped")
    user.click(window.button)

    def list_workers():
        return [child for child in psutil.Process().children() if "LokyProcess" in " ".join(child.cmdline())]

    user.wait_until(lambda: list_workers() or get_cpu_count() == 1)
    thread = window.comparison_thread
    monkeypatch.setattr("rlgui.gui.experiments.window.SAVE_PROMPT_THRESHOLD_SECONDS", 0)
    window.close()
    user.click_dialog_button(QMessageBox.Cancel)
    assert window.isVisible() and window.is_running
    window.close()
    user.click_dialog_button(QMessageBox.Discard)
    user.wait_until(lambda: not user.window.findChildren(ExperimentsWindow))
    assert thread.isFinished() and not list_workers()
    assert thread.report.results.seed_results[0][0] is first_result


def test_lesson_runs_and_opens_its_world(user, window):
    open_experiments(user, "1  Value iteration against policy iteration")
    user.wait_until(lambda: window.results.report and not window.is_running)
    value, policy = window.results.plot.bands
    assert window.results.plot.title == "Residual" and 10 * policy.x[-1] < value.x[-1]
    assert user.session.world.name == "testbed"
    user.click(window.open_world_button)
    assert user.session.world.name == "FrozenLake8x8-v1"


def test_help_shows_equation_and_plugin_docstring(user):
    class PluginAlgorithm(QLearning):
        """My <b>own</b> way.

        It uses *stars* & <img src=x>."""

    user.open("cliff")
    user.select_algorithm("sarsa")
    rlgui.register_algorithm("own", PluginAlgorithm)
    try:
        user.press_key(Qt.Key_F1, Qt.ShiftModifier)
        pages = user.window.findChild(AlgorithmHelpDialog)
        assert "[r + γ Q(s′, a′) − Q(s, a)]" in pages.page.toPlainText()
        user.press_key(Qt.Key_End, widget=pages.titles)
        assert pages.page.toPlainText() == "own\nMy <b>own</b> way.\nIt uses *stars* & <img src=x>."
    finally:
        del ALGORITHMS["own"]


def test_non_finite_points_are_gaps_outside_the_zoom_range(window):
    plot = window.findChild(ConfidenceBandPlot)
    mean = np.array([0, 1, 2, np.nan, np.nan, 4, 5, 6])
    bands = [
        ConfidenceBand("a", np.arange(8.0), y, y - 1, y + 1, np.full(8, 3)) for y in (mean, mean * np.nan)
    ]
    plot.set_bands(RETURN, "steps", bands[1:], zoom=True)
    plot.set_bands(RETURN, "steps", bands, zoom=True)
    plot.grab()
    low, high = plot.viewRange()[1]
    assert -2 < low < 0 and 7 < high < 9
    assert len(plot._lines[0].curve.getPath().toSubpathPolygons()) == 2
    assert "no finite value" in plot._legend.text
