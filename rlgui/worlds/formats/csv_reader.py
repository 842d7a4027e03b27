"""A tolerant CSV reader for named columns, as spreadsheets export them and users type them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path

from rlgui.errors import InputError
from rlgui.worlds.formats.table_metadata import MetadataEntry, is_annotation, parse_setting

WORKBOOK_MESSAGE = "it looks like a spreadsheet workbook, not text. Save the sheet as CSV in UTF-8."
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = "\t;,| "
_MAX_LINES_ABOVE_HEADER = 100
_BLOCK_ROWS = 4096
# Starts a formula in a spreadsheet, or a comment in this reader, after any apostrophes.
_FORMULA_PREFIX = re.compile(r"'*\s*[-=+@#]")
_TOTAL_ROW = re.compile(r"\s*(grand |sub)?(totals?|sum)\b", re.IGNORECASE)
# A data row with a different separator from the others must not be skipped as free text.
_ROW_IN_ONE_CELL = re.compile(r"\s*(\S+ +){3}[\d.,/%]+ +[-+\d].*|([^;,|\t]*[;,|\t]){3} *[\d.].*")
_NUMBER_START = re.compile(r"\s*[-+−($€£]*\.?\d")
_COMMENT = re.compile(r"#(\s|#|$)")


@dataclass(frozen=True)
class ColumnSchema:
    spellings: Mapping[str, tuple[str, ...]]
    """Each column's alternative headers, in lower case and without spaces or punctuation."""
    required_count: int
    """The number of leading columns that a table must have."""
    fallbacks: Mapping[str, str] = field(default_factory=dict)
    """Headers that name a column only if no other header does: T is a probability, or else a time."""
    check_other_headers: Callable[[list[str], list[str], str], None] = lambda headers, missing, location: None
    """Raises for an unrecognized header that must not be ignored. `location` begins the message."""

    def match_headers(self, headers: list[str]) -> list[str | None]:
        names = [self.match_header(header) for header in headers]
        for index, header in enumerate(headers):
            name = self.fallbacks.get(re.sub(r"[(\[].*", "", header).strip().casefold())
            if name and name not in names:
                names[index] = name
        return names

    def match_header(self, header: str) -> str | None:
        normalized = header.casefold().replace("’", "'").replace("′", "'")
        # The second form drops a unit or a formula, as in "Reward ($)" and "P(s'|s,a)".
        for variant in (normalized, re.sub(r"[(\[].*", "", normalized)):
            key = re.sub(r"[^\w']|_", "", variant)
            for name, aliases in self.spellings.items():
                if key == name.replace("_", "") or key in aliases:
                    return name
        return None

    @property
    def required_names(self) -> list[str]:
        return list(self.spellings)[: self.required_count]


def read_text(path: Path) -> str:
    """Decode a spreadsheet export: UTF-8, UTF-16 ("Unicode text") or Windows-1252."""
    from ftfy import guess_bytes

    content = path.read_bytes()
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise InputError(WORKBOOK_MESSAGE)
    try:
        text = guess_bytes(content)[0].removeprefix("\ufeff")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("it is not text. Save it again as CSV in UTF-8.")
    return text


def escape_formula(name: str) -> str:
    """Prefix an apostrophe to a name such as =A1, so that a spreadsheet does not evaluate it."""
    return f"'{name}" if _FORMULA_PREFIX.match(name) else name


def unescape_formula(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.strip().strip("\u200b\ufeff"))
    return name.removeprefix("'") if _FORMULA_PREFIX.match(name) else name


def has_header(text: str, columns: ColumnSchema) -> bool:
    """Whether a row near the top names most of the required columns."""
    return any(
        (count := _count_required_columns(row, columns)) == columns.required_count
        or (count > columns.required_count / 2 and not row[0].startswith("#"))
        for _, _, row in _list_header_candidates(text)
    )


def has_data_row(text: str) -> bool:
    """Whether a line near the top is shaped like a transition."""
    lines = text[:65_536].splitlines()[:_MAX_LINES_ABOVE_HEADER]
    return any(_ROW_IN_ONE_CELL.fullmatch(line) for line in lines if not line.startswith("#"))


def _list_header_candidates(text: str) -> list[tuple[str, int, list[str]]]:
    """Return the separator, line number and cells of the first rows, for every candidate separator."""
    return [
        (separator, line, row)
        for separator in _SEPARATORS
        for line, row in islice(_split_rows(text[:65_536], separator, strict=False), _MAX_LINES_ABOVE_HEADER)
        if any(row)
    ]


def _count_required_columns(row: list[str], columns: ColumnSchema) -> int:
    return len(set(columns.match_headers(row[:200])) & set(columns.required_names))


