"""SplitMix64 (Steele, Lea and Flood, 2014), the random number generator of compiled kernels.

The state is one 64-bit word, and each function returns the advanced state with its sample. Unlike a NumPy
generator, a word stays in a register, is saved as it is, and is cheap enough to have one per run.
"""

import numpy as np

from rlgui.jit import jit

RngState = np.uint64

GOLDEN_GAMMA, _MIX_1, _MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@jit
def next_uint64(rng_state: RngState) -> tuple[np.uint64, RngState]:
    rng_state += GOLDEN_GAMMA
    bits = (rng_state ^ (rng_state >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31)), rng_state


@jit
def sample_uniform(rng_state: RngState) -> tuple[float, RngState]:
    """Sample from [0, 1)."""
    bits, rng_state = next_uint64(rng_state)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53, rng_state


@jit
def sample_index(count: int, rng_state: RngState) -> tuple[int, RngState]:
    """Sample an integer from [0, `count`)."""
    sample, rng_state = sample_uniform(rng_state)
    return int(sample * count), rng_state
