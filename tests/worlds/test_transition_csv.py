import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlgui import MDP, Graph, InputError, load_world, solve
from rlgui.mdp import transitions
from rlgui.worlds.formats.transition_csv import parse_transition_rows
from rlgui.worlds.graph import Transition
from rlgui.worlds.number_parsing import parse_number

HEADER = "state,action,next_state,probability,reward\n"
CLEAN = HEADER + "NA,go,Café,0.25,-1.5\nNA,go,007,0.75,1250\nCafé,stay,Café,1,0\n"
ROWS = (
    Transition("NA", "go", "Café", 0.25, -1.5),
    Transition("NA", "go", "007", 0.75, 1250),
    Transition("Café", "stay", "Café", 1, 0),
)
GERMAN = (
    "State;Action;Next State;Probability;Reward\n"
    "NA;go;Café;0,25;-1,5\nNA;go;007;0,75;1.250\nCafé;stay;Café;1;0\n"
)


@pytest.fixture
def load_table(tmp_path):
    def load(content, suffix=".csv"):
        path = tmp_path / f"table{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_world(path)

    return load


DIALECTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "separator hint": "sep=;\n" + GERMAN,
    "Excel UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel on Windows": CLEAN.encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "titles": "The state and action table, by Monday,,,\n,,,,\n" + CLEAN,
    "footers": CLEAN + ",,,,\nTotal,,,2,1248.5\nChecked in May 2026,,,,\n",
    "comment": CLEAN + "# NA,go,NA,1,0\n",
    "header again": CLEAN.replace("Café,stay", HEADER + "Café,stay"),
    "spaces after commas": CLEAN.replace(",", " , "),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "formatted numbers": HEADER + 'NA,go,Café,1/4,($1.50)\nNA,go,007,75%,"1,250"\nCafé,stay,Café,100 %,0\n',
    "other order and extra columns": ",Reward ($),notes,idstateto,idaction,idstatefrom,P\n"
    "0,−1.5,hm,Café,go,NA,.25\n1,1 250,,007,go,NA,7.5E-1\n2,0,,Café,stay,Café,1.000\n",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_csv_dialects_give_equal_rows(load_table, dialect):
    assert load_table(DIALECTS[dialect]).transitions == ROWS


def test_tab_separated_text_opens_as_tsv_or_txt(load_table):
    for suffix in (".tsv", ".TXT"):
        assert load_table(CLEAN.replace(",", "\t"), suffix).transitions == ROWS


@pytest.mark.parametrize("name", ["Café", "é", "→★←", "状態", "Ωμέγα", "😀", "ÀÉÎ ß", "№1 ± ½"])
def test_utf8_is_detected(load_table, name):
    rows = "".join(f"{name},{name}{index},{name},1,0\n" for index in range(30))
    assert load_table(HEADER + rows).state_names == (name,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows below"),
        ("a,go,b,1,0\n", "no header"),
        ("state,action,next_state,probability,cost\na,go,b,1,0", "no column reward"),
        (HEADER.replace("\n", ",terminl\n") + "a,go,a,1,0,1", "Did you mean terminal"),
        (HEADER.replace("\n", ",R\n") + "a,go,a,1,0,1", "more than one column for reward"),
        (HEADER.replace("\n", ",terminal\n") + "a,go,a,1,0,maybe", "Line 2, terminal"),
        (HEADER + "a,go,b,1,2,5", "Line 2: '5' stands beyond"),
        (HEADER + "a,go,b,1,", "Line 2: reward is empty"),
        (HEADER + "a,go,b,1,0\nb;go;a;1;0", "Line 3: action is empty"),
        (HEADER + "\na,go,b,1,#DIV/0!", "Line 3, reward: '#DIV/0!' is not a number"),
        (HEADER + 'a,go,b,1,0\n"b,go,a,1,0\nc,go,a,1,0', "Line 3: a quotation mark"),
        (HEADER + "a,go,b,1,0\nb go a 1 0", "Line 3: action is empty"),
        (HEADER + "a,go,b,1,nan", "not a number"),
        (HEADER + 'a,go,b,1,"1,250"', "Line 2, reward: 1,250 could be 1250"),
        (HEADER.replace(",", ";") + "a;go;b;1;1.250", "1.250 could be 1250"),
        (HEADER + "a,go,b,50,0", "Line 2, probability: 50 is not from 0 to 1"),
        (HEADER + "a,go,b,.45,0\na,go,a,.9,0", "Line 2: State 'a', action 'go'.* 1.35"),
        (HEADER.replace("\n", ",reward_std\n") + "a,go,b,1,0,1\nb,go,a,1,0,-2", "Line 3: .*reward_std.* -2"),
        (HEADER + "low,go,high,1,0\nhigh,go,Low,1,0", "Line 3: the next state 'Low' has no rows, but 'low'"),
        (HEADER + "0,go,7,1,0\n007,go,0,1,0", "'7' has no rows"),
        (
            "start,b\n" + HEADER.replace("\n", ",start_probability\n") + "a,go,b,1,0,1\nb,go,a,1,0,0",
            "Line 1: the start state is 'b', but its start_probability is 0",
        ),
        (b"PK\x03\x04\x00\x00\x81\x90", "not text"),
    ],
)
def test_invalid_table_error_names_line_and_cause(load_table, text, message):
    with pytest.raises(InputError, match=message):
        load_table(text)


