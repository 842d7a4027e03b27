"""DQN's settings and presets."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlgui.algorithms.deep.common.preprocessing import build_preprocessor, has_image_observations
from rlgui.algorithms.deep.common.replay_buffer import get_max_replay_size
from rlgui.algorithms.deep.common.settings import OffPolicySettings
from rlgui.algorithms.deep.devices import is_cuda
from rlgui.algorithms.settings import LinearSchedule, NonNegativeSchedule, UnitSchedule
from rlgui.worlds.base import World

_MAX_N_STEP = 100


class DQNSettings(OffPolicySettings):
    live: ClassVar = frozenset({"budget", "epsilon", "learning_rate", "target_period", "evaluate_every"})

    epsilon: UnitSchedule = Field(
        LinearSchedule(1, 0.05, 10_000),
        title="Exploration rate ε",
        description="The probability of a random action; a number or a schedule. Stable-Baselines3: "
        "`exploration_initial_eps`, `exploration_final_eps`, `exploration_fraction`.",
    )
    random_exploration_steps: int = Field(
        0,
        ge=0,
        title="Random exploration steps",
        description="Take only random, repeated actions until three episodes have terminated, for at most "
        "this many steps. Actions that are resampled at every step never reach MountainCar's "
        "goal.",
    )
    mean_action_repeat: float = Field(
        20,
        ge=1,
        title="Mean action repeat",
        description="The mean number of steps for which an action is repeated during "
        "`random_exploration_steps`.",
    )
    target_network: bool = Field(
        True,
        title="Target network",
        description="Bootstrap from a periodically updated copy Q⁻ instead of the online network.",
    )
    target_period: int = Field(
        250,
        ge=1,
        title="Target update period",
        description="The gradient updates between copies to the target network. Stable-Baselines3: "
        "`target_update_interval`, which counts environment steps.",
    )
    double: bool = Field(
        False,
        title="Double DQN",
        description="Select the next action with the online network, and evaluate it with the target "
        "network.",
    )
    dueling: bool = Field(
        False,
        title="Dueling network",
        description="Estimate the state value V(s) and the advantages A(s, a) separately.",
    )
    n_step: int = Field(
        1,
        ge=1,
        le=_MAX_N_STEP,
        title="Return length n",
        description="The rewards that the TD target sums before it bootstraps. Stable-Baselines3: `n_steps`.",
    )
    extra_n_step: NonNegativeSchedule = Field(
        LinearSchedule(0, 0),
        title="Extra return length",
        description="A schedule that is added to `n_step`. Long returns propagate the first rewards "
        "quickly; short ones are less biased.",
    )
    action_gap: float = Field(
        0,
        ge=0,
        lt=1,
        title="Advantage learning",
        description="Subtract this fraction of max Q(s, ·) − Q(s, a) from the target. The greedy action "
        "keeps its value and the gaps to the others grow by 1 / (1 − `action_gap`), so their "
        "Q-values read too low.",
    )
    loss: Literal["huber", "squared"] = Field(
        "huber",
        title="Loss function",
        description="The loss of the TD error. `huber` bounds the gradient of large errors.",
    )
    distributional: bool = Field(
        False,
        title="Distributional (C51)",
        description="Learn a categorical distribution of the return instead of its mean.",
    )
    atoms: int = Field(
        51,
        ge=2,
        le=1_001,
        title="Atoms",
        description="The number of values in the support of the return distribution.",
    )
    value_min: float = Field(
        -100,
        title="Minimum return",
        description="The lowest value in the support of the return distribution.",
    )
    value_max: float = Field(
        100,
        title="Maximum return",
        description="The highest value in the support of the return distribution.",
    )

    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        if self.value_min >= self.value_max:
            raise ValueError(f"value_min ({self.value_min:g}) must be below value_max ({self.value_max:g})")
        if self.n_step + max(self.extra_n_step.start, self.extra_n_step.end) > _MAX_N_STEP:
            raise ValueError(f"n_step + extra_n_step must be at most {_MAX_N_STEP}")
        return self

    def list_unused_keys(self, world: World) -> set[str]:
        unused = {"loss"} if self.distributional else {"atoms", "value_min", "value_max"}
        unused |= set() if self.random_exploration_steps else {"mean_action_repeat"}
        return (
            super().list_unused_keys(world) | unused | (set() if self.target_network else {"target_period"})
        )

    def scale_to_steps(self, steps: int, preset_budget: int) -> dict[str, Any]:
        """Shorten the early phases only as far as needed: exploring takes as long in a short run."""
        scaled = super().scale_to_steps(steps, preset_budget)
        for key in scaled.keys() & {"epsilon", "extra_n_step"}:
            min_steps = min(getattr(self, key).steps, steps // 3)
            scaled[key] = replace(scaled[key], steps=max(scaled[key].steps, min_steps))
        return scaled | {
            "learning_starts": min(self.learning_starts, steps // 4),
            "random_exploration_steps": min(self.random_exploration_steps, steps // 3),
        }

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        if not has_image_observations(world):
            vectors = _LONG_EPISODES if world.max_episode_steps >= 1_000 else _VECTORS
            return {"default": _FINITE if world.is_finite else vectors, "classic": {}}
        presets = {"default": _IMAGES_ON_CPU, "classic": _IMAGES_2015}
        if is_cuda(device):
            presets = {"default": _IMAGES_ON_GPU, "classic": _IMAGES_2015 | {"environments": 128}}
        if not world.clips_rewards:  # only clipped rewards keep returns within the fixed support
            presets["default"] = presets["default"] | {"distributional": False}
        return {name: _limit_replay_size(preset, world, device) for name, preset in presets.items()}


def _limit_replay_size(preset: dict[str, Any], world: World, device: str) -> dict[str, Any]:
    preprocessor = build_preprocessor(world, preset["frame_size"], device)
    # Larger observations get no more memory than the preset's Atari frames would take.
    equal_memory_size = preset["replay_size"] * preset["frame_size"] ** 2 // preprocessor.frame_bytes
    return preset | {
        "replay_size": max(
            1, min(preset["replay_size"], equal_memory_size, get_max_replay_size(preprocessor))
        )
    }


_VECTORS: dict[str, Any] = {
    "budget": 150_000,
    "environments": 16,
    "train_every": 16,
    "batch_size": 128,
    "hidden_units": 128,
    "layer_norm": True,
    "dueling": True,
    "double": True,
    "standardise": True,
    "n_step": 3,
    "extra_n_step": "12 to 0 over 10000",
    "action_gap": 0.5,
    "learning_rate": "2e-3 to 2e-4 over 150000",
    "target_period": 16,
    "ema_horizon": 100,
    "loss": "squared",
    "epsilon": "1 to 0.02 over 6000",
    "random_exploration_steps": 50_000,
    "evaluate_every": 10_000,
    "evaluation_episodes": 30,
}

# Where episodes are long, an agent that stops exploring early learns to idle until truncation.
_LONG_EPISODES = _VECTORS | {
    "budget": 400_000,
    "n_step": 4,
    "extra_n_step": 0,
    "random_exploration_steps": 0,
    "action_gap": 0,
    "learning_rate": "4e-3 to 2e-4 over 300000",
    "target_period": 30,
    "epsilon": "0.8 to 0.02 over 200000",
    "evaluate_every": 25_000,
    "evaluation_episodes": 16,
}

# One-step targets and no advantage learning, so that the Q-values approach the exact ones.
_FINITE = _VECTORS | {
    "budget": 100_000,
    "hidden_layers": 1,
    "hidden_units": 64,
    "layer_norm": False,
    "n_step": 1,
    "extra_n_step": 0,
    "random_exploration_steps": 0,
    "action_gap": 0,
    "learning_rate": "1e-2 to 2e-4 over 100000",
    "target_period": 10,
    "epsilon": "1 to 0.2 over 50000",
    "evaluation_episodes": 100,
}

_IMAGES: dict[str, Any] = {
    "detect_images": True,
    "hidden_layers": 1,
    "replay_size": 1_000_000,
    "value_min": -10,
    "value_max": 10,
}

# Mnih et al. 2015. Their RMSProp adds 0.01 under the root to gradients summed over the batch; this is the
# closest equivalent in torch's form. Sixteen emulators step in parallel, and four updates follow.
_IMAGES_2015 = _IMAGES | {
    "budget": 50_000_000,
    "frame_size": 84,
    "hidden_units": 512,
    "environments": 16,
    "optimizer": "rmsprop",
    "optimizer_epsilon": 0.1 / 32,
    "learning_rate": 2.5e-4,
    "max_gradient_norm": 0,
    "epsilon": "1 to 0.1 over 1000000",
    "learning_starts": 50_000,
    "target_period": 2_500,
    "evaluate_every": 250_000,
}

_IMAGES_ON_CPU = _IMAGES | {
    "budget": 6_000_000,
    "frame_size": 64,
    "convolutions": "slim",
    "hidden_units": 256,
    "layer_norm": True,
    "standardise": True,
    "environments": 32,
    "train_every": 32,
    "batch_size": 128,
    "dueling": True,
    "distributional": True,
    "n_step": 3,
    "action_gap": 0.7,
    "learning_rate": "5e-4 to 1e-4 over 6000000",
    "optimizer_epsilon": 1e-5,
    "target_period": 150,
    "epsilon": "1 to 0.01 over 120000",
    "learning_starts": 10_000,
    "ema_horizon": 500,
    "evaluate_every": 100_000,
    "evaluation_episodes": 50,
    "best_model_criterion": "training",
}

_IMAGES_ON_GPU = _IMAGES_ON_CPU | {
    "budget": 8_000_000,
    "frame_size": 84,
    "convolutions": "residual",
    "hidden_units": 512,
    "environments": 128,
    "replay_size": 2_000_000,
    "train_every": 64,
    "batch_size": 512,
    "learning_rate": "4e-4 to 2e-5 over 8000000",
    "target_period": 150,
    "epsilon": "1 to 0.01 over 200000",
    "learning_starts": 20_000,
    "ema_horizon": 2_000,
    "evaluation_episodes": 100,
}
