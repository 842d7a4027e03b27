"""Compiled action selection from a non-empty array of action values.

Each `select_` function returns an index into `values` and the advanced `rng_state`.
"""

import math

import numpy as np

from rlgui.algorithms.common.kernels import kernel
from rlgui.mdp.splitmix64 import RngState, sample_index, sample_uniform


@kernel
def find_max(values: np.ndarray) -> float:
    """Return `values.max()`, without its slow checks for NaN and for an empty array."""
    max_value = values[0]
    for index in range(1, len(values)):
        max_value = max(max_value, values[index])
    return max_value


@kernel
def select_argmax(values: np.ndarray, rng_state: RngState) -> tuple[int, RngState]:
    """Select the highest value, breaking ties uniformly at random."""
    max_value, argmax, tie_count = -np.inf, 0, 0
    for index in range(len(values)):
        value = values[index]
        tie_count = 1 if value > max_value else tie_count + (value == max_value)
        argmax = index if value > max_value else argmax
        max_value = max(max_value, value)
    if tie_count > 1:
        skip_count, rng_state = sample_index(tie_count, rng_state)
        while skip_count:
            argmax += 1
            skip_count -= values[argmax] == max_value
    return argmax, rng_state


@kernel
def select_epsilon_greedy(values: np.ndarray, epsilon: float, rng_state: RngState) -> tuple[int, RngState]:
    """Select uniformly with probability `epsilon`, and otherwise greedily."""
    sample, rng_state = sample_uniform(rng_state)
    return sample_index(len(values), rng_state) if sample < epsilon else select_argmax(values, rng_state)


@kernel
def select_softmax(
    values: np.ndarray, temperature: float, scratch: np.ndarray, rng_state: RngState
) -> tuple[int, RngState]:
    """Select in proportion to exp(value / `temperature`), or greedily if `temperature` is 0.

    `scratch`, which may be `values` itself, is overwritten with the cumulative weights.
    """
    if temperature == 0:
        return select_argmax(values, rng_state)
    max_value, total = find_max(values), 0.0
    for index in range(len(values)):
        scratch[index] = total = total + math.exp((values[index] - max_value) / temperature)
    (sample, rng_state), index = sample_uniform(rng_state), 0
    while index < len(values) - 1 and scratch[index] <= sample * total:
        index += 1
    return index, rng_state
