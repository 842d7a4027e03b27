"""The Numba kernels of `patch_deduplication`. Indices are unsigned, which avoids a negative-index check."""

import numpy as np

from rlgui.jit import jit
from rlgui.mdp.splitmix64 import GOLDEN_GAMMA

_EMPTY_SLOT = -1
_MIN_IMAGES_CHECKED = 32  # the first few images have few repeats


@jit(error_model="numpy")
def index_unique_keys(
    images: np.ndarray, corners: np.ndarray, offsets: tuple[int, ...], by_position: bool, max_fraction: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Deduplicate the keys `images[image, corners[position] + offsets]`, in order of first occurrence.

    Returns each key's index (images × positions), the unique keys padded with zeros, and their positions.
    With `by_position`, keys at different positions are distinct; without it, every position is 0. Returns no
    keys once more than `max_fraction` of those so far are unique, counting at least `_MIN_IMAGES_CHECKED`
    images. `offsets` is a tuple so that each length gets unrolled loops.
    """
    indices, width = np.empty((len(images), len(corners)), np.int64), len(offsets)
    capacity = (
        int(max_fraction * indices.size) + 1
    )  # the row after the last key holds the one being looked up
    keys, count = np.empty((_round_up_length(capacity), width), np.int64), 0
    positions = np.empty(len(keys), np.int64)
    bits = int(np.log2(capacity)) + 2
    table = np.full(1 << bits, _EMPTY_SLOT, np.int32)
    for image in range(len(images)):
        limit = int(max_fraction * (len(corners) * max(image + 1, min(len(images), _MIN_IMAGES_CHECKED))))
        for position in range(len(corners)):
            corner = corners[position]
            if image:  # the key usually equals the previous image's at this position
                last, difference = np.uint64(indices[image - 1, position]), 0
                for part in range(width):
                    difference |= images[image, np.uint64(corner + offsets[part])] ^ keys[last, part]
                if not difference:
                    indices[image, position] = last
                    continue
            positions[count] = position * by_position
            key_hash = np.uint64(positions[count]) * GOLDEN_GAMMA
            for part in range(width):
                word = keys[count, part] = images[image, np.uint64(corner + offsets[part])]
                key_hash = (key_hash ^ (key_hash >> np.uint64(32)) ^ np.uint64(word)) * GOLDEN_GAMMA
            slot = np.int64(key_hash >> np.uint64(64 - bits))
            while table[slot] != _EMPTY_SLOT:
                candidate = np.uint64(table[slot])
                difference = positions[count] ^ positions[candidate]
                for part in range(width):
                    difference |= keys[count, part] ^ keys[candidate, part]
                if not difference:
                    break
                slot = (slot + 1) & (len(table) - 1)
            else:
                if count >= limit:
                    return indices, keys[:0], positions[:0]
                table[slot], count = count, count + 1
            indices[image, position] = table[slot]
    end = _round_up_length(count)
    keys[count:end], positions[count:end] = 0, 0
    return indices, keys[:end], positions[:end]


@jit(error_model="numpy")
def _round_up_length(count: int) -> int:
    """Round up to one of eight lengths per power of 2, since oneDNN compiles a kernel for every shape."""
    step = 1 << max(4, int(np.log2(count)) - 3)
    return -(-count // step) * step


@jit(error_model="numpy")
def group_positions(indices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of `indices` sorted by value, and the offset of each of the `count` values."""
    offsets = np.zeros(count, np.int64)
    for index in indices:
        offsets[np.uint64(index)] += 1
    offsets, positions = np.cumsum(offsets), np.empty_like(indices)
    for position in range(len(indices) - 1, -1, -1):
        index = np.uint64(indices[position])
        offsets[index] -= 1
        positions[np.uint64(offsets[index])] = position
    return positions, offsets
