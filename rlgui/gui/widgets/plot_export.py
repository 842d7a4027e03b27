"""Exports any pyqtgraph plot as an image, a vector figure or a table of its points."""

from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRect, QRectF, QSizeF
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from rlgui.errors import InputError
from rlgui.experiments.results import write_csv
from rlgui.files import write_atomically

FORMATS = {"png": "Image", "svg": "Vector figure", "pdf": "Vector figure", "csv": "Points"}
_PIXEL_SCALE = 2


def export_plot(plot: pg.PlotWidget, path: Path) -> None:
    """Write `plot` in the format of the suffix of `path`. A CSV has the named curves, or else all."""
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in FORMATS:
        raise InputError(f"Cannot write {path}: the suffix of a plot must be one of .{', .'.join(FORMATS)}.")
    if file_format == "csv":
        _write_points(plot, path)
        return
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    {"png": _render_png, "svg": _render_svg, "pdf": _render_pdf}[file_format](plot, buffer)
    write_atomically(path, bytes(buffer.data().data()))


def _render_png(plot: pg.PlotWidget, buffer: QBuffer) -> None:
    image = QImage(plot.viewport().size() * _PIXEL_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_PIXEL_SCALE)
    _paint_plot(plot, image)
    image.save(buffer, "PNG")  # type: ignore[call-overload]


def _render_svg(plot: pg.PlotWidget, buffer: QBuffer) -> None:
    """pyqtgraph's own SVG exporter fails with this Qt."""
    device = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the default version cannot clip curves
    device.setOutputDevice(buffer)
    device.setResolution(plot.logicalDpiX())
    device.setSize(plot.viewport().size())
    device.setViewBox(QRect(plot.viewport().rect()))
    device.setTitle(plot.accessibleName())
    device.setDescription("")
    _paint_plot(plot, device)


def _render_pdf(plot: pg.PlotWidget, buffer: QBuffer) -> None:
    device, dpi = QPdfWriter(buffer), plot.logicalDpiX()
    device.setResolution(dpi)
    inches = QSizeF(plot.viewport().size()) / dpi
    device.setPageSize(QPageSize(inches, QPageSize.Unit.Inch, "", QPageSize.SizeMatchPolicy.ExactMatch))
    device.setPageMargins(QMarginsF())
    device.setTitle(plot.accessibleName())
    _paint_plot(plot, device)


def _paint_plot(plot: pg.PlotWidget, device: QPaintDevice) -> None:
    area = plot.viewport().rect()
    with QPainter(device) as painter:
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        painter.fillRect(area, plot.backgroundBrush())
        plot.render(painter, QRectF(area), area)


def _write_points(plot: pg.PlotWidget, path: Path) -> None:
    curves = [item for item in plot.getPlotItem().listDataItems() if item.isVisible()]
    rows = []
    for number, curve in enumerate([curve for curve in curves if curve.name()] or curves, 1):
        x, y = (
            np.empty(0) if data is None else 10.0**data if plot.getAxis(side).logMode else data
            for side, data in zip(("bottom", "left"), curve.getData(), strict=True)
        )
        name = curve.name() or f"curve {number}"
        rows += [(name, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
    write_csv(path, ["curve", "x", "y"], rows)
