"""An agent's value estimate at each step, with the discounted return that followed."""

from typing import NamedTuple

import numpy as np

MAX_STEPS = 600


class ValuePredictions(NamedTuple):
    """The latest steps, oldest first. It is immutable: each method returns a new instance."""

    first_step: int = 0
    predicted: np.ndarray = np.empty(0)
    rewards: np.ndarray = np.empty(0)
    realized: np.ndarray = np.empty(0)
    """NaN until the episode has ended."""

    def append_step(self, predicted: float, reward: float) -> ValuePredictions:
        dropped = int(len(self.predicted) == MAX_STEPS)
        return ValuePredictions(
            self.first_step + dropped,
            np.append(self.predicted[dropped:], predicted),
            np.append(self.rewards[dropped:], reward),
            np.append(self.realized[dropped:], np.nan),
        )

    def end_episode(self, discount: float, next_value: float) -> ValuePredictions:
        """Fill in the episode's returns. `next_value` is 0 on termination, and V(s′) on truncation."""
        realized = self.realized.copy()
        for step in np.flatnonzero(np.isnan(realized))[::-1]:
            next_value = realized[step] = self.rewards[step] + discount * next_value
        return self._replace(realized=realized)
