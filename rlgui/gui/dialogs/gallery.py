"""The bundled agents as cards. It reads only headers and thumbnails, so it opens immediately."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QGridLayout, QScrollArea, QToolButton, QVBoxLayout, QWidget

from rlgui.algorithms.registry import list_algorithms
from rlgui.errors import InputError
from rlgui.gui.dialogs.command_line import CommandLine
from rlgui.gui.theme import Theme
from rlgui.gui.titles import get_world_title
from rlgui.gui.widgets.common import (
    STRETCH,
    STYLE_MARGINS,
    Card,
    Dialog,
    create_label,
    fill_layout,
    set_accessible_text,
)
from rlgui.runs.loading import list_bundled_models
from rlgui.runs.persistence.checkpoint import CheckpointHeader, read_checkpoint

_THUMBNAIL_SIZE = QSize(236, 150)
_COLUMN_COUNT = 4


class BundledCheckpoint(NamedTuple):
    name: str
    path: Path
    header: CheckpointHeader

    @property
    def training_text(self) -> str:
        spec = list_algorithms().get(self.header.algorithm)
        steps = "" if spec and spec.capabilities.is_planner else f", {self.header.steps:,} steps"
        algorithm = spec.title if spec else self.header.algorithm
        return f"{algorithm} in {get_world_title(self.header.world_name)}{steps}"

    @property
    def evaluation_text(self) -> str:
        summary = self.header.score
        if summary is None:
            return "Not evaluated"
        return f"Return {summary.mean:z,.4g} ± {summary.std:,.3g} over {summary.episodes:,} episodes"


def list_bundled_checkpoints() -> list[BundledCheckpoint]:
    """Return the bundled agents. A corrupt file is skipped, so that it cannot break the gallery."""
    checkpoints = []
    for name, path in list_bundled_models().items():
        try:
            checkpoints.append(BundledCheckpoint(name, path, read_checkpoint(path, arrays=False).header))
        except InputError:
            continue
    return sorted(
        checkpoints, key=lambda checkpoint: (checkpoint.header.world_name.casefold(), checkpoint.header.steps)
    )


class Gallery(Dialog):
    def __init__(self, parent: QWidget, theme: Theme, on_selected: Callable[[str], object]) -> None:
        super().__init__(parent, "Gallery of trained agents")
        self._theme, self._on_selected = theme, on_selected
        self.buttons: dict[str, QToolButton] = {}
        page = QWidget()
        page.setObjectName("gallery")
        grid = QGridLayout(page)
        grid.setSpacing(10)
        grid.setAlignment(Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignHCenter)
        for index, checkpoint in enumerate(list_bundled_checkpoints()):
            grid.addWidget(self._create_card(checkpoint), *divmod(index, _COLUMN_COUNT))
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(page)
        text = "Click an image to watch that agent. Each episode return is a mean ± its standard deviation."
        label = create_label(
            text if self.buttons else "No agents are bundled with this installation.", "muted"
        )
        fill_layout(QVBoxLayout(self), label, scroll, margins=STYLE_MARGINS)
        self.resize(QSize(_COLUMN_COUNT * (_THUMBNAIL_SIZE.width() + 44) + 50, 660).boundedTo(parent.size()))

    def _create_card(self, checkpoint: BundledCheckpoint) -> Card:
        card, button = Card(), QToolButton()
        card.setFixedWidth(_THUMBNAIL_SIZE.width() + 32)
        self.buttons[checkpoint.name] = set_accessible_text(
            button, f"Play {checkpoint.name}", "Watch this agent play"
        )
        thumbnail = QPixmap(str(checkpoint.path.with_suffix(".png")))
        if thumbnail.isNull():
            self._theme.set_icon(button, "television-play", "faint")
        else:
            button.setIcon(QIcon(thumbnail))
        button.setIconSize(_THUMBNAIL_SIZE)
        button.setCursor(Qt.CursorShape.PointingHandCursor)
        button.clicked.connect(partial(self._select_agent, checkpoint.name))
        protocol = checkpoint.header.score.rules if checkpoint.header.score else ""
        fill_layout(
            QVBoxLayout(card),
            button,
            create_label(checkpoint.name, "heading"),
            set_accessible_text(
                create_label(checkpoint.evaluation_text, wrap=True),
                "Episode return",
                protocol or "Measured over complete episodes",
            ),
            create_label(checkpoint.training_text, "muted", wrap=True),
            STRETCH,
            CommandLine(self._theme, checkpoint.header.command or ""),
            margins=(8, 6, 8, 8),
            spacing=2,
        )
        return card

    def _select_agent(self, name: str, *_: object) -> None:
        self.accept()
        self._on_selected(name)
