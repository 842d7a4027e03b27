import csv
import re
import sys
from dataclasses import replace

from PySide6.QtCore import QAbstractListModel, QModelIndex
from PySide6.QtGui import QAction, Qt, QTextDocumentFragment
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QGraphicsTextItem,
    QGraphicsView,
    QGroupBox,
    QLabel,
    QMenu,
    QTabBar,
    QTextEdit,
    QWidget,
)

from rlgui.algorithms import registry
from rlgui.algorithms.algorithm import Metric
from rlgui.gui.widgets.chart import Chart
from rlgui.worlds import registry as world_registry
from rlgui.worlds.bandit.world import Arm, Bandit
from rlgui.worlds.formats.toml_format import save_world
from rlgui.worlds.graph import Graph, Transition

# Read as HTML it loses its <b>, and read as a menu's text its &. "zq" is found either way.
MARKER = "<b>zq&lt"
NAME = f"={MARKER};<img src=x>"
FILE = "=file&name" if sys.platform == "win32" else NAME


def render_html(text):
    return QTextDocumentFragment.fromHtml(text).toPlainText()


def render_auto_text(text):
    return render_html(text) if Qt.mightBeRichText(text) else text


def render_mnemonic(text):
    return re.sub("&(.)", r"\1", text)


def list_item_tooltips(model, parent):
    for row in range(model.rowCount(parent)):
        for column in range(1 if isinstance(model, QAbstractListModel) else model.columnCount(parent)):
            yield model.index(row, column, parent).data(Qt.ToolTipRole) or ""
        if model.inherits("QTreeModel"):
            yield from list_item_tooltips(model, model.index(row, 0, parent))


def list_rendered_texts(widget):
    """Yield each text of `widget` that Qt interprets, as it is rendered."""
    yield "tooltip", render_auto_text(widget.toolTip())
    if isinstance(widget, QLabel):
        render = {Qt.PlainText: str, Qt.RichText: render_html, Qt.AutoText: render_auto_text}[
            widget.textFormat()
        ]
        yield "label", (render_mnemonic if widget.buddy() else str)(render(widget.text()))
    elif isinstance(widget, QAbstractButton):
        yield "button", render_mnemonic(widget.text())
    elif isinstance(widget, QGroupBox):
        yield "group", render_mnemonic(widget.title())
    elif isinstance(widget, QTabBar):
        yield from (("tab", render_mnemonic(widget.tabText(tab))) for tab in range(widget.count()))
    elif isinstance(widget, QTextEdit):
        yield "page", widget.toPlainText()
    elif isinstance(widget, QGraphicsView):
        items = widget.scene().items()
        yield from (("plot", item.toPlainText()) for item in items if isinstance(item, QGraphicsTextItem))
    elif isinstance(widget, QAbstractItemView) and widget.model():
        yield from (
            ("item", render_auto_text(tip)) for tip in list_item_tooltips(widget.model(), QModelIndex())
        )


def test_markup_in_names_is_displayed_as_plain_text(user, tmp_path, monkeypatch):
    locations = set()

    def check_texts():
        for menu in user.window.findChildren(QMenu):
            if menu.title() in ("Open &recent", "P&lot"):
                menu.aboutToShow.emit()
        texts = [pair for widget in user.window.findChildren(QWidget) for pair in list_rendered_texts(widget)]
        for item in user.window.findChildren(QAction):
            if not item.associatedObjects() or any(isinstance(o, QMenu) for o in item.associatedObjects()):
                texts.append(("menu", render_mnemonic(item.text())))
        matches = [(location, text) for location, text in texts if "zq" in text]
        assert [
            (location, text) for location, text in matches if text.count("zq") != text.count(MARKER)
        ] == []
        locations.update(location for location, _ in matches)

    def check_all_views():
        tabs = user.window.central_widget.tabs
        for index in range(tabs.count()):
            tabs.setCurrentIndex(index)
            user.wait_until()
            check_texts()

    spec = replace(registry.find_algorithm("q-learning"), name="own", title=NAME, summary=NAME)
    monkeypatch.setitem(registry.ALGORITHMS, "own", spec)
    monkeypatch.setattr(world_registry, "_plugin_worlds", {})
    world_registry.add_world(
        world_registry.CatalogEntry("own", NAME, world_registry.PLUGINS, NAME), lambda: None
    )
    user.session.plugin_loaded.emit()

    transitions = Transition(NAME, NAME, NAME, 0.5, 1), Transition(NAME, NAME, f"{NAME}2", 0.5)
    save_world(
        Graph(name=NAME, description=NAME, discount=0.9, transitions=transitions), tmp_path / f"{FILE}.toml"
    )
    user.open(tmp_path / f"{FILE}.toml")
    user.click_button("Step")
    user.session.select_state(0)
    check_all_views()
    for kind in "Transitions", "Values", "Policy":
        user.find_action(f"{kind}…").trigger()
        user.select_file(tmp_path / f"{kind}.csv")
    user.session.set_demo(True)
    user.wait_until(lambda: user.state.step_record)
    user.click_button("Pause")
    check_texts()

    user.select_algorithm("own")
    user.session.submit_command(lambda session: session.run.history.add(Metric(NAME, NAME, NAME), 1, 1.0, 0))
    user.click_button("Step")
    user.session.submit_command(
        lambda session: session.persistence.save_run(tmp_path / f"{FILE}.safetensors")
    )
    user.session.submit_command(
        lambda session: session.persistence.load_overlay(tmp_path / f"{FILE}.safetensors")
    )
    user.wait_until()
    check_all_views()
    (plot,) = [chart for chart in user.window.findChildren(Chart) if chart.title == NAME]
    plot.export(tmp_path / "plot.csv")
    plot._export_or_warn(tmp_path / FILE / "plot.csv")
    for command in "This algorithm", "Compare…", "Command line…":
        user.find_action(command).trigger()
        user.wait_until()
    check_texts()

    user.drop_file(tmp_path / f"missing{FILE}.toml")
    check_texts()
    user.open(Bandit(name=NAME, arms=(Arm(NAME), Arm(f"{NAME}2"))))
    user.click_button("Step")
    for page in range(user.view.pages.count()):
        user.view.pages.setCurrentIndex(page)
        check_texts()

    assert locations >= {"tooltip", "label", "menu", "plot", "page", "item"}
    for table in tmp_path.glob("*.csv"):
        with table.open(encoding="utf-8-sig") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any(MARKER in cell for cell in cells) and not any(cell.startswith("=") for cell in cells), (
            table
        )
