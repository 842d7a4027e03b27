"""The light and dark themes, from resources/themes.toml and resources/style.qss."""

import tomllib
from string import Template

import qtawesome
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction, QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QAbstractButton, QApplication, QToolButton, QWidget

from rlgui.files import get_data_directory

THEME_NAMES = ("system", "light", "dark")
_FONT_SIZES = {"title_size": 14, "figure_size": 15, "score_size": 24}
_SELF_SCALING_WIDGET = "ArmsChart"  # this widget scales its painter instead
_PALETTE_ROLES = {
    "window": ("Window",),
    "surface": ("Base", "Button", "ToolTipBase"),
    "hover": ("AlternateBase",),
    "text": ("WindowText", "Text", "ButtonText", "ToolTipText"),
    "muted": ("PlaceholderText",),
    "accent": ("Highlight", "Accent", "Link"),
    "on_accent": ("HighlightedText",),
}


class Theme(QObject):
    changed = Signal()

    def __init__(self, window: QWidget, name: str) -> None:
        super().__init__(window)
        self._window = window
        self.scale = 1.0
        """The font scale factor."""
        self._themes = tomllib.loads((get_data_directory("resources") / "themes.toml").read_text("utf-8"))
        self._style = Template((get_data_directory("resources") / "style.qss").read_text("utf-8"))
        QApplication.setStyle("Fusion")
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)
        self.select_theme(name)

    def __getitem__(self, name: str) -> QColor:
        return QColor(self._colors[name])

    def select_theme(self, name: str) -> None:
        self.name = name if name in THEME_NAMES else "system"
        self._apply_theme()

    def set_scale(self, scale: float) -> None:
        self.scale = scale
        self._apply_theme()

    def create_button(self, name: str, icon_name: str, action: QAction) -> QToolButton:
        button = QToolButton()
        button.setAccessibleName(name)
        button.setDefaultAction(self.set_icon(action, icon_name))
        return button

    def set_icon[TargetT: QAction | QAbstractButton](
        self, target: TargetT, icon_name: str, color: str = "text"
    ) -> TargetT:
        """Give `target` a Material Design icon that follows the theme, and return it."""
        target.setProperty("glyph", f"{icon_name} {color}")
        target.setIcon(qtawesome.icon(f"mdi6.{icon_name}", color=self[color], color_disabled=self["faint"]))
        return target

    def _apply_theme(self) -> None:
        is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self._colors = self._themes[("dark" if is_dark else "light") if self.name == "system" else self.name]
        palette = QPalette(self["surface"], self["window"])
        for color, roles in _PALETTE_ROLES.items():
            for role in roles:
                palette.setColor(QPalette.ColorRole[role], self[color])
        for role in _PALETTE_ROLES["text"]:
            palette.setColor(QPalette.ColorGroup.Disabled, QPalette.ColorRole[role], self["faint"])
        QApplication.setPalette(palette)
        font_sizes = {name: f"{size * self.scale:.0f}pt" for name, size in _FONT_SIZES.items()}
        base_size = QApplication.font().pointSize()
        scaled_style = (
            f"QWidget {{ font-size: {base_size * self.scale:.0f}pt; }} "
            f"{_SELF_SCALING_WIDGET} {{ font-size: {base_size}pt; }}"
        )
        style = self._style.substitute(self._colors | font_sizes)
        self._window.setStyleSheet(style if self.scale == 1 else scaled_style + style)
        for target in self._window.findChildren(QObject):
            if isinstance(target, QAction | QAbstractButton) and (icon_name := target.property("glyph")):
                self.set_icon(target, *icon_name.split())
        self.changed.emit()
