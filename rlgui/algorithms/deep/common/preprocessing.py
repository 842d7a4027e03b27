"""Observation preprocessing.

`pack` converts observations to compact stacks of frames, which the buffers store. `compute_features` converts
those to a network's input.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlgui.algorithms.deep.acceleration.patch_deduplication import DeduplicatedFeatureMap, find_unique_blocks
from rlgui.algorithms.deep.devices import get_image_dtype, to_device
from rlgui.worlds.base import World

BLOCK_SIZE = 4
"""Images are split into blocks of 4×4 pixels, which become channels (space-to-depth). The usual first
convolution (8×8, stride 4) then equals a 2×2 one with stride 1, which runs several times faster."""
_MIN_IMAGE_SIZE, _MAX_CHANNELS = 36, 64
_NARROW_RANGE = 0.5  # below 1, since one-hot inputs are only learned quickly while they stay mostly 0


type Features = Tensor | DeduplicatedFeatureMap
"""A batch of inputs for a `FeatureExtractor`. Other code only slices it."""


class ObservationPreprocessor(ABC):
    stack_size = 1
    """The number of consecutive frames in an observation."""
    dtype = torch.float32
    is_calibrated = True
    """False if `calibrate` will never be called, which saves a pass over every image."""
    _invalid_actions_by_state: Tensor | None = None

    def __init__(self, frame_shape: tuple[int, ...], frame_dtype: torch.dtype, device: str) -> None:
        self.frame_shape, self.frame_dtype, self.device = frame_shape, frame_dtype, device
        self.statistics: dict[str, Tensor] = {}
        """The results of `calibrate`, which are saved with the agent."""
        self.frame_bytes = math.prod(frame_shape) * frame_dtype.itemsize

    def pack(self, observations: np.ndarray) -> Tensor:
        """Return observations × stack × frame, on the device."""
        frames = torch.as_tensor(observations, dtype=self.frame_dtype, device=self.device)
        return frames.reshape(len(observations), 1, *self.frame_shape)

    def pack_newest_frames(self, observations: np.ndarray) -> Tensor:
        return self.pack(observations[:, -1:] if self.stack_size > 1 else observations)[:, 0]

    @abstractmethod
    def compute_features(self, stacks: Tensor) -> Features: ...

    def calibrate(self, stacks: Tensor) -> None:  # noqa: B027
        """Set the standardization statistics from a sample of early observations. Called once."""

    def calibrate_from_partial_episodes(self, stacks: Tensor) -> None:
        """Like `calibrate`, for a sample in which no episode has terminated."""
        self.calibrate(stacks)

    def prepare_inputs(
        self, stacks: Tensor, action_masks: np.ndarray | Tensor | None
    ) -> tuple[Features, Tensor | None]:
        """Return the features, and observations × actions that is True for invalid ones, if any exist."""
        if self._invalid_actions_by_state is not None:
            return self.compute_features(stacks), self._invalid_actions_by_state[stacks[:, 0]]
        if isinstance(action_masks, np.ndarray):
            action_masks = to_device(action_masks, self.device)
        return self.compute_features(stacks), None if action_masks is None else ~action_masks


class DiscretePreprocessor(ObservationPreprocessor):
    """Passes the state index to an embedding, which equals a linear layer on a one-hot input."""

    def __init__(self, world: World, count: int, device: str) -> None:
        super().__init__((), torch.int64, device)
        self._is_aliased = world.has_aliased_states
        self.state_count = 1 if self._is_aliased else count
        if world.is_finite:
            mdp = world.mdp
            is_invalid = mdp.to_dense(np.zeros(mdp.pair_count, bool), True) & ~mdp.terminal_mask[:, None]
            self._invalid_actions_by_state = (
                torch.as_tensor(is_invalid, device=device) if is_invalid.any() else None
            )

    def compute_features(self, stacks: Tensor) -> Tensor:
        return torch.zeros_like(stacks[:, 0]) if self._is_aliased else stacks[:, 0]


class VectorPreprocessor(ObservationPreprocessor):
    def __init__(self, box: spaces.Box, device: str) -> None:
        size = spaces.flatdim(box)
        super().__init__((size,), torch.float32, device)
        self._ranges = torch.tensor(box.high.ravel().astype(float) - box.low.ravel()).float().to(device)
        self._lows = torch.tensor(box.low.ravel().astype(float)).float().to(device)
        self.statistics = {
            "mean": torch.zeros(size, device=device),
            "std": torch.ones(size, device=device),
        }

    def compute_features(self, stacks: Tensor) -> Tensor:
        return (stacks[:, 0] - self.statistics["mean"]).div_(self.statistics["std"])

    def calibrate(self, stacks: Tensor) -> None:
        std, mean = torch.std_mean(stacks[:, 0], dim=0, correction=0)
        # Early observations cover little of the space, so the declared range counts too, within limits.
        std = torch.where(self._ranges < 1e6, (self._ranges / 10).clamp(std, 30 * std), std)
        self.statistics["mean"].copy_(mean)
        self.statistics["std"].copy_(torch.where(std > 1e-6, std, 1.0))

    def calibrate_from_partial_episodes(self, stacks: Tensor) -> None:
        """Scale only narrow declared ranges, to ±2: such a sample does not show the observations' scale."""
        half_ranges = self._ranges / 2
        is_narrow = (half_ranges > 1e-6) & (self._ranges < _NARROW_RANGE)
        self.statistics["mean"].copy_(torch.where(is_narrow, self._lows + half_ranges, 0.0))
        self.statistics["std"].copy_(torch.where(is_narrow, half_ranges / 2, 1.0))


