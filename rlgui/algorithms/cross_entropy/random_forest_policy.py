"""A random forest policy. scikit-learn fits the trees; saving and inference use plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.cross_entropy.trainable_policy import (
    TrainablePolicy,
    get_discrete_action_count,
    get_element_count,
    validate_probabilities,
)
from rlgui.errors import InputError
from rlgui.system_resources import check_memory
from rlgui.worlds.base import World

_SAMPLES_PER_TREE = 2_000
_MIN_SAMPLES_PER_LEAF = 5


class RandomForestPolicy(TrainablePolicy):
    """Each refit replaces the oldest trees, so that the policy changes gradually and a refit is short.

    Arrays are trees × nodes. A leaf is its own child; any other node's children have higher indices.
    """

    def __init__(self, world: World, settings: CrossEntropySettings) -> None:
        super().__init__(settings)
        action_count, shape = (
            get_discrete_action_count(world, "forest"),
            (settings.trees, 2 * settings.leaves - 1),
        )
        check_memory("This forest", 8 * shape[0] * shape[1] * (action_count + 4), "Lower trees or leaves.")
        self._feature_count = get_element_count(world.spaces[0])
        self.arrays = {
            "children": np.tile(np.arange(shape[1])[:, None], (shape[0], 1, 2)),
            "feature": np.zeros(shape, np.int64),
            "threshold": np.zeros(shape),
            "probabilities": np.full((*shape, action_count), 1 / action_count),
        }

    def predict_probabilities(self, observations: np.ndarray) -> np.ndarray:
        features, (tree_count, node_count) = _convert_to_features(observations), self.arrays["feature"].shape
        children, feature, threshold = (
            self.arrays[key].ravel() for key in ("children", "feature", "threshold")
        )
        roots, row_offsets = (
            node_count * np.arange(tree_count)[:, None],
            features.shape[1] * np.arange(len(features)),
        )
        nodes = np.repeat(roots, len(features), axis=1)
        while True:
            is_right = features.take(row_offsets + feature[nodes]) > threshold[nodes]
            parents, nodes = nodes, roots + children[2 * nodes + is_right]
            if (nodes == parents).all():
                return self.arrays["probabilities"].reshape(tree_count * node_count, -1)[nodes].mean(axis=0)

    def refit(self, dataset: EliteDataset, settings: CrossEntropySettings, rng: np.random.Generator) -> None:
        from sklearn.tree import DecisionTreeClassifier

        new_tree_count = max(1, round(settings.learning_rate * settings.trees))
        self.arrays = {key: np.roll(array, new_tree_count, axis=0) for key, array in self.arrays.items()}
        sample_count = min(
            len(dataset.weights), max(_SAMPLES_PER_TREE, 2 * _MIN_SAMPLES_PER_LEAF * settings.leaves)
        )
        for index, rows in enumerate(dataset.sample_batches(new_tree_count, sample_count, rng)):
            tree = DecisionTreeClassifier(
                max_leaf_nodes=settings.leaves,
                min_samples_leaf=_MIN_SAMPLES_PER_LEAF,
                max_features="sqrt",
                random_state=int(rng.integers(2**32)),
            )
            tree.fit(_convert_to_features(dataset.observations[rows]), dataset.actions[rows])
            self.set_tree(index, tree, settings.smoothing)

    def set_tree(self, index: int, classifier: Any, smoothing: float) -> None:
        """Store the fitted scikit-learn `classifier` as tree `index`."""
        tree = classifier.tree_
        children, feature, threshold, probabilities = (
            array[index, : tree.node_count] for array in self.arrays.values()
        )
        child_indices = np.column_stack([tree.children_left, tree.children_right])
        children[:] = np.where(child_indices < 0, np.arange(len(child_indices))[:, None], child_indices)
        feature[:], threshold[:] = np.maximum(tree.feature, 0), tree.threshold
        probabilities[:] = smoothing
        probabilities[:, classifier.classes_] += tree.value[:, 0] * tree.n_node_samples[:, None]
        probabilities /= probabilities.sum(axis=1, keepdims=True)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        children, feature = self.arrays["children"], self.arrays["feature"]
        nodes = np.arange(children.shape[1])
        is_valid_child = (children >= nodes[:, None]) & (children < len(nodes))
        if not (is_valid_child.all() and ((feature >= 0) & (feature < self._feature_count)).all()):
            raise InputError("its trees have child or feature indices out of range.")
        validate_probabilities(self.arrays["probabilities"])


def _convert_to_features(observations: np.ndarray) -> np.ndarray:
    """Convert to float32, in which scikit-learn compares features. A state index is one feature."""
    return np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)
