"""Transition tables with one row per outcome, from a file or the clipboard."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

import numpy as np

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.mdp.policy_weights import normalize_policy
from rlgui.mdp.transitions import Transitions, check_transition_count, find_misspelled_state
from rlgui.worlds.base import World, validate_discount
from rlgui.worlds.finite.world import build_mdp, wrap_as_world
from rlgui.worlds.formats.csv_columns import LabelEncoder, NumericColumnParser, parse_booleans
from rlgui.worlds.formats.csv_reader import ColumnSchema, CsvReader, read_text, unescape_formula
from rlgui.worlds.formats.table_metadata import MetadataEntry, affects_model
from rlgui.worlds.graph import Graph, Transition
from rlgui.worlds.graph.conversion import build_graph_or_mdp, list_transitions
from rlgui.worlds.number_parsing import parse_localized_number

_BOOLEAN_COLUMNS = ("terminal", "aliased")
_SETTING_COLUMNS = ("discount", "step_limit")


def _check_other_headers(headers: list[str], missing: list[str], location: str) -> None:
    if {"next_state", "probability"} <= set(missing) and len(headers) > 1:
        raise InputError(
            f"{location}: the table looks like a matrix with a column for each next state. "
            f"Write one row for each transition, under the header {','.join(COLUMNS.required_names)}, "
            "or save P and R in an .npz file."
        )
    for header in filter(affects_model, headers):
        if re.match(r"costs?\b", header, re.IGNORECASE):
            conflict = (
                "no column reward" if "reward" in missing else "also a column reward, which is ambiguous"
            )
            raise InputError(
                f"{location}: the header has {header!r} and {conflict}. Rewards are maximized: "
                "write one column named reward, with costs as negative numbers."
            )
        if not missing:
            raise InputError(
                f"{location}: the column {header!r} seems to affect the MDP, but is not one of "
                f"{', '.join(COLUMNS.spellings)}. Rename it to one of these, or to notes to ignore it."
            )


COLUMNS = ColumnSchema(
    {
        "state": ("idstatefrom", "idstate", "s", "from", "fromstate", "statefrom", "currentstate", "source"),
        "action": ("idaction", "a"),
        "next_state": ("idstateto", "s'", "to", "tostate", "stateto", "next", "newstate", "snext", "sprime"),
        "probability": ("p", "prob", "chance", "transitionprobability"),
        "reward": ("r", "rewards", "payoff"),
        "terminal": ("done", "terminated", "isterminal", "isdone", "ends", "end"),
        "reward_std": ("rewardsd", "std", "sd"),
        "start_probability": ("startprob", "initialprobability"),
        "discount": ("gamma", "γ", "discountfactor", "discountvalue", "gammavalue"),
        "step_limit": (),
        "policy_probability": (),
        "aliased": (),
    },
    required_count=5,
    fallbacks={"t": "probability", "pr": "probability"},
    check_other_headers=_check_other_headers,
)


def parse_transition_rows(text: str) -> list[Transition]:
    """Parse pasted rows without checking their sums. Without a header, the order is that of `COLUMNS`."""
    return list_transitions(_read_transitions(CsvReader(text, COLUMNS, requires_header=False))[0])


def read_transition_csv(path: Path) -> World:
    return parse_table(read_text(path), path.stem)


def parse_table(text: str, name: str) -> World:
    check_transition_count(max(text.count("\n"), text.count("\r")) - 1)
    reader = CsvReader(text, COLUMNS)
    transitions, columns = _read_transitions(reader)
    settings = reader.settings
    del reader, text  # building the MDP needs the memory
    if misspelled := find_misspelled_state(transitions):
        entry, similar = misspelled
        raise InputError(
            f"Line {columns['line'][entry]}: the next state "
            f"{transitions.state_names[transitions.next_state[entry]]!r} has no rows, but {similar!r} has. "
            "Correct the spelling, or set the column terminal to true."
        )
    _check_terminal_settings(transitions, settings)
    world = build_graph_or_mdp(
        transitions,
        _build_start(transitions, columns, settings),
        name=name,
        discount=_parse_setting(
            settings, "discount", lambda text: validate_discount(parse_localized_number(text, "")[0])
        ),
        step_limit=_parse_setting(settings, "step_limit", _parse_step_limit),
    )
    if "policy_probability" in columns:
        world = _add_policy(world, transitions, columns)
    if "aliased" in columns and columns["aliased"].any():
        world = wrap_as_world(world.mdp, aliased=True)
    return world


def _read_transitions(reader: CsvReader) -> tuple[Transitions, dict[str, np.ndarray]]:
    """Return the transitions, and the remaining columns with the line number of each row."""
    states, actions, numbers = LabelEncoder(), LabelEncoder(), NumericColumnParser(reader.separator)
    blocks: dict[str, list[np.ndarray]] = defaultdict(list)
    setting_columns: dict[str, dict[str, MetadataEntry]] = defaultdict(dict)
    for lines, cells in reader.iterate_blocks():
        endpoints = zip(cells.pop("state"), cells.pop("next_state"), strict=True)
        blocks["states"].append(states.encode(list(chain.from_iterable(endpoints))))
        blocks["action"].append(actions.encode(cells.pop("action")))
        blocks["line"].append(np.array(lines, np.int32))
        for column, texts in cells.items():
            if column in _SETTING_COLUMNS:
                values = setting_columns[column]
                for value in dict.fromkeys(texts):
                    # The limit bounds the work on a column that varies, which is refused later.
                    if value.strip() and value not in values and len(values) < 100:
                        values[value] = MetadataEntry(column, value.strip(), lines[texts.index(value)])
            else:
                parse = parse_booleans if column in _BOOLEAN_COLUMNS else numbers.parse
                blocks[column].append(parse(column, lines, texts))
    if not blocks:
        raise InputError("There are no rows below the header.")
    for column, values in setting_columns.items():
        if not values:
            raise InputError(f"The column {column} is empty. Write its value below the header, or remove it.")
        reader.settings += values.values()
    numbers.resolve_ambiguous_cells()
    columns = {column: np.concatenate(blocks.pop(column)) for column in list(blocks)}
    (state_names, state_indices), (action_names, action_indices) = states.build_names(), actions.build_names()
    state, next_state = state_indices[columns.pop("states")].reshape(-1, 2).T
    transitions = Transitions(
        state_names,
        action_names,
        state,
        action_indices[columns.pop("action")],
        next_state,
        columns.pop("probability"),
        columns.pop("reward"),
        columns.pop("terminal", np.zeros(len(state), bool)),
        columns.pop("reward_std", None),
        columns["line"],
    )
    return transitions, columns


def _check_terminal_settings(transitions: Transitions, settings: list[MetadataEntry]) -> None:
    """Refuse a `terminal` setting that lists a state with rows. Otherwise the setting is redundant."""
    for setting in (setting for setting in settings if setting.key == "terminal"):
        names = {
            setting.value,
            *re.split(r"[\t,;]", setting.value),
            *re.split(r"[\s,;{}\[\]]", setting.value),
        }
        nonterminal = {transitions.state_names[state] for state in np.unique(transitions.state).tolist()}
        for name in sorted(nonterminal & set(map(unescape_formula, names))):
            raise InputError(
                f"Line {setting.line}: state {name!r} is listed as terminal, but has rows. "
                "Delete its rows, or mark the rows that lead to it as true in a column named terminal."
            )


def _parse_setting[Value](
    settings: list[MetadataEntry], key: str, parse: Callable[[str], Value]
) -> Value | None:
    """Return the value of the setting `key`, on which all its lines and cells must agree, or None."""
    values: dict[Value, MetadataEntry] = {}
    for setting in (setting for setting in settings if setting.key == key):
        try:
            values.setdefault(parse(setting.value), setting)
        except InputError as error:
            raise InputError(f"Line {setting.line}, {key}: {error}") from None
        if len(values) > 1:
            first = next(iter(values.values()))
            raise InputError(
                f"Line {setting.line}: {key} is {setting.value}, but line {first.line} gives {first.value}. "
                f"A table has one {key}."
            )
    return next(iter(values), None)


def _parse_step_limit(text: str) -> int:
    value = parse_localized_number(text, "/")[0]  # an integer has no decimal mark
    if value < 1 or not value.is_integer():
        raise InputError(f"expected a positive integer, got {text!r:.40}.")
    return int(value)


def _select_start_settings(settings: list[MetadataEntry], states: Sequence[str]) -> list[MetadataEntry]:
    """Return the start settings, without free text that resembles no state, as in "Start: Monday 9am"."""

    def is_selected(setting: MetadataEntry) -> bool:
        name = unescape_formula(setting.value)
        if setting.key == "start" and (" " not in name or any(word in states for word in name.split())):
            return True
        return name in states or bool(get_close_matches(name, states[:1000], 1, 0.75))

    candidates = (setting for setting in settings if setting.key in ("start", "start_phrase"))
    return [replace(setting, key="start") for setting in candidates if is_selected(setting)]


def _build_start(
    transitions: Transitions, columns: dict[str, np.ndarray], settings: list[MetadataEntry]
) -> np.ndarray:
    def find_state(text: str) -> int:
        # A name such as 0,2 may have been split at its separator.
        if (name := unescape_formula(text.replace("\t", ","))) not in transitions.state_names:
            raise build_unknown_name_error("state", name, transitions.state_names[:1000])
        return transitions.state_names.index(name)

    settings = _select_start_settings(settings, transitions.state_names)
    state, state_count = _parse_setting(settings, "start", find_state), len(transitions.state_names)
    if "start_probability" not in columns:
        return 1.0 * (np.arange(state_count) == (transitions.state[0] if state is None else state))
    start = _collect_column(columns, "start_probability", transitions.state, state_count)
    if state is not None and start[state] != 1:
        raise InputError(
            f"Line {settings[0].line}: the start state is {transitions.state_names[state]!r}, "
            f"but its start_probability is {start[state]:g}, not 1."
        )
    return start


def _collect_column(
    columns: dict[str, np.ndarray], column: str, groups: np.ndarray, count: int
) -> np.ndarray:
    """Return one value of `column` for each group of rows. A row may repeat it, or be empty or 0."""
    cells, values = columns[column], np.zeros(count)
    np.maximum.at(values, groups, cells)
    for row in np.flatnonzero((cells != 0) & (cells != values[groups]))[:1]:
        raise InputError(
            f"Line {columns['line'][row]}: {column} is {cells[row]:g}, "
            f"but another row of the same state gives {values[groups[row]]:g}."
        )
    return values


def _add_policy(world: World, transitions: Transitions, columns: dict[str, np.ndarray]) -> World:
    mdp = build_mdp(transitions, world.mdp.start) if isinstance(world, Graph) else world.mdp
    _, pairs = np.unique(
        transitions.state.astype(np.int64) * mdp.action_count + transitions.action, return_inverse=True
    )
    policy = normalize_policy(_collect_column(columns, "policy_probability", pairs, mdp.pair_count), mdp)
    if isinstance(world, Graph):
        return replace(world, policy=Graph.from_mdp(replace(mdp, policy=policy)).policy)
    return wrap_as_world(mdp, policy=policy)
