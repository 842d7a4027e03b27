"""Worlds that are defined by a transition table: their base class, and the public `MDP`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import gymnasium as gym
import numpy as np

from rlgui.mdp.sparse_mdp import SparseMDP
from rlgui.mdp.transitions import Transitions, build_sparse_mdp
from rlgui.worlds.base import World, WorldRecord, validate_discount
from rlgui.worlds.batch import BatchOptions, VectorEnv
from rlgui.worlds.finite.env import MDPEnv
from rlgui.worlds.finite.serialization import deserialize_sparse_mdp, serialize_mdp


class FiniteWorld(World):
    """A world whose environments sample from `self.mdp`, which subclasses provide."""

    @property
    def is_finite(self) -> bool:
        return True

    def make_env(self, *, render: bool = False) -> gym.Env:
        return MDPEnv(self.mdp)

    def make_batch(self, num_envs: int, seed: int, options: BatchOptions) -> VectorEnv:
        if options.render:
            return super().make_batch(num_envs, seed, options)
        from rlgui.worlds.finite.vector_env import MDPVectorEnv  # imports Numba, too slow for start-up

        return MDPVectorEnv(self.mdp, num_envs, seed, options.step_limit or self.max_episode_steps)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MDP(SparseMDP, FiniteWorld):
    """A finite Markov decision process that can be solved, trained on and saved like any other world."""

    @staticmethod
    def from_arrays(
        P: Any, R: Any, discount: float | None = None, *, start: Any = None, name: str = "arrays"
    ) -> MDP:
        """Build an MDP from transition and reward matrices, in the convention of the MDP toolboxes.

        An action is unavailable in a state if its row of `P` is all zeros or its reward is -inf.

        Args:
            P: Transition probabilities P[a][s, s'], dense or sparse.
            R: Rewards R[s, a], R[s] or R[a][s, s'].
            discount: The discount factor γ, from 0 to 1.
            start: A state, {state: probability}, or one probability per state. Defaults to the first state.
            name: The name shown in reports and window titles.
        """
        from rlgui.mdp.constructors import build_mdp_from_arrays  # imports SciPy, too slow for start-up

        return wrap_as_world(build_mdp_from_arrays(P, R, start), discount=discount, name=name)

    @staticmethod
    def from_dict(
        table: Mapping,
        discount: float | None = None,
        *,
        rewards: Mapping | Callable | None = None,
        start: Any = None,
        name: str = "dictionary",
    ) -> MDP:
        """Build an MDP from nested dictionaries. A state without actions is terminal.

        Args:
            table: {state: {action: [(probability, next_state, reward[, terminated])]}}. The outcomes of an
                action may also be {next_state: probability}.
            discount: The discount factor γ, from 0 to 1.
            rewards: For outcomes without a reward: a dictionary keyed by state, by state and action, or by
                state, action and next state, or a function of all three.
            start: A state, {state: probability}, or one probability per state. Defaults to the first
                nonterminal state of `table`.
            name: The name shown in reports and window titles.
        """
        from rlgui.mdp.constructors import build_mdp_from_dict

        return wrap_as_world(build_mdp_from_dict(table, rewards, start), discount=discount, name=name)

    @property
    def has_aliased_states(self) -> bool:
        return self.aliased

    @property
    def mdp(self) -> MDP:
        return self

    def to_record(self) -> WorldRecord:
        return serialize_mdp(self)


def build_mdp(transitions: Transitions, start: np.ndarray, **attributes: Any) -> MDP:
    """Validate `transitions` and build an `MDP` with the given `name`, `discount`, `layout` and so on."""
    return wrap_as_world(build_sparse_mdp(transitions, start), **attributes)


def deserialize_mdp(record: WorldRecord) -> MDP:
    return wrap_as_world(deserialize_sparse_mdp(record))


def wrap_as_world(mdp: SparseMDP, **overrides: Any) -> MDP:
    """Return an `MDP` that shares the arrays of `mdp`, with the fields in `overrides` replaced."""
    attributes = {field.name: getattr(mdp, field.name) for field in fields(SparseMDP)} | overrides
    if attributes["discount"] is not None:
        attributes["discount"] = validate_discount(attributes["discount"])
    return MDP(**attributes)
