"""Worlds that are edited as a graph of states and actions."""

from rlgui.worlds.graph.definition import (
    MAX_DRAWN_STATES,
    MAX_DRAWN_TRANSITIONS,
    Node,
    Pair,
    Point,
    Transition,
)
from rlgui.worlds.graph.world import Graph

__all__ = ["MAX_DRAWN_STATES", "MAX_DRAWN_TRANSITIONS", "Graph", "Node", "Pair", "Point", "Transition"]
