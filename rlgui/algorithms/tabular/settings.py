"""The settings of the temporal-difference methods, and their presets for each kind of world."""

from typing import Any, ClassVar, Literal

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from rlgui.algorithms.common.discretization import DiscretizationSettings
from rlgui.algorithms.settings import LinearSchedule, NonNegativeSchedule, UnitSchedule
from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.worlds.base import World, resolve_discount

_STEPS_PER_PAIR, _MIN_STEPS, _MAX_STEPS = 4_000, 2_000_000, 1_000_000_000
_MIN_DECAY_VISITS = 200
_MAX_HORIZON = 1_000
_MANY_ACTIONS_THRESHOLD = 8
_MAX_START_DISTANCE = 2
_DECAYING_LEARNING_RATE: dict[str, Any] = {"learning_rate": 0.5, "learning_rate_decay_visits": 200}
# Discretization aliases different states, and only a low learning rate averages over them.
_CONTINUOUS_PRESET: dict[str, Any] = {
    "learning_rate": 1,
    "learning_rate_decay_visits": 35,
    "epsilon": 0.2,
    "evaluation_episodes": 20,
}


class PredictionSettings(DiscretizationSettings):
    live: ClassVar[frozenset[str]] = frozenset(
        {"budget", "learning_rate", "learning_rate_decay_visits", "scoring"}
    )

    learning_rate: UnitSchedule = Field(
        LinearSchedule(0.1, 0.1),
        title="Learning rate α",
        description="The fraction of the TD error that each update adds to a value; a number or a schedule.",
    )
    learning_rate_decay_visits: int = Field(
        0,
        ge=0,
        le=10**15,
        title="α decay visits H",
        description="After n updates, a value's own learning rate is α / (1 + n / H); 0 disables the decay. "
        "α = 1 and H = 1 give the sample average.",
    )
    initial_value: float = Field(
        0,
        ge=-1e100,
        le=1e100,
        title="Initial value",
        description="The initial value of every table entry. An optimistic one, above every true value, "
        "makes the agent try every action.",
    )
    scoring: bool = Field(
        True,
        title="Exact evaluation",
        description="In a finite world, solve the MDP and compare the learned values and policy with the "
        "solution.",
    )

    def list_unused_keys(self, world: World) -> set[str]:
        return (
            {"bins", "ranges", "evaluation_episodes"} if world.is_finite else {"scoring", "exploring_starts"}
        )

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        return {
            "default": _DECAYING_LEARNING_RATE | {"budget": _compute_default_budget(world)},
            "classic": {"learning_rate": 0.1},
        }


