import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

import rlgui
from rlgui.runs.persistence.autosave import Autosave, list_orphaned_autosaves
from rlgui.worlds.graph import edits

FORMULA = '# my notes\nkind="gambler"\nname="Lecture 3"\ngoal=6\nheads=0.55\ndiscount=1\n'
GRID = 'kind = "grid"  # mine\nname = "Room"\nmap = """\nS . .\n. . G\n"""\n'


def open_text(user, path, text):
    path.write_text(text)
    user.drop_file(path)
    return path


def press_save(user):
    user.press_key(Qt.Key_S, Qt.ControlModifier)


def get_questions(user):
    return [box for box in user.window.findChildren(QMessageBox) if box.isVisible()]


def click_answer(user, text):
    (box,) = get_questions(user)
    (button,) = [button for button in box.buttons() if button.text().replace("&", "") == text]
    user.qtbot.mouseClick(button, Qt.LeftButton)
    user.wait_until()
    if text != "Save as…":
        user.window.activateWindow()
        user.wait_until(user.window.isActiveWindow)


def test_save_preserves_formula_unless_overwritten(user, tmp_path):
    path = open_text(user, tmp_path / "formula.toml", FORMULA)
    press_save(user)
    assert path.read_text() == FORMULA
    user.set_setting("discount", "0.5")
    press_save(user)
    expected = FORMULA.replace("discount=1", "discount=0.5")
    assert path.read_text() == expected and not user.window.isWindowModified()

    user.session.edit(edits.select_start_state(user.session.world, "1"), "choose the start")
    press_save(user)
    assert "formula" in get_questions(user)[0].text()
    click_answer(user, "Cancel")
    assert user.window.isWindowModified()
    press_save(user)
    click_answer(user, "Save as…")
    user.select_file(tmp_path / "graph.toml")
    assert path.read_text() == expected
    assert rlgui.load_world(tmp_path / "graph.toml").starts == {"1": 1}


def test_save_prompts_before_overwriting_external_edit(user, tmp_path):
    path = open_text(user, tmp_path / "room.toml", GRID)
    user.drag((0, 1))
    press_save(user)
    assert path.read_text() == GRID.replace("S . .", "S # .")
    path.write_text(external := GRID.replace("S . .", "S X X  "))
    press_save(user)
    assert "changed by another program" in get_questions(user)[0].text()
    click_answer(user, "Cancel")
    assert path.read_text() == external
    press_save(user)
    click_answer(user, "Overwrite")
    assert path.read_text() == GRID.replace("S . .", "S # .  ")
    press_save(user)
    assert not get_questions(user)


def test_save_never_overwrites_other_format(user, tmp_path):
    path = open_text(user, tmp_path / "lake.txt", "SF\nFG\n")
    press_save(user)
    user.select_file(tmp_path / "lake.toml")
    assert path.read_text() == "SF\nFG\n" and rlgui.load_world(tmp_path / "lake.toml").shape == (2, 2)


def test_save_prompts_before_overwriting_resumed_run(user, tmp_path, monkeypatch):
    run = rlgui.train("cliff", "q-learning", steps=10)
    run.save(path := tmp_path / "run.safetensors")
    user.drop_file(path)
    run.train(5_000).save(path)
    monkeypatch.setattr(user.window.file_actions, "ask_output_path", lambda *arguments: arguments[-1](path))
    user.press_key(Qt.Key_E, Qt.ControlModifier)
    assert rlgui.load_run(path).steps == 5_010
    click_answer(user, "Overwrite")
    assert rlgui.load_run(path).steps == 10


@pytest.mark.parametrize("discard_all", [False, True])
def test_all_orphaned_autosaves_are_selectable(user, restart, tmp_path, discard_all):
    for index in range(15):
        autosave = Autosave(tmp_path)
        autosave.save(f"drawing-{index}.toml", lambda path: path.write_text(GRID.replace("Room", path.stem)))
        autosave.release()
    restart()
    prompt = user.window.recovery_banner.prompts["world"]
    if discard_all:
        user.click(prompt.buttons["Discard all…"])
        assert len(list_orphaned_autosaves(tmp_path)) == 15
        user.click_dialog_button(QMessageBox.Discard)
        user.wait_until()
        assert not list_orphaned_autosaves(tmp_path) and prompt.isHidden()
    else:
        user.press_key(Qt.Key_End, widget=prompt.selector)
        oldest = prompt.selector.currentText().split(",")[0]
        user.click(prompt.buttons["Recover"])
        assert (user.session.world.name, prompt.selector.count()) == (oldest, 14)
