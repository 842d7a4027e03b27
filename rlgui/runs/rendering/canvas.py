"""Antialiased shapes and text in the light theme's colors. Points are complex numbers, x + yj."""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlgui.files import get_data_directory

WIDTH, HEIGHT, MARGIN = 640, 440, 16
COLORS: dict[str, str] = tomllib.loads((get_data_directory("resources") / "themes.toml").read_text("utf-8"))[
    "light"
]
_SUPERSAMPLING = 2  # Pillow does not antialias shapes, so they are drawn larger and downscaled


_load_font = cache(ImageFont.load_default)


class Canvas:
    def __init__(self, width: int = WIDTH, height: int = HEIGHT, color: str = "surface") -> None:
        self._set_image(Image.new("RGB", (width * _SUPERSAMPLING, height * _SUPERSAMPLING), COLORS[color]))

    def copy(self) -> Canvas:
        duplicate = Canvas(0, 0)
        duplicate._set_image(self._image.copy())
        return duplicate

    def to_image(self) -> Image.Image:
        return self._image.reduce(_SUPERSAMPLING)

    def draw_pixels(self, colors: np.ndarray, corner: complex, opposite: complex) -> None:
        """Stretch rows × columns × 3 bytes over a rectangle."""
        left, top, right, bottom = map(round, _to_coordinates([corner, opposite]))
        size = max(1, right - left), max(1, bottom - top)
        self._image.paste(Image.fromarray(colors).resize(size, Image.Resampling.NEAREST), (left, top))

    def draw_rectangle(self, corner: complex, opposite: complex, color: str) -> None:
        left, top, right, bottom = _to_coordinates([corner, opposite])
        self._draw.rectangle(
            (min(left, right), min(top, bottom), max(left, right), max(top, bottom)), COLORS[color]
        )

    def draw_circle(
        self, center: complex, radius: float, color: str | None, outline: str, width: float = 2
    ) -> None:
        corners = _to_coordinates([center - radius * (1 + 1j), center + radius * (1 + 1j)])
        self._draw.ellipse(corners, color and COLORS[color], COLORS[outline], round(width * _SUPERSAMPLING))

    def draw_line(self, points: Sequence[complex], color: str, width: float = 1) -> None:
        self._draw.line(_to_coordinates(points), COLORS[color], round(width * _SUPERSAMPLING), joint="curve")

    def draw_arrow(self, points: Sequence[complex], color: str, width: float, head_length: float) -> None:
        tip = points[-1]
        back = head_length * np.exp(1j * np.angle(points[-2] - tip))
        self.draw_line([*points[:-1], tip + 0.8 * back], color, width)
        self._draw.polygon(
            _to_coordinates([tip, tip + back * (1 + 0.5j), tip + back * (1 - 0.5j)]), COLORS[color]
        )

    def draw_text(
        self,
        position: complex,
        text: str,
        size: float,
        color: str = "text",
        anchor: str = "mm",
        max_width: float = WIDTH,
    ) -> None:
        """Draw one line, elided to `max_width`."""
        font, text = _load_font(round(size * _SUPERSAMPLING)), " ".join(text[:200].split())
        while len(text) > 2 and font.getlength(text) > max_width * _SUPERSAMPLING:
            text = text[:-2] + "…"
        self._draw.text(
            (position.real * _SUPERSAMPLING, position.imag * _SUPERSAMPLING),
            text,
            COLORS[color],
            font,
            anchor,
        )

    def _set_image(self, image: Image.Image) -> None:
        self._image, self._draw = image, ImageDraw.Draw(image)


def _to_coordinates(points: Sequence[complex]) -> list[float]:
    return [float(part) * _SUPERSAMPLING for point in points for part in (point.real, point.imag)]


class EpisodeRenderer(ABC):
    """Renders one episode at a time."""

    @abstractmethod
    def start_episode(self, observation: Any) -> None: ...

    @abstractmethod
    def add_step(self, action: Any, reward: float, observation: Any) -> None: ...

    @abstractmethod
    def render(self) -> Image.Image: ...
