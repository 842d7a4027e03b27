"""What the networks share: the feature extractor and the `Policy` interface. Also the Q-network."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgui.algorithms.deep.acceleration.image_layers import MixedPrecisionConv2d, MixedPrecisionLinear
from rlgui.algorithms.deep.acceleration.process_settings import pause_idle_threads
from rlgui.algorithms.deep.common.preprocessing import (
    DiscretePreprocessor,
    Features,
    ImagePreprocessor,
    ObservationPreprocessor,
)
from rlgui.algorithms.deep.common.saliency import compute_saliency
from rlgui.algorithms.deep.common.settings import NetworkSettings
from rlgui.algorithms.policy import Decision, Policy

_RESIDUAL_BLOCK = None
# (filters, kernel size, stride) over blocks of 4×4 pixels: the first layer is the papers' 8×8 with stride 4.
_CONVOLUTIONS: dict[str, list[tuple[int, int, int] | None]] = {
    "tiny": [(16, 2, 1), (32, 3, 2)],
    "small": [(32, 2, 1), (32, 4, 2)],
    "slim": [(16, 2, 1), (32, 3, 2), (32, 3, 1)],
    "nature": [(32, 2, 1), (64, 4, 2), (64, 3, 1)],
    "wide": [(64, 2, 1), (128, 4, 2), (128, 3, 1)],
    "residual": [(64, 2, 1), (128, 4, 2), _RESIDUAL_BLOCK, _RESIDUAL_BLOCK, (64, 3, 1)],
}


class ResidualBlock(nn.Module):
    """Two convolutions with a skip connection (He et al. 2016), initialized to the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (MixedPrecisionConv2d(channels, channels, 3, padding=1) for _ in range(2))
        for parameter in self.second.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return self.second(self.first(input).relu_()).add_(input).relu_()


class FeatureExtractor(nn.Sequential):
    def forward(self, input: Any) -> Tensor:
        """`input` is a tensor or a `DeduplicatedFeatureMap`."""
        for layer in self:
            input = layer(input) if isinstance(input, Tensor) else input.apply_layer(layer)
        return input


def build_feature_extractor(
    preprocessor: ObservationPreprocessor, settings: NetworkSettings
) -> FeatureExtractor:
    """Build the layers from `preprocessor.compute_features` to `settings.hidden_units` float32 values."""
    units = settings.hidden_units
    layers: list[nn.Module] = []
    if isinstance(preprocessor, ImagePreprocessor):
        channels, rows, columns = preprocessor.channels, preprocessor.rows, preprocessor.columns
        for layer in _CONVOLUTIONS[settings.convolutions]:
            if layer is _RESIDUAL_BLOCK:
                layers.append(ResidualBlock(channels))
                continue
            filters, kernel, stride = layer
            convolution = MixedPrecisionConv2d(channels, filters, kernel, stride)
            if not layers:
                convolution.input_scale = 1 / 32 if settings.standardise else 1 / 255
            layers += [convolution, nn.ReLU(inplace=True)]
            channels, rows, columns = filters, (rows - kernel) // stride + 1, (columns - kernel) // stride + 1
        layers.append(MixedPrecisionLinear(channels * rows * columns, units))
    elif isinstance(preprocessor, DiscretePreprocessor):
        layers.append(nn.Embedding(preprocessor.state_count, units))
    else:
        layers.append(nn.Linear(preprocessor.frame_shape[0], units))
    for depth in range(settings.hidden_layers):
        if depth:
            layers.append(nn.Linear(units, units))
        if settings.layer_norm:
            layers.append(nn.LayerNorm(units))
        layers.append(nn.ReLU())
    return FeatureExtractor(*layers).to(memory_format=torch.channels_last)


class QNetwork(nn.Module):
    """Outputs observations × actions × atoms: logits over `support`, or without one the Q-value itself."""

    support: Tensor | None

    def __init__(
        self,
        feature_extractor: nn.Module,
        units: int,
        action_count: int,
        dueling: bool,
        support: Tensor | None,
    ) -> None:
        super().__init__()
        self.feature_extractor, self.is_dueling = feature_extractor, dueling
        self.atom_count = 1 if support is None else len(support)
        self.head = nn.Linear(units, (action_count + dueling) * self.atom_count)
        self.register_buffer("support", support, persistent=False)

    def forward(self, features: Features) -> Tensor:
        outputs = self.head(self.feature_extractor(features)).unflatten(1, (-1, self.atom_count))
        if not self.is_dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))

    def to_q_values(self, outputs: Tensor, invalid_action_mask: Tensor | None = None) -> Tensor:
        """Return observations × actions from the `outputs` of `forward`, with −inf for invalid actions."""
        values = outputs[..., 0] if self.support is None else outputs.softmax(dim=-1) @ self.support
        return values if invalid_action_mask is None else values.masked_fill(invalid_action_mask, -torch.inf)


class NetworkPolicy[NetworkT: nn.Module](Policy):
    is_stochastic = False
    """Whether `Decision.scores` are action probabilities instead of values to maximize."""
    torch_settings: object = None
    """Keeps the algorithm's thread count in force while this policy exists."""

    def __init__(self, network: NetworkT, preprocessor: ObservationPreprocessor, frame_size: int) -> None:
        self.network, self.preprocessor, self.frame_size = network, preprocessor, frame_size
        self.cacheable = not self.is_stochastic and isinstance(preprocessor, ImagePreprocessor)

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
        with torch.inference_mode():
            inputs = self.preprocessor.prepare_inputs(self.preprocessor.pack(observations), action_masks)
            decision = self.compute_decision(*inputs, None if deterministic else rng)
        pause_idle_threads()
        return decision

    @abstractmethod
    def compute_decision(
        self, features: Features, invalid_action_mask: Tensor | None, rng: np.random.Generator | None
    ) -> Decision:
        """Select actions; without `rng`, deterministically."""

    @abstractmethod
    def compute_action_preferences(self, features: Tensor) -> Tensor:
        """Return observations × actions: Q-values, logits or action means."""

    def compute_saliency(self, observation: np.ndarray) -> np.ndarray | None:
        if not isinstance(preprocessor := self.preprocessor, ImagePreprocessor):
            return None
        features = preprocessor.compute_dense_features(preprocessor.pack(observation[None]))
        saliency = compute_saliency(self.compute_action_preferences, features)
        return preprocessor.unpack_pixels(saliency).cpu().numpy()
