"""Another library's network as an inference-only algorithm.

Its arrays are `module/layer/weight` and `module/layer/bias`. The optional module `cnn` is the network of
Mnih et al. (2015); it feeds the `actor` and any `critic`. A Gaussian policy adds `log_std`,
and an agent trained on normalized observations adds `NORMALIZATION_KEYS`.
"""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from rlgui.algorithms.algorithm import Algorithm, AlgorithmConfig
from rlgui.algorithms.deep.common.saliency import compute_saliency
from rlgui.algorithms.policy import Decision, Policy, sample_categorical
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError
from rlgui.worlds.base import World

Activation = Literal[
    "ReLU", "Tanh", "ELU", "GELU", "LeakyReLU", "Mish", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softplus"
]
NORMALIZATION_KEYS = ("normalization/mean", "normalization/std", "normalization/clip")
_STRIDES = (4, 2, 1)
_HIDDEN: dict[str, Any] = {"hidden": True}


class ImportedSettings(Settings):
    live = frozenset({"budget", "sample"})

    sample: bool = Field(
        default=False,
        title="Sample actions",
        description="Sample from the policy instead of taking its most probable action.",
    )
    budget: int = Field(
        default=1, ge=1, description="Unused: an imported agent is not trained.", json_schema_extra=_HIDDEN
    )
    library: Literal["Stable-Baselines3", "CleanRL"] = Field(
        default="Stable-Baselines3", description="The library that trained it.", json_schema_extra=_HIDDEN
    )
    outputs: Literal["q-values", "policy"] = Field(
        default="q-values", description="The network's output.", json_schema_extra=_HIDDEN
    )
    activation: Activation = Field(
        default="ReLU", description="The activation after each hidden layer.", json_schema_extra=_HIDDEN
    )
    scale_pixels: bool = Field(
        default=False, description="Divide observations by 255.", json_schema_extra=_HIDDEN
    )
    transpose_images: bool = Field(
        default=False, description="Convert images to channels-first.", json_schema_extra=_HIDDEN
    )


class ImportedCheckpoint(NamedTuple):
    """An agent as read from another library's file."""

    settings: ImportedSettings
    arrays: dict[str, np.ndarray]
    steps: int = 0
    discount: float | None = None
    needs_statistics: bool = False
    """Whether it was trained under `VecNormalize` on observations that this can normalize."""


def get_observation_space(world: World) -> spaces.Space:
    """Return the observation space of `world` as its vector environments present it."""
    space = world.spaces[0]
    return space if isinstance(space, spaces.Discrete | spaces.Box) else spaces.flatten_space(space)


