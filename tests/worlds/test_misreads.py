"""Meaningful input is either applied or refused, never silently ignored."""

from dataclasses import replace

import numpy as np
import pytest

from rlgui import MDP, Graph, Grid, InputError, load_world, save_world, solve
from rlgui.runs.exporting import export_transitions
from rlgui.worlds.graph import Transition
from rlgui.worlds.grid import GOAL
from rlgui.worlds.policy_table import with_policy
from rlgui.worlds.registry import restore_world

HEADER = "state,action,next_state,probability,reward\n"
LOOP = HEADER + "a,stay,a,1,1\n"


def write_file(directory, text):
    (path := directory / "world.txt").write_text(text, "utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "discount", "expected"),
    [
        (HEADER + "a,go,# 1,1,0\n# 1,go,end,1,100", None, 99),
        (HEADER + "a,go,≤2,1,−2\n≤2,go,end,1,−4", 0.5, -4),
        ("s,a,s',p,r,gamma\na,stay,a,1,1,0.5", None, 2),
        ("discount,0.5\n" + LOOP, None, 2),
        ("Stock (gamma = 0.5)\n" + LOOP, None, 2),
        (LOOP + "# discount: 0.5", None, 2),
        ("start,b\n" + LOOP + "b,go,end,1,7", None, 7),
        ("s\ta\ts’\tPr\tR\na\tgo\tb\t1\t3", None, 3),
        ("s a s' T R\na go b 1 3", None, 3),
        ("S . . 8\n. # . -2", 0.5, 2),
    ],
)
def test_file_content_determines_start_value(text, discount, expected, tmp_path):
    assert solve(write_file(tmp_path, text), discount=discount).start_value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a,go,a,0.995,1", "0.995, not 1"),
        ("discount,0.5\n" + LOOP + "gamma,0.9", "one discount"),
        ("horizon,10\n" + LOOP, "looks like a setting"),
        ("b,go,a,1,0\n" + LOOP, "above the header"),
        ("s,a,s',p,r,cost\na,go,b,1,0,2", "ambiguous"),
        ("s,a,s',p,r,is_start\na,go,b,1,0,1", "'is_start' seems to affect"),
        ("action,state,low,high,reward\nwait,low,0.5,0.5,0", "matrix"),
        ("a,go,b,1,3", "no header"),
        ("numStates 2\ntransition 0 0 1 3 1.0", "keyword lines"),
        ("PK\x03\x04", "workbook"),
        ("S F F\n# F F\nF F G", "could be a wall"),
    ],
)
def test_unusable_content_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_world(write_file(tmp_path, text))


def test_policy_csv_in_code_fence_is_parsed(tmp_path):
    path = write_file(tmp_path, "```csv\nstate,action\n0,cut\n1,wait\n2,wait\n```\n")
    assert with_policy(load_world("forest"), path).mdp.policy.tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize(("key", "next_state"), [((0, 1), (0, np.int64(1))), (1, 1.0), (1.0, np.int8(1))])
def test_equal_keys_are_one_state(key, next_state):
    mdp = MDP.from_dict({"a": {0: [(1, next_state, 2)]}, key: {0: [(1, next_state, 3)]}}, discount=0.5)
    assert solve(mdp).values == pytest.approx([5, 6])


def test_misspelled_next_state_in_dictionary_is_refused():
    with pytest.raises(InputError, match="'Low' is not a key"):
        MDP.from_dict({"low": {"go": [(1, "Low", 0)]}})


@pytest.mark.parametrize(
    "rewards", [{"a": 3}, {("a", "go"): 3}, {"a": {"go": {"b": 3}}}, lambda s, a, t: 3 * (t == "b")]
)
def test_rewards_argument_forms(rewards):
    assert MDP.from_dict({"a": {"go": {"b": 1}}}, rewards=rewards).reward.tolist() == [3]


@pytest.mark.parametrize(("row", "reward"), [([0, 0], 0), ([1, 0], -np.inf)])
def test_zero_row_or_minus_infinity_removes_action(row, reward):
    mdp = MDP.from_arrays([[[0, 1], [0, 1]], [[1, 0], row]], [[3, 1], [1, reward]], 0.5)
    assert mdp.pair_count == 3 and solve(mdp).values == pytest.approx([4, 2])


@pytest.mark.parametrize("cell", [(2, 1), (0, 3), (-1, 0), (0.5, 0)])
def test_painting_outside_grid_is_refused(cell):
    with pytest.raises(InputError, match="outside the 2×3 grid"):
        Grid.blank(2, 3).painted(cell, GOAL)


