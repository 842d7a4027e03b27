"""Validation and normalization of a policy that a table gives as weights per pair."""

import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.rounding import find_invalid_sums
from rlgui.mdp.sparse_mdp import SparseMDP


def normalize_policy(weights: np.ndarray, mdp: SparseMDP, *, are_probabilities: bool = True) -> np.ndarray:
    """Scale `weights` to sum to 1 in each state. A state with a single action needs no weight.

    With `are_probabilities`, each sum must already be 1 within rounding.
    """
    has_one_action = (np.diff(mdp.pair_offsets) == 1)[mdp.pair_state]
    weights = np.where(has_one_action & (weights == 0), 1, weights)
    totals = np.bincount(mdp.pair_state, weights, mdp.state_count)
    totals[mdp.terminal_mask] = 1
    for state in np.flatnonzero(totals == 0)[:1]:
        raise InputError(f"State {mdp.state_names[state]!r} has no action in the policy.")
    for state in find_invalid_sums(weights, mdp.pair_state, totals)[:1] if are_probabilities else ():
        raise InputError(
            f"State {mdp.state_names[state]!r}: the probabilities add up to {totals[state]:.7g}, not 1."
        )
    return weights / totals[mdp.pair_state]