class ControlSettings(PredictionSettings):
    live: ClassVar[frozenset[str]] = PredictionSettings.live | {
        "exploration",
        "epsilon",
        "temperature",
        "exploring_starts",
    }

    exploration: Literal["epsilon-greedy", "softmax"] = Field(
        "epsilon-greedy",
        title="Exploration",
        description="The behavior policy: a random action with probability ε, or each action in proportion "
        "to exp(Q / τ).",
    )
    epsilon: UnitSchedule = Field(
        LinearSchedule(0.1, 0.1),
        title="Exploration rate ε",
        description="For ε-greedy: the probability of a uniformly random action; a number or a schedule.",
    )
    temperature: NonNegativeSchedule = Field(
        LinearSchedule(1.0, 1.0),
        title="Temperature τ",
        description="For softmax: a high temperature is nearly uniform, and 0 is greedy; "
        "a number or a schedule.",
    )
    exploring_starts: UnitSchedule = Field(
        LinearSchedule(0.0, 0.0),
        title="Exploring starts",
        description="In a finite world: the probability that a training episode starts from a "
        "uniformly random state and action, and jumps to another every 16 steps; a number or a schedule. "
        "Such episodes are left out of the return curve and the episode count.",
    )
    evaluation_episodes: int = Field(
        0,
        ge=0,
        le=10_000,
        title="Evaluation episodes",
        description="Without a transition table: the number of greedy episodes in each evaluation that "
        "selects the best table; 0 uses the latest table. Stable-Baselines3: `n_eval_episodes`.",
    )

    @classmethod
    def list_primary_keys(cls) -> list[str]:
        return ["epsilon", "temperature", "learning_rate", "exploration"]

    def list_unused_keys(self, world: World) -> set[str]:
        return super().list_unused_keys(world) | {
            "epsilon" if self.exploration == "softmax" else "temperature"
        }

    @classmethod
    def presets(cls, world: World, device: str) -> dict[str, dict[str, Any]]:
        return cls.build_presets(world, device, None)

    @classmethod
    def build_presets(cls, world: World, device: str, discount: float | None) -> dict[str, dict[str, Any]]:
        if world.is_finite:
            default = _build_finite_preset(
                world.mdp, resolve_discount(world, discount), issubclass(cls, OnPolicySettings)
            )
        else:
            budget = _compute_default_budget(world)
            default = _DECAYING_LEARNING_RATE | {
                "budget": budget,
                "epsilon": LinearSchedule(0.5, 0.02, budget * 3 // 4),
            }
            default |= _CONTINUOUS_PRESET if _has_continuous_observations(world) else {}
        return {"default": default, "classic": {"learning_rate": 0.5, "epsilon": 0.1}}


class OnPolicySettings(ControlSettings):
    """The settings of a method that learns the values of its behavior policy."""


def _has_continuous_observations(world: World) -> bool:
    return not world.is_finite and isinstance(world.spaces[0], Box)


def _compute_default_budget(world: World) -> int:
    if world.is_finite:
        return _compute_finite_budget(world.mdp)
    return 1_500_000 if _has_continuous_observations(world) else 200_000


def _compute_finite_budget(mdp: SparseMDP, min_steps: int = _MIN_STEPS, scale: float = 1) -> int:
    return min(round(scale * max(_STEPS_PER_PAIR * mdp.pair_count, min_steps)), _MAX_STEPS)


def _build_finite_preset(mdp: SparseMDP, discount: float, is_on_policy: bool) -> dict[str, Any]:
    """Return the overrides of the field defaults for a run in `mdp` with `discount`."""
    is_stochastic = len(mdp.next_state) > mdp.pair_count or len(mdp.reward_std) > 0
    has_many_actions = is_stochastic and mdp.action_count > _MANY_ACTIONS_THRESHOLD
    horizon, is_episodic = _estimate_horizon(mdp, discount)
    # Under the rate α / (1 + n / H), the initial error shrinks as n ^ (-α H / horizon).
    learning_rate_decay_visits = max(_MIN_DECAY_VISITS, round(2 * horizon))
    budget = _compute_finite_budget(
        mdp,
        # The gaps between many similar actions are small relative to the noise.
        min_steps=_MIN_STEPS * (4 if has_many_actions else 1),
        scale=max(1, horizon / _MIN_DECAY_VISITS) if is_stochastic and not is_episodic else 1,
    )
    decay_steps = budget * 3 // 4
    preset = {
        "budget": budget,
        "epsilon": LinearSchedule(0.5, 0.02, decay_steps),
        "learning_rate": 0.5,
        "learning_rate_decay_visits": learning_rate_decay_visits,
    }
    if has_many_actions and is_episodic and discount > 0.99:
        # The maximum of many noisy estimates is too high, and no discount shrinks that bias around a cycle.
        preset |= {"learning_rate": 0.1, "learning_rate_decay_visits": 50}
    elif is_on_policy:
        # The target values move while ε falls, so the rate must not vanish.
        preset["learning_rate"] = 0.1 if has_many_actions else 0.5
    elif is_stochastic:
        # Once the values have propagated, a rate of about 2 / n averages the noise out.
        preset["learning_rate"] = LinearSchedule(0.5, 2 / learning_rate_decay_visits, decay_steps)
    # Where every step has a cost and no noise, the initial value 0 is optimistic and explores by itself.
    if (is_stochastic or (mdp.reward >= 0).any()) and _has_distant_states(mdp):
        preset["exploring_starts"] = LinearSchedule(0, 0.5, budget // 10)
    return preset


def _estimate_horizon(mdp: SparseMDP, discount: float) -> tuple[float, bool]:
    """Return the effective horizon in steps, and whether episodes end only in particular states."""
    outcome_pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
    end_probability = np.bincount(outcome_pair, mdp.probability * mdp.terminated).min(initial=1)
    is_episodic = bool(mdp.terminated.any() and end_probability == 0)
    max_horizon = mdp.state_count if is_episodic else _MAX_HORIZON
    return 1 / max(1 - discount * (1 - end_probability), 1 / max_horizon), is_episodic


def _has_distant_states(mdp: SparseMDP) -> bool:
    """Return whether a state is over `_MAX_START_DISTANCE` steps from every start: ε-greedy can miss it."""
    outcome_state = np.repeat(mdp.pair_state, np.diff(mdp.outcome_offsets))
    is_reached = mdp.start > 0
    for _ in range(_MAX_START_DISTANCE):
        is_reached[mdp.next_state[is_reached[outcome_state]]] = True
    return not (is_reached | mdp.terminal_mask).all()
