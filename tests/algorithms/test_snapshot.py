import numpy as np
import pytest

from rlgui import MDP, InputError
from rlgui.algorithms.snapshot import Snapshot

WORLD = MDP.from_dict({"a": {"x": [(1, "b", 0)], "y": [(1, "end", 0)]}, "b": {"y": [(1, "end", 0)]}})


def test_q_table_becomes_pairs_with_values_and_best():
    snapshot = Snapshot(1, mdp=WORLD, q_values=[[1, 2], [9, -3], [9, 9]])
    assert snapshot.q_values.tolist() == [1, 2, -3]
    assert snapshot.values.tolist() == [2, -3, 0]
    assert snapshot.greedy_mask.tolist() == [False, True, True]


@pytest.mark.parametrize("key", ["values", "q_values", "greedy_mask", "policy_probabilities"])
def test_wrong_shape_is_refused_with_both_shapes(key):
    with pytest.raises(InputError, match=rf"Snapshot.{key} has shape \(2, 3\).*\(3,\)"):
        Snapshot(1, mdp=WORLD, **{key: np.zeros((2, 3))})
