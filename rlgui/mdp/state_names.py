"""State names: generated lazily, since a large world has millions, and normalized for comparison."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

# Only paired markers count, since s' and s* are states of their own.
_MARKUP = re.compile(r"([*`~'\"]+)(.+)\1|<\w+>(.+)</\w+>|[\[“‘«](.+)[\]”’»]")
_WORD_PUNCTUATION = re.compile(
    r"(?<=[a-z\u0300-\u0328])(-(?=[a-z])|[.,;:]$)"
    r"|(?<=[a-z]{2})[\u0300-\u0328]|[\u0300-\u0328](?=[a-z]{2})"
)


class LazyNames(Sequence[str]):
    def __init__(self, count: int, get_name: Callable[[int], str]) -> None:
        self._indices, self._get_name = range(count), get_name

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        selected = self._indices[index]
        return (
            [self._get_name(i) for i in selected] if isinstance(selected, range) else self._get_name(selected)
        )

    def __iter__(self) -> Iterator[str]:
        return map(self._get_name, self._indices)


def make_index_names(count: int) -> LazyNames:
    return LazyNames(count, str)


def make_cell_names(cells: np.ndarray, column_count: int) -> LazyNames:
    """Name each row-major cell index "row,column"."""
    return LazyNames(len(cells), lambda state: "{},{}".format(*divmod(int(cells[state]), column_count)))


def normalize_name(name: str) -> str:
    """Normalize the spelling, so that Low fuel matches **low_fuel**, 007 matches 7.0, and (1, 2) 1,2."""
    while match := _MARKUP.fullmatch(name):
        name = match[2] or match[3] or match[4]
    name = _WORD_PUNCTUATION.sub("", unicodedata.normalize("NFD", name.casefold()))
    if "." in name:  # 0.1 + 0.2 prints as 0.30000000000000004
        name = re.sub(r"\d+\.\d{10,}", lambda match: f"{float(match[0]):.7g}", name)
    return re.sub(r"^0+(?=\d)|(?<=\d)\.0+$|[\s_()]", "", name)
