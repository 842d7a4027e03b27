"""The `.zip` files of Stable-Baselines3's DQN, A2C and PPO.

`data` is JSON. Its `:serialized:` fields are pickles and are never decoded: their readable siblings suffice.
"""

import io
import re
from pathlib import Path
from typing import Any, get_args

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, Field, ValidationError

from rlgui.algorithms.importers.agent import (
    Activation,
    ImportedCheckpoint,
    ImportedSettings,
    get_observation_space,
)
from rlgui.algorithms.importers.state_dict import StateDictReader, open_archive, read_member
from rlgui.errors import InputError, convert_validation_error
from rlgui.worlds.base import World

_MAX_DATA_BYTES = 2**26
_DQN, _ACTOR_CRITIC = "stable_baselines3.dqn.policies", "stable_baselines3.common.policies"
_EXTRACTORS = [f"stable_baselines3.common.torch_layers.{name}" for name in ("FlattenExtractor", "NatureCNN")]
_NATURE_CNN_LAYERS = ("cnn.0", "cnn.2", "cnn.4", "linear.0")


class _SpaceMetadata(BaseModel):
    type: str = Field(alias=":type:")
    shape: tuple[int, ...] | None = Field(None, alias="_shape")
    dtype: str | None = None
    n: Any = None
    start: int = 0
    low: str = ""
    high: str = ""

    @property
    def class_name(self) -> str:
        return _parse_class_name(self.type).rpartition(".")[2]

    def __str__(self) -> str:
        return (
            f"Discrete({self.n})"
            if self.class_name == "Discrete"
            else f"{self.class_name}({self.shape}, {self.dtype})"
        )


class _PolicyClass(BaseModel):
    module: str = Field(alias="__module__")


class _PolicyKwargs(BaseModel):
    activation_fn: str | None = None
    features_extractor_class: str = _EXTRACTORS[0]
    share_features_extractor: bool = True
    normalize_images: bool = True


class _SB3Metadata(BaseModel):
    policy_class: _PolicyClass
    policy_kwargs: _PolicyKwargs = _PolicyKwargs()
    observation_space: _SpaceMetadata
    action_space: _SpaceMetadata
    use_sde: bool = False
    num_timesteps: int = Field(0, ge=0, lt=2**62)
    gamma: float | None = None
    last_original_obs: Any = Field(None, alias="_last_original_obs")
    """A2C and PPO set it only under `VecNormalize`. DQN always sets it."""


def read_stable_baselines(path: Path, world: World) -> ImportedCheckpoint:
    with open_archive(path) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise InputError("it is not a Stable-Baselines3 agent, which holds data and policy.pth.")
        try:
            data = _SB3Metadata.model_validate_json(read_member(archive, "data", _MAX_DATA_BYTES))
        except ValidationError as error:
            raise InputError(f"its description cannot be read: {convert_validation_error(error)}") from None
        settings = _build_settings(data, world)
        _check_actions(data.action_space, world)
        reader = StateDictReader(io.BytesIO(read_member(archive, "policy.pth")))
    arrays = (
        _extract_q_network(reader) if settings.outputs == "q-values" else _extract_actor_critic(reader, data)
    )
    used_vec_normalize = settings.outputs == "policy" and data.last_original_obs is not None
    # VecNormalize rejects Discrete observations and turns an image space into float32 if it normalizes them.
    is_vector = data.observation_space.class_name == "Box" and not _is_image(get_observation_space(world))
    return ImportedCheckpoint(
        settings, arrays, data.num_timesteps, data.gamma, used_vec_normalize and is_vector
    )


def _build_settings(data: _SB3Metadata, world: World) -> ImportedSettings:
    module, options = data.policy_class.module, data.policy_kwargs
    if module not in (_DQN, _ACTOR_CRITIC):
        raise InputError(f"its policy comes from {module:.80}; only those of DQN, A2C and PPO can be played.")
    if data.use_sde:
        raise InputError("it uses state-dependent exploration (gSDE), which rlgui cannot reproduce.")
    is_transposed = _check_observations(data.observation_space, world)
    if (extractor := _parse_class_name(options.features_extractor_class)) not in _EXTRACTORS:
        raise InputError(f"it has a custom features extractor, {extractor:.80}, whose code is not run.")
    default_activation = "ReLU" if module == _DQN else "Tanh"
    activation_class = (
        _parse_class_name(options.activation_fn)
        if options.activation_fn
        else f"torch.nn.modules.activation.{default_activation}"
    )
    activations = {f"torch.nn.modules.activation.{name}": name for name in get_args(Activation)}
    if activation_class not in activations:
        raise InputError(
            f"its activation {activation_class:.80} is not one of {', '.join(activations.values())}."
        )
    return ImportedSettings(
        outputs="q-values" if module == _DQN else "policy",
        activation=activations[activation_class],
        scale_pixels=options.normalize_images and _is_image(get_observation_space(world)),
        transpose_images=is_transposed,
    )


