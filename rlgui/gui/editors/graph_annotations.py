"""A snapshot's values and policy, keyed by name, because the edited graph can be newer than the run."""

import numpy as np

from rlgui.algorithms.snapshot import Snapshot
from rlgui.gui.layers import LAYERS, get_pair_values, get_state_values, get_suboptimal_mask
from rlgui.gui.views.colormap import ColorScale
from rlgui.gui.widgets.common import format_count, format_number
from rlgui.worlds.graph import MAX_DRAWN_STATES, Graph, Pair
from rlgui.worlds.graph.edits import GraphElement


class GraphAnnotations:
    def __init__(self, graph: Graph, snapshot: Snapshot | None, layer: str) -> None:
        self.graph, self.layer = graph, layer
        self.values: dict[str, float] = {}
        self.pair_values: dict[Pair, float] = {}
        """Q-values or advantages; empty for the other layers."""
        self.greedy_pairs: set[Pair] = set()
        self.suboptimal_states: set[str] = set()
        self.format_value = format_count if layer == "visits" else format_number
        self.policy = {
            (s, a): p for s in graph.available_actions for a, p in graph.get_state_policy(s).items()
        }
        if snapshot and snapshot.steps:
            self._read_snapshot(snapshot)
        colored_values = list(self.pair_values.values()) or [
            v for s, v in self.values.items() if graph.available_actions.get(s)
        ]
        self.scale = (
            ColorScale.from_values(np.array(colored_values), layer == "visits") if colored_values else None
        )
        self.title = LAYERS[layer].title

    def _read_snapshot(self, snapshot: Snapshot) -> None:
        mdp = snapshot.mdp
        if mdp is None or mdp.state_count > MAX_DRAWN_STATES:
            return
        names = zip(mdp.pair_state, mdp.pair_action, strict=True)
        pairs = [(mdp.state_names[state], mdp.action_names[action]) for state, action in names]
        if (values := get_state_values(snapshot, self.layer)) is not None:
            self.values = dict(zip(mdp.state_names, values.tolist(), strict=True))
        if (suboptimal_mask := get_suboptimal_mask(snapshot)) is not None:
            self.suboptimal_states = {
                mdp.state_names[state] for state in np.flatnonzero(suboptimal_mask).tolist()
            }
        if snapshot.policy_probabilities is not None:
            self.policy = dict(zip(pairs, snapshot.policy_probabilities.tolist(), strict=True)) | self.policy
        if snapshot.greedy_mask is not None:
            self.greedy_pairs = {
                pair for pair, greedy in zip(pairs, snapshot.greedy_mask, strict=True) if greedy
            }
        if (pair_values := get_pair_values(snapshot, self.layer)) is not None:
            self.pair_values = dict(zip(pairs, pair_values.tolist(), strict=True))

    def format_action_label(self, pair: Pair) -> str:
        """Return the action's name, with π(a|s) or with its probability sum if that is not 1."""
        text = pair[1] if len(pair[1]) <= 18 else pair[1][:17] + "…"
        if pair in self.graph.invalid_sums:
            return f"{text}  Σ = {self.graph.invalid_sums[pair]:.3g}"
        shows_probability = self.policy.get(pair) and len(self.graph.available_actions[pair[0]]) > 1
        return f"{text}  π {self.policy[pair]:.2g}" if shows_probability else text

    def describe_element(self, element: GraphElement) -> str:
        if isinstance(element, int):
            transition = self.graph.transitions[element]
            numbers = f"probability {transition.probability:.6g}, reward {transition.reward:.6g}"
            return f"{transition.state}, {transition.action} → {transition.next_state}: {numbers}"
        if isinstance(element, str):
            greedy = ", ".join(
                action
                for action in self.graph.available_actions[element]
                if (element, action) in self.greedy_pairs
            )
            details = [f"State {element}", "" if self.graph.available_actions[element] else "terminal"]
            name = "value" if self.pair_values else self.title.lower()
            details += [
                f"{name} {self.values[element]:.6g}" if element in self.values else "",
                greedy and f"greedy: {greedy}",
                "differs from the optimal policy" * (element in self.suboptimal_states),
            ]
        else:
            details = [f"Action {element[1]} in {element[0]}", "greedy" * (element in self.greedy_pairs)]
            details.append(
                f"{self.title} = {format_number(self.pair_values[element])}"
                if element in self.pair_values
                else ""
            )
            if element in self.graph.invalid_sums:
                details.append(f"its probabilities sum to {self.graph.invalid_sums[element]:.6g}, not 1")
        return "  ·  ".join(filter(None, details))
