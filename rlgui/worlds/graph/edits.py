"""Edits of a graph. Each returns a new graph, with no references to removed elements."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count, product
from math import fsum
from string import ascii_uppercase

from rlgui.errors import InputError
from rlgui.worlds.graph.definition import Node, Pair, Point, Transition
from rlgui.worlds.graph.layout import compute_state_positions
from rlgui.worlds.graph.serialization import validate_transition
from rlgui.worlds.graph.world import Graph

GraphElement = Node | int
"""A state, an action, or a transition by its index."""


def freeze_layout(graph: Graph) -> Graph:
    """Store every state and its position explicitly, so that the next edit does not change the layout."""
    positions: dict[Node, Point] = dict(graph.positions)
    positions.update(compute_state_positions(graph))
    return replace(graph, states=graph.state_names, positions=positions, starts=graph.start_probabilities)


def replace_transitions(graph: Graph, rows: Iterable[Transition]) -> Graph:
    transitions = tuple(
        validate_transition(row, f"State {row.state!r}, action {row.action!r}") for row in rows
    )
    new = replace(graph, transitions=transitions)
    weights = graph.starts or {
        state: 1.0 for state in graph.start_probabilities if new.available_actions.get(state)
    }
    starts = {
        state: probability
        for state, probability in weights.items()
        if probability and state in new.available_actions
    }
    return replace(
        new,
        starts={state: probability / fsum(starts.values()) for state, probability in starts.items()},
        positions={
            node: position for node, position in graph.positions.items() if contains_element(new, node)
        },
        policy={
            pair: probability for pair, probability in graph.policy.items() if pair in new.probability_sums
        },
    )


def replace_transition(graph: Graph, index: int, row: Transition) -> Graph:
    return replace_transitions(graph, (*graph.transitions[:index], row, *graph.transitions[index + 1 :]))


def contains_element(graph: Graph, element: GraphElement | None) -> bool:
    if isinstance(element, int):
        return element < len(graph.transitions)
    return element in graph.available_actions or element in graph.probability_sums


def get_element_state(graph: Graph, element: GraphElement) -> str:
    return (
        graph.transitions[element].state
        if isinstance(element, int)
        else element
        if isinstance(element, str)
        else element[0]
    )


def add_state(graph: Graph, position: Point | None = None) -> tuple[Graph, str]:
    names = ("".join(letters) for length in count(1) for letters in product(ascii_uppercase, repeat=length))
    name, graph = next(name for name in names if name not in graph.available_actions), freeze_layout(graph)
    positions = {**graph.positions, name: position} if position else graph.positions
    return freeze_layout(replace(graph, states=(*graph.states, name), positions=positions)), name


def connect_nodes(graph: Graph, source: Node, target: str) -> tuple[Graph, int]:
    """Add an action from a state, or an outcome from an action. Return the graph and the transition's index.

    A new outcome gets the action's missing probability mass or, if none is missing, 1/n of n outcomes.
    """
    rows = list(graph.transitions)
    if isinstance(source, str):
        action = next(name for n in count(1) if (name := f"a{n}") not in graph.available_actions[source])
        return replace_transitions(
            freeze_layout(graph), [*rows, Transition(source, action, target, 1.0)]
        ), len(rows)
    indices, total = [i for i, row in enumerate(rows) if row.pair == source], graph.probability_sums[source]
    probability = round(1 - total, 12)
    if probability <= 0 or source not in graph.invalid_sums:
        probability = 1 / (len(indices) + 1)
        rows = _scale_probabilities(rows, source, (1 - probability) / total)
    rows.insert(indices[-1] + 1, Transition(*source, target, probability))
    return replace_transitions(freeze_layout(graph), rows), indices[-1] + 1


def normalize_probabilities(graph: Graph, pair: Pair) -> Graph:
    if not graph.probability_sums[pair]:
        raise InputError(f"State {pair[0]!r}, action {pair[1]!r}: every probability is 0.")
    return replace_transitions(
        graph, _scale_probabilities(graph.transitions, pair, 1 / graph.probability_sums[pair])
    )


def move_node(graph: Graph, node: Node, position: Point) -> Graph:
    graph = freeze_layout(graph)
    return replace(graph, positions={**graph.positions, node: (round(position[0], 1), round(position[1], 1))})


def remove_element(graph: Graph, element: GraphElement) -> Graph:
    graph = freeze_layout(graph)
    rows = [r for i, r in enumerate(graph.transitions) if element not in (i, r.pair, r.state, r.next_state)]
    return replace_transitions(
        replace(graph, states=tuple(state for state in graph.states if state != element)), rows
    )


def rename_node(graph: Graph, node: Node, name: str) -> tuple[Graph, Node]:
    name = name.strip()
    new: Node = name if isinstance(node, str) else (node[0], name)
    if not name:
        raise InputError("A name cannot be empty.")
    if new != node and contains_element(graph, new):
        prefix = "There is already a state" if isinstance(node, str) else f"{node[0]!r} already has an action"
        raise InputError(f"{prefix} named {name!r}.")

    def rename_state(old: str) -> str:
        return name if old == node else old

    def rename_pair(old: Pair) -> Pair:
        return rename_state(old[0]), name if old == node else old[1]

    graph = freeze_layout(graph)
    return replace(
        graph,
        transitions=tuple(
            Transition._make((*rename_pair(r.pair), rename_state(r.next_state), *r[3:]))
            for r in graph.transitions
        ),
        states=tuple(map(rename_state, graph.states)),
        starts={rename_state(old): probability for old, probability in graph.starts.items()},
        positions={
            rename_state(n) if isinstance(n, str) else rename_pair(n): position
            for n, position in graph.positions.items()
        },
        policy={rename_pair(old): probability for old, probability in graph.policy.items()},
    ), new


def select_start_state(graph: Graph, state: str, toggle: bool = False) -> Graph:
    """Make `state` the only start; with `toggle`, add it to or remove it from a uniform start set."""
    if not graph.available_actions[state] and state not in graph.starts:
        raise InputError(f"State {state!r} has no actions, so it cannot be a start.")
    return replace(graph, starts=_toggle_support(graph.start_probabilities if toggle else {}, state))


def set_start_probability(graph: Graph, state: str, probability: float) -> Graph:
    starts = {
        name: graph.start_probabilities.get(name, 0.0)
        for name in graph.available_actions
        if graph.available_actions[name]
    }
    return replace(
        graph, starts={s: p for s, p in _set_probability(starts, state, probability, "start").items() if p}
    )


def select_policy_action(graph: Graph, pair: Pair, toggle: bool = False) -> Graph:
    """Make the policy select `pair`; or with `toggle`, add it to or remove it from a uniform action set."""
    return set_state_policy(
        graph, pair[0], _toggle_support(graph.get_state_policy(pair[0]) if toggle else {}, pair[1])
    )


def set_action_probability(graph: Graph, pair: Pair, probability: float) -> Graph:
    probabilities = graph.get_state_policy(pair[0]) or dict.fromkeys(graph.available_actions[pair[0]], 0.0)
    return set_state_policy(graph, pair[0], _set_probability(probabilities, pair[1], probability, "action"))


def set_state_policy(graph: Graph, state: str, probabilities: dict[str, float]) -> Graph:
    others = {pair: probability for pair, probability in graph.policy.items() if pair[0] != state}
    return replace(
        graph, policy=others | {(state, action): probability for action, probability in probabilities.items()}
    )


def _toggle_support(probabilities: Mapping[str, float], name: str) -> dict[str, float]:
    support = [key for key, probability in probabilities.items() if probability]
    support = [key for key in support if key != name] if name in support else [*support, name]
    return {key: 1 / len(support) for key in support}


def _set_probability(
    probabilities: dict[str, float], name: str, probability: float, label: str
) -> dict[str, float]:
    """Set the probability of `name`, and rescale the others proportionally so that the sum is 1."""
    others = {key: old for key, old in probabilities.items() if key != name}
    if not 0 <= probability <= 1:
        raise InputError(f"A probability must be from 0 to 1, not {probability:g}.")
    if not others and probability != 1:
        raise InputError(f"{name!r} is the only possible {label}, so its probability is 1.")
    total = fsum(others.values())
    rescaled = {
        key: (1 - probability) * (old / total if total else 1 / len(others)) for key, old in others.items()
    }
    return rescaled | {name: probability}


def _scale_probabilities(rows: Iterable[Transition], pair: Pair, factor: float) -> list[Transition]:
    return [row._replace(probability=row.probability * factor) if row.pair == pair else row for row in rows]
