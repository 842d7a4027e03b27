"""Write results to standard output, and everything else to standard error."""

import json
import math
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.table import Table

_PIPE_WIDTH = 10_000
_MAX_JOINED_ITEMS = 20


class ResultWriter:
    """Owns standard output: whatever else is printed afterwards, by C code too, goes to standard error."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._stream = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def __enter__(self) -> ResultWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def write_result(self, summary: Any, fields: Mapping[str, object], *, as_json: bool) -> None:
        """Write `summary` if `as_json`, and otherwise `fields`."""
        if as_json:
            self.write_json(summary)
        else:
            self.write_fields(fields)

    def write_json(self, value: Any) -> None:
        print(json.dumps(_replace_non_finite(value), allow_nan=False), file=self._stream)

    def write_fields(self, fields: Mapping[str, object]) -> None:
        """Write one aligned line per label, and skip empty values."""
        width = max(map(len, fields)) + 2
        for label, value in fields.items():
            if value != "":
                self.write_line(f"{label:{width}}{value}")

    def write_line(self, text: str = "") -> None:
        print(escape_control_characters(text), file=self._stream)

    def write_table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(box=None, pad_edge=False)
        for index, header in enumerate(headers):
            table.add_column(header, no_wrap=index == 0, overflow="fold")
        for row in rows:
            table.add_row(*(escape_control_characters(str(cell)) for cell in row))
        # In a pipe, a row stays on one line, so that it can be searched.
        console = create_console(self._stream, None if self._stream.isatty() else _PIPE_WIDTH)
        with console.capture() as capture:
            console.print(table)
        self._stream.writelines(f"{line.rstrip()}\n" for line in capture.get().splitlines())


def create_console(stream: TextIO, width: int | None = None) -> Console:
    """Create a console that interprets no markup, since names come from users."""
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def print_message(message: str) -> None:
    print("\n".join(map(escape_control_characters, message.split("\n"))), file=sys.stderr, flush=True)


def escape_control_characters(text: str) -> str:
    """Escape `text`, so that a name from a file cannot send control sequences to the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def format_number(value: float | None, format_spec: str = ",.2f", missing: str = "none yet") -> str:
    return missing if value is None else format(value, format_spec)


def format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def join_truncated(items: Sequence[str], separator: str) -> str:
    return separator.join(items[:_MAX_JOINED_ITEMS]) + (
        f"{separator}..." if items[_MAX_JOINED_ITEMS:] else ""
    )


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    return [_replace_non_finite(item) for item in value] if isinstance(value, list | tuple) else value
