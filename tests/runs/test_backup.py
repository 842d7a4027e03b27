import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlgui import MDP, Run
from rlgui.runs.backup import MAX_ACTIONS, MAX_OUTCOMES, explain_backup
from tests.mdp import brute_force as brute

WORLD = MDP.from_dict(
    {
        "home": {"walk": [(0.75, "park", 1), (0.25, "end", -2)], "drive": [(1, "end", -1)]},
        "park": {"walk": [(1, "end", -4)]},
        "end": {},
    }
)


def train_and_explain(world, algorithm, state, discount):
    return explain_backup(Run(world, algorithm, discount=discount).train().snapshot(), state, discount)


def test_optimality_backup_text():
    assert train_and_explain(WORLD, "value-iteration", 0, 0.5).text().splitlines() == [
        "V(home) = max(−1.25, −1) = −1",
        "",
        "Q(walk) = −1.25",
        "  = 0.75 × (1 + 0.5 × (−4))  → park",
        "  + 0.25 × (−2 + 0.5 × 0)  → end (terminal)",
        "",
        "Q(drive) = −1  (best)",
        "  = 1 × (−1 + 0.5 × 0)  → end (terminal)",
    ]


def test_expectation_backup_and_terminal_state_text():
    backup = train_and_explain(WORLD, "policy-evaluation", 0, 0.5)
    assert backup.format_equation() == "V(home) = 0.5 × (−1.25) + 0.5 × (−1) = −1.125"
    assert train_and_explain(WORLD, "policy-evaluation", 2, 0.5).text() == "V(end) = 0, since it is terminal"


def test_elision_keeps_greedy_action_and_total():
    table = {
        "a": {action: [(1 / 50, "a", action + extra, True) for extra in range(50)] for action in range(40)}
    }
    backup = train_and_explain(MDP.from_dict(table), "fast-solver", 0, 0.9)
    assert (len(backup.actions), backup.omitted_action_count) == (MAX_ACTIONS, 40 - MAX_ACTIONS)
    [best] = [action for action in backup.actions if action.is_greedy]
    assert (best.name, best.omitted_outcome_count) == ("39", 50 - MAX_OUTCOMES)
    assert sum(each.probability * each.reward for each in best.outcomes) + best.remainder == pytest.approx(
        63.5
    )
    assert backup.value == pytest.approx(63.5)


def test_unbounded_value_is_formatted_as_infinity():
    trap = MDP.from_dict({"a": {"stay": [(1, "a", -1)]}})
    assert train_and_explain(trap, "value-iteration", 0, 1).format_equation() == "V(a) = max(−∞) = −∞"


@given(
    brute.sample_tables(),
    st.sampled_from(["value-iteration", "q-value-iteration", "policy-evaluation"]),
    st.integers(0, 2),
)
def test_backup_predicts_next_sweep(table, algorithm, sweeps):
    run = Run(brute.build_mdp(table), algorithm, discount=0.9).train(sweeps)
    predicted = [explain_backup(run.snapshot(), state, 0.9).value for state in table]
    np.testing.assert_allclose(run.train(1).snapshot().values, predicted, rtol=0, atol=1e-6)
