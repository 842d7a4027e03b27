"""Whether probabilities that do not sum to 1 are a rounded distribution, and may be normalized."""

from collections.abc import Collection

import numpy as np

# The margin above 0.01 admits 0.33 three times, also in single precision.
MAX_SUM_ERROR = 0.01 + 1e-7
_SINGLE_PRECISION_ERROR = 1e-6
_MAX_DECIMALS = 6
_REPEATING_DENOMINATORS = (7, 9, 11, 12)  # 9 and 12 include thirds and sixths


def find_invalid_sums(probabilities: np.ndarray, groups: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the indices of the `totals` that differ from 1 by more than rounding explains.

    `groups` holds each probability's index into `totals`.
    """
    errors = abs(totals - 1)
    inexact = ~(errors <= _SINGLE_PRECISION_ERROR)
    if not inexact.any():
        return np.empty(0, np.int64)
    selected = inexact[groups] & (probabilities > 0) & (probabilities <= 1)
    bounds = _compute_error_bounds(probabilities[selected], groups[selected], len(totals))
    return np.flatnonzero(~(errors <= np.minimum(bounds + _SINGLE_PRECISION_ERROR, MAX_SUM_ERROR)))


def is_distribution(probabilities: Collection[float] | np.ndarray) -> bool:
    values = probabilities if isinstance(probabilities, np.ndarray) else np.array([*probabilities], float)
    if not ((values >= 0) & (values <= 1 + MAX_SUM_ERROR)).all():
        return False
    return not len(find_invalid_sums(values, np.zeros(len(values), np.int8), values.sum(keepdims=True)))


def _compute_error_bounds(probabilities: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Return, per group, the sum of half a unit in the last decimal of each probability."""
    units = np.zeros(len(probabilities))
    for decimals in range(_MAX_DECIMALS, 0, -1):
        units[_is_multiple(probabilities, 10.0**-decimals)] = 10.0**-decimals
    # 0.5 beside 0.495 stands for 0.500. The factor below 0.5 rejects ties such as 0.5 + 0.49.
    smallest_units = np.full(group_count, 0.01)
    np.minimum.at(smallest_units, groups[units > 0], units[units > 0])
    bounds = np.where(_is_multiple(probabilities, 0.05), 0.49 * smallest_units[groups], 0.5 * units)
    # A repeating decimal may be truncated instead of rounded: 0.166 for 1/6.
    for denominator in _REPEATING_DENOMINATORS:
        errors = np.round(probabilities * denominator) / denominator - probabilities
        is_truncated = (units <= 0.001) & (errors < 0.95 * units)
        bounds = np.maximum(bounds, errors * is_truncated)
    return np.bincount(groups, bounds, group_count)


def _is_multiple(values: np.ndarray, unit: float) -> np.ndarray:
    return np.isclose(values / unit, np.round(values / unit), rtol=1e-7, atol=0)
