"""The resident memory of a full replay buffer of a million 84×84 Atari transitions."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import psutil

import rlgui
from benchmarks.report import Row, main
from rlgui.algorithms.deep.common.preprocessing import build_preprocessor
from rlgui.algorithms.deep.common.replay_buffer import ReplayBuffer
from rlgui.worlds.batch import BatchOptions

TRANSITIONS, ENV_COUNT = 1_000_000, 8


def measure() -> Iterator[Row]:
    world, actions = rlgui.load_world("breakout"), np.zeros(ENV_COUNT, np.int64)
    with closing(world.make_batch(ENV_COUNT, 0, BatchOptions())) as vector_env:
        result = vector_env.step(actions)
    before = psutil.Process().memory_info().rss
    replay_buffer = ReplayBuffer(TRANSITIONS, build_preprocessor(world, 84, "cpu"), result.observations)
    for _ in range(TRANSITIONS // ENV_COUNT + 10):  # frames are not compressed, so one step can be repeated
        replay_buffer.add(actions, result)
    resident_gb = (psutil.Process().memory_info().rss - before) / 1e9
    yield Row("One million Atari transitions", f"{resident_gb:.2f} GB", "7.5 GB", resident_gb <= 7.5)


if __name__ == "__main__":
    main(measure)
