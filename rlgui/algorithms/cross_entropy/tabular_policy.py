"""A table of action probabilities, fitted to the elites' visit counts."""

from collections.abc import Mapping

import numpy as np

from rlgui.algorithms.common.discretization import MAX_ENTRIES, Discretizer
from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.cross_entropy.trainable_policy import (
    TrainablePolicy,
    get_discrete_action_count,
    validate_probabilities,
)
from rlgui.errors import InputError
from rlgui.worlds.base import World


class CountBasedPolicy(TrainablePolicy):
    """With n(s, a) elite visits, smoothing λ, prior visits m and learning rate α, a visited state gets

    π(a|s) ← (1 − α) π(a|s) + α (n(s, a) + λ + m π(a|s)) / (n(s) + λ |A| + m)
    """

    def __init__(self, world: World, settings: CrossEntropySettings) -> None:
        super().__init__(settings)
        action_count = get_discrete_action_count(world, "table")
        self._discretizer = Discretizer(world, settings.bins, settings.ranges)
        if self._discretizer.state_count * action_count > MAX_ENTRIES:
            raise InputError(f"A table for {world.name} would exceed the limit of {MAX_ENTRIES:,} entries.")
        self.arrays["table"] = np.full((self._discretizer.state_count, action_count), 1 / action_count)

    def predict_probabilities(self, observations: np.ndarray) -> np.ndarray:
        return self.arrays["table"][self._discretizer.discretize(observations)]

    def refit(self, dataset: EliteDataset, settings: CrossEntropySettings, rng: np.random.Generator) -> None:
        table, states = self.arrays["table"], self._discretizer.discretize(dataset.observations)
        visits = np.bincount(states * table.shape[1] + dataset.actions, dataset.weights, table.size).reshape(
            table.shape
        )
        visited = np.flatnonzero(visits.any(axis=1))
        previous = table[visited]
        smoothing: float | np.ndarray = settings.smoothing
        if dataset.action_masks is not None:
            was_valid = np.zeros(table.shape, bool)
            np.logical_or.at(was_valid, states, dataset.action_masks)
            smoothing = smoothing * was_valid[visited]
        counts = visits[visited] + smoothing + settings.prior_visits * previous
        table[visited] += settings.learning_rate * (counts / counts.sum(axis=1, keepdims=True) - previous)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | self._discretizer.state()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._discretizer.restore(state)
        validate_probabilities(self.arrays["table"])
