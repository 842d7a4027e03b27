"""The diagnostics that algorithms put in `Snapshot.extras`. Each has its own panel or layer in the window."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class VisitationState:
    """The visit counts and current observation of an agent that trains in one environment."""

    visits: np.ndarray
    """Per state of the snapshot's MDP; without one, shaped as the bins of each observed dimension."""
    observation: np.ndarray
    """In a finite world, the state index."""
    edges: tuple[np.ndarray, ...] = ()
    """Without an MDP: each dimension's bin edges, outer ones included."""


@dataclass(frozen=True, eq=False)
class OptimalityMetrics:
    """A comparison of learned values and a learned policy with the exact solution."""

    exact_values: np.ndarray
    """Per state."""
    suboptimal_mask: np.ndarray | None
    """Per state: whether a greedy action is not one of the optimal policy's. None for prediction."""
    value_error: float | None
    """The root mean square of learned minus exact values."""
    policy_value: float | None
    """The exact value of the learned policy from the start distribution; None where it is not finite."""
    optimal_value: float | None
    """The exact solution's value from the start distribution."""
    is_on_policy: bool = False
    """Whether the agent optimizes its behavior policy, whose greedy actions can differ from the optimal."""

    @property
    def reference_text(self) -> str:
        """The legend of `suboptimal_mask`."""
        text = "Marked states differ from the optimal policy without exploration."
        if self.is_on_policy:
            text += " This method accounts for its own exploration, so a mark need not be an error."
        return text


@dataclass(frozen=True)
class TDUpdate:
    """The last TD update: new_value = old_value + α (reward + γ next_value − old_value)."""

    state: str
    action: str | None
    """None for an update of a state value."""
    next_state: str
    reward: float
    discount: float
    next_value: float
    next_value_name: str
    """The formula of `next_value`, such as "max Q(s′, ·)"."""
    terminated: bool
    old_value: float
    learning_rate: float
    new_value: float
    table: str = "Q"


@dataclass(frozen=True, eq=False)
class EliteSelection:
    """The latest generation of the cross-entropy method."""

    returns: np.ndarray
    elite_mask: np.ndarray
    """Per episode: whether the policy was refitted to it."""
    generation: int
