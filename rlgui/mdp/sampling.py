"""Sampling from an MDP inside a compiled kernel.

    state = sample_start_state(dynamics, rng_state)
    next_state, reward, terminated = step_mdp(dynamics, pair, rng_state)

`rng_state` is an array of one SplitMix64 state, which these functions advance in place.
"""

from typing import NamedTuple

import numpy as np

from rlgui.jit import jit
from rlgui.mdp import splitmix64
from rlgui.mdp.sparse_mdp import SparseMDP


class Dynamics(NamedTuple):
    """The arrays of a `SparseMDP`, for kernels. A start state may be terminal, and then has no pairs."""

    pair_offsets: np.ndarray
    outcome_offsets: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    reward_std: np.ndarray
    terminated: np.ndarray
    starts: np.ndarray
    """The states with a positive start probability."""
    cumulative_start: np.ndarray
    """The cumulative probabilities of `starts`."""


def get_dynamics(mdp: SparseMDP) -> Dynamics:
    starts = np.flatnonzero(mdp.start)
    outcomes = mdp.next_state, mdp.probability, mdp.reward, mdp.reward_std, mdp.terminated
    arrays = mdp.pair_offsets, mdp.outcome_offsets, *outcomes, starts, mdp.start[starts].cumsum()
    # Numba would recompile a kernel for each combination of read-only and strided arrays.
    return Dynamics._make(np.require(array, requirements=["C", "W"]) for array in arrays)


def create_rng_state(seed: int) -> np.ndarray:
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@jit
def sample_uniform(rng_state: np.ndarray) -> float:
    """Sample from [0, 1)."""
    sample, rng_state[0] = splitmix64.sample_uniform(rng_state[0])
    return sample


@jit(inline="always")
def sample_category(probabilities: np.ndarray, start: int, stop: int, rng_state: np.ndarray) -> int:
    """Sample an index in [`start`, `stop`) from `probabilities[start:stop]`, with one uniform sample."""
    index, remainder = start, sample_uniform(rng_state) - probabilities[start]
    while remainder >= 0 and index < stop - 1:
        index += 1
        remainder -= probabilities[index]
    return index


@jit(inline="always")
def sample_start_state(dynamics: Dynamics, rng_state: np.ndarray) -> int:
    cumulative = dynamics.cumulative_start
    return dynamics.starts[np.searchsorted(cumulative, sample_uniform(rng_state) * cumulative[-1], "right")]


@jit(inline="always")
def step_mdp(dynamics: Dynamics, pair: int, rng_state: np.ndarray) -> tuple[int, float, bool]:
    """Sample a transition of the state-action `pair`, and return (next state, reward, terminated)."""
    start, stop = dynamics.outcome_offsets[pair], dynamics.outcome_offsets[pair + 1]
    outcome = sample_category(dynamics.probability, start, stop, rng_state) if start + 1 < stop else start
    reward = dynamics.reward[outcome]
    if len(dynamics.reward_std) and dynamics.reward_std[outcome] > 0:
        # Box and Muller (1958). The ziggurat sampler of the bandits would change every seeded result.
        radius = np.sqrt(-2 * np.log(1 - sample_uniform(rng_state)))
        reward += dynamics.reward_std[outcome] * radius * np.cos(2 * np.pi * sample_uniform(rng_state))
    return np.int64(dynamics.next_state[outcome]), reward, dynamics.terminated[outcome]  # type: ignore[return-value]
