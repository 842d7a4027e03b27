"""Maps values to colors with viridis, which is color-blind-safe and readable in grayscale."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from pyqtgraph import colormap
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from rlgui.gui.widgets.common import format_count, format_number

BAR_WIDTH = 74


@cache
def _load_lookup_table() -> np.ndarray:
    return pack_rgb(colormap.get("viridis").getLookupTable(nPts=256, alpha=False))


def pack_rgb(channels: np.ndarray) -> np.ndarray:
    """Pack a last axis of red, green and blue into opaque 0xAARRGGBB pixels."""
    red, green, blue = np.moveaxis(channels.astype(np.uint32), -1, 0)
    return 0xFF000000 | red << 16 | green << 8 | blue


def to_qimage(pixels: np.ndarray) -> QImage:
    """Convert a 2-D array of 0xAARRGGBB pixels to an image that owns its memory."""
    rows, columns = pixels.shape
    data = np.ascontiguousarray(pixels).data
    return QImage(data, columns, rows, 4 * columns, QImage.Format.Format_RGB32).copy()


def get_contrasting_color(background: int) -> str:
    red, green, blue = background >> 16 & 255, background >> 8 & 255, background & 255
    return "#10151c" if 0.3 * red + 0.59 * green + 0.11 * blue > 135 else "#ffffff"


class ColorScale(NamedTuple):
    low: float
    high: float
    is_logarithmic: bool = False
    """Whether colors follow log(1 + value), so that small visit counts stay visible next to large ones."""

    @classmethod
    def from_values(cls, values: np.ndarray, is_logarithmic: bool = False) -> Self:
        finite = values[np.isfinite(values)]
        if is_logarithmic:
            return cls(0.0, math.log1p(finite.max(initial=15)), is_logarithmic)
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        is_constant = high - low <= 1e-9 * max(abs(low), abs(high))
        margin = max(1.0, abs(high) / 10) if is_constant else 0.0
        return cls(low - margin, high + margin)

    def get_colors(self, values: np.ndarray, missing_color: int) -> np.ndarray:
        finite, values = np.isfinite(values), np.log1p(values) if self.is_logarithmic else values
        fractions = (np.where(finite, values, self.low) - self.low) / (self.high - self.low)
        return np.where(
            finite,
            _load_lookup_table()[(fractions.clip(0, 1) * 255).astype(np.uint8)],
            np.uint32(missing_color),
        )

    def get_color(self, value: float, missing_color: int) -> int:
        """Scalar version of `get_colors`, without NumPy's overhead."""
        fraction = ((math.log1p(value) if self.is_logarithmic else value) - self.low) / (self.high - self.low)
        return (
            int(_load_lookup_table()[int(min(1, max(0, fraction)) * 255)])
            if math.isfinite(value)
            else missing_color
        )

    def paint_vertical_bar(self, painter: QPainter, area: QRectF, title: str, foreground: QColor) -> None:
        line_height = painter.fontMetrics().height()
        bar = QRectF(
            area.left(), area.top() + 1.8 * line_height, 0.8 * line_height, area.height() - 2.4 * line_height
        )
        painter.drawImage(bar, to_qimage(_load_lookup_table()[::-1, None]))
        painter.setPen(foreground)
        painter.drawText(area, Qt.AlignmentFlag.AlignLeft, title)
        for fraction in np.linspace(0, 1, 5):
            label_rect = QRectF(
                bar.right() + 5,
                bar.bottom() - fraction * bar.height() - line_height,
                area.width(),
                2 * line_height,
            )
            painter.drawText(label_rect, Qt.AlignmentFlag.AlignVCenter, self._format_tick(fraction))

    def paint_horizontal_bar(self, painter: QPainter, area: QRectF, foreground: QColor) -> None:
        """Paint a color bar along the top of `area`."""
        painter.drawImage(
            QRectF(area.left(), area.top(), area.width(), 10), to_qimage(_load_lookup_table()[None])
        )
        painter.setPen(foreground)
        alignments = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignHCenter, Qt.AlignmentFlag.AlignRight
        for fraction, alignment in zip((0, 0.5, 1), alignments, strict=True):
            painter.drawText(area.translated(0, 12), alignment, self._format_tick(fraction))

    def _format_tick(self, fraction: float) -> str:
        value = self.low + fraction * (self.high - self.low)
        if self.is_logarithmic:
            return format_count(math.expm1(value))
        return format_number(value) if self.high - self.low > 0.05 else f"{value:.3g}"
