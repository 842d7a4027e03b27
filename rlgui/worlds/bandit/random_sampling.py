"""Samplers for bandit kernels: Marsaglia and Tsang's ziggurat for normals, and their squeeze for gammas."""

import math

import numpy as np

from rlgui.jit import jit
from rlgui.mdp.splitmix64 import RngState, next_uint64, sample_uniform

_TAIL_START, _LAYER_AREA = 3.6541528853610088, 0.00492867323399


def _compute_layer_widths() -> np.ndarray:
    """Return the widths of 256 layers of equal area under exp(-x²/2), from the bottom up."""
    widths = [_LAYER_AREA / math.exp(-(_TAIL_START**2) / 2), _TAIL_START]
    while len(widths) < 256:
        widths.append(math.sqrt(-2 * math.log(_LAYER_AREA / widths[-1] + math.exp(-(widths[-1] ** 2) / 2))))
    return np.array([*widths, 0.0])


_WIDTHS = _compute_layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


def create_rng_states(seed: int, salt: bytes, count: int) -> np.ndarray:
    """Return `count` SplitMix64 states. The first ones do not depend on `count`."""
    return np.random.default_rng([seed, *salt]).integers(2**64, size=count, dtype=np.uint64)


@jit(error_model="numpy")
def sample_normal(rng_state: RngState) -> tuple[float, RngState]:
    while True:
        bits, rng_state = next_uint64(rng_state)
        layer = bits & np.uint64(255)
        x, next_layer = float(np.int64(bits) >> 10) * 2.0**-53 * _WIDTHS[layer], layer + np.uint64(1)
        if abs(x) < _WIDTHS[next_layer]:
            return x, rng_state
        while layer == 0:
            u, rng_state = sample_uniform(rng_state)
            v, rng_state = sample_uniform(rng_state)
            excess = -math.log(1 - u) / _TAIL_START
            if -2 * math.log(1 - v) > excess * excess:
                return math.copysign(_TAIL_START + excess, x), rng_state
        u, rng_state = sample_uniform(rng_state)
        if _HEIGHTS[layer] + u * (_HEIGHTS[next_layer] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
            return x, rng_state


@jit(error_model="numpy")
def _sample_gamma(shape: float, rng_state: RngState) -> tuple[float, RngState]:
    scale = 1.0
    if shape < 1:
        u, rng_state = sample_uniform(rng_state)
        scale, shape = (1 - u) ** (1 / shape), shape + 1
    d = shape - 1 / 3
    while True:
        x, rng_state = sample_normal(rng_state)
        root = 1 + x / math.sqrt(9 * d)
        v = root * root * root
        u, rng_state = sample_uniform(rng_state)
        if v > 0 and (u < 1 - 0.0331 * x * x * x * x or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return scale * d * v, rng_state


@jit(error_model="numpy")
def sample_beta(alpha: float, beta: float, rng_state: RngState) -> tuple[float, RngState]:
    x, rng_state = _sample_gamma(alpha, rng_state)
    y, rng_state = _sample_gamma(beta, rng_state)
    return x / (x + y), rng_state
