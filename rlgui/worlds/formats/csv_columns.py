"""Conversion of CSV columns to arrays, one block of rows at a time. Each distinct cell is parsed once."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.transitions import order_names
from rlgui.worlds.formats.csv_reader import unescape_formula
from rlgui.worlds.number_parsing import (
    AmbiguousNumberError,
    parse_localized_number,
    parse_plain_numbers,
)

_NUMBER = re.compile(r"-?\d{1,15}(\.\d+(e\+0\d)?)?")
_TRUE_VALUES = {"1", "1.0", "true", "t", "yes", "y", "x", "✓", "wahr", "vrai", "verdadero", "ja", "oui"}
_FALSE_VALUES = {"", "0", "0.0", "false", "f", "no", "n", "-", "falsch", "faux", "falso", "nein", "non"}


class LabelEncoder:
    """Assigns integer codes to the names in one or more columns."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._code_of_cell: dict[str, int] = {}

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        for cell in dict.fromkeys(cells):
            if cell not in self._code_of_cell:
                self._code_of_cell[cell] = self._codes.setdefault(unescape_formula(cell), len(self._codes))
        return np.fromiter(map(self._code_of_cell.__getitem__, cells), np.int32, len(cells))

    def build_names(self) -> tuple[list[str], np.ndarray]:
        """Return the names in their final order, and the index into them of each code."""
        labels = list(self._codes)
        if all(map(_NUMBER.fullmatch, labels)) and all(float(name).is_integer() for name in labels):
            # NumPy and pandas write state 7 as 7.0 or 7.000e+00.
            labels = [str(int(float(name))) if "." in name else name for name in labels]
        names = order_names(labels)
        index_of = {name: index for index, name in enumerate(names)}
        return names, np.array([index_of[name] for name in labels], np.int32)


class NumericColumnParser:
    """Parses numeric columns. The table's other numbers decide whether 1,234 is a decimal fraction."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._decimal_marks: set[str] = set()
        self._ambiguous_cells: list[tuple[np.ndarray, str, Sequence[int], dict[int, str]]] = []

    def parse(self, column: str, lines: Sequence[int], cells: Sequence[str]) -> np.ndarray:
        """Parse `cells`. Ambiguous entries are NaN until `resolve_ambiguous_cells` fills them in."""
        is_probability = column.endswith("probability")
        if (plain := parse_plain_numbers(cells)) and (
            not is_probability or 0 <= plain[0].min() <= plain[0].max() <= 1
        ):
            self._decimal_marks.add(plain[1])
            return plain[0]

        def parse_cell(cell: str) -> float:
            try:
                value, mark = parse_localized_number(
                    cell if cell.strip() else "0", "" if is_probability else None
                )
            except AmbiguousNumberError:
                return np.nan
            self._decimal_marks.add(mark)
            if is_probability and not 0 <= value <= 1.01:
                raise InputError(f"{cell.strip()} is not from 0 to 1, or from 0% to 100%.")
            return value

        values = np.fromiter(_parse_cells(parse_cell, column, lines, cells), np.float64, len(cells))
        if ambiguous_rows := np.flatnonzero(np.isnan(values)).tolist():
            self._ambiguous_cells.append((values, column, lines, {row: cells[row] for row in ambiguous_rows}))
        return values

    def resolve_ambiguous_cells(self) -> None:
        decimal_marks = self._decimal_marks - {""}

        def parse_cell(cell: str) -> float:
            if len(decimal_marks) == 1:
                return parse_localized_number(cell, *decimal_marks)[0]
            # Semicolons indicate a locale in which a point may be a thousands separator.
            has_decimal_point = not decimal_marks and self._separator != ";" and "," not in cell
            return parse_localized_number(cell, "." if has_decimal_point else None)[0]

        for values, column, lines, cells in self._ambiguous_cells:
            line_numbers = [lines[row] for row in cells]
            values[list(cells)] = list(_parse_cells(parse_cell, column, line_numbers, list(cells.values())))


def parse_booleans(column: str, lines: Sequence[int], cells: Sequence[str]) -> np.ndarray:
    return np.fromiter(_parse_cells(_parse_boolean, column, lines, cells), bool, len(cells))


def _parse_boolean(cell: str) -> bool:
    text = cell.strip().casefold()
    if text not in _TRUE_VALUES and text not in _FALSE_VALUES:
        raise InputError(f"{cell!r:.40} is neither true nor false.")
    return text in _TRUE_VALUES


def _parse_cells[Value](
    parse: Callable[[str], Value], column: str, lines: Sequence[int], cells: Sequence[str]
) -> Iterable[Value]:
    values = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = parse(cell)
        except InputError as error:
            raise InputError(f"Line {lines[cells.index(cell)]}, {column}: {error}") from None
    return map(values.__getitem__, cells)
