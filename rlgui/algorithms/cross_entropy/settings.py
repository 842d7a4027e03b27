"""The cross-entropy method's settings and presets."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field

from rlgui.algorithms.common.discretization import DiscretizationSettings
from rlgui.worlds.bandit.world import Bandit
from rlgui.worlds.base import World, resolve_discount

_MAX_STEPS_PER_GENERATION = 2_000_000
"""A preset's limit in a finite world, so that a refit stays short."""
_MIN_SCALED_EPISODES = 8
_MIN_REFITS = 10
_MAX_ESTIMATE_OPERATIONS = 5_000_000


class CrossEntropySettings(DiscretizationSettings):
    live: ClassVar = frozenset(
        {"budget", "elite_fraction", "weighted", "learning_rate", "smoothing", "prior_visits", "extra_noise"}
    )

    policy: Literal["table", "linear", "mlp", "forest"] = Field(
        "table",
        title="Policy",
        description="The policy class: a table, a linear model, an MLP with one tanh layer, or a random "
        "forest.",
    )
    search: Literal["auto", "actions", "parameters"] = Field(
        "auto",
        title="Search space",
        description="What is sampled and refitted: actions (behavior cloning of the elites), or parameters "
        "(a Gaussian over the weights). auto uses parameters for a linear or mlp policy, unless"
        " observations are discrete.",
    )
    episodes: int = Field(
        128,
        ge=2,
        le=1_000_000,
        title="Episodes per generation",
        description="The number of episodes that are collected between two refits of the policy.",
    )
    elite_fraction: float = Field(
        0.2,
        gt=0,
        le=1,
        title="Elite fraction ρ",
        description="The fraction of episodes, by discounted return, that the policy is refitted to.",
    )
    group_size: int = Field(
        16,
        ge=0,
        le=1_000_000,
        title="Group size",
        description="For search=actions: the number of episodes that share an initial state and are ranked "
        "only against each other, so that difficult initial states have elites too. With 0, all"
        " are ranked together.",
    )
    weighted: bool = Field(
        False,
        title="Weighted elites",
        description="Weight each elite by its return minus the lowest return. With elite_fraction=1, this "
        "favors the highest expected return instead of the highest sampled one.",
    )
    repeats: int = Field(
        2,
        ge=1,
        le=1_000,
        title="Episodes per candidate",
        description="For search=parameters: the number of episodes for each sampled weight vector. All "
        "candidates get the same initial states.",
    )
    episode_limit: int = Field(
        0,
        ge=0,
        le=100_000_000,
        title="Episode step limit",
        description="The number of steps after which a training episode is truncated; 0 for the world's own"
        " limit.",
    )
    learning_rate: float = Field(
        0.5,
        gt=0,
        le=1,
        title="Learning rate α",
        description="How far a refit moves a table, or the Gaussian over weights, toward the elites. For a "
        "forest, the fraction of trees that a refit replaces.",
    )
    smoothing: float = Field(
        0.02,
        ge=0,
        le=1e6,
        title="Smoothing λ",
        description="For a table or forest: the pseudo-count added to every action, so that no probability "
        "reaches 0.",
    )
    prior_visits: float = Field(
        2,
        ge=0,
        le=1e6,
        title="Prior visits m",
        description="For a table: the weight of the previous policy, in visits, which regularizes rarely "
        "visited states.",
    )
    noise: float = Field(
        1,
        gt=0,
        le=1e3,
        title="Initial noise σ",
        description="The initial standard deviation of the sampled weights, or of continuous actions.",
    )
    extra_noise: float = Field(
        0.05,
        ge=0,
        le=1e3,
        title="Extra noise",
        description="A standard deviation whose square is added to the elites' variance at each refit, "
        "against premature convergence.",
    )
    greedy: bool = Field(
        False,
        title="Greedy evaluation",
        description="For search=actions: evaluations and demos take the most probable action instead of "
        "sampling one.",
    )
    hidden_units: int = Field(
        16,
        ge=1,
        le=1_024,
        title="Hidden units",
        description="For policy=mlp: the width of the hidden layer. Stable-Baselines3: `net_arch`.",
    )
    fit_steps: int = Field(
        40,
        ge=1,
        le=1_000,
        title="Gradient steps",
        description="For a linear or mlp policy with search=actions: the number of Adam steps in a refit.",
    )
    step_size: float = Field(
        0.03,
        gt=0,
        le=10,
        title="Adam step size",
        description="For a linear or mlp policy with search=actions: Adam's learning rate, which decays "
        "linearly to 0 within each refit.",
    )
    trees: int = Field(
        8, ge=1, le=200, title="Trees", description="For policy=forest: the number of decision trees."
    )
    leaves: int = Field(
        64,
        ge=2,
        le=4_096,
        title="Maximum leaves",
        description="For policy=forest: the maximum number of leaves of a tree.",
    )

    @classmethod
    def list_primary_keys(cls) -> list[str]:
        return ["policy", "search", "episodes", "elite_fraction", "learning_rate"]

    def list_unused_keys(self, world: World) -> set[str]:
        conditions = {
            ("bins", "ranges"): not world.is_finite,
            ("hidden_units",): self.policy == "mlp",
            ("fit_steps", "step_size"): self.policy in ("linear", "mlp"),
            ("trees", "leaves"): self.policy == "forest",
        }
        return {key for keys, is_used in conditions.items() if not is_used for key in keys}

    @classmethod
    def from_preset(
        cls,
        world: World,
        device: str,
        preset: str,
        changes: Mapping[str, Any],
        planned_steps: int | None = None,
        discount: float | None = None,
    ) -> Self:
        """Also shrink the preset's generation, if a short run would otherwise have too few refits."""
        settings = super().from_preset(world, device, preset, changes, planned_steps, discount)
        steps = settings.budget if "budget" in changes else planned_steps
        preset_budget = cls.build_presets(world, device, discount)[preset]["budget"]
        if not steps or steps >= preset_budget or "episodes" in changes:
            return settings
        episodes_for_min_refits = (
            steps / _MIN_REFITS / _estimate_episode_length(world, settings.episode_limit)
        )
        # The estimate can be far too long, so 1/8 of the budget keeps at least 1/4 of the episodes.
        proportional = settings.episodes * (steps / preset_budget) ** (2 / 3)
        episodes = min(
            settings.episodes, round(max(_MIN_SCALED_EPISODES, episodes_for_min_refits, proportional))
        )
        repeats = math.ceil(settings.repeats * math.sqrt(episodes / settings.episodes))
        return cls.validate_dict(
            settings.to_dict() | {"episodes": episodes, "repeats": repeats} | dict(changes)
        )

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        return cls.build_presets(world, device, None)

    @classmethod
    def build_presets(cls, world: World, device: str, discount: float | None) -> dict[str, dict[str, Any]]:
        default = (
            _build_finite_preset(world, resolve_discount(world, discount))
            if world.is_finite
            else _build_environment_preset(world)
        )
        policy = "mlp" if default.get("policy", "table") != "table" else "table"
        return {"default": default, "classic": _CLASSIC | {"policy": policy, "budget": default["budget"]}}


