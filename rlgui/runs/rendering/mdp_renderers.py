"""Renderers of finite worlds, as a grid or a graph, with the agent's recent trajectory."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from rlgui.algorithms.policy import Policy
from rlgui.mdp.sparse_mdp import GridLayout, SparseMDP
from rlgui.runs.rendering.canvas import COLORS, HEIGHT, MARGIN, WIDTH, Canvas, EpisodeRenderer
from rlgui.worlds.base import World
from rlgui.worlds.graph import Graph
from rlgui.worlds.graph.layout import compute_state_positions
from rlgui.worlds.grid import Cell, Grid

_MAX_TRAJECTORY_LENGTH = 200
_MIN_LABELED_SIDE = 20
"""In pixels. Smaller cells get no arrows or labels."""
_SAMPLES_PER_STATE = 32


class TrajectoryRenderer(EpisodeRenderer):
    def __init__(self, mdp: SparseMDP) -> None:
        self._mdp = mdp

    def start_episode(self, observation: Any) -> None:
        self._trajectory = deque([int(observation)], _MAX_TRAJECTORY_LENGTH)

    def add_step(self, action: Any, reward: float, observation: Any) -> None:
        self._trajectory.append(int(observation))


class GridRenderer(TrajectoryRenderer):
    """Without a layout, states fill the rows in order. Bluer cells have higher values."""

    def __init__(self, world: World, policy: Policy, values: np.ndarray | None) -> None:
        super().__init__(mdp := world.mdp)
        column_count = int(np.ceil(np.sqrt(1.5 * mdp.state_count)))
        self._layout = mdp.layout or GridLayout(
            (-(-mdp.state_count // column_count), column_count), np.arange(mdp.state_count), ()
        )
        rows, columns = self._layout.shape
        self._side = side = min((WIDTH - 2 * MARGIN) / columns, (HEIGHT - 2 * MARGIN) / rows, 120)
        height = max(160, round(rows * side) + 2 * MARGIN)
        self._corner = complex(WIDTH - columns * side, height - rows * side) / 2
        self._background = Canvas(WIDTH, height)
        self._background.draw_pixels(
            self._compute_colors(world, values), self._corner, self._corner + side * complex(columns, rows)
        )
        if side >= 8:
            for row in range(rows + 1):
                self._background.draw_line(
                    [self._corner + side * complex(x, row) for x in (0, columns)], "surface", 1.5
                )
            for column in range(columns + 1):
                self._background.draw_line(
                    [self._corner + side * complex(column, y) for y in (0, rows)], "surface", 1.5
                )
        if side >= _MIN_LABELED_SIDE:
            self._draw_arrows(policy)
            if isinstance(world, Grid):
                self._draw_labels(world)
            elif not self._layout.arrows:
                for cell, name in zip(self._layout.cells, mdp.state_names, strict=True):
                    self._background.draw_text(
                        self._get_center(cell), name, np.clip(side / 3.4, 8, 14), "muted", max_width=side
                    )

    def render(self) -> Image.Image:
        canvas, cells = self._background.copy(), self._layout.cells[list(self._trajectory)]
        positions, width = [self._get_center(cell) for cell in cells], max(1.5, self._side / 16)
        for start, end in pairwise(positions):
            if self._mdp.layout and abs(end - start) < 3.2 * self._side:  # skip teleports
                canvas.draw_line([start, end], "accent", width)
        canvas.draw_circle(positions[-1], max(6, 0.24 * self._side), "accent", "surface")
        return canvas.to_image()

    def _get_center(self, cell: int) -> complex:
        row, column = divmod(int(cell), self._layout.shape[1])
        return self._corner + self._side * complex(column + 0.5, row + 0.5)

    def _compute_colors(self, world: World, values: np.ndarray | None) -> np.ndarray:
        layout = self._layout
        if isinstance(world, Grid):
            colors = _to_rgb(map(_get_color_name, world.legend))[world.cells.ravel()]
        else:
            colors = np.repeat(
                _to_rgb(["wall" if self._mdp.layout else "surface"]), np.prod(layout.shape), axis=0
            )
            colors[layout.cells] = _to_rgb(["floor", "end"])[self._mdp.terminal_mask.astype(int)]
        floor, accent = _to_rgb(["floor", "accent"]).astype(np.float32)
        if values is not None:
            shaded = np.isfinite(values) & (colors[layout.cells] == floor).all(axis=1)
            if shaded.any() and (span := np.ptp(values[shaded])) > 0:
                fraction = (values[shaded] - values[shaded].min()) / span
                colors[layout.cells[shaded]] = floor + 0.4 * fraction[:, None] * (accent - floor)
        return colors.reshape(*layout.shape, 3)

    def _draw_arrows(self, policy: Policy) -> None:
        """Sample the policy repeatedly, so that ties and stochastic policies appear as they act."""
        states = np.flatnonzero(~self._mdp.terminal_mask)
        if not (self._layout.arrows and len(states)):
            return
        actions = policy.decide(states.repeat(_SAMPLES_PER_STATE), np.random.default_rng(0)).actions.reshape(
            -1, _SAMPLES_PER_STATE
        )
        for action, (down, right) in enumerate(self._layout.arrows):
            offset = complex(right, down) * self._side
            for state, fraction in zip(states, (actions == action).mean(axis=1), strict=True):
                if offset and fraction >= 0.1:
                    center = self._get_center(self._layout.cells[state])
                    tail = center - (0.2 * offset if fraction > 0.9 else 0)
                    self._background.draw_arrow(
                        [tail, center + 0.24 * offset], "muted", max(1, self._side / 36), self._side / 7
                    )

    def _draw_labels(self, grid: Grid) -> None:
        side, size = self._side, min(22, max(9, self._side / 3.4))
        for index, entry in enumerate(grid.cells.ravel()):
            cell, center = grid.legend[entry], self._get_center(index)
            reward = f"{cell.reward:+g}" if cell.reward and cell.kind != "wall" else ""
            if cell.kind in ("terminal", "cliff"):
                self._background.draw_text(center, reward, size, "on_accent", max_width=side)
            else:
                self._background.draw_text(
                    center + side * (0.45 + 0.45j), reward, 0.8 * size, anchor="rs", max_width=side
                )
            if cell.kind == "start":
                self._background.draw_text(center - side * (0.43 + 0.45j), "S", 0.8 * size, anchor="la")


def _get_color_name(cell: Cell) -> str:
    if cell.kind == "terminal":
        return "end" if not cell.reward else "goal" if cell.reward > 0 else "pit"
    return "floor" if cell.kind == "start" else cell.kind


def _to_rgb(names: Iterable[str]) -> np.ndarray:
    return np.array([ImageColor.getrgb(COLORS[name]) for name in names], np.uint8)


class GraphRenderer(TrajectoryRenderer):
    """An arrow joins two states if any action can lead from one to the other."""

    def __init__(self, graph: Graph, mdp: SparseMDP) -> None:
        super().__init__(mdp)
        positions = compute_state_positions(graph)
        points = np.array([complex(*positions[name]) for name in mdp.state_names])
        points -= complex(points.real.min() + points.real.max(), points.imag.min() + points.imag.max()) / 2
        points *= min(
            (WIDTH - 130) / (np.ptp(points.real) + 1), (HEIGHT - 170) / (np.ptp(points.imag) + 1), 1
        )
        height = round(np.ptp(points.imag)) + 200
        self._positions = points + complex(WIDTH, height) / 2
        gaps = abs(points[:, None] - points)[~np.eye(len(points), dtype=bool)]
        self._radius = float(np.clip(0.33 * gaps.min(initial=WIDTH), 8, 34))
        self._background, self._caption = Canvas(WIDTH, height), ""
        self._caption_position = complex(WIDTH / 2, height - MARGIN)
        origins = mdp.pair_state.repeat(np.diff(mdp.outcome_offsets))
        for origin, target in set(zip(origins.tolist(), mdp.next_state.tolist(), strict=True)):
            self._background.draw_arrow(self._compute_edge_path(origin, target), "faint", 1.5, 9)
        for state in range(mdp.state_count):
            self._draw_state(
                self._background,
                state,
                *(("end", "on_accent") if mdp.terminal_mask[state] else ("floor", "text")),
            )

    def add_step(self, action: Any, reward: float, observation: Any) -> None:
        super().add_step(action, reward, observation)
        self._caption = f"{self._mdp.action_names[int(action)]}, reward {round(reward, 3):+,g}"

    def render(self) -> Image.Image:
        canvas = self._background.copy()
        if len(self._trajectory) > 1:
            canvas.draw_arrow(
                self._compute_edge_path(self._trajectory[-2], self._trajectory[-1]), "accent", 3, 12
            )
            canvas.draw_text(self._caption_position, self._caption, 16, "accent")
        self._draw_state(canvas, self._trajectory[-1], "accent", "on_accent")
        return canvas.to_image()

    def _draw_state(self, canvas: Canvas, state: int, color: str, text_color: str) -> None:
        canvas.draw_circle(self._positions[state], self._radius, color, "muted", 1.5)
        size = np.clip(self._radius / 2.4, 9, 14)
        canvas.draw_text(
            self._positions[state],
            self._mdp.state_names[state],
            size,
            text_color,
            max_width=1.9 * self._radius,
        )

    def _compute_edge_path(self, origin: int, target: int) -> list[complex]:
        """Return a curved path, so that the reverse edge does not overlap it."""
        start, end, fraction = self._positions[origin], self._positions[target], np.linspace(0, 1, 100)
        if origin == target:
            curve = start - self._radius * 1j * (1.15 - 0.6 * np.exp(2j * np.pi * fraction))
        else:
            curve = start + (end - start) * (fraction - 0.5j * fraction * (1 - fraction))
        outside = curve[np.minimum(abs(curve - start), abs(curve - end)) > self._radius]
        points = outside if len(outside) > 1 else curve
        # The arrowhead follows the last segment, which must be at least as long as the head.
        return [
            *(points[abs(points - points[-1]) > 9] if abs(points - points[-1]).max() > 9 else points[:1]),
            points[-1],
        ]
