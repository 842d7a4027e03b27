"""Linear policies, and MLPs with one tanh layer. Inference uses NumPy; only behavior cloning imports torch.

`BehaviorCloningPolicy` fits the weights to the elites' actions. `ParameterSearchPolicy` samples weights from
a Gaussian, which it fits to the elites' weights with extra noise (Szita and Lőrincz, 2006).
"""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, flatdim

from rlgui.algorithms.cross_entropy.elites import EliteDataset
from rlgui.algorithms.cross_entropy.settings import CrossEntropySettings
from rlgui.algorithms.cross_entropy.trainable_policy import TrainablePolicy, apply_masks
from rlgui.algorithms.policy import Decision
from rlgui.errors import InputError
from rlgui.worlds.base import World

MAX_WEIGHTS = 1_000_000
_MAX_POPULATION_WEIGHTS = 20_000_000
_BATCH_SIZE = 256


class MLPPolicy(TrainablePolicy):
    """The weights are one flat vector that holds a matrix per layer, whose last row is the bias.

    Outputs from −1 to 1 span the bounds of a continuous action, where it has bounds.
    """

    def __init__(self, world: World, settings: CrossEntropySettings) -> None:
        super().__init__(settings)
        observation_space, action_space = world.spaces
        hidden_sizes = [settings.hidden_units] if settings.policy == "mlp" else []
        self._sizes = [flatdim(observation_space), *hidden_sizes, flatdim(action_space)]
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in pairwise(self._sizes)]
        offsets = list(accumulate(map(math.prod, shapes), initial=0))
        self._layout, self.weight_count = list(zip(shapes, pairwise(offsets), strict=True)), offsets[-1]
        if self.weight_count > MAX_WEIGHTS:
            raise InputError(
                f"This policy would have {self.weight_count:,} weights, but the limit is {MAX_WEIGHTS:,}. "
                "Lower hidden_units, or use policy=table."
            )
        self._is_one_hot, self._is_continuous = (
            isinstance(observation_space, Discrete),
            isinstance(action_space, Box),
        )
        if isinstance(action_space, Box):
            low, high = (bound.ravel().astype(np.float64) for bound in (action_space.low, action_space.high))
            self._action_bounds = low, high
            is_bounded = (np.abs(low) < 1e6) & (np.abs(high) < 1e6) & (low < high)
            low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
            self._action_bias, self._action_scale = (high + low) / 2, (high - low) / 2
        input_count = 0 if self._is_one_hot else self._sizes[0]
        self.arrays = {
            "weights": np.zeros(self.weight_count),
            "mean": np.zeros(input_count),
            "std": np.ones(input_count),
        }

    def predict_probabilities(self, observations: np.ndarray) -> np.ndarray:
        return self.predict_masked_probabilities(observations, None)

    def predict_masked_probabilities(
        self, observations: np.ndarray, action_masks: np.ndarray | None
    ) -> np.ndarray:
        logits = apply_masks(self._compute_outputs(observations), action_masks)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    def fit_normalization(self, observations: np.ndarray) -> None:
        """Standardize the inputs from now on, so that dimensions of different scales have equal influence."""
        if not self._is_one_hot:
            inputs = observations.reshape(len(observations), -1).astype(np.float64)
            std = inputs.std(axis=0)
            self.arrays |= {"mean": inputs.mean(axis=0), "std": np.where(std > 1e-6, std, 1.0)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        if (self.arrays["noise"] < 0).any() or (self.arrays["std"] <= 0).any():
            raise InputError("its policy has a negative standard deviation.")

    def _preprocess(self, observations: np.ndarray) -> np.ndarray:
        """Return standardized vectors, or state indices, which stand for one-hot vectors."""
        if self._is_one_hot:
            return observations.astype(np.int64)
        return (observations.reshape(len(observations), -1) - self.arrays["mean"]) / self.arrays["std"]

    def _split_layers(self, weights: Any) -> list[Any]:
        """Return each layer's view of a weight vector, or of a stack of them."""
        return [
            weights[..., start:stop].reshape(*weights.shape[:-1], *shape)
            for shape, (start, stop) in self._layout
        ]

    def _forward(self, inputs: Any, weights: Any, tanh: Callable[[Any], Any] = np.tanh) -> Any:
        """Compute the outputs from NumPy arrays, or from tensors with `torch.tanh`."""
        first, *others = self._split_layers(weights)
        outputs = (first[inputs] if self._is_one_hot else inputs @ first[..., :-1, :]) + first[..., -1:, :]
        for layer in others:
            outputs = tanh(outputs) @ layer[..., :-1, :] + layer[..., -1:, :]
        return outputs

    def _compute_outputs(self, observations: np.ndarray) -> np.ndarray:
        return self._forward(self._preprocess(observations), self.arrays["weights"])

    def _convert_to_actions(self, outputs: np.ndarray) -> np.ndarray:
        if self._is_continuous:
            return (self._action_bias + self._action_scale * outputs).clip(*self._action_bounds)
        return outputs.argmax(axis=1)


class BehaviorCloningPolicy(MLPPolicy):
    """A softmax over discrete actions, or a Gaussian over continuous ones, whose mean is the agent."""

    def __init__(self, world: World, settings: CrossEntropySettings, rng: np.random.Generator) -> None:
        super().__init__(world, settings)
        for layer in self._split_layers(self.arrays["weights"])[:-1]:
            layer[:-1] = rng.normal(0, 1 if self._is_one_hot else self._sizes[0] ** -0.5, layer[:-1].shape)
        self.arrays["noise"] = np.full(self._sizes[-1] * self._is_continuous, float(settings.noise))

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        if self._is_continuous:
            return Decision(self._convert_to_actions(self._compute_outputs(observations)))
        return super().select_actions(observations, action_masks, rng, deterministic=deterministic)

    def sample_training_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        episode_indices: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        if self._is_continuous:
            # Not clipped here: a fit to clipped actions would shrink away from the bounds.
            samples = rng.normal(self._compute_outputs(observations), self.arrays["noise"])
            return self._action_bias + self._action_scale * samples
        return super().sample_training_actions(observations, action_masks, episode_indices, rng)

    def refit(self, dataset: EliteDataset, settings: CrossEntropySettings, rng: np.random.Generator) -> None:
        import torch

        weights = torch.tensor(self.arrays["weights"], requires_grad=True)
        optimizer = torch.optim.Adam([weights], settings.step_size)
        # The learning rate decays to 0, so that the last minibatches do not dominate the result.
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, settings.fit_steps)
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # faster at this size, and independent of the core count
        try:
            with torch.enable_grad():
                for rows in dataset.sample_batches(settings.fit_steps, _BATCH_SIZE, rng):
                    losses = self.compute_losses(weights, dataset, rows)
                    optimizer.zero_grad()
                    losses.sum().backward()
                    optimizer.step()
                    scheduler.step()
        finally:
            torch.set_num_threads(thread_count)
        self.arrays["weights"] = weights.numpy(force=True)
        if self._is_continuous:
            self.arrays["noise"] = np.sqrt(2 * losses.numpy(force=True) + settings.extra_noise**2)

    def compute_losses(self, weights: Any, dataset: EliteDataset, rows: np.ndarray) -> Any:
        """Return the cross-entropy on `rows` as a tensor, or half the mean squared error of each action."""
        import torch

        outputs = self._forward(
            torch.tensor(self._preprocess(dataset.observations[rows])), weights, torch.tanh
        )
        if self._is_continuous:
            targets = torch.tensor((dataset.actions[rows] - self._action_bias) / self._action_scale)
            return (outputs - targets).square().mean(0) / 2
        if dataset.action_masks is not None:
            outputs = outputs.where(torch.tensor(dataset.action_masks[rows]).bool(), -math.inf)
        return torch.nn.functional.cross_entropy(outputs, torch.tensor(dataset.actions[rows]).long())


