"""Painting functions for the contents of a grid cell: text, arrows, Q-value wedges and cell symbols."""

from collections.abc import Sequence
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPen, QPixmap

from rlgui.gui.views.colormap import get_contrasting_color
from rlgui.gui.widgets.common import format_number, resize_font
from rlgui.worlds.grid import Cell

MIN_NUMBER_CELL_SIZE = 38
MIN_WEDGE_CELL_SIZE = 24
_Align = Qt.AlignmentFlag
Direction = tuple[int, int]
Arrows = tuple[tuple[Direction, float], ...]
"""Arrow directions, each with a relative size in [0, 1]."""


def paint_text(
    painter: QPainter,
    box: QRectF,
    text: str,
    font_size: float,
    foreground: str,
    align: _Align = _Align.AlignCenter,
) -> None:
    """Paint `text`, shrunk to the width of `box`. Text that would be too small to read is omitted."""
    if box.width() <= 0:
        return
    painter.setFont(resize_font(painter.font(), font_size))
    if (width := painter.fontMetrics().horizontalAdvance(text)) > box.width():
        font_size = int(font_size * box.width() / width)
        painter.setFont(resize_font(painter.font(), font_size))
    if font_size >= 6:
        painter.setPen(foreground)
        painter.drawText(box, align, text)


def paint_number(painter: QPainter, box: QRectF, text: str, foreground: str) -> None:
    """Paint `text` in the center of a cell, clear of the arrowheads at its edges."""
    cell_size = box.width()
    margin = cell_size * 0.18 if cell_size >= MIN_NUMBER_CELL_SIZE else 1
    paint_text(painter, box.adjusted(margin, 0, -margin, 0), text, max(9, cell_size * 0.215), foreground)


def format_cell_value(value: float, is_compact: bool = False) -> str:
    """Format `value` for a cell. `is_compact` drops a digit to keep the font readable."""
    if is_compact and 10 <= abs(value) < 100:
        return f"{value:.1f}".removesuffix(".0").replace("-", "−")
    return format_number(value).removesuffix(".00")


def paint_hatch(painter: QPainter, box: QRectF, foreground: str, style: Qt.BrushStyle) -> None:
    color = QColor(foreground)
    color.setAlpha(70)
    painter.fillRect(box, QBrush(color, style))


def paint_wedges(
    painter: QPainter, box: QRectF, directions: Sequence[Direction], colors: list[int], values: list[float]
) -> None:
    """Paint a triangle on the side that each move points to, and stripes for the other actions."""
    cell_size, center = box.width(), box.center()
    moves = [direction for direction in directions if any(direction)]
    if not moves or len(set(moves)) < len(moves) or any(abs(a) + abs(b) != 1 for a, b in moves):
        _paint_stripes(painter, box, colors)
        return
    texts = [format_cell_value(value) for value in values]
    shows_values = cell_size >= 13 * max(4, *map(len, texts)) - 4
    for (down, right), color, text in zip(directions, colors, texts, strict=True):
        if not (down or right):
            continue
        along, across = QPointF(right, down) * cell_size / 2, QPointF(-down, right) * cell_size / 2
        painter.setPen(QColor(255, 255, 255, 70) if cell_size >= MIN_NUMBER_CELL_SIZE else Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawPolygon([center, center + along + across, center + along - across])
        if shows_values:
            width = cell_size * (0.6 if down else 0.36)
            text_rect = QRectF(0, 0, width, cell_size * 0.3)
            text_rect.moveCenter(center + along * (0.72 if down else 0.62))
            paint_text(painter, text_rect, text, max(9, cell_size * 0.13), get_contrasting_color(color))
    if other_colors := [
        color for direction, color in zip(directions, colors, strict=True) if not any(direction)
    ]:
        _paint_stripes(
            painter,
            box.adjusted(cell_size * 0.39, cell_size * 0.39, -cell_size * 0.39, -cell_size * 0.39),
            other_colors,
        )


def _paint_stripes(painter: QPainter, box: QRectF, colors: list[int]) -> None:
    width = box.width() / len(colors)
    for index, color in enumerate(colors):
        stripe = QRectF(box.left() + index * width, box.top(), width + 0.5, box.height())
        painter.fillRect(stripe, QColor(color))


def paint_suboptimal_marker(painter: QPainter, box: QRectF, color: QColor) -> None:
    """Paint the corner that marks a state whose action differs from the optimal policy's."""
    length = round(box.width() * 0.3)
    sprite = _render_corner_sprite(length, color.rgb(), painter.device().devicePixelRatioF())
    painter.drawPixmap(QPointF(box.right() - length, box.bottom() - length), sprite)


def create_pixmap(size: QSize, pixel_ratio: float, background: QColor | Qt.GlobalColor) -> QPixmap:
    """Return a filled pixmap of `size` in device-independent pixels."""
    pixmap = QPixmap(size * pixel_ratio)
    pixmap.setDevicePixelRatio(pixel_ratio)
    pixmap.fill(background)
    return pixmap


@lru_cache(maxsize=16)
def _render_corner_sprite(size: int, color: int, pixel_ratio: float) -> QPixmap:
    sprite = create_pixmap(QSize(size, size), pixel_ratio, Qt.GlobalColor.transparent)
    with QPainter(sprite) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor("white"), 1))
        painter.setBrush(QColor(color))
        painter.drawPolygon([QPointF(size, size), QPointF(0, size), QPointF(size, 0)])
    return sprite


