"""Conversion of transitions to a world: a `Graph` if it is small enough to draw, and otherwise an `MDP`."""

from typing import Any

import numpy as np

from rlgui.mdp.transitions import Transitions
from rlgui.worlds.base import World
from rlgui.worlds.finite.world import build_mdp
from rlgui.worlds.graph import MAX_DRAWN_STATES, MAX_DRAWN_TRANSITIONS, Graph, Transition


def build_graph_or_mdp(transitions: Transitions, start: np.ndarray, **metadata: Any) -> World:
    # Always built, to validate: a Graph accepts probabilities that do not sum to 1.
    mdp = build_mdp(transitions, start, **metadata)
    if mdp.state_count > MAX_DRAWN_STATES or len(transitions.state) > MAX_DRAWN_TRANSITIONS:
        return mdp
    states = tuple(transitions.state_names)
    starts = {state: p for state, p in zip(states, mdp.start.tolist(), strict=True) if p}
    return Graph(**metadata, transitions=tuple(list_transitions(transitions)), states=states, starts=starts)


def list_transitions(transitions: Transitions) -> list[Transition]:
    states, actions = np.array(transitions.state_names, object), np.array(transitions.action_names, object)
    columns = [states[transitions.state], actions[transitions.action], states[transitions.next_state]]
    columns += [transitions.probability, transitions.reward.astype(np.float64), transitions.terminated]
    if transitions.reward_std is not None:
        columns.append(transitions.reward_std)
    return [Transition(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
