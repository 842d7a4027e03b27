"""Random grids whose goal can always be reached. A seed always gives the same grid."""

import numpy as np

from rlgui.errors import InputError
from rlgui.worlds.grid import FLOOR, GOAL, START, WALL, Cell, Grid

_TERMINAL = Cell("terminal")


def generate_maze(rows: int, columns: int, seed: int) -> Grid:
    """Generate a perfect maze: a random spanning tree of the cells with even row and column."""
    from scipy.sparse import coo_array, csgraph  # too slow to import at start-up

    if max(rows, columns) < 3:
        raise InputError("A maze needs at least 3 rows or 3 columns.")
    nodes = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[::2, ::2]
    sources = np.append(nodes[:-1], nodes[:, :-1])
    targets = np.append(nodes[1:], nodes[:, 1:])
    edges = coo_array(
        (1 + np.random.default_rng(seed).random(len(sources)), (sources, targets)),
        shape=(rows * columns,) * 2,
    )
    tree = csgraph.minimum_spanning_tree(edges).tocoo()
    cells = np.ones(rows * columns, np.uint16)
    cells[nodes] = cells[(tree.row + tree.col) // 2] = 0
    cells[[0, nodes[-1, -1]]] = 2, 3
    return Grid(
        name="maze",
        description="Every move costs 1, so a cell's value is minus its distance from the way out.",
        cells=cells.reshape(rows, columns),
        legend=(FLOOR, WALL, START, _TERMINAL),
        step_reward=-1.0,
        discount=1.0,
    )


def generate_lake(rows: int, columns: int, seed: int, holes: float = 0.2) -> Grid:
    """Each cell off one random path to the goal is a hole with probability `holes`."""
    rng = np.random.default_rng(seed)
    if rows * columns < 2:
        raise InputError("A lake needs at least 2 cells.")
    cells = (rng.random(rows * columns) < holes).astype(np.uint16)
    cells[rng.permutation(np.repeat([columns, 1], [rows - 1, columns - 1])).cumsum()] = 0
    cells[[0, -1]] = 2, 3
    return Grid(
        name="lake",
        description="Two moves in three slip sideways, so the best action often points away from a hole.",
        cells=cells.reshape(rows, columns),
        legend=(FLOOR, _TERMINAL, START, GOAL),
        slip=2 / 3,
        discount=0.99,
    )
