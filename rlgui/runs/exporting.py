"""Exporting transitions, values and policies as CSV, or as TSV if the suffix is `.tsv`."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from rlgui.files import check_suffix, write_atomically
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.formats.csv_reader import escape_formula

_ROWS_PER_BLOCK = 65_536
_UNBOUNDED_LABELS = {math.inf: "unbounded above", -math.inf: "unbounded below"}


def export_transitions(mdp: SparseMDP, path: str | Path, *, discount: float | None = None) -> None:
    """Write a transition table that loads as the same MDP.

    Args:
        mdp: Such as `world.mdp` or `solution.mdp`.
        path: A `.csv`, `.tsv` or `.txt` file.
        discount: Overrides the MDP's discount.
    """
    pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
    state, states = mdp.pair_state[pair], _escape_names(mdp.state_names)
    columns = {
        "state": states[state],
        "action": _escape_names(mdp.action_names)[mdp.pair_action[pair]],
        "next_state": states[mdp.next_state],
        "probability": mdp.probability,
        "reward": mdp.reward,
        "terminal": np.array(["false", "true"], object)[mdp.terminated.astype(np.int8)],
    }
    if mdp.reward_std.any():
        columns["reward_std"] = mdp.reward_std
    if mdp.start[state[0]] != 1:
        columns["start_probability"] = mdp.start[state]
    if mdp.policy is not None:
        columns["policy_probability"] = mdp.policy[pair]
    # Columns, unlike lines above the header, leave the file a plain table for pandas and spreadsheets.
    constants = {
        "discount": mdp.discount if discount is None else discount,
        "step_limit": mdp.step_limit,
        "aliased": "true" if mdp.aliased else None,
    }
    for column, value in constants.items():
        if value is not None:
            columns[column] = np.broadcast_to(value, len(pair))
    write_columns(path, columns)


def export_values(mdp: SparseMDP, values: np.ndarray, path: str | Path) -> None:
    """Write one row per state.

    Args:
        mdp: Supplies the state names.
        values: V(s), in state order.
        path: A `.csv`, `.tsv` or `.txt` file.
    """
    cells = values.astype(object)
    for state in np.flatnonzero(~np.isfinite(values)):
        cells[state] = _UNBOUNDED_LABELS.get(values[state], "undefined")
    write_columns(path, {"state": _escape_names(mdp.state_names), "value": cells})


def export_policy(mdp: SparseMDP, weights_per_pair: np.ndarray, path: str | Path) -> None:
    """Write a policy table that `--policy` accepts.

    Args:
        mdp: Supplies the state and action names.
        weights_per_pair: Probabilities or a greedy mask. They are normalized within each state.
        path: A `.csv`, `.tsv` or `.txt` file.
    """
    pairs = np.flatnonzero(weights_per_pair > 0)
    state, weights = mdp.pair_state[pairs], weights_per_pair[pairs].astype(np.float64)
    columns = {
        "state": _escape_names(mdp.state_names)[state],
        "action": _escape_names(mdp.action_names)[mdp.pair_action[pairs]],
        "probability": weights / np.bincount(state, weights)[state],
    }
    write_columns(path, columns)


def _escape_names(names: Sequence[str]) -> np.ndarray:
    return np.array([escape_formula(name) for name in names], object)


def _iterate_row_blocks(columns: Sequence[np.ndarray]) -> Iterator[Iterable[tuple]]:
    for start_index in range(0, len(columns[0]), _ROWS_PER_BLOCK):
        yield zip(
            *(column[start_index : start_index + _ROWS_PER_BLOCK].tolist() for column in columns), strict=True
        )


def write_columns(path: str | Path, columns: dict[str, np.ndarray]) -> None:
    path, content = Path(path), io.BytesIO()
    check_suffix(path, ".csv", ".tsv", ".txt")
    # Excel needs the byte-order mark to read UTF-8. The quotes keep "a;=1" whole where ; separates cells.
    text = io.TextIOWrapper(content, "utf-8-sig", newline="")
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    csv.writer(text, delimiter=separator).writerow(map(escape_formula, columns))
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(chain.from_iterable(_iterate_row_blocks(list(columns.values()))))
    text.flush()
    write_atomically(path, content.getvalue())
