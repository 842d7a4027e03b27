"""Temporally extended ε-greedy exploration (Dabney et al. 2021).

Random actions that are resampled at every step cancel out in an environment with momentum.
"""

import numpy as np

from rlgui.algorithms.policy import sample_categorical

_GREEDY, _NOT_STARTED = -1, -2


class EpsilonGreedyExploration:
    def __init__(self, env_count: int) -> None:
        self._repeated_actions = np.full(env_count, _NOT_STARTED)
        """The random action that each environment repeats."""

    def select_epsilon_greedy(
        self,
        q_values: np.ndarray,
        epsilon: float,
        mean_repeat: float,
        rng: np.random.Generator,
        env_slice: slice = slice(None),
    ) -> np.ndarray:
        """Return an action for each environment of `env_slice`.

        `q_values` are −inf for invalid actions. A choice lasts `mean_repeat` steps on average.
        """
        repeated, action_mask, count = (
            self._repeated_actions[env_slice],
            ~np.isneginf(q_values),
            len(q_values),
        )
        may_repeat = mean_repeat > 1 and repeated[0] != _NOT_STARTED
        is_resampled = rng.random(count) * mean_repeat < 1 if may_repeat else np.ones(count, bool)
        repeated[is_resampled] = _GREEDY
        is_random = is_resampled & (rng.random(count) < epsilon)
        is_random |= (repeated != _GREEDY) & ~action_mask[np.arange(count), repeated]
        if is_random.any():
            repeated[is_random] = sample_categorical(action_mask[is_random], rng)
        return np.where(repeated == _GREEDY, q_values.argmax(axis=1), repeated)