class ImagePreprocessor(ObservationPreprocessor):
    """For a stack of Atari frames, or one image, which `layout` converts. Frames stay bytes."""

    def __init__(
        self,
        height: int,
        width: int,
        color_channels: int,
        stack_size: int,
        device: str,
        layout: ImageLayout | None = None,
    ) -> None:
        self.rows, self.columns = height // BLOCK_SIZE, width // BLOCK_SIZE
        super().__init__(
            (self.rows * self.columns, color_channels * BLOCK_SIZE * BLOCK_SIZE), torch.uint8, device
        )
        self.stack_size, self.channels = stack_size, stack_size * self.frame_shape[1]
        self.dtype, self._layout = get_image_dtype(device), layout
        self.statistics = {"background": torch.zeros(self.rows * self.columns, self.channels, device=device)}

    def pack(self, observations: np.ndarray) -> Tensor:
        images = to_device(
            self._layout.convert_to_bytes(observations) if self._layout else observations, self.device
        )
        images = images[..., None] if self.stack_size > 1 else images[:, None]
        images = images[:, :, : self.rows * BLOCK_SIZE, : self.columns * BLOCK_SIZE].flatten(3).contiguous()
        blocks = images.view(torch.int32).view(*images.shape[:2], self.rows, BLOCK_SIZE, self.columns, -1)
        return blocks.transpose(3, 4).flatten(2).view(torch.uint8).view(*images.shape[:2], *self.frame_shape)

    def compute_features(self, stacks: Tensor) -> Features:
        """Return `compute_dense_features`, or a deduplicated equivalent where that is faster."""
        if (blocks := find_unique_blocks(stacks, by_position=self.is_calibrated)) is None:
            return self.compute_dense_features(stacks)
        pixels, positions, indices = blocks
        return DeduplicatedFeatureMap(
            self._subtract_background(pixels, positions), indices.reshape(-1, self.rows, self.columns)
        )

    def compute_dense_features(self, stacks: Tensor) -> Tensor:
        """Return observations × channels × rows × columns, channels-last and on the scale of bytes."""
        # Copying 16 bytes at a time is ten times faster than bytewise. MPS lacks complex128.
        words = stacks.view(torch.int64 if self.device == "mps" else torch.complex128)
        blocks = words.transpose(1, 2).flatten(2).contiguous().view(torch.uint8)
        pixels = self._subtract_background(blocks, slice(None))
        return pixels.view(len(stacks), self.rows, self.columns, -1).permute(0, 3, 1, 2)

    def calibrate(self, stacks: Tensor) -> None:
        """Estimate the static background. Subtracting it lets moving objects dominate the input."""
        background = stacks[:, -1].float().median(dim=0).values
        self.statistics["background"].copy_(background.repeat(1, self.stack_size))

    def unpack_pixels(self, features: Tensor) -> Tensor:
        """Return frames × height × width from one observation's features, summed over color channels."""
        blocks = features.view(self.stack_size, BLOCK_SIZE, BLOCK_SIZE, -1, self.rows, self.columns).sum(
            dim=3
        )
        return blocks.permute(0, 3, 1, 4, 2).reshape(
            self.stack_size, self.rows * BLOCK_SIZE, self.columns * BLOCK_SIZE
        )

    def _subtract_background(self, blocks: Tensor, positions: Tensor | slice) -> Tensor:
        pixels = blocks.to(self.dtype)
        if self.is_calibrated:
            pixels.sub_(self.statistics["background"].to(self.dtype)[positions])
        return pixels


