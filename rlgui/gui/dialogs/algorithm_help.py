"""A short page on each algorithm, with its update equation."""

import html
import re

from PySide6.QtWidgets import QHBoxLayout, QListWidget, QTextBrowser, QWidget

from rlgui.algorithms.help_pages import get_plugin_description, load_algorithm_pages
from rlgui.algorithms.registry import list_algorithms
from rlgui.gui.theme import Theme
from rlgui.gui.widgets.common import STYLE_MARGINS, Dialog, fill_layout, set_accessible_text


class AlgorithmHelpDialog(Dialog):
    def __init__(self, parent: QWidget, theme: Theme, algorithm: str | None) -> None:
        super().__init__(parent, "Algorithms – rlgui")
        self._theme, self._specs, self._pages = (
            theme,
            list(list_algorithms().values()),
            load_algorithm_pages(),
        )
        self.titles = set_accessible_text(QListWidget(), "Algorithms", "Select an algorithm to read about")
        self.titles.addItems([spec.title for spec in self._specs])
        self.titles.setFixedWidth(190)
        self.titles.setSpacing(2)
        self.page = QTextBrowser(openLinks=False)
        self.page.setAccessibleName("Page")
        self.page.document().setDocumentMargin(20)
        fill_layout(QHBoxLayout(self), self.titles, self.page, margins=STYLE_MARGINS)
        for widget in self.titles, self.page:
            widget.setFrameShape(QTextBrowser.Shape.NoFrame)
        self.titles.currentRowChanged.connect(self._show_page)
        theme.changed.connect(self._show_page)
        names = [spec.name for spec in self._specs]
        self.titles.setCurrentRow(names.index(algorithm) if algorithm in names else 0)
        self.resize(860, 480)

    def _show_page(self) -> None:
        spec, font = self._specs[self.titles.currentRow()], self.font()
        font.setPointSize(11)
        self.page.document().setDefaultFont(font)
        if spec.name in self._pages:
            body = "".join(map(self._format_paragraph, self._pages[spec.name].split("\n\n")))
        else:
            description = get_plugin_description(spec).removeprefix(spec.summary).strip()
            body = f"<p style='white-space: pre-wrap'>{html.escape(description)}</p>"
        self.page.setHtml(f"<h2>{html.escape(spec.title)}</h2><p>{html.escape(spec.summary)}</p>{body}")

    def _format_paragraph(self, markdown: str) -> str:
        """Convert one paragraph to HTML. The pages use indented equations, *emphasis* and `settings`."""
        text = html.escape(markdown)
        if text.startswith("    "):
            style = f"color: {self._theme['accent'].name()}; font-size: 14pt; margin: 14px 20px"
            return "".join(f"<p style='{style}'>{line.strip()}</p>" for line in text.splitlines())
        text = re.sub(r"\*(.+?)\*", r"<i>\1</i>", text)
        return f"<p>{re.sub('`(.+?)`', lambda match: f'<code>{match[1]}</code>', text)}</p>"
