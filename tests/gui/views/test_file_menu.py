import csv

import numpy as np
import pytest
from PySide6.QtWidgets import QMessageBox

from rlgui.gui.experiments.window import ExperimentsWindow
from rlgui.worlds.registry import load_world
from tests.gui.views.planning_fixtures import DELAYED_REWARD, get_state_value


def test_csv_exports_match_solution(user, tmp_path):
    user.open(DELAYED_REWARD)
    user.run_to_completion()
    tables = {}
    for kind in "Transitions", "Values", "Policy":
        user.find_action(f"{kind}…").trigger()
        user.select_file(tmp_path / kind)
        tables[kind] = list(csv.reader((tmp_path / f"{kind}.csv").read_text("utf-8-sig").splitlines()))
    assert float(dict(tables["Values"])["B"]) == 9
    assert tables["Policy"][1][:2] == ["<b>A", "wait"]
    user.drop_file(tmp_path / "Transitions.csv")
    user.run_to_completion()
    assert get_state_value(user, "<b>A") == pytest.approx(0.9**2 * 10)


def test_exported_transitions_use_selected_discount(user, tmp_path):
    np.savez(tmp_path / "arrays.npz", P=np.full((1, 4, 4), 0.25), R=np.ones(4))
    user.open(tmp_path / "arrays.npz")
    user.set_setting("discount", "0.5")
    user.find_action("Transitions…").trigger()
    user.select_file(tmp_path / "table.csv")
    rows = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    assert float(next(rows)["discount"]) == 0.5


@pytest.mark.parametrize("name", ["lake.txt", "arrays.npz"])
def test_open_action_loads_other_formats(user, tmp_path, name):
    (tmp_path / "lake.txt").write_text("SF\nHG\n")
    np.savez(tmp_path / "arrays.npz", P=np.full((1, 4, 4), 0.25), R=np.ones(4))
    user.find_action("Open…").trigger()
    user.select_file(tmp_path / name)
    assert user.state.snapshot.mdp.state_count == load_world(tmp_path / name).mdp.state_count == 4


def test_quit_confirms_discarding_comparison(user, monkeypatch):
    monkeypatch.setattr("rlgui.gui.experiments.window.SAVE_PROMPT_THRESHOLD_SECONDS", 0)
    user.open("4x3")
    user.find_action("Compare…").trigger()
    user.wait_until()
    window = user.window.findChild(ExperimentsWindow)
    user.click(window.button)
    assert not user.window.close()
    user.click_dialog_button(QMessageBox.Cancel)
    assert user.window.isVisible() and window.isVisible()
    user.window.close()
    user.click_dialog_button(QMessageBox.Discard)
    assert not user.window.isVisible()
