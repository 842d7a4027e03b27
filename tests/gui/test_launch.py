import os
import subprocess
import sys

import pytest

from rlgui.errors import InputError, RunError
from rlgui.gui.launch import APT_COMMAND, show


def run_python(code):
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)


def test_startup_imports_no_heavy_library():
    heavy = "{'numba', 'scipy', 'torch'}"
    result = run_python(f"import sys, rlgui.gui.application; print({heavy} & set(sys.modules))")
    assert result.stdout.strip() == "set()", result.stderr


def test_invalid_world_raises_before_window_opens():
    with pytest.raises(InputError, match="no-such-world"):
        show("no-such-world")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_missing_display_raises_run_error(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(RunError, match="no display"):
        show()


def test_missing_qt_error_names_apt_command():
    result = run_python("import sys, rlgui; sys.modules['PySide6'] = None; rlgui.show()")
    assert "RunError" in result.stderr
    assert APT_COMMAND in result.stderr
