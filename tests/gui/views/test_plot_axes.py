import numpy as np
import pytest


def test_narrow_log_axis_has_round_ticks(user):
    user.open("4x3")
    for _ in range(2):
        user.click_button("Step")
    (plot,) = user.get_panel("Plots").plots.values()
    for low, high, expected in (0.35, 0.78, [0.4, 0.5, 0.6, 0.7]), (0.15, 6, [0.2, 0.5, 1, 2, 5]):
        ((_, ticks),) = plot.getAxis("left").tickValues(np.log10(low), np.log10(high), 200)
        assert 10 ** np.array(ticks) == pytest.approx(expected)
    assert plot.getAxis("bottom").tickValues(0.9, 2.1, 300)[0][1] == [1, 2]
