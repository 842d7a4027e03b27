"""Layout of a graph's states, action dots, arrows and labels. A point is a complex number x + iy."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlgui.worlds.graph import Graph, Node, Pair, Transition
from rlgui.worlds.graph.edits import GraphElement
from rlgui.worlds.graph.layout import compute_state_positions

DOT_RADIUS = 6.5
LINE_HEIGHT = 18.0
_MAX_LABELED_TRANSITIONS = 90
"""Above this number of transitions, only those of the focused state are labeled."""
_CURVE_SAMPLES = np.linspace(0, 1, 33)
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)
_BEND_OFFSETS = np.array([0, 25, -25, 50, -50, 90, -90, 140, -140, 200, -200])


class Label(NamedTuple):
    center: complex
    width: float


def format_transition_label(transition: Transition) -> tuple[str, str]:
    """Return the probability and reward texts. A probability of 1 and a reward of 0 are omitted."""
    digits = 4 if abs(transition.reward) < 1000 else 7
    reward = (
        f"{transition.reward:+.{digits}g}".replace("-", "−")
        if transition.reward or transition.reward_std
        else ""
    )
    reward += f"±{transition.reward_std:.3g}" if transition.reward_std else ""
    reward += " terminal" if transition.terminal else ""
    return "" if transition.probability == 1 else f"{transition.probability:.3g}" + ", " * bool(
        reward
    ), reward


def normalize_vector(z: complex) -> complex:
    return z / abs(z) if z else 1


class GraphGeometry:
    def __init__(
        self,
        graph: Graph,
        measure_text: Callable[[str], float],
        action_labels: dict[Pair, str],
        focused_state: str | None,
        previous: GraphGeometry | None = None,
    ) -> None:
        """Lay out `graph`.

        `previous`, a layout of the same transitions, speeds up a drag: its unmoved elements are reused.
        """
        self.graph = graph
        self.states = {name: complex(*position) for name, position in compute_state_positions(graph).items()}
        self.radius = min(44.0, max([31.0, *(measure_text(name) / 2 + 7 for name in self.states)]))
        self._centers = np.array(list(self.states.values()))
        self._targets: dict[Pair, list[str]] = {}
        for transition in graph.transitions:
            self._targets.setdefault(transition.pair, []).append(transition.next_state)
        self._links = {(transition.state, transition.next_state) for transition in graph.transitions}
        self.dots: dict[Pair, complex] = self._get_unmoved_dots(previous) if previous else {}
        self._fanned_pairs: set[Pair] = set()
        self._position_dots()
        self._dot_positions = np.array(list(self.dots.values()))
        self.arrows: list[np.ndarray] = []
        parallel_counts: Counter[tuple] = Counter()
        for index, transition in enumerate(graph.transitions):
            if previous and previous._get_endpoints(transition) == self._get_endpoints(transition):
                self.arrows.append(previous.arrows[index])
            else:
                self.arrows.append(self._route_arrow(transition, parallel_counts[transition[:3]]))
            parallel_counts[transition[:3]] += 1
        stems = [
            self.states[s] + (dot - self.states[s]) * _CURVE_SAMPLES[::2] for (s, _), dot in self.dots.items()
        ]
        self._line_points = np.concatenate([np.empty(0), *self.arrows, *stems])
        self.start_directions = {
            name: self._find_widest_gap(name) for name, p in graph.start_probabilities.items() if p
        }
        """For each start state, the direction from which its start arrow points at it."""
        for name, direction in self.start_directions.items():
            self._line_points = np.append(
                self._line_points, self.states[name] + direction * (self.radius + 34 * _CURVE_SAMPLES)
            )
        self.labels: dict[Pair | int, Label] = {}
        self.is_dense = len(graph.transitions) > _MAX_LABELED_TRANSITIONS
        self._position_labels(measure_text, action_labels, focused_state)

    def get_position(self, element: GraphElement) -> complex:
        if isinstance(element, int):
            return self.arrows[element][len(self.arrows[element]) // 2]
        return self.states[element] if isinstance(element, str) else self.dots[element]

    @property
    def elements(self) -> list[GraphElement]:
        return [*self.states, *self.dots, *range(len(self.arrows))]

    def compute_bounds(self) -> tuple[complex, complex]:
        radius = (self.radius + 8) * (1 + 1j)
        corners = [c + s * complex(w, LINE_HEIGHT) / 2 for c, w in self.labels.values() for s in (1, -1)]
        points = np.concatenate([self._line_points, self._centers + radius, self._centers - radius, corners])
        if not len(points):
            return 0j, 0j
        return complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())

    def find_element(self, point: complex) -> GraphElement | None:
        nodes: list[tuple[Node, complex, float]] = [
            (p, position, DOT_RADIUS + 7) for p, position in self.dots.items()
        ]
        nodes += [(name, position, self.radius + 2) for name, position in self.states.items()]
        for node, position, radius in nodes:
            if abs(point - position) <= radius:
                return node
        for element, (center, width) in self.labels.items():
            if abs((point - center).real) <= width / 2 and abs((point - center).imag) <= LINE_HEIGHT / 2:
                return element
        distances = [abs(arrow - point).min() for arrow in self.arrows]
        return int(np.argmin(distances)) if distances and min(distances) < 9 else None

    def find_neighbor(self, element: GraphElement, direction: complex) -> GraphElement | None:
        """Return the element nearest to `element` in `direction`, for keyboard navigation."""
        offsets = {
            other: (self.get_position(other) - self.get_position(element)) / direction
            for other in self.elements
        }
        costs = {
            other: offset.real + 2.5 * abs(offset.imag)
            for other, offset in offsets.items()
            if offset.real > 1
        }
        return min(costs, key=costs.__getitem__, default=None)

    def _get_unmoved_dots(self, previous: GraphGeometry) -> dict[Pair, complex]:
        moved = {name for name, position in self.states.items() if previous.states.get(name) != position}
        return {
            pair: dot
            for pair, dot in previous.dots.items()
            if moved.isdisjoint([pair[0], *self._targets[pair]])
        }

    def _get_endpoints(self, transition: Transition) -> tuple[complex, ...]:
        return self.states[transition.state], self.dots[transition.pair], self.states[transition.next_state]

    def _position_dots(self) -> None:
        for pair in self._targets:
            if pair in self.graph.positions:
                self.dots[pair] = self.states[pair[0]] + complex(*self.graph.positions[pair])
        for (state, target), pairs in self._group_parallel_actions().items():
            self._position_parallel_actions(self.states[state], self.states[target], pairs)
        # Self-loops go last, into the space that remains.
        for pair in sorted(self._targets, key=lambda pair: set(self._targets[pair]) == {pair[0]}):
            if pair not in self.dots:
                self.dots[pair] = self._choose_dot_position(pair)

    def _group_parallel_actions(self) -> dict[tuple[str, str], list[Pair]]:
        """Return the groups of three or more actions with the same state and the same single next state."""
        groups: dict[tuple[str, str], list[Pair]] = {}
        for pair, targets in self._targets.items():
            if len(set(targets)) == 1 and targets[0] != pair[0]:
                groups.setdefault((pair[0], targets[0]), []).append(pair)
        return {endpoints: pairs for endpoints, pairs in groups.items() if len(pairs) > 2}

    def _position_parallel_actions(self, origin: complex, target: complex, pairs: list[Pair]) -> None:
        normal = 1j * normalize_vector(target - origin)
        normal *= (46 if abs(normal.real) > 0.8 else 34) * (1 if normal.real + normal.imag > 0 else -1)
        for rank, pair in enumerate(pairs):
            self.dots.setdefault(pair, (origin + target) / 2 + normal * (rank - (len(pairs) - 1) / 2))
            self._fanned_pairs.add(pair)

    def _choose_dot_position(self, pair: Pair) -> complex:
        origin = self.states[pair[0]]
        offsets = [self.states[name] - origin for name in set(self._targets[pair]) if name != pair[0]]
        if not offsets:
            preferred = self._find_widest_gap(pair[0], 1j) * (self.radius + 42)
        else:
            direction = sum(map(normalize_vector, offsets))
            preferred = normalize_vector(direction) * max(
                self.radius + 34, min(0.42 * min(map(abs, offsets)), 110)
            )
            targets = self._targets[pair]
            if abs(direction) < 0.4:  # between its targets: move it sideways
                preferred = (
                    -1j * normalize_vector(max(offsets, key=lambda offset: offset.real)) * (self.radius + 72)
                )
            elif pair[0] in targets or any((target, pair[0]) in self._links for target in targets):
                preferred *= np.exp(-0.42j)  # leave space for the reverse arrow
        candidates = origin + np.outer([1, 1.35], preferred * _UNIT_CIRCLE).ravel()
        cost = abs(candidates - origin - preferred) + 4 * _compute_proximity_cost(
            candidates, self._centers, self.radius + 28
        )
        cost += 4 * _compute_proximity_cost(candidates, np.array(list(self.dots.values())), 62)
        return complex(candidates[cost.argmin()])

    def _find_widest_gap(self, state: str, avoided_direction: complex = 1) -> complex:
        origin = self.states[state]
        adjacent_dots = [
            dot for pair, dot in self.dots.items() if state == pair[0] or state in self._targets[pair]
        ]
        offsets = np.array([normalize_vector(dot - origin) for dot in adjacent_dots] or [avoided_direction])
        clearance = np.minimum(abs(_UNIT_CIRCLE[:, None] - offsets).min(axis=1), 1.1)
        return complex(_UNIT_CIRCLE[(clearance - 0.1 * (_UNIT_CIRCLE / avoided_direction).real).argmax()])

    def _route_arrow(self, transition: Transition, parallel_index: int) -> np.ndarray:
        """Return a curve that starts tangent to the action's stem and bends around obstacles."""
        dot, end = self.dots[transition.pair], self.states[transition.next_state]
        direction, chord = normalize_vector(dot - self.states[transition.state]), end - dot
        if transition.next_state == transition.state:
            other_targets = sum(
                normalize_vector(self.states[to] - dot)
                for to in self._targets[transition.pair]
                if to != transition.state
            )
            normal = (
                1j
                * direction
                * (1 if (other_targets / direction).imag < 0 else -1)
                * (52 + 30 * parallel_index)
            )
            curve = _sample_bezier(
                dot, dot + 0.7 * normal + 14 * direction, end + 1.25 * normal + 26 * direction, end
            )
        elif transition.pair in self._fanned_pairs and not parallel_index:
            curve = dot + chord * _CURVE_SAMPLES
        else:
            alignment = max(0.25, (direction / normalize_vector(chord)).real)
            first_control = dot + direction * alignment * min(0.35 * abs(chord), 60)
            bends = _BEND_OFFSETS + 48 * ((parallel_index + 1) // 2) * (-1) ** parallel_index
            second_controls = (first_control + end) / 2 + 1j * normalize_vector(chord) * bends
            curves = _sample_bezier(dot, first_control, second_controls[:, None], end)
            states = self._centers[self._centers != end]
            dots = self._dot_positions[self._dot_positions != dot]
            cost = (
                _compute_proximity_cost(curves[:, 2::2], states, self.radius + 16).sum(axis=1)
                + abs(_BEND_OFFSETS) / 12
            )
            if len(self.graph.transitions) <= _MAX_LABELED_TRANSITIONS:
                cost += _compute_proximity_cost(curves, dots, 16).sum(axis=1) / 2
            curve = curves[cost.argmin()]
        return self._clip_to_state(curve, end, bool(self.graph.available_actions[transition.next_state]))

    def _clip_to_state(self, curve: np.ndarray, end: complex, is_circle: bool) -> np.ndarray:
        """End `curve` at the outline of the state centered on `end`."""
        offsets = curve - end
        distances = abs(offsets) if is_circle else np.maximum(abs(offsets.real), abs(offsets.imag)) / 0.85
        outside = np.flatnonzero(distances > self.radius + 1)
        if not len(outside):
            return curve[:2]
        last = outside[-1]
        fraction = (distances[last] - self.radius - 1) / (distances[last] - distances[last + 1])
        return np.append(curve[: last + 1], curve[last] + fraction * (curve[last + 1] - curve[last]))

    def _position_labels(
        self, measure_text: Callable[[str], float], action_labels: dict[Pair, str], focused_state: str | None
    ) -> None:
        for pair, dot in self.dots.items():
            if not self.is_dense or pair[0] == focused_state:
                directions = _UNIT_CIRCLE[::2]
                self._position_label(
                    pair,
                    measure_text(action_labels[pair]),
                    dot + DOT_RADIUS * directions,
                    directions,
                    2 + 2 * directions.imag + 6 * abs(directions.real * directions.imag),
                )
        duplicates = self._find_duplicate_labels()
        for index, transition in enumerate(self.graph.transitions):
            if index in duplicates:
                continue
            if (text := "".join(format_transition_label(transition))) and (
                not self.is_dense or transition.state == focused_state
            ):
                arrow = self.arrows[index]
                indices = (np.array([0.5, 0.62, 0.36, 0.76, 0.22] * 2) * (len(arrow) - 1)).astype(int)
                directions = np.exp(1j * np.angle(arrow[indices + 1] - arrow[indices])) * np.repeat(
                    [-1j, 1j], 5
                )
                self._position_label(
                    index, measure_text(text), arrow[indices], directions, np.arange(10) % 5 + directions.imag
                )

    def _find_duplicate_labels(self) -> set[int]:
        """Return the transitions to leave unlabeled: five or more equal parallel arrows share one label."""
        transitions, duplicates = self.graph.transitions, set[int]()
        for pairs in map(set, self._group_parallel_actions().values()):
            indices = [index for index, transition in enumerate(transitions) if transition.pair in pairs]
            if len(pairs) > 4 and len({transitions[index][3:] for index in indices}) == 1:
                duplicates.update(indices[:-1])
        return duplicates

    def _position_label(
        self, element: Pair | int, width: float, anchors: np.ndarray, directions: np.ndarray, cost: np.ndarray
    ) -> None:
        """Put the label at the candidate position next to `anchors` that overlaps the least."""
        half_size = complex(width / 2 + 2, LINE_HEIGHT / 2)
        candidates = anchors + directions * (
            abs(directions.real) * half_size.real + abs(directions.imag) * half_size.imag + 1
        )

        def count_overlaps(
            points: np.ndarray, half_width: float | np.ndarray, half_height: float
        ) -> np.ndarray:
            offsets = candidates[:, None] - points
            return (
                (abs(offsets.real) < half_size.real + half_width)
                & (abs(offsets.imag) < half_size.imag + half_height)
            ).sum(axis=1)

        labels = np.array(list(self.labels.values())).reshape(-1, 2)
        cost = (
            cost
            + 8 * count_overlaps(self._line_points, 0, 0)
            + 40 * count_overlaps(self._dot_positions, DOT_RADIUS - 1, DOT_RADIUS - 1)
        )
        cost += 60 * count_overlaps(labels[:, 0], labels[:, 1].real / 2 + 3, LINE_HEIGHT / 2)
        cost += 60 * count_overlaps(self._centers, 0.9 * self.radius, 0.9 * self.radius)
        self.labels[element] = Label(complex(candidates[cost.argmin()]), width)


def _sample_bezier(a: complex, b: complex, c: complex | np.ndarray, d: complex) -> np.ndarray:
    t = _CURVE_SAMPLES
    return (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d


def _compute_proximity_cost(points: np.ndarray, obstacles: np.ndarray, radius: float) -> np.ndarray:
    return np.maximum(0, radius - abs(points[..., None] - obstacles)).sum(axis=-1)
