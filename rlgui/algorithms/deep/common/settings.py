"""The settings that the deep algorithms share."""

from typing import ClassVar, Literal

from gymnasium.spaces import Discrete
from pydantic import Field

from rlgui.algorithms.deep.common.preprocessing import has_image_observations
from rlgui.algorithms.settings import LinearSchedule, NonNegativeSchedule, Settings
from rlgui.worlds.base import World


class NetworkSettings(Settings):
    learning_rate: NonNegativeSchedule = Field(
        LinearSchedule(1e-3, 1e-3),
        title="Learning rate α",
        description="The optimizer's step size; a number or a schedule.",
    )
    optimizer: Literal["adam", "rmsprop", "sgd"] = Field(
        "adam",
        title="Optimizer",
        description="The gradient descent method. Stable-Baselines3: `optimizer_class`.",
    )
    optimizer_epsilon: float = Field(
        1e-8,
        gt=0,
        title="Optimizer epsilon",
        description="The term added to the denominator in Adam and RMSProp. Stable-Baselines3: "
        "`rms_prop_eps`.",
    )
    max_gradient_norm: float = Field(
        10,
        ge=0,
        title="Maximum gradient norm",
        description="Gradients are clipped to this norm; 0 disables clipping. Stable-Baselines3: "
        "`max_grad_norm`.",
    )
    environments: int = Field(
        1,
        ge=1,
        le=1024,
        title="Environments",
        description="The number of environments that are stepped in parallel. Stable-Baselines3: `n_envs`.",
    )
    hidden_layers: int = Field(
        2,
        ge=1,
        le=16,
        title="Hidden layers",
        description="The number of fully connected hidden layers. Stable-Baselines3: `net_arch`.",
    )
    hidden_units: int = Field(
        64,
        ge=1,
        le=16_384,
        title="Hidden units",
        description="The units in each fully connected hidden layer. Stable-Baselines3: `net_arch`.",
    )
    layer_norm: bool = Field(
        False,
        title="Layer normalization",
        description="Apply layer normalization to each fully connected hidden layer.",
    )
    standardise: bool = Field(
        False,
        title="Standardize observations",
        description="Center and scale observations by fixed statistics of the first steps; for images, "
        "subtract the static background. Stable-Baselines3: `VecNormalize`, which keeps "
        "updating them.",
    )
    detect_images: bool = Field(
        False,
        title="Detect images",
        description="Also treat grayscale, stacked, channel-first and float observations as images. If off,"
        " only height × width × channels bytes get convolutions.",
    )
    convolutions: Literal["tiny", "slim", "small", "nature", "wide", "residual"] = Field(
        "nature",
        title="Convolutional network",
        description="The convolutional layers for image observations. `nature` is that of Mnih et al. 2015."
        " Stable-Baselines3: `features_extractor_class`.",
    )
    frame_size: int = Field(
        84,
        ge=36,
        le=160,
        multiple_of=4,
        title="Frame size",
        description="The side of an Atari frame, in pixels. Stable-Baselines3: `screen_size`.",
    )
    ema_horizon: int = Field(
        0,
        ge=0,
        title="Weight averaging horizon",
        description="Evaluate an exponential moving average of the weights over about this many updates; 0 "
        "uses the latest weights.",
    )
    evaluate_every: int = Field(
        5_000,
        ge=0,
        title="Evaluation period",
        description="The steps between the evaluations that select the best model; 0 disables them. Stable-"
        "Baselines3: `eval_freq`.",
    )
    evaluation_episodes: int = Field(
        10,
        ge=1,
        le=100,
        title="Evaluation episodes",
        description="The episodes in each evaluation that selects the best model. Stable-Baselines3: "
        "`n_eval_episodes`.",
    )
    best_model_criterion: Literal["evaluation", "training"] = Field(
        "evaluation",
        title="Best model criterion",
        description="Select the best model by separate `evaluation` episodes, or by the latest `training` "
        "episodes.",
    )

    def list_unused_keys(self, world: World) -> set[str]:
        is_used = {
            "convolutions": has_image_observations(world, self.detect_images),
            "detect_images": has_image_observations(world) != has_image_observations(world, False),
            "frame_size": world.frame_stack,
            "optimizer_epsilon": self.optimizer != "sgd",
        }
        return {key for key in is_used if not is_used[key]}


class OffPolicySettings(NetworkSettings):
    replay: bool = Field(
        True,
        title="Experience replay",
        description="Train on samples of a replay buffer. If off, each transition is used once, in order.",
    )
    replay_size: int = Field(
        100_000,
        ge=1,
        title="Replay buffer size",
        description="The capacity of the replay buffer, in transitions. Stable-Baselines3: `buffer_size`.",
    )
    learning_starts: int = Field(
        1_000,
        ge=0,
        title="Learning starts",
        description="The environment steps before the first gradient update.",
    )
    batch_size: int = Field(
        32, ge=1, le=16_384, title="Batch size", description="The transitions in one gradient update."
    )
    train_every: int = Field(
        4,
        ge=1,
        le=16_384,
        title="Steps per update",
        description="The steps, summed over all environments, per gradient update. Stable-Baselines3: "
        "`train_freq`.",
    )

    @property
    def minibatch_size(self) -> int:
        """`batch_size`, or without replay the transitions since the previous update."""
        return self.batch_size if self.replay else self.train_every

    def list_unused_keys(self, world: World) -> set[str]:
        return super().list_unused_keys(world) | (set() if self.replay else {"replay_size", "batch_size"})


class PolicyGradientSettings(NetworkSettings):
    live: ClassVar = frozenset({"budget", "learning_rate", "entropy_bonus", "evaluate_every"})

    rollout_steps: int = Field(
        5,
        ge=1,
        le=100_000,
        title="Rollout steps n",
        description="The steps of each environment in one update. Stable-Baselines3: `n_steps`.",
    )
    entropy_bonus: NonNegativeSchedule = Field(
        LinearSchedule(0.0, 0.0),
        title="Entropy coefficient β",
        description="The weight of the policy's entropy in the objective; a number or a schedule. Stable-"
        "Baselines3: `ent_coef`.",
    )
    critic_weight: float = Field(
        0.5,
        gt=0,
        title="Value loss coefficient",
        description="The weight of the critic's mean squared error in the loss. Stable-Baselines3: "
        "`vf_coef`.",
    )
    scale_returns: bool = Field(
        False,
        title="Scale returns",
        description="Divide returns by their root mean square in the first update, if that exceeds 1.",
    )
    actor_learning_rate_scale: float = Field(
        1,
        gt=0,
        le=1,
        title="Actor learning rate scale",
        description="The actor's learning rate as a fraction of `learning_rate`. The critic should learn "
        "faster than the actor.",
    )
    initial_std: float = Field(
        0.6,
        ge=1e-3,
        le=10,
        title="Initial standard deviation σ",
        description="The initial standard deviation of continuous actions, which are scaled to [−1, 1]. "
        "Stable-Baselines3: `log_std_init`, its logarithm.",
    )

    def list_unused_keys(self, world: World) -> set[str]:
        return super().list_unused_keys(world) | (
            {"initial_std"} if isinstance(world.spaces[1], Discrete) else set()
        )


class CriticSettings(PolicyGradientSettings):
    gae_lambda: float = Field(
        1,
        ge=0,
        le=1,
        title="GAE λ",
        description="The parameter of generalized advantage estimation: 0 gives one-step returns, and 1 "
        "gives n-step returns.",
    )
