import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgui import MDP, InputError, load_world, solve
from rlgui.runs.exporting import export_policy, export_transitions, export_values
from rlgui.worlds.policy_table import with_policy
from rlgui.worlds.registry import restore_world


def list_named_transitions(mdp):
    pair = np.repeat(np.arange(mdp.pair_count), np.diff(mdp.outcome_offsets))
    states, actions = np.array(mdp.state_names, object), np.array(mdp.action_names, object)
    state = mdp.pair_state[pair]
    columns = [
        states[state],
        actions[mdp.pair_action[pair]],
        states[mdp.next_state],
        mdp.reward,
        mdp.terminated,
    ]
    columns += [mdp.probability.round(12), mdp.start[state].round(12)]
    return sorted(zip(*columns, *([mdp.reward_std] if len(mdp.reward_std) else []), strict=True))


def read_cells(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("name", ["tour", "maximisation-bias", "gambler", "Taxi-v4"])
def test_transitions_round_trip(name, suffix, tmp_path):
    mdp, path = load_world(name).mdp, tmp_path / f"out{suffix}"
    export_transitions(mdp, path)
    assert list_named_transitions(load_world(path).mdp) == list_named_transitions(mdp)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.text("=+-@#'\",; aAé01", min_size=1).map(str.strip).filter(bool),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    st.floats(-1e12, 1e12) | st.just(1.234),
)
def test_names_are_escaped_and_round_trip(tmp_path_factory, names, reward):
    first, second, action = names
    mdp = MDP.from_dict({first: {action: [(0.25, second, reward), (0.75, first, 0)]}})
    path = tmp_path_factory.mktemp("export") / "out.csv"
    export_transitions(mdp, path)
    assert not any(cell[0] in "=+-@" for row in read_cells(path) for cell in row[:3])
    assert list_named_transitions(load_world(path).mdp) == list_named_transitions(mdp)


def test_non_finite_values_are_labeled(tmp_path):
    mdp = MDP.from_dict({"=1+1": {"go": [(1, "b", 0)]}, "b": {"go": [(1, "c", 0)]}})
    export_values(mdp, np.array([-0.1, -np.inf, np.nan]), tmp_path / "v.csv")
    expected = [["state", "value"], ["'=1+1", "-0.1"], ["b", "unbounded below"], ["c", "undefined"]]
    assert read_cells(tmp_path / "v.csv") == expected


def test_policy_round_trips_through_world_record(tmp_path):
    solution = solve("gambler")
    export_policy(solution.mdp, solution.best_pairs, tmp_path / "best.csv")
    mdp = restore_world(with_policy(solution.mdp, tmp_path / "best.csv").to_record())
    assert np.array_equal(mdp.policy > 0, solution.best_pairs)
    assert mdp.to_dense(mdp.policy)[51, [0, 48]].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        (
            "My policy\nState;Action;Probability\n0;wait;1/4\n0;Cut;75%\n1;cut;1\n2;wait;1,0",
            [0.25, 0.75, 0, 1, 1, 0],
        ),
        ("action,state\nwait,0\ncut,0\ncut,1\nwait,2", [0.5, 0.5, 0, 1, 1, 0]),
    ],
)
def test_handwritten_policy_is_parsed(text, policy, tmp_path):
    (tmp_path / "policy.csv").write_text(text)
    assert with_policy(load_world("forest"), tmp_path / "policy.csv").mdp.policy.tolist() == policy


@pytest.mark.parametrize(
    ("world", "rows", "message"),
    [
        ("forest", "0,wait,1\n1,wait,1", "'2' has no action"),
        ("forest", "0,wait,1\n1,wait,1\n2,cut,0.5", "State '2'.*0.5"),
        ("forest", "0,wiat,1", "Line 2: Unknown action 'wiat'. Did you mean wait"),
        ("student", "phone,pub,1", "Line 2: the action 'pub' is not available in state 'phone'"),
        ("tour", "0,1,up,1", "Quote a cell"),
    ],
)
def test_invalid_policy_is_rejected(world, rows, message, tmp_path):
    (tmp_path / "policy.csv").write_text(f"state,action,probability\n{rows}")
    with pytest.raises(InputError, match=message):
        with_policy(load_world(world), tmp_path / "policy.csv")
