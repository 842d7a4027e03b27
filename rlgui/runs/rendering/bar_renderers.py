"""Bar charts: a bandit's pulls, and the observation of an environment that cannot render itself."""

from typing import Any

import numpy as np
from PIL import Image

from rlgui.runs.rendering.canvas import MARGIN, WIDTH, Canvas, EpisodeRenderer
from rlgui.worlds.base import World

_HEIGHT = 360
_MAX_LABELS = 16
_MAX_COMPONENTS = 64


class BanditRenderer(EpisodeRenderer):
    def __init__(self, world: World) -> None:
        self._names = world.action_labels

    def start_episode(self, observation: Any) -> None:
        self._pulls, self._reward_sums = np.zeros((2, len(self._names)))
        self._last_arm, self._title = -1, "Pulls of each arm"

    def add_step(self, action: Any, reward: float, observation: Any) -> None:
        self._last_arm = arm = int(action)
        self._pulls[arm] += 1
        self._reward_sums[arm] += reward
        self._title = f"Pulls and mean reward of each arm. Arm {self._names[arm]} gave reward {reward:.3g}"

    def render(self) -> Image.Image:
        canvas, baseline, spacing = (
            Canvas(WIDTH, _HEIGHT),
            _HEIGHT - 56,
            (WIDTH - 2 * MARGIN) / len(self._names),
        )
        canvas.draw_text(complex(MARGIN, 24), self._title, 16, "muted", "lm", WIDTH - 2 * MARGIN)
        heights = (baseline - 76) * self._pulls / max(10, self._pulls.max())
        for arm, (name, pulls, height) in enumerate(zip(self._names, self._pulls, heights, strict=True)):
            base, half_width = complex(MARGIN + spacing * (arm + 0.5), baseline), min(0.36 * spacing, 50)
            canvas.draw_rectangle(
                base - half_width,
                base + half_width - 1j * height,
                "accent" if arm == self._last_arm else "faint",
            )
            if len(self._names) <= _MAX_LABELS:
                canvas.draw_text(base - 1j * (height + 12), f"{pulls:,.0f}", 14, max_width=spacing)
                canvas.draw_text(base + 16j, name, 15, max_width=spacing)
                canvas.draw_text(
                    base + 37j,
                    f"{self._reward_sums[arm] / pulls:.2f}" if pulls else "",
                    13,
                    "muted",
                    max_width=spacing,
                )
        return canvas.to_image()


class ObservationRenderer(EpisodeRenderer):
    """Each bar is scaled by the largest magnitude that its component has had."""

    def __init__(self, world: World) -> None:
        self._labels, self._scale = world.action_labels, np.float64(1e-9)

    def start_episode(self, observation: Any) -> None:
        self._components = np.asarray(observation, float).ravel()[:_MAX_COMPONENTS]
        self._finite_components = np.nan_to_num(self._components, posinf=0, neginf=0)
        self._scale, self._title = np.maximum(self._scale, abs(self._finite_components)), "Observation"

    def add_step(self, action: Any, reward: float, observation: Any) -> None:
        self.start_episode(observation)
        action_text = (
            self._labels[int(action)] if self._labels else np.array2string(np.asarray(action), precision=2)
        )
        self._title = f"Observation after action {action_text}, reward {reward:+.3g}"

    def render(self) -> Image.Image:
        canvas, baseline, spacing = (
            Canvas(WIDTH, _HEIGHT),
            190,
            (WIDTH - 2 * MARGIN) / max(1, len(self._components)),
        )
        canvas.draw_text(complex(MARGIN, 24), self._title, 16, "muted", "lm", WIDTH - 2 * MARGIN)
        canvas.draw_line([complex(MARGIN, baseline), complex(WIDTH - MARGIN, baseline)], "faint")
        for index, (component, fraction) in enumerate(
            zip(self._components, self._finite_components / self._scale, strict=True)
        ):
            base, half_width = complex(MARGIN + spacing * (index + 0.5), baseline), min(0.36 * spacing, 50)
            canvas.draw_rectangle(base - half_width, base + half_width - 130j * fraction, "accent")
            if len(self._components) <= _MAX_LABELS:
                canvas.draw_text(base + 148j, f"{component:.3g}", 14, max_width=spacing)
        return canvas.to_image()
