"""The interface that every world implements. Worlds are immutable: an edit returns a new one."""

from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rlgui.errors import InputError
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.batch import BatchOptions, GymnasiumVectorEnv, VectorEnv
from rlgui.worlds.env_metadata import EnvironmentMetadata
from rlgui.worlds.wrapper_stack import set_time_limit

DEFAULT_DISCOUNT = 0.99


@dataclass(frozen=True)
class WorldRecord:
    """A world as plain data in a saved run. `document` is JSON, and its `kind` selects the reader."""

    document: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class World(ABC):
    """The definition of a task: a factory of environments and, if `finite`, their transition table.

    Args:
        name: The name shown in reports and window titles.
        description: The text shown in the catalog.
        discount: The default discount factor γ, from 0 to 1.
        step_limit: The number of steps after which an episode is truncated.
    """

    name: str = "world"
    description: str = ""
    discount: float | None = None
    step_limit: int | None = None

    is_bandit: ClassVar[bool] = False
    """Whether it has arms and no states."""
    is_editable: ClassVar[bool] = False
    """Whether it has an editor, and can be saved while it is not a valid MDP."""
    frame_stack: ClassVar[int] = 0
    """The number of grayscale frames of `BatchOptions.frame_size` in an observation; 0 if it has none."""
    clips_rewards: ClassVar[bool] = False
    """Whether training rewards are clipped to [-1, 1]."""
    uses_worker_processes: ClassVar[bool] = False
    """Whether its vector environments occupy every core by themselves."""
    evaluation_env_count: ClassVar[int] = 15
    """The number of parallel evaluation episodes. All environments step until the longest has ended."""

    @abstractmethod
    def make_env(self, *, render: bool = False) -> gym.Env:
        """Create a Gymnasium environment.

        Args:
            render: Whether to set the render mode to "rgb_array", if the environment supports it.
        """

    @abstractmethod
    def to_record(self) -> WorldRecord: ...

    @property
    def is_finite(self) -> bool:
        """Whether it has a transition table. Unlike `mdp`, this does not build the table."""
        return False

    @property
    def has_aliased_states(self) -> bool:
        """Whether different states give the same observation, so that a table cannot distinguish them."""
        return False

    @property
    def has_action_masks(self) -> bool:
        """Whether `VectorEnv.action_masks` is set. False if `finite`, since `mdp` lists the valid actions."""
        return False

    @property
    def no_table_reason(self) -> str:
        """A sentence on why a world that publishes a table is not `finite`; otherwise empty."""
        return ""

    @property
    def env_checksum(self) -> int | None:
        """Identifies the code and parameters of a user's environment, which `to_record` only names."""
        return None

    @property
    def mdp(self) -> SparseMDP:
        raise InputError(f"{self.name} has no transition table.")

    @cached_property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        """The observation space and the action space."""
        if self.is_finite:
            return gym.spaces.Discrete(self.mdp.state_count), gym.spaces.Discrete(self.mdp.action_count)
        with closing(self.make_env()) as env:
            return env.observation_space, env.action_space

    @property
    def action_labels(self) -> tuple[str, ...]:
        """A name for each discrete action."""
        if self.is_finite:
            return tuple(self.mdp.action_names)
        space = self.spaces[1]
        return tuple(map(str, range(space.n))) if isinstance(space, gym.spaces.Discrete) else ()

    @property
    def max_episode_steps(self) -> int:
        """The truncation limit: `step_limit`, or a default that stops a looping policy."""
        return self.step_limit or (max(1_000, 4 * self.mdp.state_count) if self.is_finite else 10_000)

    @property
    def metadata(self) -> EnvironmentMetadata:
        """Facts about a known environment. A field is empty if it is unknown or a wrapper invalidates it."""
        return EnvironmentMetadata()

    @property
    def training_protocol(self) -> str:
        """The environment settings to report with training returns."""
        return ""

    @property
    def evaluation_protocol(self) -> str:
        """The settings to report with evaluation and demo returns, including any overridden actions."""
        return self.training_protocol

    @property
    def steps_per_second(self) -> float:
        """The real-time playback speed."""
        return 5.0

    def make_batch(self, num_envs: int, seed: int, options: BatchOptions) -> VectorEnv:
        """Create a vector environment. The caller closes it.

        Args:
            num_envs: The number of environments.
            seed: The seed from which each environment's own seed is derived.
            options: Rendering, preprocessing and truncation options.
        """
        envs = [self.make_env(render=options.render and index == 0) for index in range(num_envs)]
        if options.step_limit:
            for env in envs:
                set_time_limit(env, options.step_limit)
        return GymnasiumVectorEnv(
            envs, seed, options.step_limit or self.max_episode_steps, use_masks=self.has_action_masks
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def validate_discount(discount: Any) -> float:
    if not (isinstance(discount, Real) and 0 <= discount <= 1):  # type: ignore[operator]
        raise InputError(f"discount must be a number from 0 to 1, not {discount!r:.60}.")
    return float(discount)


def resolve_discount(world: World, discount: float | None) -> float:
    """Return `discount` if it is set, else `world.discount`, else `DEFAULT_DISCOUNT`."""
    return validate_discount(next(d for d in (discount, world.discount, DEFAULT_DISCOUNT) if d is not None))