def paint_landmark(painter: QPainter, landmark: str, box: QRectF, foreground: str) -> None:
    cell_size = box.width()
    if landmark == "start":
        paint_cell_symbols(painter, Cell("start"), box, foreground, False)
        return
    if landmark == "cliff":
        paint_hatch(painter, box, foreground, Qt.BrushStyle.FDiagPattern)
        return
    if landmark == "hole":
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(0, 0, 0, 150))
        painter.drawEllipse(box.center(), cell_size * 0.4, cell_size * 0.32)
    paint_text(painter, box, landmark, max(9, cell_size * 0.2), "#ffffff")


def paint_cell_symbols(
    painter: QPainter, cell: Cell, box: QRectF, foreground: str, is_centered: bool
) -> None:
    """Paint the cell's type, reward, wind and slip. `is_centered` means that no value occupies the center."""
    cell_size = box.width()
    inner = box.adjusted(cell_size * 0.07, cell_size * 0.06, -cell_size * 0.07, -cell_size * 0.06)
    small_font_size = max(8, cell_size * 0.17)
    if cell.kind == "cliff":
        paint_hatch(painter, box, foreground, Qt.BrushStyle.FDiagPattern)
    elif cell.kind in ("terminal", "teleport"):
        pen_style = Qt.PenStyle.SolidLine if cell.kind == "terminal" else Qt.PenStyle.DotLine
        painter.setPen(QPen(QColor(foreground), max(1.0, cell_size / 50), pen_style))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(inner, cell_size * 0.06, cell_size * 0.06)
        inner = inner.adjusted(cell_size * 0.04, cell_size * 0.01, -cell_size * 0.04, 0)
    reward = format_reward(cell) or ("end" if cell.kind == "terminal" and is_centered else "")
    if is_centered:
        paint_text(
            painter, inner, reward or "S" * (cell.kind == "start"), max(9, cell_size * 0.3), foreground
        )
    elif reward:
        # A long text would overlap the top arrow.
        text_rect = inner.adjusted(0, cell_size * 0.1, 0, 0) if len(reward) > 2 and not cell.to else inner
        paint_text(
            painter, text_rect, reward, small_font_size, foreground, _Align.AlignTop | _Align.AlignRight
        )
    if cell.kind == "start" and (reward or not is_centered):
        paint_text(painter, inner, "S", small_font_size, foreground, _Align.AlignTop | _Align.AlignLeft)
    if any(cell.wind):
        paint_text(
            painter,
            inner,
            format_wind(cell),
            small_font_size * 1.15,
            foreground,
            _Align.AlignBottom | _Align.AlignLeft,
        )
    if cell.slip is not None:
        slip = f"~{cell.slip:.2g}".replace("0.", ".")
        paint_text(painter, inner, slip, small_font_size, foreground, _Align.AlignBottom | _Align.AlignRight)


def paint_teleport_link(painter: QPainter, source: QRectF, target: QRectF, color: QColor) -> None:
    """Paint a line from a teleport to its destination, off center so that it misses the values."""
    cell_size = source.width()
    start, end = (box.center() + QPointF(0.33, 0.3) * cell_size for box in (source, target))
    painter.setPen(QPen(color, max(1.5, cell_size / 35), Qt.PenStyle.DashLine))
    painter.drawLine(start, end)
    painter.setPen(QPen(QColor("white"), 1))
    painter.setBrush(color)
    painter.drawEllipse(end, cell_size * 0.08, cell_size * 0.08)


def format_reward(cell: Cell) -> str:
    mean = "" if cell.reward is None else f"{cell.reward:+.4g}".replace("-", "−")
    return mean + (f"±{cell.reward_std:.3g}" if cell.reward_std else "")


def format_wind(cell: Cell) -> str:
    axes = zip(cell.wind, ("↑↓", "←→"), strict=True)
    return "".join(f"{symbols[shift > 0]}{abs(shift)}" for shift, symbols in axes if shift)


@lru_cache(maxsize=256)
def render_arrow_sprite(
    arrows: Arrows, cell_size: int, foreground: str, length: float, pixel_ratio: float
) -> QPixmap:
    """Render policy arrows: arrowheads at the edges, which leave room for a value, or short full arrows."""
    sprite = create_pixmap(QSize(cell_size, cell_size), pixel_ratio, Qt.GlobalColor.transparent)
    is_at_edge = length > 0.4
    with QPainter(sprite) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(cell_size / 2, cell_size / 2)
        painter.scale(cell_size, cell_size)
        painter.setBrush(QColor(foreground))
        for (down, right), size in arrows:
            head = (0.12 if is_at_edge else length / 2) * (0.35 + 0.65 * size)
            along, across = QPointF(right, down), QPointF(-down, right) * head * 0.85
            base = along * (length - head)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.drawPolygon([along * length, base + across, base - across])
            if not is_at_edge:
                painter.setPen(QPen(QColor(foreground), head / 3))
                painter.drawLine(along * (-0.65 * length if len(arrows) == 1 else 0), base)
    return sprite
