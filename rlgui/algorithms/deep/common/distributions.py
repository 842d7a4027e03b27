"""Action distributions. Calling one on the actor's outputs gives a `torch.distributions` object.

Sampling uses the run's NumPy generator: it is seeded per run, and faster than torch on small batches.
"""

import math

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, distributions, nn


class CategoricalDistribution(nn.Module):
    """For discrete actions. The actor's outputs are logits."""

    def forward(self, outputs: Tensor) -> distributions.Distribution:
        return distributions.Categorical(logits=outputs, validate_args=False)

    def sample_actions(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.get_mode(outputs + rng.gumbel(size=outputs.shape))

    def get_mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1)

    def unscale_actions(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def compute_bound_penalty(self, outputs: Tensor) -> float:
        return 0.0

    @torch.no_grad()
    def compute_compatible_features(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Return ∇ log π(a | s) with respect to the logits."""
        return nn.functional.one_hot(actions, outputs.shape[1]) - outputs.softmax(dim=1)


class DiagonalGaussianDistribution(nn.Module):
    """For a box of actions, scaled to [−1, 1]. The actor's outputs are means; all states share `log_std`."""

    bounds: Tensor

    def __init__(self, box: spaces.Box, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((math.prod(box.shape),), math.log(initial_std)))
        self._box = box
        is_bounded = box.bounded_below & box.bounded_above
        low, high = np.where(is_bounded, box.low, -1.0), np.where(is_bounded, box.high, 1.0)
        self._center, self._half_range = (high + low) / 2, (high - low) / 2
        bounds = torch.tensor(np.where(is_bounded, 1, np.inf).ravel(), dtype=torch.float32)
        self.register_buffer("bounds", bounds, persistent=False)

    def forward(self, outputs: Tensor) -> distributions.Distribution:
        normal = distributions.Normal(outputs, self.log_std.exp(), validate_args=False)
        return distributions.Independent(normal, 1, validate_args=False)

    def sample_actions(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        std = np.exp(self.log_std.detach().cpu().numpy())
        return self.get_mode(outputs + std * rng.standard_normal(outputs.shape, np.float32))

    def get_mode(self, outputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num(outputs)

    def unscale_actions(self, actions: np.ndarray) -> np.ndarray:
        """Map `actions` from [−1, 1] to the environment's box, and clip them to it."""
        box = self._box
        return (self._center + self._half_range * actions.reshape(-1, *box.shape)).clip(box.low, box.high)

    def compute_bound_penalty(self, outputs: Tensor) -> Tensor:
        """Return the mean squared distance of the action means `outputs` from the box.

        Outside the box every sample is clipped to the same action, so the policy gradient does not lead back.
        """
        return (outputs - outputs.clamp(-self.bounds, self.bounds)).square().sum() / len(outputs)

    @torch.no_grad()
    def compute_compatible_features(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Return ∇ log π(a | s) with respect to the means, in standard deviations, and to `log_std`."""
        z_scores = (actions - outputs) / self.log_std.exp()
        return torch.cat([z_scores, z_scores.square() - 1], dim=1)