def _extract_q_network(reader: StateDictReader) -> dict[str, np.ndarray]:
    _extract_cnn(reader, "q_net.features_extractor")
    reader.extract_layers("actor", reader.list_sequential_layers("q_net.q_net"))
    return reader.get_extracted_arrays("q_net_target.")


def _extract_actor_critic(reader: StateDictReader, data: _SB3Metadata) -> dict[str, np.ndarray]:
    has_cnn = _extract_cnn(reader, "features_extractor")
    reader.extract_layers("actor", [*reader.list_sequential_layers("mlp_extractor.policy_net"), "action_net"])
    if data.action_space.class_name == "Box":
        reader.extract_array("log_std", "log_std")
    # A critic with its own CNN would double the computation without affecting the actions.
    if data.policy_kwargs.share_features_extractor or not has_cnn:
        reader.extract_layers(
            "critic", [*reader.list_sequential_layers("mlp_extractor.value_net"), "value_net"]
        )
    return reader.get_extracted_arrays(
        "pi_features_extractor.", "vf_features_extractor.", "mlp_extractor.value_net.", "value_net."
    )


def _extract_cnn(reader: StateDictReader, prefix: str) -> bool:
    if has_cnn := f"{prefix}.{_NATURE_CNN_LAYERS[0]}.weight" in reader.remaining:
        reader.extract_layers("cnn", [f"{prefix}.{layer}" for layer in _NATURE_CNN_LAYERS])
    return has_cnn


def _check_observations(saved: _SpaceMetadata, world: World) -> bool:
    """Return whether the agent saw this world's images channels-first. Raise on any other mismatch."""
    if saved.class_name not in ("Discrete", "Box"):
        raise InputError(
            f"its observations are a {saved.class_name:.40}; only Box and Discrete ones are supported."
        )
    space = get_observation_space(world)
    if _is_same_discrete(saved, space):
        return False
    if (
        saved.class_name == "Box"
        and isinstance(space, spaces.Box)
        and (saved.dtype == "uint8") == (space.dtype == np.uint8)
    ):
        if saved.shape == space.shape:
            return False
        if _is_image(space) and saved.shape == (space.shape[2], *space.shape[:2]):
            return True
    actual_space = f"Box({space.shape}, {space.dtype})" if isinstance(space, spaces.Box) else space
    raise InputError(f"it observes {saved!s:.80}, but {world.name} gives {actual_space}.")


def _check_actions(saved: _SpaceMetadata, world: World) -> None:
    if saved.class_name not in ("Discrete", "Box"):
        raise InputError(
            f"its actions are a {saved.class_name:.40}; only Box and Discrete ones are supported."
        )
    space = world.spaces[1]
    if _is_same_discrete(saved, space):
        return
    if not (saved.class_name == "Box" and isinstance(space, spaces.Box) and saved.shape == space.shape):
        raise InputError(f"its actions are {saved!s:.80}, but {world.name} takes {space}.")
    for text, bounds in ((saved.low, space.low), (saved.high, space.high)):
        numbers = [float(token) for token in re.findall(r"-?(?:inf|\d+\.?\d*(?:e[-+]\d+)?)", text[:100_000])]
        if len(numbers) == bounds.size and not np.allclose(numbers, bounds.ravel(), atol=1e-6):
            raise InputError(
                f"its actions go from {saved.low:.40} to {saved.high:.40}, but {world.name} takes {space}."
            )


def _is_same_discrete(saved: _SpaceMetadata, space: spaces.Space) -> bool:
    if not (saved.class_name == "Discrete" and isinstance(space, spaces.Discrete)):
        return False
    if saved.start or space.start:
        raise InputError("Stable-Baselines3 supports only Discrete spaces that start at 0.")
    return str(saved.n) == str(space.n)


def _is_image(space: spaces.Space) -> bool:
    """Apply Stable-Baselines3's `is_image_space` rule."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def _parse_class_name(text: str) -> str:
    return text.removeprefix("<class '").removesuffix("'>")
