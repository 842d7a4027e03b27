"""The rule by which a candidate agent replaces the best agent of a run."""

import numpy as np


def should_replace_best(returns: np.ndarray, best_mean_return: float, standard_errors: int = 1) -> bool:
    """Return whether the mean of `returns` is at most `standard_errors` below `best_mean_return`.

    The later agent wins within sampling error, because the maximum of many noisy means is biased upward.
    To compare two agents on the same episodes, pass the differences of their returns and 0.
    """
    upper_bound = returns.mean() + standard_errors * returns.std() / np.sqrt(len(returns))
    return bool(upper_bound >= best_mean_return)
