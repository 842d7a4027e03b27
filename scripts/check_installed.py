"""Run the headline jobs with an installed rlgui, and check that it holds all the checkout's data."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import rlgui
from rlgui.files import get_data_directory


def run_command(command: str):
    program = Path(sys.executable).with_name("rlgui")
    process = subprocess.run([program, *command.split(), "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(process.stdout)


def list_files(directory: Path) -> set[Path]:
    return {path.relative_to(directory) for path in directory.rglob("[!.]*") if path.is_file()}


def main(checkout: Path) -> None:
    assert not Path(rlgui.__file__).is_relative_to(checkout), "rlgui was imported from the checkout"
    for name in ("envs", "models", "resources"):
        assert get_data_directory(name).is_relative_to(Path(rlgui.__file__).parent), (
            f"{name} is not in the package"
        )
        assert list_files(get_data_directory(name)) == list_files(checkout / name), (
            f"{name} differs from the checkout"
        )
    assert run_command("solve tour")["status"] == "converged"
    lake = run_command("solve FrozenLake8x8-v1 --algorithm value-iteration --discount 0.99")
    assert abs(lake["start_value"] - 0.414640) < 2e-6
    assert (
        run_command("train breakout --algorithm dqn --steps 500 --out game.safetensors --force")["steps"]
        >= 500
    )
    assert run_command("evaluate game.safetensors --episodes 1")["episodes"] == 1
    assert run_command("evaluate cartpole-dqn --episodes 5")["mean_return"] >= 475
    import_module("rlgui.gui.launch")
    print("The installed package runs.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