class ImportedPolicy(Policy):
    def __init__(self, task: AlgorithmConfig[ImportedSettings], arrays: Mapping[str, np.ndarray]) -> None:
        self._settings, self._space = task.settings, get_observation_space(task.world)
        self._activation = getattr(nn, task.settings.activation)()
        self._cnn, self._actor, self._critic = (
            _load_layers(arrays, module) for module in ("cnn", "actor", "critic")
        )
        self._std = np.exp(arrays["log_std"]) if "log_std" in arrays else None
        self._statistics = [arrays[key] for key in NORMALIZATION_KEYS if key in arrays]
        self.score_name = "Q-value" if task.settings.outputs == "q-values" else "Probability"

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
        features = self._extract_features(self._preprocess(observations))
        outputs = self._forward_mlp(self._actor, features)
        if action_masks is not None:
            outputs = outputs.masked_fill(~torch.tensor(action_masks, dtype=torch.bool), -torch.inf)
        if self._settings.outputs == "q-values":
            scores = _mask_scores(outputs.numpy(), action_masks)
            return Decision(outputs.argmax(dim=1).numpy(), scores, outputs.amax(dim=1).numpy())
        is_sampling = self._settings.sample and not deterministic
        values = self._forward_mlp(self._critic, features)[:, 0].numpy() if self._critic else None
        if self._std is not None:
            noise = self._std * rng.standard_normal(outputs.shape) if is_sampling else 0
            return Decision(outputs.numpy() + noise, None, values)
        probabilities = outputs.softmax(dim=1).numpy()
        actions = sample_categorical(probabilities, rng) if is_sampling else probabilities.argmax(axis=1)
        return Decision(actions, _mask_scores(probabilities, action_masks), values)

    def compute_saliency(self, observation: np.ndarray) -> np.ndarray | None:
        if not self._cnn:
            return None
        saliency = compute_saliency(
            lambda inputs: self._forward_mlp(self._actor, self._extract_features(inputs)),
            self._preprocess(observation[None]),
        )
        return (saliency.sum(dim=0, keepdim=True) if self._settings.transpose_images else saliency).numpy()

    def check_spaces(self, world: World) -> None:
        """Raise `InputError` unless a forward pass on a zero observation matches the spaces of `world`."""
        observation_space, actions = self._space, world.spaces[1]
        if self._statistics and not (
            [array.shape for array in self._statistics] == [observation_space.shape] * len(NORMALIZATION_KEYS)
            and np.isfinite(self._statistics[:2]).all()
            and np.greater(self._statistics[1:], 0).all()
        ):
            raise InputError(
                f"its normalization statistics are invalid for the observation space {observation_space}."
            )
        zero_observation = np.zeros(
            (1, *cast(tuple[int, ...], observation_space.shape)), observation_space.dtype
        )
        try:
            features = self._extract_features(self._preprocess(zero_observation))
            outputs = self._forward_mlp(self._actor, features).shape[1]
            self._forward_mlp(self._critic, features)[:, 0]
        except (RuntimeError, IndexError) as error:
            raise InputError(
                f"its network does not fit the observations of {world.name}, {observation_space}."
            ) from error
        is_gaussian = (
            self._settings.outputs == "policy" and self._std is not None and self._std.shape == (outputs,)
        )
        matches_action_type = is_gaussian if isinstance(actions, spaces.Box) else self._std is None
        if not (self._actor and matches_action_type and outputs == spaces.flatdim(actions)):
            raise InputError(f"its {outputs} outputs do not fit the actions of {world.name}, {actions}.")

    def _preprocess(self, observations: np.ndarray) -> Tensor:
        if isinstance(self._space, spaces.Discrete):
            return functional.one_hot(torch.tensor(observations).long(), int(self._space.n)).float()
        if self._statistics:
            mean, std, clip = self._statistics
            observations = np.clip((observations - mean) / std, -clip, clip)
        inputs = torch.tensor(observations, dtype=torch.float32)
        inputs = inputs.movedim(-1, 1) if self._settings.transpose_images else inputs
        return inputs / 255 if self._settings.scale_pixels else inputs

    def _extract_features(self, inputs: Tensor) -> Tensor:
        for (weight, bias), stride in zip(self._cnn, _STRIDES, strict=False):
            inputs = functional.conv2d(inputs, weight, bias, stride).relu()
        inputs = inputs.reshape(len(inputs), -1)
        return functional.linear(inputs, *self._cnn[len(_STRIDES)]).relu() if self._cnn else inputs

    def _forward_mlp(self, layers: list[tuple[Tensor, Tensor]], inputs: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(layers):
            inputs = functional.linear(self._activation(inputs) if depth else inputs, weight, bias)
        return inputs


def _mask_scores(scores: np.ndarray, action_masks: np.ndarray | None) -> np.ndarray:
    return scores if action_masks is None else np.where(action_masks, scores, np.nan)


def _load_layers(arrays: Mapping[str, np.ndarray], module: str) -> list[tuple[Tensor, Tensor]]:
    layers = []
    for layer in takewhile(lambda name: f"{name}/weight" in arrays, (f"{module}/{i}" for i in count())):
        weight, bias = arrays[f"{layer}/weight"], arrays.get(f"{layer}/bias")
        if bias is None or weight.ndim not in (2, 4) or bias.shape != weight.shape[:1]:
            raise InputError(f"its layer {layer} is damaged.")
        layers.append((torch.from_numpy(weight), torch.from_numpy(bias)))
    return layers


class ImportedAgent(Algorithm[ImportedSettings]):
    settings_class = ImportedSettings

    def __init__(self, task: AlgorithmConfig[ImportedSettings]) -> None:
        super().__init__(task)
        self._arrays: dict[str, np.ndarray] = {}

    def advance(self, steps: int) -> None:
        raise InputError("An imported agent can be evaluated and demonstrated, but not trained.")

    def snapshot(self) -> Snapshot:
        return Snapshot(self.steps, f"from {self.settings.library}; inference only")

    def policy(self) -> Policy:
        if not self._arrays:
            raise InputError("An imported agent cannot be reset. Open its file again.")
        return ImportedPolicy(self.task, self._arrays)

    def state(self) -> dict[str, np.ndarray]:
        return dict(self._arrays)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        weights = [array for key, array in state.items() if key not in NORMALIZATION_KEYS]
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in weights):
            raise InputError("its weights are not all finite float32 numbers.")
        arrays = {key: array.copy() for key, array in state.items()}
        ImportedPolicy(self.task, arrays).check_spaces(self.task.world)
        self._arrays = arrays
