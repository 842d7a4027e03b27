import os
from dataclasses import replace

import numpy as np
import pytest

from rlgui import InputError, load_world
from rlgui.worlds.formats.toml_format import save_world
from rlgui.worlds.grid import GOAL, START, WALL, Cell, Grid

GRID_FILE = '''format = 1
kind = "grid"
discount = 1
step_reward = -1
map = """
S.#
é.G
"""
[legend]
"é" = { reward = -5 }
'''


def load_content(tmp_path, content):
    path = tmp_path / "typed.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_world(path)


@pytest.mark.parametrize(
    "text",
    [
        GRID_FILE,
        "\ufeff" + GRID_FILE,
        GRID_FILE.replace("\n", "\r\n"),
        GRID_FILE.replace("S.#", "\n  S .\t#\u00a0 \n"),
    ],
)
def test_bom_newlines_and_spacing_are_ignored(tmp_path, text):
    grid = load_content(tmp_path, text)
    assert (grid.name, grid.shape, grid.discount, grid.step_reward) == ("typed", (2, 3), 1, -1)
    cells = [grid.get_cell(*position) for position in [(0, 0), (0, 2), (1, 0), (1, 2)]]
    assert cells == [START, WALL, Cell("floor", -5), GOAL]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GRID_FILE.replace("é.G", "é.G."), "Line 2 of the map has 4 cells, but line 1 has 3"),
        (GRID_FILE.replace("é.G", "é?G"), r"Line 2 of the map, cell 2: '\?' is not in the legend"),
        (GRID_FILE.replace("discount = 1", "discount = 1.5"), "discount = 1.5"),
        (GRID_FILE.replace("discount = 1", "discount = true"), "discount = True"),
        (GRID_FILE.replace("discount = 1", "discount = 0,9"), "line 3"),
        (GRID_FILE.replace("step_reward", "stepreward"), "stepreward is not a known key"),
        (GRID_FILE.replace("= -5", "= nan"), "legend.é.reward"),
        (GRID_FILE.replace("{ reward", '{ kind = "wall", reward'), "a wall cannot be entered"),
        (GRID_FILE + "slip = 0.1", "slip must be above"),
        (GRID_FILE.replace("format = 1", "format = 2"), "newer rlgui"),
        (GRID_FILE.replace('"grid"', '"gird"'), "Did you mean grid"),
        (GRID_FILE.replace("S.#\né.G", "." * 2001), "2,000×2,000"),
        (GRID_FILE.encode("utf-16"), "UTF-8"),
        ("", "kind is missing"),
    ],
)
def test_invalid_file_error_names_cause_and_location(tmp_path, content, message):
    with pytest.raises(InputError, match=f"typed.toml.*{message}"):
        load_content(tmp_path, content)


def test_grid_with_400_cell_types_round_trips(tmp_path):
    legend = tuple(Cell("floor", index / 7) for index in range(400))
    cells = np.arange(400, dtype=np.uint16).reshape(20, 20).T
    grid = Grid(cells=cells, legend=legend, slip=0.1, step_limit=9, description='a "b"\n\\c')
    save_world(grid, tmp_path / "many.toml")
    reloaded = load_world(tmp_path / "many.toml")
    assert all(reloaded.get_cell(*position) == grid.get_cell(*position) for position in np.ndindex(20, 20))
    assert (reloaded.name, reloaded.slip, reloaded.step_limit, reloaded.description) == (
        "many",
        0.1,
        9,
        grid.description,
    )


def test_all_wall_grid_round_trips(tmp_path):
    save_world(Grid.blank(2, 2).painted(np.s_[:], WALL), tmp_path / "walls.toml")
    assert load_world(tmp_path / "walls.toml").get_cell(1, 1) == WALL


def test_failed_save_keeps_old_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    grid, path = load_content(tmp_path, GRID_FILE), tmp_path / "typed.toml"
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        save_world(replace(grid, slip=0.5), path)
    assert path.read_bytes() == GRID_FILE.encode()
    assert list(tmp_path.iterdir()) == [path]
