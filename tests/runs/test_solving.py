import json

import numpy as np
import pytest

from rlgui import MDP, InputError, solve

TABLE = {
    "home": {"walk": [(1, "park", 1)], "drive": [(1, "end", 1.5)]},
    "park": {"walk": [(1, "end", 1)]},
    "trap": {"walk": [(1, "trap", -1)]},
    "end": {},
}


def test_solution_arrays_and_names():
    solution = solve(MDP.from_dict(TABLE), discount=0.5)
    values = dict(zip(solution.mdp.state_names, solution.values, strict=True))
    assert values == pytest.approx({"home": 1.5, "park": 1, "trap": -2, "end": 0})
    np.testing.assert_allclose(solution.q_values[:2], [[1.5, 1.5], [1, np.nan]])
    assert solution.policy.tolist() == [-1 if name == "end" else 0 for name in values]
    assert solution.best_actions == {"home": ["walk", "drive"], "park": ["walk"], "trap": ["walk"], "end": []}


def test_summary_is_strict_json_with_unbounded_values():
    summary = json.loads(json.dumps(solve(MDP.from_dict(TABLE), discount=1).summary(), allow_nan=False))
    assert summary["status"] == "unbounded"
    assert summary["values"] == {"home": 2, "park": 1, "trap": None, "end": 0}
    assert summary["start_value"] == 2


def test_progress_callback_stops_solver():
    calls = iter([False, True])
    solution = solve("FrozenLake-v1", "value-iteration", on_progress=lambda _: next(calls))
    assert (solution.status, solution.sweeps) == ("stopped", 1)


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("FrozenLake-v1", {"algorithm": "dqn"}, "value-iteration"),
        ("FrozenLake-v1", {"tolerance": 0}, "tolerance"),
        ("FrozenLake-v1", {"discount": 1.1}, "discount"),
        ("CartPole-v1", {}, "transition table"),
    ],
)
def test_invalid_arguments_are_rejected(world, options, message):
    with pytest.raises(InputError, match=message):
        solve(world, **options)
