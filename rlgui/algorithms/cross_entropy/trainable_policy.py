"""The base class of the policies that the cross-entropy method fits."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
from gymnasium.spaces import Discrete, Space, flatdim

from rlgui.algorithms.algorithm import saved_array
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.policy import Decision, Policy, sample_categorical
from rlgui.errors import InputError
from rlgui.worlds.base import World

PROBABILITY_FLOOR = 1e-30
"""Added before renormalizing, so that a state whose valid actions all have probability 0 becomes uniform."""


class TrainablePolicy(Policy):
    score_name = "probability"

    def __init__(self, settings: CrossEntropySettings) -> None:
        self._is_greedy = settings.greedy
        self.arrays: dict[str, np.ndarray] = {}
        """The learned parameters. The settings determine their shapes."""

    @abstractmethod
    def predict_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return π(a|s) as observations × discrete actions."""

    def predict_masked_probabilities(
        self, observations: np.ndarray, action_masks: np.ndarray | None
    ) -> np.ndarray:
        """Return π(a|s), renormalized over the actions that `action_masks` allows."""
        probabilities = self.predict_probabilities(observations)
        if action_masks is None:
            return probabilities
        probabilities = (probabilities + PROBABILITY_FLOOR) * action_masks
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def decide(self, observations: np.ndarray, rng: np.random.Generator) -> Decision:
        return self.select_actions(observations, None, rng)

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        probabilities = self.predict_masked_probabilities(observations, action_masks)
        weights = (
            probabilities == probabilities.max(axis=1, keepdims=True) if self._is_greedy else probabilities
        )
        actions = probabilities.argmax(axis=1) if deterministic else sample_categorical(weights, rng)
        return Decision(actions, apply_masks(probabilities, action_masks, np.nan))

    def sample_training_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        episode_indices: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """`episode_indices` holds the index of each observation's episode within the generation."""
        return sample_categorical(self.predict_masked_probabilities(observations, action_masks), rng)

    def fit_normalization(self, observations: np.ndarray) -> None:
        """Fit any input normalization to the observations of the first generation."""

    def state(self) -> dict[str, np.ndarray]:
        return {key: array.copy() for key, array in self.arrays.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.arrays = {key: saved_array(state, key, template) for key, template in self.arrays.items()}
        if not all(np.isfinite(array).all() for array in self.arrays.values()):
            raise InputError("its policy's parameters are not finite.")


def apply_masks(scores: np.ndarray, action_masks: np.ndarray | None, fill: float = -np.inf) -> np.ndarray:
    """Return `scores` with `fill` for each masked action."""
    return scores if action_masks is None else np.where(action_masks, scores, fill)


def get_discrete_action_count(world: World, policy_name: str) -> int:
    if not isinstance(action_space := world.spaces[1], Discrete):
        raise InputError(
            f"policy={policy_name} needs discrete actions, but those of {world.name} are continuous. "
            "Use policy=linear or policy=mlp."
        )
    return int(action_space.n)


def get_element_count(space: Space) -> int:
    """Return the number of array elements of one observation or action."""
    return 1 if isinstance(space, Discrete) else flatdim(space)


def validate_probabilities(probabilities: np.ndarray) -> None:
    if (probabilities < 0).any() or not np.allclose(probabilities.sum(axis=-1), 1):
        raise InputError("its policy's probabilities are negative or do not sum to 1.")
