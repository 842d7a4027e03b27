"""Layers: the quantities by which the views color a finite world."""

from typing import NamedTuple

import numpy as np

from rlgui.algorithms.common.diagnostics import OptimalityMetrics, VisitationState
from rlgui.algorithms.snapshot import Snapshot
from rlgui.mdp.sparse_mdp import SparseMDP


class Layer(NamedTuple):
    button_text: str
    title: str
    tooltip: str


LAYERS = {
    "V": Layer("V", "Value", "Show the state values V(s)"),
    "Q": Layer("Q", "Q", "Show the action values Q(s, a)"),
    "advantage": Layer("Q − V", "Q − V", "Show the advantages Q(s, a) − V(s)"),
    "visits": Layer("Visits", "Visits", "Show each state's visit count"),
    "error": Layer("Error", "Error", "Show the absolute difference between learned and exact values"),
}


def get_mdp(snapshot: Snapshot | None) -> SparseMDP | None:
    return snapshot.mdp if snapshot else None


def get_pair_slice(mdp: SparseMDP, state: int) -> slice:
    """Return the indices of the state-action pairs of `state`."""
    return slice(mdp.pair_offsets[state], mdp.pair_offsets[state + 1])


def list_available_layers(snapshot: Snapshot | None) -> list[str]:
    if snapshot is None:
        return []
    has_values, visitation = snapshot.values is not None, snapshot.get_extra(VisitationState)
    available = {
        "V": has_values or visitation is not None,
        "Q": snapshot.q_values is not None,
        "advantage": has_values and snapshot.q_values is not None,
        "visits": visitation is not None and (snapshot.mdp is not None or bool(visitation.edges)),
        "error": has_values and _get_optimality_metrics(snapshot) is not None,
    }
    return [layer for layer in LAYERS if available[layer]]


def get_state_values(snapshot: Snapshot, layer: str) -> np.ndarray | None:
    if layer == "visits" and (visitation := snapshot.get_extra(VisitationState)):
        return visitation.visits.astype(np.float64)
    if (
        layer == "error"
        and (metrics := snapshot.get_extra(OptimalityMetrics))
        and snapshot.values is not None
    ):
        return np.abs(snapshot.values - metrics.exact_values)
    return snapshot.values


def get_pair_values(snapshot: Snapshot, layer: str) -> np.ndarray | None:
    if layer != "advantage":
        return snapshot.q_values if layer == "Q" else None
    if snapshot.q_values is None or snapshot.values is None or snapshot.mdp is None:
        return None
    with np.errstate(invalid="ignore"):
        return snapshot.q_values - snapshot.values[snapshot.mdp.pair_state]


def get_suboptimal_mask(snapshot: Snapshot | None) -> np.ndarray | None:
    metrics = _get_optimality_metrics(snapshot) if snapshot and snapshot.steps else None
    return metrics.suboptimal_mask if metrics else None


def _get_optimality_metrics(snapshot: Snapshot) -> OptimalityMetrics | None:
    """Return the per-state comparison with the optimum, or None for aliased states, where it is undefined."""
    return None if snapshot.mdp and snapshot.mdp.aliased else snapshot.get_extra(OptimalityMetrics)
