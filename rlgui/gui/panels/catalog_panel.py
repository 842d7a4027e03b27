"""Searchable lists of worlds, the algorithms that support the open one, and demos."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QTabWidget, QTreeWidget, QTreeWidgetItem, QVBoxLayout

from rlgui.algorithms.registry import AlgorithmSpec
from rlgui.gui.dialogs.gallery import list_bundled_checkpoints
from rlgui.gui.session_model import SessionModel
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import Card, fill_layout, format_tooltip, set_accessible_text
from rlgui.worlds.registry import list_worlds

_NAME, _SEARCH_TEXT = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1


class CatalogItem(NamedTuple):
    name: str
    title: str
    group: str
    description: str


class CatalogTree(QTreeWidget):
    """Items under group headings. A click or Enter activates one; the arrow keys only move."""

    def __init__(self, title: str, on_activate: Callable[[str], object]) -> None:
        super().__init__()
        self.setHeaderHidden(True)
        self.setIndentation(14)
        self.title, self._on_activate = title, on_activate
        self.items: dict[str, QTreeWidgetItem] = {}
        self._groups: dict[str, QTreeWidgetItem] = {}
        self.setAccessibleName(title)
        self.itemClicked.connect(self.activate_row)

    def set_items(self, items: Iterable[CatalogItem]) -> None:
        self.items, self._groups = {}, {}
        self.clear()
        for item in items:
            if item.group not in self._groups:
                heading = self._groups[item.group] = QTreeWidgetItem(self, [item.group])
                font = heading.font(0)
                font.setBold(True)
                heading.setFont(0, font)
                heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
            row = self.items[item.name] = QTreeWidgetItem(self._groups[item.group], [item.title])
            row.setData(0, _NAME, item.name)
            row.setData(0, _SEARCH_TEXT, " ".join(item).casefold())
            row.setToolTip(0, format_tooltip(item.description))
        self.expandAll()

    def filter_rows(self, query: str) -> list[QTreeWidgetItem]:
        """Hide the rows that lack a term of `query`, and return the visible ones."""
        terms = query.casefold().split()
        for row in self.items.values():
            row.setHidden(not all(term in row.data(0, _SEARCH_TEXT) for term in terms))
        visible_rows = [row for row in self.items.values() if not row.isHidden()]
        for heading in self._groups.values():
            heading.setHidden(not any(row.parent() is heading for row in visible_rows))
        return visible_rows

    def select_item(self, name: str) -> None:
        self.clearSelection()
        if name in self.items:
            self.setCurrentItem(self.items[name])
            self.scrollToItem(self.items[name])

    def activate_row(self, row: QTreeWidgetItem | None) -> None:
        if row and (name := row.data(0, _NAME)):
            self.setCurrentItem(row)
            self._on_activate(name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.activate_row(self.currentItem())
        else:
            super().keyPressEvent(event)


class CatalogPanel(Card):
    def __init__(self, session: SessionModel, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self._displayed: tuple[tuple[AlgorithmSpec, ...], str] = (), ""
        self.search = set_accessible_text(
            QLineEdit(placeholderText="Search", clearButtonEnabled=True),
            "Search the library",
            "Type to filter the lists; Enter opens the best match",
        )
        self.worlds = CatalogTree("Worlds", self._open_world)
        self.algorithms = CatalogTree("Algorithms", self._select_algorithm)
        self.demos = CatalogTree("Demos", lambda name: session.open(name, demo=True))
        self._populate_worlds()
        self.demos.set_items(
            CatalogItem(m.name, m.name, "Trained agents", f"{m.training_text}. {m.evaluation_text}.")
            for m in list_bundled_checkpoints()
        )
        self._trees = [self.worlds, self.algorithms, self.demos]
        self.tabs = QTabWidget()
        for tree in self._trees:
            self.tabs.addTab(tree, tree.title)
        fill_layout(QVBoxLayout(self), self.search, self.tabs, margins=(8, 8, 8, 4))
        self.search.textChanged.connect(self._apply_filter)
        self.search.returnPressed.connect(self._open_best_match)
        QShortcut(QKeySequence.StandardKey.Find, self, self._begin_search)
        session.plugin_loaded.connect(self._populate_worlds)
        session.opened.connect(self._select_current_world)
        session.error_occurred.connect(self._select_current_world)
        session.changed.connect(self._refresh)

    def _populate_worlds(self) -> None:
        self.worlds.set_items(CatalogItem(w.name, w.title, w.group, w.description) for w in list_worlds())
        self.worlds.filter_rows(self.search.text())

    def _open_world(self, name: str) -> None:
        self._session.open(name)
        if self._session.is_synchronized:  # a confirmation dialog is open, and may be canceled
            self._select_current_world()

    def _select_algorithm(self, name: str) -> None:
        if name != self._displayed[1]:
            self._session.set_option("algorithm", name)
            if self._session.is_synchronized:
                self.algorithms.select_item(self._displayed[1])

    def _begin_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def _apply_filter(self) -> None:
        matches = [bool(tree.filter_rows(self.search.text())) for tree in self._trees]
        if any(matches) and not matches[self.tabs.currentIndex()]:
            self.tabs.setCurrentIndex(matches.index(True))

    def _open_best_match(self) -> None:
        tree = self._trees[self.tabs.currentIndex()]
        query = self.search.text().strip().casefold()
        if query and (matches := tree.filter_rows(query)):
            tree.activate_row(
                min(
                    matches,
                    key=lambda row: (row.text(0).casefold() != query, query not in row.text(0).casefold()),
                )
            )
            self.search.clear()
            tree.setFocus()

    def _select_current_world(self) -> None:
        self.worlds.select_item(self._session.world.name if self._session.world else "")

    def _refresh(self) -> None:
        session_state = self._session.state
        state = (
            session_state.algorithms,
            session_state.resolved_config.spec.name if session_state.resolved_config else "",
        )
        if state != self._displayed:
            self._displayed = state
            self.algorithms.set_items(
                CatalogItem(e.name, e.title, e.family, e.summary) for e in session_state.algorithms
            )
            self.algorithms.filter_rows(self.search.text())
            self.algorithms.select_item(state[1])