class ImageLayout(NamedTuple):
    height: int
    width: int
    channels: int
    """The product of all other axes: colors and stacked frames."""
    height_axis: int = 0
    """The width is the next axis."""
    low: float = 0
    high: float = 255

    def convert_to_bytes(self, observations: np.ndarray) -> np.ndarray:
        """Return observations × height × width × channels, with `low` to `high` mapped to 0 to 255."""
        if observations.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            scaled = (observations.astype(np.float32) - self.low) * (255 / (self.high - self.low))
            observations = np.fmin(np.fmax(scaled, 0), 255).round().astype(np.uint8)  # unlike clip, drops NaN
        images = np.moveaxis(observations, (self.height_axis + 1, self.height_axis + 2), (1, 2))
        return images.reshape(len(images), self.height, self.width, self.channels)


def find_image_layout(space: spaces.Space, detect_images: bool) -> ImageLayout | None:
    """Return None if `space` is not an image. Without `detect_images`, only channel-last uint8 is one."""
    if not isinstance(space, spaces.Box):
        return None
    shape = space.shape
    if space.dtype == np.uint8 and len(shape) == 3 and min(shape[:2]) >= _MIN_IMAGE_SIZE:
        return ImageLayout(shape[0], shape[1], shape[2])
    axis = next((i for i in range(len(shape) - 1) if min(shape[i : i + 2]) >= _MIN_IMAGE_SIZE), None)
    if not detect_images or axis is None:
        return None
    height, width = shape[axis : axis + 2]
    channels, low, high = (
        math.prod(shape) // (height * width),
        float(space.low.min()),
        float(space.high.max()),
    )
    # A wider range is not a pixel intensity, and 256 levels would not resolve it.
    if channels > _MAX_CHANNELS or not -1 <= low < high <= 255:
        return None
    return ImageLayout(height, width, channels, axis, low, high)


def has_image_observations(world: World, detect_images: bool = True) -> bool:
    return world.frame_stack > 0 or find_image_layout(world.spaces[0], detect_images) is not None


def build_preprocessor(
    world: World, frame_size: int, device: str, detect_images: bool = True
) -> ObservationPreprocessor:
    space = world.spaces[0]
    if world.frame_stack:
        return ImagePreprocessor(frame_size, frame_size, 1, world.frame_stack, device)
    if isinstance(space, spaces.Discrete):
        return DiscretePreprocessor(world, int(space.n), device)
    if layout := find_image_layout(space, detect_images):
        return ImagePreprocessor(layout.height, layout.width, layout.channels, 1, device, layout)
    return VectorPreprocessor(cast(spaces.Box, spaces.flatten_space(space)), device)
