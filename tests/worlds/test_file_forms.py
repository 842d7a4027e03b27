import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from rlgui import MDP, Graph, Grid, InputError, load_world, save_world, solve

FORMAT_1 = Path(__file__).parent / "format1"
P = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [1, 0]]])
R = np.array([[0, 1], [2, 0]])


@pytest.mark.parametrize(
    ("name", "discount", "value"),
    [
        ("graph.toml", None, 2 / 0.875),
        ("forest.toml", None, 74.6496),
        ("table.csv", 0.5, (-1.5 + 0.375 * 1251.5) / 0.875),
        ("lake.txt", 0.99, 0.542026),
        ("grid.toml", 0, -0.04),
    ],
)
def test_format1_files_keep_start_values(name, discount, value, tmp_path):
    world = load_world(FORMAT_1 / name)
    save_world(world, tmp_path / "again.toml")
    for source in (world, tmp_path / "again.toml"):
        assert solve(source, discount=discount).start_value == pytest.approx(value, abs=1e-5)


def test_format1_grid_keeps_cells():
    grid = load_world(FORMAT_1 / "grid.toml")
    assert (grid.discount, grid.slip, grid.get_cell(1, 1).kind) == (0.9, 0.2, "wall")
    assert [grid.get_cell(*position).reward for position in [(0, 3), (1, 2), (1, 3)]] == [10, -0.5, -1]


def test_saved_graph_escapes_names_on_one_line(tmp_path):
    name = 'a "b"\n\\ = 0'
    mdp = MDP.from_dict(
        {name: {"go": [(1, "end", 2)]}, "b": {"go": [(1, name, 1)]}}, start={name: 0.5, "b": 0.5}
    )
    save_world(mdp, tmp_path / "graph.toml")
    assert '    ["b", "go", "a \\"b\\"\\n\\\\ = 0", 1.0, 1.0],\n' in (tmp_path / "graph.toml").read_text()
    graph = load_world(tmp_path / "graph.toml")
    assert isinstance(graph, Graph) and graph.starts == {name: 0.5, "b": 0.5}


@pytest.mark.parametrize(
    "text",
    [
        "SFFHF\nFHFFS\nFFHFG",
        "# a lake\r\n\r\ns f f h f\r\nf h f f s\r\nf f h f g\r\n",
        '["SFFHF", "FHFFS", "FFHFG"]',
        '"S","F","F","H","F"\n"F","H","F","F","S"\n"F","F","H","F","G"\n',
    ],
)
def test_lake_values_match_gymnasium(text, tmp_path):
    (tmp_path / "lake.txt").write_bytes(text.encode())
    lake = load_world(tmp_path / "lake.txt")
    actual, expected = solve(lake), solve(gym.make("FrozenLake-v1", desc=["SFFHF", "FHFFS", "FFHFG"]))
    assert isinstance(lake, Grid)
    assert [*actual.values, actual.start_value] == pytest.approx(
        [*expected.values, expected.start_value], abs=1e-5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SF\nFXG", "Line 2, cell 2"),
        ("SF\n\nFFG", "Line 3 has 3 cells"),
        ("FG", "no start"),
        ("S" * 2001, "2,000×2,000"),
        ("S\n" * 2001, "2,000×2,000"),
    ],
    ids=["letter", "ragged", "start", "wide", "tall"],
)
def test_invalid_lake_is_rejected(text, message, tmp_path):
    (tmp_path / "lake.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        load_world(tmp_path / "lake.txt")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_discount_and_start_are_read(save, tmp_path):
    save(tmp_path / "arrays.npz", P=P, R=R, discount=0.9, start=1, notes=np.array([{}]))
    solution = solve(tmp_path / "arrays.npz")
    assert [*solution.values, solution.start_value] == pytest.approx([9 / 0.55, 20, 20], abs=1e-5)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": np.array([sparse.eye(2), None]), "R": R}, "pickle"),
        ({"arr_0": P, "arr_1": R}, "named P and R, but holds arr_0, arr_1"),
        ({"P": P + 1j, "R": R}, "real numbers"),
        ({"P": P[0], "R": R}, "actions × states × states"),
        ({"P": P, "R": R, "discount": [1, 1]}, "one number"),
    ],
)
def test_invalid_npz_arrays_are_rejected(arrays, message, tmp_path):
    np.savez(tmp_path / "arrays.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_world(tmp_path / "arrays.npz")


def test_oversized_npz_is_rejected_from_headers(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for key, shape in [("P", (4, 50_000, 50_000)), ("R", (50_000,))]:
            with archive.open(f"{key}.npy", "w") as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "<f8", "fortran_order": False, "shape": shape}
                )
    with pytest.raises(InputError, match="1 GiB"):
        load_world(tmp_path / "huge.npz")


def test_corrupt_npz_loads_unchanged_or_raises_input_error(tmp_path):
    path = tmp_path / "arrays.npz"
    np.savez_compressed(path, P=P, R=R)
    content, rewards = path.read_bytes(), load_world(path).reward.tolist()
    for index in range(len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 0x55]) + content[index + 1 :])
        try:
            assert load_world(path).reward.tolist() == rewards
        except InputError as error:
            assert "arrays.npz" in str(error)
