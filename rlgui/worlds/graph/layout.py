"""Automatic layout of the states that have no stored position. Points are complex numbers, x + iy."""

from collections import Counter
from functools import lru_cache

import numpy as np

from rlgui.worlds.graph.definition import GraphDefinition, Point

_SPACING = 210.0
_MAX_ROW_LENGTH = 7


def compute_state_positions(graph: GraphDefinition) -> dict[str, Point]:
    """Keep stored positions and put other states near their neighbors. Without any, lay out every state."""
    names = graph.state_names
    positions = {name: graph.positions[name] for name in names if name in graph.positions}
    if len(positions) == len(names) or not graph.is_drawable:
        return positions
    index = {name: i for i, name in enumerate(names)}
    edges = Counter((index[row.state], index[row.next_state]) for row in graph.transitions)
    if not positions:
        start_index = index[next(iter(graph.start_probabilities), names[0])]
        # Parallel edges need more space for their labels.
        scale = 1 + 0.1 * min(max(max(edges.values(), default=0) - 2, 0), 12)
        points = _compute_layout(len(names), tuple(sorted(edges)), start_index) * scale
        return dict(zip(names, map(_round_point, points), strict=True))
    for name in names:
        if name not in positions:
            neighbors = [names[a + b - index[name]] for a, b in edges if index[name] in (a, b)]
            anchors = [complex(*positions[neighbor]) for neighbor in neighbors if neighbor in positions]
            positions[name] = _find_free_position(
                np.array([complex(*p) for p in positions.values()]), anchors
            )
    return positions


def _round_point(point: complex) -> Point:
    return float(round(point.real)), float(round(point.imag))


def _find_free_position(occupied: np.ndarray, anchors: list[complex]) -> Point:
    candidates = (occupied[:, None] + _SPACING * np.exp(2j * np.pi * np.arange(12) / 12)).ravel()
    candidates = candidates[abs(candidates[:, None] - occupied).min(axis=1) > 0.8 * _SPACING]
    offsets = candidates - np.mean(anchors or occupied)
    return _round_point(candidates[np.hypot(offsets.real, 1.6 * offsets.imag).argmin()])


@lru_cache(maxsize=16)
def _compute_layout(state_count: int, edges: tuple[tuple[int, int], ...], start_index: int) -> np.ndarray:
    """Use the Kamada-Kawai layout, whose distances approximate shortest-path lengths, except for a chain."""
    import networkx as nx  # too slow to import at start-up

    network = nx.empty_graph(state_count)
    network.add_edges_from((a, b) for a, b in edges if a != b)
    distances = nx.floyd_warshall_numpy(network)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    if distances.max() == state_count - 1:
        return _compute_chain_layout(
            distances[distances.max(axis=1).argmax()].argsort(kind="stable").argsort()
        )
    layout = nx.kamada_kawai_layout(
        network,
        {i: dict(enumerate(row)) for i, row in enumerate(distances)},
        nx.spring_layout(network, seed=0),
    )
    points, is_pair = np.array([complex(*layout[state]) for state in network]), distances > 0
    points /= (abs(points[:, None] - points)[is_pair] / distances[is_pair]).mean()  # one unit per edge
    # Fit a wide view: the principal axis is horizontal, and the start state is on the left.
    points *= np.exp(-0.5j * np.angle((points**2).sum()))
    stretch = np.clip(np.ptp(points.real) / max(np.ptp(points.imag), 1e-6) / 2.1, 0.68, 1.7)
    points = (
        points.real * (-1 if points[start_index].real > 0 else 1) + 1j * stretch * points.imag
    ) / stretch**0.6
    return points * _SPACING * max(1.2, 0.7 / max(abs(points[:, None] - points)[is_pair].min(), 0.1))


def _compute_chain_layout(ranks: np.ndarray) -> np.ndarray:
    """Use one row, or rows of alternating direction if one would be too long to read."""
    width = len(ranks) if len(ranks) <= _MAX_ROW_LENGTH else int(np.ceil(np.sqrt(2 * len(ranks))))
    row, column = np.divmod(ranks, width)
    return _SPACING * ((1.0 if width < 5 else 0.7) * np.where(row % 2, width - 1 - column, column) + 1j * row)
