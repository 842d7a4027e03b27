import json
import os
import sys
from types import SimpleNamespace

import pytest

from rlgui.cli import main


@pytest.fixture
def rlgui(capfd, monkeypatch, tmp_path):
    """Run a command in this process, in an empty directory, and restore standard output afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rlgui.files.user_data_path", lambda *_, **__: tmp_path / "data")

    def run_command(line):
        descriptor, stream = os.dup(1), sys.stdout
        try:
            with pytest.raises(SystemExit) as exit_info:
                main(line.split() if isinstance(line, str) else line)
        finally:
            os.dup2(descriptor, 1)
            os.close(descriptor)
            sys.stdout = stream
        out, err = capfd.readouterr()
        value = json.loads(out, parse_constant=pytest.fail) if out and "--json" in line else None
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err, json=value)

    return run_command
