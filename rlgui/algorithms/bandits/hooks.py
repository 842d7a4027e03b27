"""The arguments of a bandit strategy's compiled hooks, the default hooks, and kernels that hooks share.

`parameters` is the result of the strategy's `get_parameters`. Sutton and Barto (2018), chapter 2.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlgui.algorithms.common.exploration import select_argmax
from rlgui.algorithms.common.kernels import kernel
from rlgui.mdp.splitmix64 import RngState

_CACHE_DTYPE = np.dtype([("leader", "u8"), ("runner_up_bound", "f8"), ("max_bonus", "f8")])
_BONUS_HEADROOM = 1.002


class RunState(NamedTuple):
    """The arrays of one run, which the hooks modify in place."""

    estimates: np.ndarray
    """Q(a)."""
    counts: np.ndarray
    """N(a). In `update_values` it includes the current pull."""
    extra: np.ndarray
    """The strategy's own `extra_size` numbers, which start at 0 and are saved."""
    scratch: np.ndarray
    """One number per arm."""
    bonus_scales: np.ndarray
    cache: Any
    """With `bonus_scales`, the state of `find_leader`. Runs share them, so `begin_run` must reset them."""


def allocate_scratch(arm_count: int) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the last three fields of a `RunState`."""
    return np.zeros(arm_count), np.zeros(arm_count), np.zeros(1, _CACHE_DTYPE)[0]


@kernel
def begin_run(parameters: Any, run: RunState) -> None:
    """Hook: called before a sequence of pulls in one run. By default, invalidate the leader cache."""
    run.cache.leader, run.cache.runner_up_bound, run.cache.max_bonus = 0, math.inf, 0.0


@kernel
def select_action(
    parameters: Any, run: RunState, pull_count: int, exploration: float, rng_state: RngState
) -> tuple[int, RngState]:
    """Hook: return the next arm and the advanced `rng_state`. By default, select the least pulled arm.

    `exploration` is the strategy's `compute_exploration` after `pull_count` pulls.
    """
    for arm in range(len(run.counts)):
        run.scratch[arm] = -run.counts[arm]
    return select_argmax(run.scratch, rng_state)


select_least_pulled = select_action


@kernel
def update_values(parameters: Any, run: RunState, arm: int, reward: float) -> None:
    """Hook: learn from a pull. By default, update the sample average."""
    update_estimate(run, arm, reward, 0.0, False)


@kernel
def update_estimate(
    run: RunState, arm: int, reward: float, learning_rate: float, replaces_initial: bool
) -> None:
    """Apply Q(a) ← Q(a) + α [r − Q(a)], where α is `learning_rate`, or 1 / N(a) if that is 0."""
    if run.counts[arm] == 1 and (learning_rate == 0 or replaces_initial):
        run.estimates[arm] = reward  # exact, however large the initial value was
    else:
        alpha = learning_rate if learning_rate > 0 else 1 / run.counts[arm]
        run.estimates[arm] += alpha * (reward - run.estimates[arm])


@kernel
def find_leader(run: RunState, bonus: float) -> int:
    """Return the arm with the highest Q(a) + `bonus` × `bonus_scales[a]`, or -1 if a tie is possible.

    While `bonus` is at most `max_bonus`, no arm but the cached leader scores above `runner_up_bound`, so a
    leader that exceeds that bound needs no search. Call `update_leader_cache` after each update.
    """
    estimates, scales, cache = run.estimates, run.bonus_scales, run.cache
    if (
        bonus > cache.max_bonus
        or estimates[cache.leader] + bonus * scales[cache.leader] <= cache.runner_up_bound
    ):
        max_bonus, leader, highest, second_highest = bonus * _BONUS_HEADROOM, 0, -math.inf, -math.inf
        for arm in range(len(estimates)):
            score = estimates[arm] + max_bonus * scales[arm]
            leader = arm if score > highest else leader
            highest, second_highest = max(highest, score), max(second_highest, min(highest, score))
        cache.leader, cache.runner_up_bound, cache.max_bonus = leader, second_highest, max_bonus
    is_unique = estimates[cache.leader] + bonus * scales[cache.leader] > cache.runner_up_bound
    return int(np.int64(cache.leader)) if is_unique else -1


@kernel
def update_leader_cache(run: RunState, arm: int) -> None:
    if arm != np.int64(run.cache.leader):
        score = run.estimates[arm] + run.cache.max_bonus * run.bonus_scales[arm]
        run.cache.runner_up_bound = max(run.cache.runner_up_bound, score)
