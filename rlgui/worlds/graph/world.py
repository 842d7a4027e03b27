"""The public `Graph`: a graph definition with its transition table and its file format."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.mdp.transitions import Transitions
from rlgui.worlds.base import WorldRecord
from rlgui.worlds.finite.world import MDP, build_mdp
from rlgui.worlds.graph.definition import GraphDefinition, Transition
from rlgui.worlds.graph.serialization import parse_graph, serialize_graph
from rlgui.worlds.schemas import WorldSchema


class Graph(GraphDefinition):
    """A finite MDP given as a list of named transitions. A state without transitions is terminal.

    It may be incomplete while it is edited: only `mdp` requires the probabilities to sum to 1.
    """

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a graph from the keys of a world file."""
        return parse_graph(cls, values)

    @classmethod
    def from_mdp(cls, mdp: SparseMDP) -> Self:
        states = tuple(mdp.state_names)
        pairs = [
            (states[s], mdp.action_names[a]) for s, a in zip(mdp.pair_state, mdp.pair_action, strict=True)
        ]
        outcome_pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
        # A transition into a terminal state needs no flag of its own.
        terminal_flags = mdp.terminated & ~mdp.terminal_mask[mdp.next_state]
        reward_stds = mdp.reward_std if len(mdp.reward_std) else np.zeros(len(outcome_pair))
        columns = (outcome_pair, mdp.next_state, mdp.probability, mdp.reward, terminal_flags, reward_stds)
        return cls(
            **WorldSchema.extract_metadata(mdp),
            transitions=tuple(
                Transition._make((*pairs[pair], states[next_state], *values))
                for pair, next_state, *values in zip(*(column.tolist() for column in columns), strict=True)
            ),
            states=states,
            starts={state: p for state, p in zip(states, mdp.start.tolist(), strict=True) if p},
            policy={} if mdp.policy is None else dict(zip(pairs, mdp.policy.tolist(), strict=True)),
        )

    def to_dict(self) -> dict[str, Any]:
        return serialize_graph(self)

    def to_record(self) -> WorldRecord:
        return WorldRecord(self.to_dict())

    @cached_property
    def mdp(self) -> MDP:
        if not self.transitions:
            raise InputError("The graph has no transitions yet.")
        states, actions = self.state_names, self.action_labels
        state_index, action_index = ({name: i for i, name in enumerate(names)} for names in (states, actions))
        # Sorted like the table, so that `reward_stds` lines up with its outcomes.
        rows = sorted(self.transitions, key=lambda row: (state_index[row.state], action_index[row.action]))
        transitions = Transitions(
            states,
            actions,
            np.array([state_index[row.state] for row in rows]),
            np.array([action_index[row.action] for row in rows]),
            np.array([state_index[row.next_state] for row in rows]),
            np.array([row.probability for row in rows], float),
            np.array([row.reward for row in rows], float),
            np.array([row.terminal for row in rows], bool),
        )
        start = np.array([self.start_probabilities.get(state, 0.0) for state in states])
        mdp = build_mdp(transitions, start, **WorldSchema.extract_metadata(self))
        reward_stds = np.array([row.reward_std for row in rows if row.probability > 0], float)
        return replace(
            mdp,
            reward_std=reward_stds if reward_stds.any() else np.empty(0),
            policy=self._build_policy_array(mdp) if self.policy else None,
        )

    def _build_policy_array(self, mdp: MDP) -> np.ndarray:
        policies, action_counts = (
            list(map(self.get_state_policy, self.state_names)),
            np.diff(mdp.pair_offsets),
        )
        pairs = zip(mdp.pair_state, mdp.pair_action, strict=True)
        return np.array([policies[s].get(mdp.action_names[a], 1 / action_counts[s]) for s, a in pairs])
