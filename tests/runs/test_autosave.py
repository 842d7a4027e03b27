import os
import signal

import pytest

from rlgui import InputError
from rlgui.runs.persistence.autosave import Autosave, discard_autosave, list_orphaned_autosaves


def create_autosave(data_directory, name="run.safetensors", text="work"):
    autosave = Autosave(data_directory)
    autosave.save(name, lambda path: path.write_text(text))
    return autosave


def create_orphan(data_directory, name, text, modified_time):
    autosave = create_autosave(data_directory, name, text)
    os.utime(autosave.path, (modified_time, modified_time))
    autosave.release()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_autosave_is_orphaned_after_kill(tmp_path):
    if not (child := os.fork()):
        try:
            autosave = create_autosave(tmp_path)  # noqa: F841 (it holds the lock)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(1)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    while_alive = list_orphaned_autosaves(tmp_path)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert (while_alive, [orphan.path.read_text() for orphan in list_orphaned_autosaves(tmp_path)]) == (
        [],
        ["work"],
    )


def test_save_replaces_file_and_discard_removes_it(tmp_path):
    assert (Autosave(tmp_path).is_due, list_orphaned_autosaves(tmp_path), list(tmp_path.iterdir())) == (
        False,
        [],
        [],
    )
    autosave = create_autosave(tmp_path)
    autosave.save("renamed.toml", lambda path: path.write_text("more"))
    assert [path.name for path in tmp_path.glob("*/*/[!.]*")] == ["renamed.toml"]
    autosave.discard()
    assert list(tmp_path.glob("*/*")) == []


def test_orphan_is_adopted_once(tmp_path):
    create_orphan(tmp_path, "run.safetensors", "work", 1)
    (orphan,), first = list_orphaned_autosaves(tmp_path), Autosave(tmp_path)
    assert first.adopt(orphan.path) and not Autosave(tmp_path).adopt(orphan.path)
    assert list_orphaned_autosaves(tmp_path) == []
    first.release()
    assert list_orphaned_autosaves(tmp_path) == [orphan]


def test_user_file_is_not_adopted(tmp_path):
    (user_path := tmp_path / "own.safetensors").write_text("precious")
    autosave = Autosave(tmp_path)
    assert not autosave.adopt(user_path)
    autosave.discard()
    assert list(tmp_path.iterdir()) == [user_path]


def test_old_autosaves_are_deleted_only_on_request(tmp_path):
    live = create_autosave(tmp_path)
    for number in range(1, 26):
        create_orphan(tmp_path, f"{number}.safetensors", "work", number)
    create_autosave(tmp_path).discard()
    assert discard_autosave(tmp_path, list_orphaned_autosaves(tmp_path)[0].path)
    assert [int(orphan.path.stem) for orphan in list_orphaned_autosaves(tmp_path)] == list(range(24, 0, -1))
    assert not discard_autosave(tmp_path, live.path) and live.path.exists()


def test_unwritable_directory_raises_and_delays_retry(tmp_path):
    (tmp_path / "autosaves").write_text("in the way")
    autosave = Autosave(tmp_path)
    with pytest.raises(InputError, match="Cannot write"):
        autosave.save("run.safetensors", lambda path: path.write_text("work"))
    assert (autosave.is_due, autosave.path, list_orphaned_autosaves(tmp_path)) == (False, None, [])
