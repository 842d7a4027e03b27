"""Solving a finite world with a planner."""

import math
import time
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numba.core.event import install_timer

from rlgui.algorithms.planning.planner import Planner
from rlgui.algorithms.registry import find_algorithm, list_algorithms
from rlgui.errors import InputError
from rlgui.files import validate_path
from rlgui.mdp.solver.discounted_model import DiscountedModel
from rlgui.runs.arguments import ProgressCallback
from rlgui.runs.run import Run
from rlgui.worlds.base import resolve_discount
from rlgui.worlds.finite.world import MDP, wrap_as_world
from rlgui.worlds.policy_table import with_policy
from rlgui.worlds.registry import WorldSource, load_world

DEFAULT_PLANNER = "fast-solver"
EVALUATION, ITERATION = "policy-evaluation", "policy-iteration"


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The values and the policy that `solve` found."""

    mdp: MDP
    discount: float
    algorithm: str
    sweeps: int
    status: Literal["converged", "unbounded", "stopped"]
    seconds: float
    """The solving time, excluding loading and compilation."""
    status_message: str
    values: np.ndarray
    """In state order: +inf, -inf or NaN (undefined) where a state has no finite value."""
    stored_q_values: np.ndarray | None
    """Per pair, from a planner that stores Q-values."""
    best_pairs: np.ndarray
    policy_probabilities: np.ndarray | None = None
    """Per pair: the probabilities of the policy that was evaluated or iterated."""

    @cached_property
    def pair_probabilities(self) -> np.ndarray:
        """Per pair: `policy_probabilities` if there are any, else uniform over the optimal actions."""
        if self.policy_probabilities is not None:
            return self.policy_probabilities
        pair_state = self.mdp.pair_state
        # A state with no finite value has no optimal action, but a policy must still act there.
        is_selected = self.best_pairs | (np.bincount(pair_state, self.best_pairs) == 0)[pair_state]
        return is_selected / np.bincount(pair_state, is_selected)[pair_state]

    @cached_property
    def q_values(self) -> np.ndarray:
        """States × actions, with NaN where a state does not have an action."""
        if self.stored_q_values is not None:
            return self.mdp.to_dense(self.stored_q_values)
        return self.mdp.to_dense(
            DiscountedModel.from_mdp(self.mdp, self.discount).compute_q_values(self.values)
        )

    @cached_property
    def policy(self) -> np.ndarray:
        """One optimal action's index for each state; -1 if it is terminal or has no finite value."""
        pairs, policy = np.flatnonzero(self.best_pairs)[::-1], np.full(self.mdp.state_count, -1)
        policy[self.mdp.pair_state[pairs]] = self.mdp.pair_action[pairs]
        return policy

    @cached_property
    def best_actions(self) -> dict[str, list[str]]:
        """Every optimal action of each state, by name."""
        mdp, best = self.mdp, self.best_pairs
        names, actions = list(mdp.action_names), list[list[str]]([] for _ in self.values)
        for state, action in zip(mdp.pair_state[best].tolist(), mdp.pair_action[best].tolist(), strict=True):
            actions[state].append(names[action])
        return dict(zip(mdp.state_names, actions, strict=True))

    @property
    def start_value(self) -> float:
        starts = self.mdp.start > 0
        with np.errstate(invalid="ignore"):
            return float(self.mdp.start[starts] @ self.values[starts])

    def summary(self) -> dict[str, Any]:
        """Return the results as strict JSON values."""
        names, finite = self.mdp.state_names, np.isfinite(self.values)
        json_values = [value if math.isfinite(value) else None for value in self.values.tolist()]
        return {
            "world": self.mdp.name,
            "algorithm": self.algorithm,
            "discount": self.discount,
            "status": self.status,
            "sweeps": self.sweeps,
            "seconds": self.seconds,
            "start_value": self.start_value if np.isfinite(self.start_value) else None,
            "values": dict(zip(names, json_values, strict=True)),
            "policy": self.best_actions,
            "unbounded": {
                names[state]: {np.inf: "+inf", -np.inf: "-inf"}.get(self.values[state], "undefined")
                for state in np.flatnonzero(~finite).tolist()
            },
        }

    def __repr__(self) -> str:
        return f"<Solution of {self.mdp.name!r}: {self.status}, start value {self.start_value:g}>"


def _apply_discount(mdp: MDP, discount: float) -> MDP:
    """Return `mdp` with `discount`. Unlike `dataclasses.replace`, a shallow copy keeps the cached arrays."""
    if discount != resolve_discount(mdp, None):
        mdp = copy(mdp)
        object.__setattr__(mdp, "discount", discount)
    return mdp


def solve(
    world: WorldSource,
    algorithm: str | None = None,
    *,
    discount: float | None = None,
    tolerance: float = 1e-6,
    policy: str | Path | None = None,
    seed: int = 0,
    on_progress: ProgressCallback | None = None,
    **settings: Any,
) -> Solution:
    """Compute the values and the optimal actions of a finite world.

    Args:
        world: A world, or any source that `load_world` accepts.
        algorithm: A planner's name. Defaults to the fastest exact one, or to policy evaluation with `policy`.
        discount: The discount factor γ. Defaults to the world's, else 0.99.
        tolerance: The maximum error of a converged value.
        policy: A CSV file of state, action and probability: to evaluate, or to start policy iteration from.
        seed: Seeds a planner that uses randomness.
        on_progress: Called between time slices; it stops the planner by returning True.
        **settings: The planner's other settings.
    """
    spec = find_algorithm(algorithm or (DEFAULT_PLANNER if policy is None else EVALUATION))
    if not spec.capabilities.is_planner:
        planners = ", ".join(
            name for name, other in list_algorithms().items() if other.capabilities.is_planner
        )
        raise InputError(
            f"{spec.name} is not a planner, so use train instead of solve. The planners are: {planners}."
        )
    if policy is not None:
        if spec.name not in (EVALUATION, ITERATION):
            raise InputError(f"{spec.name} takes no policy. Use {EVALUATION} or {ITERATION}.")
        world = load_world(world)
        spec.check_supports(world)
        world = with_policy(world, validate_path("policy", policy))
        if spec.name == ITERATION and settings.setdefault("first_policy", "painted") != "painted":
            raise InputError("Give either a policy to start from or first_policy, not both.")
        if algorithm is None:
            settings.setdefault("evaluation", "linear")
    run = Run(world, spec.name, seed=seed, discount=discount, tolerance=tolerance, **settings)
    mdp = run.world.mdp if isinstance(run.world.mdp, MDP) else wrap_as_world(run.world.mdp)
    compile_seconds: list[float] = []
    # Numba holds this lock both to compile a kernel and to load one from its cache.
    with install_timer("numba:compiler_lock", compile_seconds.append):
        started = time.perf_counter()
        planner = run.train(on_progress=on_progress).algorithm
        snapshot = planner.get_partial_snapshot() if isinstance(planner, Planner) else planner.snapshot()
        seconds = time.perf_counter() - started
    assert snapshot.values is not None and snapshot.greedy_mask is not None
    status = run.algorithm.status
    return Solution(
        mdp=_apply_discount(mdp, run.task.discount),
        discount=run.algorithm.task.discount,
        algorithm=spec.name,
        sweeps=run.steps,
        status="stopped" if status == "running" else status,
        seconds=max(0.0, seconds - sum(compile_seconds)),
        status_message=snapshot.status_message,
        values=snapshot.values,
        stored_q_values=snapshot.q_values,
        best_pairs=snapshot.greedy_mask,
        policy_probabilities=snapshot.policy_probabilities,
    )