def test_checkpoint_graph_is_normalized():
    graph = Graph(transitions=(Transition("a", "go", "a", 0.995, 1),))
    assert graph.invalid_sums == {("a", "go"): 0.995}
    assert restore_world(graph.to_record()).mdp.probability.tolist() == [1]


@pytest.mark.parametrize("name", ["tour", "short-corridor"])
def test_export_keeps_discount_step_limit_and_policy(name, tmp_path):
    mdp = load_world(name).mdp
    weights = 1.0 + mdp.pair_action
    mdp = replace(mdp, step_limit=50, policy=weights / np.bincount(mdp.pair_state, weights)[mdp.pair_state])
    export_transitions(mdp, tmp_path / "out.csv")
    copy = load_world(tmp_path / "out.csv").mdp
    assert (copy.discount, copy.step_limit, copy.aliased) == (mdp.discount, 50, mdp.aliased)
    assert solve(copy, "policy-evaluation").start_value == pytest.approx(
        solve(mdp, "policy-evaluation").start_value, abs=1e-5
    )


@pytest.mark.parametrize(
    "name", ["**Café noir**", "<b>Café noir</b>", "`Café noir`", "Cafe noir", "Café-noir", "Café noir."]
)
def test_next_state_with_markup_or_other_punctuation_is_refused(name, tmp_path):
    with pytest.raises(InputError, match="has no rows, but 'Café noir' has"):
        load_world(write_file(tmp_path, HEADER + f"a,go,{name},1,2\nCafé noir,go,a,1,3"))


@pytest.mark.parametrize(("state", "terminal"), [("s", "s'"), ("s", "s*"), ("s", "ŝ"), ("1", "-1")])
def test_decorated_name_is_distinct_state(state, terminal):
    assert list(MDP.from_dict({state: {"go": [(1, terminal, 2)]}}).terminal_mask).count(True) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOOP + "# 2,go,a,1,5", "could be a name"),
        (HEADER + "#a,go,a,1,5\na,stay,a,1,1", "could be a name"),
        ("Stock (gamma = 0.5; start = a)\n" + LOOP, "separate lines"),
        ("s,a,s',p,r,cost value\na,go,b,1,0,2", "ambiguous"),
        ("start: low fule\n" + LOOP + "low fuel,go,a,1,0", "Unknown state"),
    ],
)
def test_ambiguous_row_or_setting_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_world(write_file(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Start state is b\n" + LOOP + "b,go,end,1,7", 7),
        ("Start in b.\n" + LOOP + "b,go,end,1,7", 7),
        ("Start: Monday 9am\nStart at noon\n" + LOOP, 100),
        ("# gamma = 0.5 (from the book)\n" + LOOP, 2),
        ("s,a,s',p,r,discount value\na,stay,a,1,1,0.5", 2),
        ("s,a,s',p,r,p*reward,end_time\na,stay,a,1,1,1,3", 100),
        (LOOP + "# a,go,a,1,5\n# c,go,d,1,5\n# d,go,c,1,5", 100),
    ],
)
def test_only_setting_lines_are_applied(text, expected, tmp_path):
    assert solve(write_file(tmp_path, text)).start_value == pytest.approx(expected)


def test_graph_file_refuses_undeclared_misspelled_state(tmp_path):
    path = tmp_path / "world.toml"
    text = 'format = 1\nkind = "graph"\ntransitions = [["low", "go", "Low", 1.0, 2.0]]\n'
    path.write_text(text)
    with pytest.raises(InputError, match="'Low' has no rows, but 'low' has"):
        load_world(path)
    for suffix in ('states = ["low", "Low"]', "[positions]\nLow = [0, 0]"):
        path.write_text(text + suffix)
        assert solve(path).start_value == 2
    path.write_text(
        'format = 1\nkind = "graph"\nstart = "low"\ntransitions = [\n    ["low", "go", "Low", 1, 2.0],\n]\n'
    )
    assert solve(path).start_value == 2
    save_world(Graph(transitions=(Transition("low", "go", "Low", 1, 3),)), path)
    assert solve(path).start_value == 3


@pytest.mark.parametrize(("probability", "count"), [(0.166, 6), (0.1666, 6), (0.142, 7)])
def test_truncated_repeating_decimals_are_normalized(probability, count):
    mdp = MDP.from_dict({"a": {"go": [(probability, "a", 1)] * count}})
    assert mdp.probability == pytest.approx([1 / count] * count)


@pytest.mark.parametrize(("probability", "count"), [(0.999, 1), (0.499, 2), (0.165, 6), (0.249, 4)])
def test_unexplained_sum_error_is_refused(probability, count):
    with pytest.raises(InputError, match="not 1"):
        MDP.from_dict({"a": {"go": [(probability, "a", 1)] * count}})
