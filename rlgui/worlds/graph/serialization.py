"""Conversion between a graph and its document, which has one row per transition."""

from collections.abc import Container, Mapping
from dataclasses import replace
from math import fsum, isfinite
from typing import Annotated, Any, Literal

from pydantic import Field

from rlgui.errors import InputError, build_unknown_name_error
from rlgui.mdp.rounding import MAX_SUM_ERROR, is_distribution
from rlgui.mdp.state_names import normalize_name
from rlgui.worlds.graph.definition import GraphDefinition, Node, Pair, Point, Transition
from rlgui.worlds.number_parsing import parse_number
from rlgui.worlds.schemas import WorldSchema

_Position = Annotated[list[Annotated[float, Field(ge=-1e9, le=1e9)]], Field(min_length=2, max_length=2)]


class GraphSchema(WorldSchema):
    kind: Literal["graph"] = "graph"
    states: list[Any] | None = None
    start: Any = None
    transitions: list[Any]
    policy: dict[str, Any] | None = None
    positions: dict[str, _Position] | None = None
    action_offsets: dict[str, dict[str, _Position]] | None = None


def serialize_graph(graph: GraphDefinition) -> dict[str, Any]:
    starts, offsets = dict(graph.start_probabilities), dict[str, dict[str, list[float]]]()
    for node, position in graph.positions.items():
        if not isinstance(node, str):
            offsets.setdefault(node[0], {})[node[1]] = list(position)
    implied_states = replace(graph, states=()).state_names
    needs_states = graph.state_names != implied_states or find_misspelled_row(graph, graph.positions)
    optional = {
        "states": list(graph.state_names) if needs_states else None,
        "start": next(iter(starts)) if len(starts) == 1 else starts,
        "policy": {state: policy for state in graph.state_names if (policy := graph.get_state_policy(state))},
        "positions": {node: list(point) for node, point in graph.positions.items() if isinstance(node, str)},
        "action_offsets": offsets,
    }
    rows = [list(row[: 7 if row.reward_std else 6 if row.terminal else 5]) for row in graph.transitions]
    values = GraphSchema.extract_metadata(graph) | {key: value for key, value in optional.items() if value}
    return GraphSchema.validate_dict(values | {"transitions": rows}).to_dict()


def parse_graph[G: GraphDefinition](graph_class: type[G], values: Mapping[str, Any]) -> G:
    document = GraphSchema.validate_dict(values)
    graph = graph_class(
        **document.get_metadata(),
        transitions=tuple(
            _parse_row(row, f"Transition {i}") for i, row in enumerate(document.transitions, 1)
        ),
        states=tuple(_parse_name(state, "states") for state in document.states or ()),
    )
    positions: dict[Node, Point] = {state: (x, y) for state, (x, y) in (document.positions or {}).items()}
    for state, offsets in (document.action_offsets or {}).items():
        positions |= {(state, action): (x, y) for action, (x, y) in offsets.items()}
    policy: dict[Pair, float] = {}
    for state, value in (document.policy or {}).items():
        if state not in graph.available_actions:
            raise InputError(f"policy: {build_unknown_name_error('state', state, graph.state_names)}")
        probabilities = _parse_distribution(
            value, f"policy.{state}", "action", graph.available_actions[state]
        )
        if not is_distribution(probabilities.values()):
            raise InputError(
                f"policy.{state}: the probabilities add up to {fsum(probabilities.values()):.7g}, not 1."
            )
        policy |= {(state, action): probability for action, probability in probabilities.items()}
    start = document.start
    return replace(
        graph,
        starts={} if start is None else _parse_distribution(start, "start", "state", list(graph.state_names)),
        positions={
            node: p
            for node, p in positions.items()
            if node in graph.available_actions or node in graph.probability_sums
        },
        policy=policy,
    )


def find_misspelled_row(graph: GraphDefinition, declared: Container[Node]) -> tuple[Transition, str] | None:
    """Find a transition to an undeclared state without actions, and a similarly named state with actions."""
    nonterminal_states = {
        normalize_name(state): state for state, actions in graph.available_actions.items() if actions
    }
    for row in graph.transitions:
        is_implicit = not (
            row.terminal or graph.available_actions[row.next_state] or row.next_state in declared
        )
        if is_implicit and (similar_state := nonterminal_states.get(normalize_name(row.next_state))):
            return row, similar_state
    return None


def validate_transition(row: Transition, location: str) -> Transition:
    """Check what must hold even in an incomplete graph. `location` begins the error message."""
    if not 0 <= row.probability <= 1 + MAX_SUM_ERROR:
        raise InputError(f"{location}: a probability must be from 0 to 1, not {row.probability:g}.")
    if not isfinite(row.reward):
        raise InputError(f"{location}: a reward must be a finite number, not {row.reward:g}.")
    if not (isfinite(row.reward_std) and row.reward_std >= 0):
        raise InputError(
            f"{location}: a reward's standard deviation must be 0 or more, not {row.reward_std:g}."
        )
    return row


def _parse_row(row: Any, location: str) -> Transition:
    if not isinstance(row, list) or not 4 <= len(row) <= 7:
        raise InputError(
            f"{location} must be [state, action, next_state, probability, reward, terminal, reward_std]; "
            "the last three are optional."
        )
    *names, probability, reward, terminal, std = row + [0.0, False, 0.0][len(row) - 4 :]
    if not isinstance(terminal, bool):
        raise InputError(f"{location}: terminal must be true or false, not {terminal!r:.40}.")
    state, action, next_state = (_parse_name(name, location) for name in names)
    probability, reward, std = (_parse_float(value, location) for value in (probability, reward, std))
    return validate_transition(
        Transition(state, action, next_state, probability, reward, terminal, std), location
    )


def _parse_name(name: Any, location: str) -> str:
    if type(name) not in (str, int) or not str(name).strip():
        raise InputError(f"{location}: a name must be a string or an integer, not {name!r:.40}.")
    return str(name)


def _parse_float(value: Any, location: str) -> float:
    try:
        return value if type(value) is float else parse_number(str(value))
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def _parse_distribution(value: Any, location: str, label: str, valid_names: list[str]) -> dict[str, float]:
    """Parse one name, or a table of probabilities by name. `label` says what is named, for errors."""
    table = value if isinstance(value, dict) else {_parse_name(value, location): 1.0}
    distribution = {name: _parse_float(probability, location) for name, probability in table.items()}
    for name in distribution.keys() - set(valid_names):
        raise InputError(f"{location}: {build_unknown_name_error(label, name, valid_names)}")
    if not all(p >= 0 for p in distribution.values()) or abs(fsum(distribution.values()) - 1) > MAX_SUM_ERROR:
        raise InputError(f"{location}: the probabilities must each be from 0 to 1, and add up to 1.")
    return distribution
