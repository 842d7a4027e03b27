"""Convolutions that process each distinct patch of a batch of images once.

The frames of a game are mostly equal, and a convolution maps equal windows to equal outputs. So a feature map
is held as its distinct patches plus an index per position. The function and its gradient are unchanged.

The kernels are imported where they are used, so that other runs never load Numba.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlgui.algorithms.deep.acceleration.image_layers import MixedPrecisionConv2d

# Break-even points. One thread finds the distinct patches, while all threads would share the work saved.
_MIN_BATCH_SIZE = 32
_MAX_UNIQUE_BLOCK_FRACTION = 0.25  # on one thread
_MAX_UNIQUE_WINDOW_FRACTIONS = {1: 0.8, 2: 0.8, 3: 0.6, 4: 0.4, 5: 0.2}  # by thread count; estimated from 3
_MAX_BLOCK_BYTES = 256  # the kernel is unrolled over them


@dataclass(frozen=True)
class DeduplicatedFeatureMap:
    patches: Tensor
    """Patches × channels. Some may be unreferenced."""
    indices: np.ndarray
    """Images × rows × columns: the row of `patches` at each position."""

    def __getitem__(self, images: slice) -> DeduplicatedFeatureMap:
        return DeduplicatedFeatureMap(self.patches, self.indices[images])

    def apply_layer(self, layer: nn.Module) -> DeduplicatedFeatureMap | Tensor:
        """Return the output of `layer`, still deduplicated where that is possible and faster."""
        if isinstance(layer, nn.ReLU):
            return DeduplicatedFeatureMap(layer(self.patches), self.indices)
        if isinstance(layer, MixedPrecisionConv2d) and (
            windows := self.extract_windows(layer.kernel_size[0], layer.stride[0])
        ):
            assert layer.padding == (0, 0)
            weight, bias = layer.cast_parameters(self.patches.dtype)
            patches = nn.functional.linear(windows.patches, weight.permute(0, 2, 3, 1).flatten(1), bias)
            return DeduplicatedFeatureMap(patches, windows.indices)
        return layer(self.to_dense())

    def extract_windows(self, size: int, stride: int) -> DeduplicatedFeatureMap | None:
        """Return each `size` × `size` window as one row-major patch, or None if too many are distinct."""
        from rlgui.algorithms.deep.acceleration.patch_hashing import index_unique_keys

        count, rows, columns = self.indices.shape
        corners, offsets = _get_window_positions(rows, columns, size, stride)
        max_fraction = _MAX_UNIQUE_WINDOW_FRACTIONS.get(torch.get_num_threads(), 0)
        max_fraction /= 1 if torch.is_grad_enabled() else 2  # without a backward pass there is less to save
        indices, keys, _ = index_unique_keys(
            self.indices.reshape(count, -1), corners.ravel(), offsets, False, max_fraction
        )
        if not len(keys):
            return None
        patches = _GatherPatches.apply(self.patches, keys).view(len(keys), -1)
        return DeduplicatedFeatureMap(patches, indices.reshape(count, *corners.shape))

    def to_dense(self) -> Tensor:
        """Return images × channels × rows × columns, in channels-last format."""
        return (
            _GatherPatches.apply(self.patches, self.indices).view(*self.indices.shape, -1).permute(0, 3, 1, 2)
        )


def find_unique_blocks(stacks: Tensor, by_position: bool) -> tuple[Tensor, Tensor, np.ndarray] | None:
    """Deduplicate images × frames × positions × bytes, or return None if that would save no time.

    Returns the unique blocks (blocks × bytes, over all frames of the stack), their positions, and the block
    index of each position (images × positions). With `by_position`, equal bytes at different positions are
    distinct. Without it, the returned positions are all 0.
    """
    (count, frames, area, size), thread_count = stacks.shape, torch.get_num_threads()
    is_suitable = stacks.is_cpu and count >= _MIN_BATCH_SIZE and frames * size <= _MAX_BLOCK_BYTES
    if not is_suitable or thread_count not in _MAX_UNIQUE_WINDOW_FRACTIONS:
        return None
    from rlgui.algorithms.deep.acceleration.patch_hashing import index_unique_keys

    words = stacks.numpy().view(np.int64)
    width, max_fraction = words.shape[3], _MAX_UNIQUE_BLOCK_FRACTION / thread_count
    offsets = tuple(frame * area * width + word for frame in range(frames) for word in range(width))
    indices, keys, positions = index_unique_keys(
        words.reshape(count, -1), np.arange(area) * width, offsets, by_position, max_fraction
    )
    if not len(keys):
        return None
    return torch.from_numpy(keys).view(torch.uint8), torch.from_numpy(positions), indices


@cache
def _get_window_positions(
    rows: int, columns: int, size: int, stride: int
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the flat position of each window's top left corner, and a window's offsets from its corner."""
    positions = np.arange(rows * columns).reshape(rows, columns)
    corners = positions[: rows - size + 1 : stride, : columns - size + 1 : stride]
    return corners.copy(), tuple(positions[:size, :size].ravel().tolist())


class _GatherPatches(torch.autograd.Function):
    """`patches[indices]`. torch's backward pass is slow, and would sum thousands of terms in bfloat16."""

    @staticmethod
    def forward(ctx: Any, patches: Tensor, indices: np.ndarray) -> Tensor:
        ctx.indices, ctx.patch_count = indices.ravel(), len(patches)
        return patches.index_select(0, torch.from_numpy(ctx.indices))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        from rlgui.algorithms.deep.acceleration.patch_hashing import group_positions

        positions, offsets = map(torch.from_numpy, group_positions(ctx.indices, ctx.patch_count))
        return nn.functional.embedding_bag(positions, gradient, offsets, mode="sum"), None
