"""The observation statistics of Stable-Baselines3's `VecNormalize`, which a saved agent does not contain.

Stable-Baselines3 saves them as a pickle, which is never loaded, so the user passes them as JSON.
"""

import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, TransformObservation
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rlgui.algorithms.importers.agent import NORMALIZATION_KEYS, ImportedCheckpoint, get_observation_space
from rlgui.errors import InputError, convert_validation_error
from rlgui.plugins import is_user_module
from rlgui.worlds.base import World

NormalizationSource = str | Path | Mapping[str, Any]

_MAX_FILE_BYTES = 2**26
_SAMPLE_STEPS = 500
_USAGE = (
    "Write them from the VecNormalize `env` with\n"
    '  json.dump({"mean": env.obs_rms.mean.tolist(), "var": env.obs_rms.var.tolist(), '
    '"clip_obs": env.clip_obs, "epsilon": env.epsilon}, open("statistics.json", "w"))\n'
    "and pass --normalization statistics.json (normalization= in Python). "
    "If only rewards were normalized, or the world normalizes its observations, pass --normalization none."
)


class _Statistics(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mean: Any
    var: Any
    clip_obs: float = Field(10.0, gt=0)
    epsilon: float = Field(1e-8, ge=0, allow_inf_nan=False)


def apply_normalization(
    checkpoint: ImportedCheckpoint, world: World, source: NormalizationSource | None
) -> ImportedCheckpoint:
    """Add the statistics in `source` to `checkpoint`. The source "none" declares that it needs none."""
    if source is None:
        if checkpoint.needs_statistics:
            _check_world_may_normalize(world)
        return checkpoint
    if source == "none":
        return checkpoint
    space = get_observation_space(world)
    if not isinstance(space, gym.spaces.Box) or checkpoint.settings.scale_pixels:
        raise InputError(f"normalization applies to vector observations, but {world.name} gives {space}.")
    statistics = _read_statistics(source)
    try:
        mean, variance = (np.array(values, np.float64) for values in (statistics.mean, statistics.var))
    except TypeError, ValueError, OverflowError:
        raise InputError("normalization: mean and var must be arrays of numbers.") from None
    if not mean.shape == variance.shape == space.shape:
        raise InputError(
            f"normalization: expected mean and var of shape {space.shape}, "
            f"got {mean.shape} and {variance.shape}."
        )
    if not (np.isfinite([mean, variance]).all() and (variance + statistics.epsilon > 0).all()):
        raise InputError("normalization: mean and var must be finite, and var + epsilon positive.")
    arrays = mean, np.sqrt(variance + statistics.epsilon), np.full(space.shape, statistics.clip_obs)
    return checkpoint._replace(arrays=checkpoint.arrays | dict(zip(NORMALIZATION_KEYS, arrays, strict=True)))


def _read_statistics(source: NormalizationSource) -> _Statistics:
    if not isinstance(source, str | Path | Mapping):
        raise InputError(f"normalization takes a JSON file or a dictionary of statistics. {_USAGE}")
    try:
        if isinstance(source, Mapping):
            return _Statistics.model_validate(source)
        with Path(source).open("rb") as file:
            return _Statistics.model_validate_json(file.read(_MAX_FILE_BYTES))
    except OSError as error:
        raise InputError(f"the normalization file {source} cannot be read ({error.strerror}).") from error
    except ValidationError as error:
        is_json = error.errors()[0]["type"] != "json_invalid"
        reason = convert_validation_error(error) if is_json else "expected JSON; a pickle is never loaded."
        raise InputError(f"the normalization statistics are invalid: {reason} {_USAGE}") from None


def _check_world_may_normalize(world: World) -> None:
    """Refuse `world` if no layer can normalize observations, or if a sample shows that none does."""
    cause = "it was trained under VecNormalize, whose observation statistics are not in the file"
    with closing(world.make_env()) as env:
        layers = [env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
    if any(isinstance(layer, NormalizeObservation) for layer in layers):
        return
    if not any(
        _is_observation_transform(layer) or is_user_module(type(layer).__module__) for layer in layers
    ):
        raise InputError(f"{cause}. {_USAGE}")
    if evidence := _describe_normalization_mismatch(
        _sample_observations(world), get_observation_space(world)
    ):
        raise InputError(f"{cause}, and {world.name} does not normalize: {evidence}. {_USAGE}")
    logging.getLogger("rlgui").warning(
        "Assuming that %s normalizes this agent's observations: %s. %s", world.name, cause, _USAGE
    )


def _sample_observations(world: World) -> np.ndarray:
    """Return `_SAMPLE_STEPS` flattened observations of a seeded random policy."""
    observations = []
    with closing(world.make_env()) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        for _ in range(_SAMPLE_STEPS):
            observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
            observations.append(np.array(gym.spaces.flatten(env.observation_space, observation), np.float64))
            if terminated or truncated:
                env.reset()
    return np.array(observations)


def _describe_normalization_mismatch(observations: np.ndarray, space: gym.Space) -> str:
    """Return why `observations` cannot have mean 0 and variance 1 under any policy, or "" if they can.

    A random policy visits other states than the trained one, so the sample's own moments prove nothing.
    """
    box = gym.spaces.flatten_space(space)
    assert isinstance(box, gym.spaces.Box)
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    minimum, maximum = observations.min(axis=0), observations.max(axis=0)
    if not ((low <= minimum) & (maximum <= high)).all():
        return ""  # an environment that normalizes may still declare its raw bounds
    # Bhatia-Davis inequality: with mean 0, the variance is at most -low * high.
    with np.errstate(invalid="ignore", over="ignore"):
        is_too_narrow = (low >= 0) | (high <= 0) | (-low * high <= 1)
    # VecNormalize maps a constant to 0, and two values can reach the bound.
    is_conclusive = is_too_narrow & ((observations > minimum) & (observations < maximum)).any(axis=0)
    if not is_conclusive.any():
        return ""
    index = int(is_conclusive.argmax())
    return (
        f"observation[{index}] stays within its bounds [{low[index]:.3g}, {high[index]:.3g}], "
        "which exclude mean 0 with variance 1"
    )


def _is_observation_transform(layer: gym.Env) -> bool:
    if type(layer).__module__.startswith("gymnasium."):
        return type(layer) is TransformObservation
    return isinstance(layer, gym.ObservationWrapper)
