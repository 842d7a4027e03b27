import csv
from pathlib import Path

import pytest

TABLE = "state,action,next_state,probability,reward\n"
TABLE += "home,walk,park,1,1\nhome,drive,end,1,0.5\npark,walk,end,1,4\n"


@pytest.fixture(autouse=True)
def write_input_files(rlgui):
    Path("day.csv").write_text(TABLE)
    Path("habit.csv").write_text("state,action,probability\nhome,walk,0.25\nhome,drive,0.75\npark,walk,1\n")


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ("", 3),
        ("--policy habit.csv", 1.125),
        ("--policy habit.csv --algorithm policy-evaluation --set sweeps=in-place", 1.125),
        ("--algorithm policy-evaluation --set evaluation=linear", 1.75),
        ("--policy habit.csv --algorithm policy-iteration", 3),
        ("--algorithm policy-iteration --seed 3 --set evaluation=sweeps", 3),
        ("--algorithm q-value-iteration", 3),
    ],
)
def test_start_value_of_planners_and_policies(rlgui, options, value):
    assert rlgui(f"solve day.csv --discount 0.5 --json {options}").json["start_value"] == pytest.approx(value)


def test_exported_table_and_policy_reproduce_exported_values(rlgui):
    exports = "--export-values v.csv --export-policy p.csv --export-transitions t.csv"
    assert rlgui(f"solve FrozenLake-v1 {exports}").status == 0
    rows = csv.DictReader(Path("v.csv").read_text("utf-8-sig").splitlines())
    values = {row["state"]: float(row["value"]) for row in rows}
    assert values["0"] == pytest.approx(0.542026, abs=2e-6)
    assert rlgui("solve t.csv --policy p.csv --json").json["values"] == pytest.approx(values, abs=2e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policy habit.csv --algorithm value-iteration", "takes no policy"),
        ("--policy habit.csv --algorithm policy-iteration --set first_policy=random", "not both"),
        ("--policy missing.csv", "missing.csv"),
        ("--export-values habit.csv", "--force"),
        ("--export-values day.csv --force", "named twice"),
        ("--export-values v.csv --export-policy v.csv", "named twice"),
    ],
)
def test_bad_input_changes_no_file(rlgui, options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = rlgui(f"solve day.csv {options}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
