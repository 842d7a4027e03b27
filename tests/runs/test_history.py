import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgui.algorithms.algorithm import RETURN
from rlgui.runs.history import BINS, History


@given(st.lists(st.integers(0, 3_000), min_size=1, max_size=8))
def test_bins_are_exact_means_for_any_batching(sizes):
    values = np.random.default_rng(0).normal(size=sum(sizes) + 1)
    steps = np.arange(len(values))
    whole, pieces = History(), History()
    whole.add(RETURN, steps, values, 0)
    for part in np.split(steps, np.cumsum(sizes)):
        pieces.add(RETURN, part, values[part], 0)
    series = pieces.series()["return"]
    assert np.array_equal(series.values, whole.series()["return"].values)
    assert len(series.values) <= BINS
    ends = series.steps.astype(int) + 1
    assert series.values == pytest.approx([part.mean() for part in np.split(values, ends[:-1])])
    assert (pieces.episodes, pieces.mean_return) == (len(values), pytest.approx(values[-100:].mean()))