def test_table_semantics(load_table):
    rows = "10,a,2,0.33,3\n10,a,2,0.33,6\n10,a,7,0.33,0\n2,a,10,1,1\n"
    world = load_table(HEADER + rows)
    assert isinstance(world, Graph) and world.discount is None
    solution = solve(world, discount=0.5)
    assert list(world.mdp.state_names) == ["2", "7", "10"]
    # V(10) = 3 + V(2) / 3 and V(2) = 1 + V(10) / 2; state 7 has no rows.
    assert solution.values == pytest.approx([3, 0, 4], abs=1e-6)
    assert solution.start_value == pytest.approx(4, abs=1e-6)


def test_float_state_labels_become_integers(load_table, tmp_path):
    np.savetxt(
        tmp_path / "saved.csv", [[10, 0, 2, 1, 5], [2, 1, 10, 1, 0]], delimiter=",", header=HEADER.strip()
    )
    for graph in (load_world(tmp_path / "saved.csv"), load_table(HEADER + "10,0,2.0,1,5\n2,1,10.0,1,0")):
        assert graph.transitions == (Transition("10", "0", "2", 1, 5), Transition("2", "1", "10", 1, 0))


def test_multi_block_table_opens_as_mdp(load_table):
    rows = "".join(f"s{i};go;s{i + 1};1;{'1.000' if i < 9_999 else '0,5'}\n" for i in range(10_000))
    mdp = load_table(HEADER.replace(",", ";") + rows)
    assert isinstance(mdp, MDP)
    assert np.array_equal(mdp.next_state, np.arange(1, 10_001))
    assert mdp.reward.tolist() == [1000] * 9_999 + [0.5]


def test_transition_limit_is_checked_before_parsing(load_table, monkeypatch):
    monkeypatch.setattr(transitions, "MAX_TRANSITIONS", 5)
    with pytest.raises(InputError, match="up to 5 transitions"):
        load_table(HEADER + "not even a row\n" * 10)


def test_paste_needs_no_header_or_valid_sums():
    assert parse_transition_rows("s\ta\tb\t0,5\t2\r\nb\tgo on\ts\t1/4\t-1\tTRUE\r\n") == [
        Transition("s", "a", "b", 0.5, 2),
        Transition("b", "go on", "s", 0.25, -1, True),
    ]
    assert tuple(parse_transition_rows(GERMAN)) == ROWS
    with pytest.raises(InputError, match="needs 5 cells"):
        parse_transition_rows("a\tb")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1/3", 1 / 3),
        ("1/1,000", 0.001),
        ("50%", 0.5),
        ("0,5", 0.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1.234,5", 1234.5),
    ],
)
def test_formatted_numbers_are_parsed(text, value):
    assert parse_number(text) == value


@pytest.mark.parametrize(
    "text", ["", ".", "%", "1/0", "1,234", "1 1/2", "1.2.3", "1_0", "inf", "1e999", "(-1)"]
)
def test_invalid_number_is_rejected(text):
    with pytest.raises(InputError):
        parse_number(text)


@settings(derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_float_repr_round_trips(number):
    assert parse_number(repr(number)) == number


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text('ab01,;\t\n\r"#./%- ', max_size=40), st.sampled_from(["", HEADER]))
def test_fuzzed_paste_parses_or_raises_input_error(text, header):
    try:
        rows = parse_transition_rows(header + text)
    except InputError:
        return
    assert all(row.state and row.action and row.next_state and 0 <= row.probability <= 1.01 for row in rows)
