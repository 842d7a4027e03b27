"""Policy tables: CSV files with the columns state, action and, optionally, probability."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.mdp.policy_weights import normalize_policy
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.mdp.state_names import normalize_name
from rlgui.worlds.base import World
from rlgui.worlds.finite.world import MDP, wrap_as_world
from rlgui.worlds.formats.csv_columns import NumericColumnParser
from rlgui.worlds.formats.csv_reader import ColumnSchema, CsvReader, read_text, unescape_formula
from rlgui.worlds.formats.table_metadata import is_annotation
from rlgui.worlds.registry import wrap_file_errors

_COLUMNS = ColumnSchema(
    {
        "state": ("idstate", "idstatefrom", "s"),
        "action": ("idaction", "a"),
        "probability": ("p", "prob", "chance", "weight", "pi", "π", "actionprobability", "policyprobability"),
    },
    required_count=2,
    fallbacks={"pr": "probability"},
)


def with_policy(world: World, path: str | Path) -> MDP:
    """Return the MDP of `world` with the policy from a table, for policy evaluation or iteration.

    Args:
        world: A finite world.
        path: The policy table. Without a probability column, the actions of a state are equally likely.
    """
    mdp, path = world.mdp, Path(path)
    with wrap_file_errors(path):
        return wrap_as_world(mdp, policy=_read_policy(read_text(path), mdp))


def _read_policy(text: str, mdp: SparseMDP) -> np.ndarray:
    find_state, find_action = (
        _make_index_finder("state", mdp.state_names),
        _make_index_finder("action", mdp.action_names),
    )

    def is_name(cell: str) -> bool:
        return find_state(0, cell, -1) >= 0 or find_action(0, cell, -1) >= 0

    reader = CsvReader(text, _COLUMNS, is_name=is_name)
    numbers, weights, has_probabilities = (
        NumericColumnParser(reader.separator),
        np.zeros(mdp.pair_count),
        False,
    )
    keys = mdp.pair_state.astype(np.int64) * mdp.action_count + mdp.pair_action
    for lines, cells in reader.iterate_blocks():
        state = np.array(list(map(find_state, lines, cells["state"], strict=True)))
        action = np.array(list(map(find_action, lines, cells["action"], strict=True)))
        has_probabilities = "probability" in cells
        probability = (
            numbers.parse("probability", lines, cells["probability"])
            if has_probabilities
            else np.ones(len(lines))
        )
        key, is_used = state * mdp.action_count + action, (probability > 0) & ~mdp.terminal_mask[state]
        pair = keys.searchsorted(key).clip(max=len(keys) - 1)
        for row in np.flatnonzero(is_used & (keys[pair] != key))[:1]:
            raise InputError(
                f"Line {lines[row]}: the action {mdp.action_names[action[row]]!r} "
                f"is not available in state {mdp.state_names[state[row]]!r}."
            )
        np.add.at(weights, pair[is_used], probability[is_used])
    policy = normalize_policy(weights, mdp, are_probabilities=has_probabilities)
    if not has_probabilities and ((policy > 0) & (policy < 1)).any():
        for header in (header for header in reader.other_headers if not is_annotation(header)):
            raise InputError(
                f"A state has several actions, and the column {header!r} may hold their probabilities. "
                "Rename it to probability, or to notes for equal probabilities."
            )
    return policy


def _make_index_finder(kind: str, names: Sequence[str]) -> Callable[..., int]:
    """Return a lookup by exact name, or else by the only name with the same normalized spelling."""
    exact_indices = {name: index for index, name in enumerate(names)}

    @cache
    def get_normalized_indices() -> dict[str, int | None]:
        indices: dict[str, int | None] = {}
        for index, key in enumerate(map(normalize_name, names)):
            indices[key] = None if key in indices else index
        return indices

    def find_index(line: int, cell: str, default: int | None = None) -> int:
        name = unescape_formula(cell)
        index = (
            exact_indices[name]
            if name in exact_indices
            else get_normalized_indices().get(normalize_name(name))
        )
        index = default if index is None else index
        if index is None:
            raise InputError(f"Line {line}: {build_unknown_name_error(kind, name, names[:1000])}")
        return index

    return find_index