class CsvReader:
    """Skips titles, blank rows, comments, totals and repeated headers, and collects `settings` from them.

    `is_name` tells whether a text is a state or an action, where these are known beforehand.
    """

    def __init__(
        self,
        text: str,
        columns: ColumnSchema,
        *,
        requires_header: bool = True,
        is_name: Callable[[str], bool] | None = None,
    ) -> None:
        self._text, self._columns, self._is_name = text.removeprefix("\ufeff"), columns, is_name
        self.separator, self._header_line, self._header = self._find_header(requires_header)
        self._names = names = columns.match_headers(self._header)
        self.other_headers = [
            cell.strip() for cell, name in zip(self._header, names, strict=True) if cell.strip() and not name
        ]
        self._check_header(names)
        self._column_indices = {name: names.index(name) for name in columns.spellings if name in names}
        self.settings: list[MetadataEntry] = []
        """Complete once `iterate_blocks` is exhausted."""

    def iterate_blocks(self) -> Iterator[tuple[tuple[int, ...], dict[str, tuple[str, ...]]]]:
        """Yield blocks of up to `_BLOCK_ROWS` rows, as (line numbers, {column: cells})."""
        rows = self._iterate_rows()
        while block := list(islice(rows, _BLOCK_ROWS)):
            lines, cells = zip(*block, strict=True)
            yield lines, dict(zip(self._column_indices, zip(*cells, strict=True), strict=True))

    def _iterate_rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        select_cells, width = itemgetter(*self._column_indices.values()), len(self._header)
        header_cells, required, is_last_column_named = (
            select_cells(self._header),
            self._columns.required_count,
            bool(self._header[-1]),
        )
        for line, row in _split_rows(self._text, self.separator):
            if line <= self._header_line:
                if line < self._header_line:
                    self._read_title(line, row)
                continue
            if not (
                is_last_column_named
                and len(row) == width
                and all(select_cells(row)[:required])
                and row[0][:1] != "#"
            ):
                row = self._normalize_row(line, row)
            if row and (cells := select_cells(row)) != header_cells:
                yield line, cells

    def _read_title(self, line: int, row: list[str]) -> None:
        if self._is_complete(row) and not row[0].startswith("#") and self._is_data(row):
            raise InputError(f"Line {line}: a data row is above the header. Move the header to the top.")
        self._read_setting(line, row)

    def _read_setting(self, line: int, cells: list[str]) -> bool:
        if setting := parse_setting(line, cells):
            self.settings.append(setting)
        return bool(setting)

    def _is_complete(self, row: list[str]) -> bool:
        indices = [self._column_indices[name] for name in self._columns.required_names]
        return len(row) > max(indices) and all(row[index].strip() for index in indices)

    def _is_data(self, row: list[str]) -> bool:
        """Whether a complete row holds data, as opposed to text that contains separators."""
        if self._is_name:
            return all(
                self._is_name(row[self._column_indices[name]]) for name in self._columns.required_names
            )
        return all(_NUMBER_START.match(row[self._column_indices[name]]) for name in ("probability", "reward"))

    @cached_property
    def _first_column_names(self) -> tuple[set[str], set[str], int]:
        """The names that the first column can hold, and the line of the first row without a leading #.

        The first set holds the names that are in use. The second holds those of them with a leading #.
        """
        is_state = self._names[0] in ("state", "next_state")
        indices = [self._column_indices["state"], self._column_indices["next_state"]] if is_state else [0]
        names, references, first_line = set[str](), set[tuple[str, str]](), 0
        for line, row in _split_rows(self._text, self.separator):
            if line > self._header_line and self._is_complete(row):
                if row[0][:1] != "#":
                    first_line = first_line or line
                    names.update(row[index] for index in indices)
                else:
                    references.update((row[0], row[index]) for index in indices if index)
        names = set(map(unescape_formula, names))
        referenced = {
            unescape_formula(name)
            for first_cell, name in references
            if first_cell.lstrip("# ").strip() not in names
        }
        hash_names = {name for name in names | referenced if name[:1] == "#"}
        return names | referenced, hash_names, first_line

    def _is_comment(self, line: int, row: list[str]) -> bool:
        """Whether a leading # begins a comment rather than a name, judging by the table's other names."""
        if row[0][:1] != "#":
            return False
        has_comment_form = bool(_COMMENT.match(row[0]))
        if not (self._is_complete(row) and self._is_data(row)):
            return has_comment_form
        if self._is_name and self._names[0] in self._columns.required_names:
            return False
        if self._is_name or self._names[0] not in ("state", "action", "next_state"):
            return has_comment_form
        name, (names, hash_names, first_line) = unescape_formula(row[0]), self._first_column_names
        if name in hash_names:
            return False
        if name.lstrip("# ") in names:
            # Skipping the first row would change the start state.
            if has_comment_form or line > first_line:
                return True
        elif not has_comment_form or hash_names:
            return False
        raise InputError(
            f"Line {line}: {name!r} could be a name or begin a comment. "
            f"Write '{name} with the apostrophe for a name, or delete the row."
        )

    def _is_free_text_row(self, cell: str) -> bool:
        """Whether the only cell of a row is free text, and not an incomplete or misseparated row."""
        if not self._is_name:
            return not _ROW_IN_ONE_CELL.fullmatch(cell)
        words = re.split(r"[\s;,|]+", cell.strip())
        return not (self._is_name(cell) or sum(map(self._is_name, words)) >= max(2, len(words) / 2))

    def _normalize_row(self, line: int, row: list[str]) -> list[str]:
        """Return `row` padded to the header's width, or an empty list if it holds no data."""
        filled = [cell for cell in row if cell.strip()]
        if not "".join(filled).strip("-=_:+ "):
            return []
        if self._is_comment(line, row) or (len(filled) == 1 and self._is_free_text_row(filled[0])):
            self._read_setting(line, row)
            return []
        if len(filled) == 2 and not self._is_name and self._read_setting(line, row):
            return []
        width = max(position for position, cell in enumerate(self._header, 1) if cell)
        if extra_cells := [
            cell for cell in row[width:] if re.match(r"\s*[-+.\d]|\s*(true|false)\s*$", cell, re.I)
        ]:
            advice = ' Quote a cell that contains a comma: "0,5".' if self.separator == "," else ""
            raise InputError(f"Line {line}: {extra_cells[0]!r:.40} stands beyond the last column.{advice}")
        if any(row[width:]):
            self._read_setting(line, row[width:])
        row = row + [""] * (len(self._header) - len(row))
        empty = [name for name in self._columns.required_names if not row[self._column_indices[name]].strip()]
        if {"action", "next_state"} & set(self._column_indices) <= set(empty) and _TOTAL_ROW.match(filled[0]):
            return []
        if empty:
            advice = "Write 0 for none." if empty[0] == "reward" else "Fill it in on every row."
            raise InputError(f"Line {line}: {empty[0]} is empty. {advice}")
        return row

    def _find_header(self, requires_header: bool) -> tuple[str, int, list[str]]:
        columns, rows = self._columns, _list_header_candidates(self._text)
        if not rows:
            raise InputError("There are no rows.")

        # A title may hold the same words as the header, so spaces separate only if nothing else does.
        best = max(
            rows, key=lambda entry: (_count_required_columns(entry[2], columns), entry[0] != " ", -entry[1])
        )
        if requires_header or _count_required_columns(best[2], columns) >= columns.required_count - 1:
            return best
        for separator, line, row in rows:
            if line == rows[0][1] and len(row) >= columns.required_count:
                return separator, 0, list(columns.spellings)[: columns.required_count + 1]
        raise InputError(f"A row needs {columns.required_count} cells: {', '.join(columns.required_names)}.")

    def _check_header(self, names: list[str | None]) -> None:
        columns, location = self._columns, f"Line {self._header_line}"
        missing = [name for name in columns.required_names if name not in names]
        if len(missing) >= max(2, columns.required_count - 1):
            raise InputError(
                "There is no header. Add a first line that names the columns: "
                f"{','.join(columns.required_names)}."
            )
        columns.check_other_headers(self.other_headers, missing, location)
        if missing:
            raise InputError(f"{location}: the header has no column {' or '.join(missing)}.")
        absent = [name for name in columns.spellings if name not in names]
        for cell, name in zip(self._header, names, strict=True):
            if name and names.count(name) > 1:
                raise InputError(f"{location}: the header has more than one column for {name}.")
            if (
                not name
                and (suggestions := get_close_matches(cell.strip().casefold(), absent, 1, 0.75))
                and not is_annotation(cell)
            ):
                raise InputError(f"{location}: unknown column {cell!r}. Did you mean {suggestions[0]}?")


def _split_rows(text: str, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of the line on which it begins."""
    # Unlike StringIO, this does not take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace") + b"\n\n"), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, next_line, row = 1, 1, [""]
    try:
        for row in reader:
            line, next_line = next_line, reader.line_num + 1
            yield line, row
    except csv.Error:
        line, row = next_line, [""]
    # An unclosed quote either exceeds csv's field size limit or absorbs the blank line appended above.
    if row and strict:
        raise InputError(f"Line {line}: a quotation mark is not closed, or a cell exceeds the size limit.")
