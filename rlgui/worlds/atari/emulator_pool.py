"""A pool of Atari emulators, distributed over child processes that run `emulator_worker`."""

import json
import math
import sys
import weakref
from contextlib import suppress
from itertools import pairwise
from subprocess import PIPE, Popen
from typing import Any

import numpy as np

from rlgui.errors import RunError
from rlgui.worlds.atari import emulator_worker


class EmulatorPool:
    """Each worker holds a slice of every group of emulators, and steps the groups in the order of `send`.

    A group's first `receive` returns its reset frames. Results do not depend on `worker_count`.
    """

    def __init__(
        self,
        game: str,
        group_seeds: list[list[int]],
        frame_shape: tuple[int, ...],
        worker_count: int,
        **options: Any,
    ) -> None:
        """`group_seeds` holds one seed per emulator of each group. `options` go to ALE's `AtariVectorEnv`."""
        self._frame_shape = frame_shape
        worker_count = min(worker_count, *map(len, group_seeds))
        self._slices = [
            _split_group(len(seeds), worker_count, group) for group, seeds in enumerate(group_seeds)
        ]
        options |= {
            "img_height": frame_shape[0],
            "img_width": frame_shape[1],
            "grayscale": len(frame_shape) == 2,
        }
        self._workers: list[Any] = []
        self.close = weakref.finalize(self, _kill_workers, self._workers)
        for index in range(worker_count):
            worker_seeds = [
                seeds[slices[index]] for seeds, slices in zip(group_seeds, self._slices, strict=True)
            ]
            command = [
                sys.executable,
                "-P",
                emulator_worker.__file__,
                json.dumps([game, worker_seeds, options]),
            ]
            self._workers.append(Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE))

    def send(self, group: int, actions: np.ndarray) -> None:
        actions = actions.astype(np.int32)
        for worker, env_slice in zip(self._workers, self._slices[group], strict=True):
            with suppress(OSError):  # `receive` reports why a worker has exited
                worker.stdin.write(bytes([group]) + actions[env_slice].tobytes())
                worker.stdin.flush()

    def receive(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each emulator's status and frame, and the final frames of the truncated episodes."""
        statuses, frames, final_frames = bytearray(), bytearray(), bytearray()
        frame_bytes, status_type = math.prod(self._frame_shape), emulator_worker.STATUS_DTYPE
        for worker, env_slice in zip(self._workers, self._slices[group], strict=True):
            count = env_slice.stop - env_slice.start
            statuses += (status := _read_exactly(worker, count * status_type.itemsize))
            frames += _read_exactly(worker, count * frame_bytes)
            if truncated_count := np.count_nonzero(np.frombuffer(status, status_type)["truncated"]):
                final_frames += _read_exactly(worker, int(truncated_count) * frame_bytes)
        return (
            np.frombuffer(statuses, status_type),
            self._decode_frames(frames),
            self._decode_frames(final_frames),
        )

    def _decode_frames(self, frames: bytearray) -> np.ndarray:
        return np.frombuffer(frames, np.uint8).reshape(-1, *self._frame_shape)


def _split_group(num_envs: int, worker_count: int, group: int) -> list[slice]:
    """Return one slice per worker. Larger slices rotate between workers from group to group."""
    sizes = np.roll(np.bincount(np.arange(num_envs) % worker_count), group * (num_envs % worker_count))
    return [slice(*bounds) for bounds in pairwise([0, *sizes.cumsum().tolist()])]


def _read_exactly(worker: Any, size: int) -> bytes:
    if len(content := worker.stdout.read(size)) < size:
        last_line = worker.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise RunError(f"An Atari emulator stopped with status {worker.wait()}. Its last output: {last_line}")
    return content


def _kill_workers(workers: list[Any]) -> None:
    for worker in workers:
        with suppress(OSError), worker:
            worker.kill()
