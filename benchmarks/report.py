"""What every benchmark gives: rows that set a measured figure beside its target."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

HEADER = ("| Work | Measured | Target | Met |", "|---|---|---|---|")


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool


def main(*measures: Callable[[], Iterable[Row]]) -> None:
    """Print a Markdown table a row at a time, since some rows take minutes."""
    print(*HEADER, sep="\n", flush=True)
    for measure in measures:
        for row in measure():
            print(
                f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.met else '**no**'} |",
                flush=True,
            )
