"""NumPy archives that hold P and R. Sizes are read from the headers, before anything is unpacked."""

import math
import struct
import zlib
from compression.zstd import ZstdError
from lzma import LZMAError
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

from rlgui.errors import InputError
from rlgui.mdp.transitions import check_transition_count, check_transition_shape
from rlgui.system_resources import check_memory
from rlgui.worlds.finite.world import MDP
from rlgui.worlds.formats.table_metadata import affects_model
from rlgui.worlds.schemas import MAX_FILE_BYTES

_KEYS = {"p": "P", "r": "R", "discount": "discount", "gamma": "discount", "start": "start"}
_BYTES_PER_MATRIX = 2_000
# A damaged header can select any decompressor. The one for bzip2 raises OSError.
_DECOMPRESSION_ERRORS = (BadZipFile, zlib.error, ZstdError, LZMAError, OSError, EOFError, struct.error)
_HEADER_ERRORS = (ValueError, RuntimeError, SyntaxError, TokenError)


def read_npz(path: Path) -> MDP:
    with path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                arrays = _read_arrays(archive)
        except InputError:
            raise
        except (*_DECOMPRESSION_ERRORS, *_HEADER_ERRORS):
            raise InputError(
                "it is not a valid NumPy archive. Write one with np.savez(file, P=P, R=R)."
            ) from None
    discount, start = arrays.get("discount"), arrays.get("start")
    if discount is not None and discount.size != 1:
        raise InputError(f"discount must be one number, but has shape {discount.shape}.")
    if discount is not None and not np.array_equal(arrays.get("gamma", discount), discount):
        raise InputError(f"discount is {discount}, but gamma is {arrays['gamma']}. Keep one.")
    return MDP.from_arrays(
        arrays["P"],
        arrays["R"],
        None if discount is None else discount.item(),
        start=start.item() if start is not None and not start.ndim else start,
        name=path.stem,
    )


def _read_arrays(archive: ZipFile) -> dict[str, np.ndarray]:
    stored = {member.removesuffix(".npy"): member for member in archive.namelist()}
    members = {_KEYS[name.lower()]: member for name, member in stored.items() if name.lower() in _KEYS}
    members |= {key: stored[key] for key in (*members, "gamma") if key in stored}
    if not {"P", "R"} <= set(members):
        names = ", ".join(list(stored)[:10]) or "nothing"
        raise InputError(f"it needs arrays named P and R, but holds {names}. Use np.savez(file, P=P, R=R).")
    for name in stored:
        if name.lower() not in _KEYS and affects_model(name):
            raise InputError(
                f"the array {name!r} would be ignored: only P, R, discount and start are read. "
                "Express it in those, or remove it."
            )
    _check_sizes({key: _read_header(archive, key, member) for key, member in members.items()})
    arrays = {}
    for key, member in members.items():
        with archive.open(member) as file:
            arrays[key] = npy.read_array(file, allow_pickle=False)
    return arrays


def _read_header(archive: ZipFile, key: str, member: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as file:
        # Later versions are needed only for structured arrays, and their header length is unbounded.
        if npy.read_magic(file) != (1, 0):
            raise ValueError(member)
        shape, _, dtype = npy.read_array_header_1_0(file)
    if dtype.hasobject:
        raise InputError(
            f"{key} holds Python objects, which only pickle can read, and pickle can run code. "
            "Save it as a dense array of numbers, or as a transition table."
        )
    if dtype.kind not in "biuf" or 0 in shape or min(shape, default=1) < 0:
        raise InputError(f"{key} must hold real numbers, but has dtype {dtype} and shape {shape}.")
    return shape, dtype


def _check_sizes(headers: dict[str, tuple[tuple[int, ...], np.dtype]]) -> None:
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in headers.values())
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"a world file may hold up to 1 GiB, and this one unpacks to {size / 2**30:,.1f} GiB."
        )
    shape = headers["P"][0]
    check_transition_shape(shape)
    check_transition_count(shape[0] * shape[1])
    converted_size = sum(8 * math.prod(shape) for shape, dtype in headers.values() if dtype != np.float64)
    check_memory("This world", size + converted_size + shape[0] * _BYTES_PER_MATRIX, "Use a smaller one.")
