"""An algorithm's state for display. Views depend on which fields are set, never on its name."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import SparseMDP


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An algorithm's state at one step, for display.

    An array per state-action pair may be given as states × actions. If `values` or `greedy_mask` is
    missing, it is derived from `q_values`.
    """

    steps: int
    status_message: str = ""
    """Short text for the status bar."""
    mdp: SparseMDP | None = None
    """The MDP that the arrays below refer to."""
    values: np.ndarray | None = None
    """Per state; not finite where the state has no finite value."""
    q_values: np.ndarray | None = None
    """Per state-action pair."""
    greedy_mask: np.ndarray | None = None
    """Per pair: whether its action is greedy in its state."""
    policy_probabilities: np.ndarray | None = None
    """Per pair: its probability under the policy that is being evaluated or iterated, if there is one."""
    extras: tuple[object, ...] = ()
    """Algorithm-specific data, such as arm statistics: immutable objects, at most one of each class."""

    def __post_init__(self) -> None:
        if (mdp := self.mdp) is None:
            return
        for key in "values", "q_values", "greedy_mask", "policy_probabilities":
            if (array := getattr(self, key)) is not None:
                object.__setattr__(self, key, _normalize_array(mdp, key, array))
        if self.q_values is None or self.policy_probabilities is not None:
            return
        if self.values is None or self.greedy_mask is None:
            maxima = np.zeros(mdp.state_count)
            maxima[~mdp.terminal_mask] = np.fmax.reduceat(
                self.q_values, mdp.pair_offsets[:-1][~mdp.terminal_mask]
            )
            if self.values is None:
                object.__setattr__(self, "values", maxima)
            if self.greedy_mask is None:
                object.__setattr__(self, "greedy_mask", self.q_values == maxima[mdp.pair_state])

    def get_extra[ExtraT](self, extra_class: type[ExtraT]) -> ExtraT | None:
        return next((extra for extra in self.extras if isinstance(extra, extra_class)), None)


def _normalize_array(mdp: SparseMDP, key: str, raw_array: ArrayLike) -> np.ndarray:
    """Return the field `key` with one entry per state or per pair of `mdp`."""
    array = np.asarray(raw_array, bool if key == "greedy_mask" else None)
    if array.dtype.kind != "f" and key != "greedy_mask":
        array = array.astype(np.float64)
    table_shape = mdp.state_count, mdp.action_count
    if key == "values":
        if array.shape == (mdp.state_count,):
            return array
        expected = f"({mdp.state_count},), one per state"
    elif array.shape == (mdp.pair_count,):
        return array
    elif array.shape == table_shape:
        return array[mdp.pair_state, mdp.pair_action]
    else:
        expected = f"{table_shape}, states × actions, or ({mdp.pair_count},), one per state-action pair"
    raise InputError(f"Snapshot.{key} has shape {array.shape}, but {mdp.name} needs {expected}.")