# The plain method: all episodes are ranked together, and the policy becomes the elites' empirical one.
_CLASSIC: dict[str, Any] = {
    "search": "actions",
    "episodes": 250,
    "elite_fraction": 0.3,
    "group_size": 0,
    "repeats": 1,
    "learning_rate": 1,
    "smoothing": 0,
    "prior_visits": 0,
    "extra_noise": 0,
}
_STOCHASTIC_OVERRIDES: dict[str, Any] = {"weighted": True, "elite_fraction": 1, "learning_rate": 1}

_ONE_HOT_NETWORK: dict[str, Any] = {"hidden_units": 64, "step_size": 0.01, "fit_steps": 150}


def _estimate_episode_length(world: World, episode_limit: int) -> float:
    """Return the mean length under random actions in a small finite world, and otherwise the limit."""
    limit = episode_limit or world.max_episode_steps
    if not world.is_finite:
        # As in the presets, a world with no limit of its own is taken to have short episodes.
        return limit if episode_limit or world.step_limit or isinstance(world, Bandit) else 1
    mdp = world.mdp
    if limit * max(1_000, len(mdp.next_state)) > _MAX_ESTIMATE_OPERATIONS:
        return limit
    origin = np.repeat(mdp.pair_state, np.diff(mdp.outcome_offsets))
    continuation = mdp.probability * ~mdp.terminated / np.diff(mdp.pair_offsets)[origin]
    occupancy, length = mdp.start, 0.0
    for _ in range(limit):
        length += occupancy.sum()
        occupancy = np.bincount(mdp.next_state, occupancy[origin] * continuation, mdp.state_count)
    return length


def _build_finite_preset(world: World, discount: float) -> dict[str, Any]:
    mdp = world.mdp
    start_count, budget = np.count_nonzero(mdp.start), max(500_000, 100_000 * mdp.pair_count)
    preset: dict[str, Any] = {"leaves": int(np.clip(2 * mdp.state_count, 2, 1_024))} | _ONE_HOT_NETWORK
    if mdp.terminated.any():
        limit, episodes = (
            world.max_episode_steps,
            2_048 if start_count > 1 else int(np.clip(mdp.pair_count, 512, 2_048)),
        )
    else:
        # Later steps barely affect the discounted return, so fitting them would add only noise.
        limit = mdp.step_limit or min(world.max_episode_steps, math.ceil(4 / max(1 - discount, 1e-9)))
        preset["episode_limit"], episodes = limit, 256
        budget = max(budget, 300 * episodes * limit)
    preset["budget"] = min(budget, 30_000_000)
    preset["episodes"] = max(16, min(episodes, _MAX_STEPS_PER_GENERATION // limit))
    if start_count == 1:
        preset["group_size"] = 0
    is_stochastic = len(mdp.next_state) > mdp.pair_count or mdp.reward_std.any()
    return preset | _STOCHASTIC_OVERRIDES if is_stochastic else preset


def _build_environment_preset(world: World) -> dict[str, Any]:
    observation_space, action_space = world.spaces
    if not isinstance(action_space, Discrete):
        # Over a long episode per-step action noise cancels out and does not explore.
        if world.max_episode_steps > 500:
            return {"policy": "mlp", "budget": 1_500_000, "hidden_units": 8, "learning_rate": 0.8}
        return {"policy": "mlp", "budget": 2_500_000, "search": "actions", "extra_noise": 0.2}
    if isinstance(observation_space, Box):
        return {"policy": "linear", "budget": 1_000_000, "episodes": 192, "repeats": 6, "greedy": True}
    # A world with no limit, such as a card game, is taken to have short episodes.
    episodes, budget = (32, 1_000_000) if world.step_limit or isinstance(world, Bandit) else (1_024, 300_000)
    return _STOCHASTIC_OVERRIDES | {"budget": budget, "search": "actions", "episodes": episodes}