class ParameterSearchPolicy(MLPPolicy):
    """Every candidate is a deterministic policy. The agent uses the mean weights."""

    score_name = "preference"

    def __init__(self, world: World, settings: CrossEntropySettings) -> None:
        super().__init__(world, settings)
        if self._is_one_hot:
            raise InputError(
                f"search=parameters needs vector observations, but {world.name} has discrete observations. "
                "Use search=actions."
            )
        self._repeats = settings.repeats
        self.population_size = max(2, math.ceil(settings.episodes / settings.repeats))
        if self.population_size * self.weight_count > _MAX_POPULATION_WEIGHTS:
            raise InputError(
                f"{self.population_size:,} candidates of {self.weight_count:,} weights exceed the limit of "
                f"{_MAX_POPULATION_WEIGHTS:,} weights. Lower episodes or hidden_units."
            )
        self.arrays["noise"] = np.full(self.weight_count, float(settings.noise))

    def sample_candidates(self, rng: np.random.Generator) -> None:
        self._candidates = rng.normal(
            self.arrays["weights"], self.arrays["noise"], (self.population_size, self.weight_count)
        )

    def select_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
    ) -> Decision:
        outputs = self._compute_outputs(observations)
        scores = None if self._is_continuous else apply_masks(outputs, action_masks, np.nan)
        return Decision(self._convert_to_actions(apply_masks(outputs, action_masks)), scores)

    def sample_training_actions(
        self,
        observations: np.ndarray,
        action_masks: np.ndarray | None,
        episode_indices: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        weights = self._candidates[episode_indices // self._repeats]
        outputs = self._forward(self._preprocess(observations)[:, None], weights)[:, 0]
        return self._convert_to_actions(apply_masks(outputs, action_masks))

    def update_distribution(self, elite_weights: np.ndarray, settings: CrossEntropySettings) -> None:
        """Move the Gaussian toward the candidates' mean and variance, weighted by `elite_weights`."""
        mean = np.average(self._candidates, 0, elite_weights)
        variance = np.average((self._candidates - mean) ** 2, 0, elite_weights) + settings.extra_noise**2
        self.arrays["weights"] += settings.learning_rate * (mean - self.arrays["weights"])
        self.arrays["noise"] += settings.learning_rate * (np.sqrt(variance) - self.arrays["noise"])
