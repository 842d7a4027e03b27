"""The settings and presets of REINFORCE, actor-critic and A2C."""

from typing import Any, Literal

from gymnasium.spaces import Discrete
from pydantic import Field

from rlgui.algorithms.deep.common.preprocessing import has_image_observations
from rlgui.algorithms.deep.common.settings import CriticSettings, PolicyGradientSettings
from rlgui.algorithms.deep.devices import is_cuda
from rlgui.worlds.base import World


class ReinforceSettings(PolicyGradientSettings):
    weighting: Literal["step", "episode"] = Field(
        "step",
        title="Return weighting",
        description="Weight each action by the return from its own `step`, or by that of its whole "
        "`episode`.",
    )
    baseline: Literal["none", "average", "learned"] = Field(
        "none",
        title="Baseline b",
        description="What is subtracted from each return: `none`, the moving `average` of earlier returns, "
        "or a `learned` V(s).",
    )
    rollout_steps: int = Field(
        5_000,
        ge=1,
        le=100_000,
        title="Maximum rollout steps",
        description="The most steps to wait for every environment to finish an episode. Later rewards are "
        "left out of the returns.",
    )

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        # Clipping would shorten the gradients of long episodes more than those of short ones.
        unclipped = {"max_gradient_norm": 0}
        classic = unclipped | {"optimizer": "sgd", "learning_rate": 2**-13}  # Sutton and Barto, Figure 13.1
        default = (
            _get_default_preset(world, device)
            | unclipped
            | {"baseline": "learned", "environments": 8, "entropy_bonus": 0}
        )
        default |= _REINFORCE_OVERRIDES.get(_classify_world(world), {})
        if has_image_observations(world):
            return {
                "default": default | {"rollout_steps": 400},
                "classic": classic | {"rollout_steps": 2_000, "detect_images": True},
            }
        return {"default": default | {"rollout_steps": 5_000}, "classic": classic}


class ActorCriticSettings(CriticSettings):
    baseline: bool = Field(
        False,
        title="Baseline",
        description="Subtract V(s), the mean of Q(s, ·) under the policy, from Q(s, a).",
    )

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        classic = {"rollout_steps": 1, "optimizer": "sgd", "detect_images": has_image_observations(world)}
        default = _get_default_preset(world, device) | {
            "baseline": True,
            "gae_lambda": 0.95,
            "actor_learning_rate_scale": 0.5,
        }
        return {"default": default | _CRITIC_OVERRIDES.get(_classify_world(world), {}), "classic": classic}


class A2CSettings(CriticSettings):
    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        classic = _A2C_2016 | (_A2C_2016_IMAGES if has_image_observations(world) else {})
        return {
            "default": _get_default_preset(world, device) | _CRITIC_OVERRIDES.get(_classify_world(world), {}),
            "classic": classic,
        }


_WorldCategory = Literal["images", "finite", "vectors", "continuous", "long", "long and continuous"]


def _classify_world(world: World) -> _WorldCategory:
    if has_image_observations(world):
        return "images"
    if world.is_finite:
        return "finite"
    is_discrete = isinstance(world.spaces[1], Discrete)
    if (world.step_limit or 0) > 500:
        return "long" if is_discrete else "long and continuous"
    return "vectors" if is_discrete else "continuous"


def _get_default_preset(world: World, device: str) -> dict[str, Any]:
    category = _classify_world(world)
    return _DEFAULT_PRESETS[category] | (_IMAGES_ON_GPU if category == "images" and is_cuda(device) else {})


_VECTORS: dict[str, Any] = {
    "budget": 400_000,
    "environments": 32,
    "rollout_steps": 16,
    "standardise": True,
    "scale_returns": True,
    "learning_rate": "5e-3 to 3e-4 over 400000",
    # With sparse rewards, a policy without it can become deterministic before it finds a reward.
    "entropy_bonus": "0.003 to 0.001 over 400000",
    "max_gradient_norm": 1,
    "evaluate_every": 20_000,
}
_CONTINUOUS = _VECTORS | {
    "budget": 500_000,
    "rollout_steps": 8,
    "hidden_units": 128,
    "layer_norm": True,
    "learning_rate": "5e-3 to 5e-4 over 500000",
    "entropy_bonus": 0,
    "evaluate_every": 50_000,
}
# In long episodes, short rollouts or a high learning rate give a policy that idles until truncation.
_LONG_EPISODES = _CONTINUOUS | {
    "budget": 1_000_000,
    "environments": 8,
    "rollout_steps": 64,
    "learning_rate": "1e-3 to 3e-4 over 1000000",
    "entropy_bonus": 0.001,
}
# A sparse reward may need extreme actions. The learning rate rises so that the standard deviation stays
# large at first, and still ends small.
_LONG_AND_CONTINUOUS = _LONG_EPISODES | {
    "initial_std": 1.2,
    "learning_rate": "1e-3 to 3e-3 over 1000000",
    "entropy_bonus": 0,
}
_FINITE = _VECTORS | {
    "budget": 500_000,
    "rollout_steps": 8,
    "hidden_layers": 1,
    "learning_rate": "1e-2 to 1e-4 over 500000",
    "actor_learning_rate_scale": 0.3,
    "entropy_bonus": "0.02 to 0 over 300000",
    "evaluate_every": 50_000,
    "evaluation_episodes": 100,
}

_IMAGES: dict[str, Any] = {
    "budget": 5_000_000,
    "detect_images": True,
    "frame_size": 64,
    "convolutions": "slim",
    "hidden_layers": 1,
    "hidden_units": 256,
    "layer_norm": True,
    "standardise": True,
    "environments": 32,
    "rollout_steps": 5,
    "learning_rate": 7e-4,
    "optimizer_epsilon": 1e-5,
    "entropy_bonus": 0.01,
    "max_gradient_norm": 0.5,
    "evaluate_every": 500_000,
    "evaluation_episodes": 6,
}
_IMAGES_ON_GPU: dict[str, Any] = {
    "budget": 20_000_000,
    "frame_size": 84,
    "convolutions": "nature",
    "hidden_units": 512,
    "environments": 128,
    "rollout_steps": 8,
}

_DEFAULT_PRESETS: dict[_WorldCategory, dict[str, Any]] = {
    "images": _IMAGES,
    "finite": _FINITE,
    "vectors": _VECTORS,
    "continuous": _CONTINUOUS,
    "long": _LONG_EPISODES,
    "long and continuous": _LONG_AND_CONTINUOUS,
}
_CRITIC_OVERRIDES: dict[_WorldCategory, dict[str, Any]] = {
    "long and continuous": {"gae_lambda": 0.9, "actor_learning_rate_scale": 1}
}
_REINFORCE_OVERRIDES: dict[_WorldCategory, dict[str, Any]] = {
    "continuous": {
        "budget": 2_000_000,
        "learning_rate": "5e-3 to 5e-4 over 2000000",
        "evaluate_every": 100_000,
    }
}

# The synchronous form of Mnih et al. 2016, which is also Stable-Baselines3's.
_A2C_2016: dict[str, Any] = {
    "environments": 16,
    "optimizer": "rmsprop",
    "optimizer_epsilon": 1e-5,
    "learning_rate": 7e-4,
    "max_gradient_norm": 0.5,
    "entropy_bonus": 0.01,
}
_A2C_2016_IMAGES: dict[str, Any] = {
    "budget": 10_000_000,
    "detect_images": True,
    "hidden_layers": 1,
    "hidden_units": 512,
    "critic_weight": 0.25,
    "evaluate_every": 500_000,
}
