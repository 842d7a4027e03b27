"""A corrupt checkpoint either loads as a working run or is rejected with a one-line message."""

import json
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save

from rlgui import InputError, load_run
from rlgui.errors import RunError

FILES = [
    Path(__file__).parent / "format1" / f"{name}.safetensors"
    for name in ("a2c", "cem", "dqn", "policy-iteration", "q-learning", "ucb")
]
CORRUPT_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    10**12,
    2**63,
    10**400,
    1e300,
    float("nan"),
    "",
    "x",
    "os:system",
    [],
    {},
]
ARRAY_CORRUPTIONS = {
    "missing": lambda array: None,
    "empty": lambda array: array.ravel()[:0],
    "longer": lambda array: np.append(array, array),
    "wrapped": lambda array: array[None],
    "half precision": lambda array: array.astype(np.float16),
    "bytes": lambda array: array.astype(np.uint8),
    "zero": np.zeros_like,
    "negative": lambda array: np.full(array.shape, -7).astype(array.dtype),
    "huge": lambda array: np.full(array.shape, 2**31 - 1).astype(array.dtype),
    "not a number": lambda array: np.full(array.shape, np.nan).astype(array.dtype),
}

every_file = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "run.safetensors"


def read_header_and_arrays(file):
    """Drop the checksum, which would reject every edited array before it is used."""
    with safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["rlgui"]) | {"checksum": None}, load_file(file)


def pack_checkpoint(header, arrays):
    return save(arrays, {"rlgui": json.dumps(header)})


def iterate_key_paths(value, prefix=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*prefix, key)
        if not isinstance(key, int) or key == 0:
            yield from iterate_key_paths(member, (*prefix, key))


def replace_value(header, location, value):
    container = header = deepcopy(header)
    for key in location[:-1]:
        container = container[key]
    container[location[-1]] = value
    return header


def corrupt_array(arrays, key, corruption):
    with np.errstate(all="ignore"):
        corrupted = ARRAY_CORRUPTIONS[corruption](arrays[key])
    return {name: array for name, array in (arrays | {key: corrupted}).items() if array is not None}


def assert_works_or_is_rejected(path, content):
    path.write_bytes(content)
    try:
        run = load_run(path, device="cpu")
    except InputError as error:
        assert str(path) in str(error) and "\n" not in str(error)
        return
    except RunError as error:
        assert "no longer finite" in str(error)
        return
    with run, suppress(InputError, RunError), np.errstate(all="ignore"):
        run.snapshot()
        run.advance(3)
        run.history.series()
        run.summary()
        run.save(path)


@every_file
@settings(max_examples=8)
@given(fraction=st.floats(0, 1, exclude_max=True))
def test_truncated_file_is_rejected(file, path, fraction):
    content = file.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match="damaged"):
        load_run(path)


@every_file
@settings(max_examples=15)
@given(data=st.data())
def test_corrupt_header_works_or_is_rejected(file, path, data):
    header, arrays = read_header_and_arrays(file)
    location, value = (
        data.draw(st.sampled_from(list(iterate_key_paths(header)))),
        data.draw(st.sampled_from(CORRUPT_VALUES)),
    )
    assert_works_or_is_rejected(path, pack_checkpoint(replace_value(header, location, value), arrays))


@every_file
@settings(max_examples=12)
@given(data=st.data(), corruption=st.sampled_from(list(ARRAY_CORRUPTIONS)))
def test_corrupt_array_works_or_is_rejected(file, path, data, corruption):
    header, arrays = read_header_and_arrays(file)
    key = data.draw(st.sampled_from(sorted(arrays)))
    assert_works_or_is_rejected(path, pack_checkpoint(header, corrupt_array(arrays, key, corruption)))


@every_file
@settings(max_examples=8)
@given(location=st.integers(0, 3_000), byte=st.integers(0, 255))
def test_corrupt_byte_works_or_is_rejected(file, path, location, byte):
    content = bytearray(file.read_bytes())
    content[location] = byte
    assert_works_or_is_rejected(path, content)


@every_file
@settings(max_examples=5)
@given(from_end=st.integers(1, 20_000), bit=st.integers(0, 7))
def test_flipped_array_bit_is_detected(file, path, from_end, bit):
    content = bytearray(file.read_bytes())
    content[-from_end] ^= 1 << bit
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_run(path)


@pytest.mark.parametrize("dtype", ["BF16", "F8_E4M3", "F8_E5M2", "F128"])
def test_unsupported_dtype_is_rejected(path, dtype):
    table = {
        "__metadata__": {"rlgui": json.dumps(read_header_and_arrays(FILES[0])[0])},
        "algorithm/x": {"dtype": dtype, "shape": [1 if dtype == "BF16" else 2], "data_offsets": [0, 2]},
    }
    text = json.dumps(table).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + bytes(2))
    with pytest.raises(InputError, match="damaged"):
        load_run(path)


@pytest.mark.parametrize(
    ("name", "huge"),
    [
        ("dqn", {"hidden_units": 16_384, "hidden_layers": 16}),
        ("dqn", {"replay_size": 10**13}),
        ("a2c", {"hidden_units": 16_384, "hidden_layers": 16}),
        ("ucb", {"runs": 10**12}),
        ("cem", {"episodes": 10**12}),
    ],
)
def test_settings_exceeding_memory_are_rejected(path, monkeypatch, name, huge):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8 * 10**9))
    header, arrays = read_header_and_arrays(FILES[0].with_stem(name))
    path.write_bytes(pack_checkpoint(header | {"settings": header["settings"] | huge}, arrays))
    with pytest.raises(InputError, match=r"is free|less than"):
        load_run(path, device="cpu").advance()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (save({"weight": np.ones(3)}), "not a run saved by rlgui"),
        (save({}, {"rlgui": "[" * 100_000}), "damaged"),
        (pack_checkpoint({"format": 3, "all": "new"}, {}), "newer rlgui"),
        (pack_checkpoint({"format": 1}, {}), "world_name is missing"),
    ],
    ids=["empty", "foreign", "nested", "newer", "bare"],
)
def test_error_names_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_run(path)
