"""Grids in plain text, in two formats.

A number grid has S (start), . (floor), # (wall) and numbers, which are terminal rewards.
A FrozenLake map has S (start), F (frozen), H (hole) and G (goal), on slippery ice.
"""

import re

import numpy as np

from rlgui.errors import InputError
from rlgui.worlds.grid import FLOOR, GOAL, MAX_SIDE, START, Cell, Grid, check_grid_size
from rlgui.worlds.grid.serialization import MAX_SYMBOLS, STANDARD_LEGEND
from rlgui.worlds.number_parsing import parse_number

_SYMBOLS = STANDARD_LEGEND | {"_": FLOOR}
_SYMBOL_ROW = re.compile(r"[.#SGX_]+")
_GRID_ROW = re.compile(r"([.#SGX_]|[-+−]?[\d.,]+)(\s+([.#SGX_]|[-+−]?[\d.,]+))*|[.#SGX_]+")
_LAKE_LEGEND = {"F": FLOOR, "G": GOAL, "H": Cell("terminal", 0.0), "S": START}
# A map is often copied from Python, as ["SFFF", "FHFH", ...], or saved from a spreadsheet.
_IGNORED_CHARACTERS = str.maketrans("", "", " \t\u00a0,;'\"[]")
_MAX_LAKE_BYTES = 16 * MAX_SIDE**2


def is_number_grid(text: str) -> bool:
    """Whether a row has only this format's cells, including one that a lake map cannot have."""
    lines = (line.strip().upper() for line in text[:65_536].splitlines())
    return any(_GRID_ROW.fullmatch(line) and re.match(r"[^#]*[._\d]", line) for line in lines)


def parse_number_grid(text: str, name: str) -> Grid:
    indices: dict[str, int] = {}
    legend: list[Cell] = []
    rows: list[list[int]] = []
    for line_number, line in enumerate(text.upper().splitlines(), 1):
        line = line.strip()
        if not line or line.startswith("```") or (line[0] == "#" and not _GRID_ROW.fullmatch(line)):
            continue
        tokens = list(line) if _SYMBOL_ROW.fullmatch(line) else re.split(r" *\t *|\s+", line)
        check_grid_size(len(rows) + 1, len(tokens))
        for token in dict.fromkeys(tokens):
            if token not in indices:
                indices[token] = len(legend)
                legend.append(_parse_cell(token, f"Line {line_number}, cell {tokens.index(token) + 1}"))
        if len(legend) > MAX_SYMBOLS:
            raise InputError(f"A grid holds up to {MAX_SYMBOLS:,} different cells.")
        if rows and len(tokens) != len(rows[0]):
            raise InputError(
                f"Line {line_number} has {len(tokens)} cells, but the first row has {len(rows[0])}."
            )
        rows.append([indices[token] for token in tokens])
    cells = np.array(rows, np.uint16)
    if FLOOR not in legend and cells.size > 3:
        raise InputError(
            "The grid has no floor cell. Every number is a terminal reward: write . for floor, "
            "or use a .toml grid for rewards on floor cells."
        )
    return Grid(name=name, cells=cells, legend=tuple(legend))


def _parse_cell(token: str, location: str) -> Cell:
    try:
        return _SYMBOLS.get(token) or Cell("terminal", parse_number(token))
    except InputError:
        raise InputError(
            f"{location}: expected one of {' '.join(_SYMBOLS)} or a number, got {token!r:.40}."
        ) from None


def parse_lake(text: str, name: str) -> Grid:
    if len(text) > _MAX_LAKE_BYTES:
        raise InputError(f"the file is too long for a lake of at most {MAX_SIDE:,}×{MAX_SIDE:,} cells.")
    rows = _parse_lake_rows(text)
    if not any("S" in row for row in rows):
        raise InputError("The lake has no start. Mark one cell S.")
    letters = np.frombuffer("".join(rows).encode(), "S1").reshape(len(rows), -1)
    cells = np.array(list(_LAKE_LEGEND), "S1").searchsorted(letters).astype(np.uint16)
    return Grid(name=name, cells=cells, legend=tuple(_LAKE_LEGEND.values()), slip=2 / 3)


def _parse_lake_rows(text: str) -> list[str]:
    rows: list[str] = []
    wall_rows: dict[int, int] = {}
    # In a Python list on one line, each string is a row.
    text = re.sub(r"""(?<=\w\w)["'] *, *["']""", "\n", text)
    for line_number, line in enumerate(text.splitlines(), 1):
        row = re.sub(r"(^|\s)#(\s.*|$)", "", line).translate(_IGNORED_CHARACTERS).upper()
        if "#" in line and re.fullmatch("[SFHG#]+", cells := line.translate(_IGNORED_CHARACTERS).upper()):
            wall_rows.setdefault(len(cells), line_number)
        if not row or row.startswith("```"):
            continue
        if invalid := re.search("[^SFHG]", row):
            raise InputError(
                f"Line {line_number}, cell {invalid.start() + 1}: expected S, F, H or G, got {invalid[0]!r}."
            )
        if rows and len(row) != len(rows[0]):
            raise InputError(
                f"Line {line_number} has {len(row)} cells, but the first row has {len(rows[0])}."
            )
        rows.append(row)
        check_grid_size(len(rows), len(row))
    if rows and len(rows[0]) in wall_rows:
        raise InputError(
            f"Line {wall_rows[len(rows[0])]}: # could be a wall or begin a comment. A lake has no walls: "
            "remove the line, or write . for floor to make it a grid."
        )
    return rows
