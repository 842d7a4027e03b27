"""Select the elite episodes."""

from typing import NamedTuple

import numpy as np


class EliteDataset(NamedTuple):
    """The weighted steps that a policy is fitted to."""

    observations: np.ndarray
    actions: np.ndarray
    weights: np.ndarray
    action_masks: np.ndarray | None = None

    def sample_batches(self, batch_count: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """Return `batch_count` × `batch_size` row indices, sampled in proportion to `weights`."""
        cumulative_weights = self.weights.cumsum()
        return cumulative_weights.searchsorted(rng.random((batch_count, batch_size)) * cumulative_weights[-1])


def compute_elite_weights(
    returns: np.ndarray, elite_fraction: float, group_size: int, weighted: bool
) -> np.ndarray:
    """Return each episode's weight in the refit: 1 on average among the elites, and 0 for the rest.

    Episodes are ranked within consecutive groups of `group_size`, or all together if it is 0. A tie with an
    elite is an elite, but a tie with the group's worst is not: equal returns give no learning signal.
    """
    group_size = min(group_size or len(returns), len(returns))
    groups = np.arange(len(returns)) // group_size
    sorted_returns = returns[np.lexsort((returns, groups))]
    offsets, sizes = np.arange(0, len(returns), group_size), np.bincount(groups)
    elite_counts = np.maximum(1, np.round(elite_fraction * sizes).astype(np.int64))
    advantages = returns - sorted_returns[offsets][groups]
    is_elite = (returns >= sorted_returns[offsets + sizes - elite_counts][groups]) & (advantages > 0)
    if not (weighted and is_elite.any()):
        return is_elite.astype(np.float64)
    return is_elite * advantages / advantages[is_elite].mean()
