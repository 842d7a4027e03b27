"""The worker process that runs some of the Atari emulators.

Creating an emulator holds the GIL for about 0.1 s, which in the main process would freeze the window.
A request on standard input is a group index as one byte, and an int32 action per emulator of that group.
The response is a `STATUS_DTYPE` record per emulator, their frames, and each truncated episode's final frame.
The worker exits when its input closes, so it cannot outlive its parent. To start quickly, it does not import
rlgui.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

STATUS_DTYPE = np.dtype(
    [("reward", "f4"), ("terminated", "?"), ("truncated", "?"), ("finished", "?"), ("frame_number", "i4")]
)


class EmulatorGroup:
    def __init__(self, game: str, seeds: list[int], options: dict[str, Any]) -> None:
        from ale_py.vector_env import AtariVectorEnv

        self._emulators = AtariVectorEnv(
            game,
            len(seeds),
            num_threads=1,
            stack_num=1,
            reward_clipping=False,
            # As in the DQN papers. `episodic_life` would reset the whole game at the first lost life.
            life_loss_info=True,
            autoreset_mode="SameStep",
            **options,
        )
        self.request_size, self._status = 4 * len(seeds), np.zeros(len(seeds), STATUS_DTYPE)
        self.reset_response = self._encode_response(*self._emulators.reset(seed=np.array(seeds)))

    def step(self, request: bytes) -> bytes:
        status, actions = self._status, np.frombuffer(request, np.int32).copy()
        frames, status["reward"], terminated, truncated, info = self._emulators.step(actions)
        status["terminated"], status["truncated"] = terminated, truncated & ~terminated
        status["finished"] = truncated | (
            terminated & (info["episode_frame_number"] <= status["frame_number"])
        )
        return self._encode_response(frames, info)

    def _encode_response(self, frames: np.ndarray, info: dict[str, np.ndarray]) -> bytes:
        self._status["frame_number"], truncated = info["episode_frame_number"], self._status["truncated"]
        final_frames = info["final_obs"][truncated].tobytes() if truncated.any() else b""
        return self._status.tobytes() + frames.tobytes() + final_frames


def serve_requests(groups: list[EmulatorGroup], requests: BinaryIO, responses: BinaryIO) -> None:
    response = b"".join(group.reset_response for group in groups)
    while True:
        responses.write(response)
        responses.flush()
        if not (header := requests.read(1)):
            return
        group = groups[header[0]]
        if len(request := requests.read(group.request_size)) < group.request_size:
            return
        response = group.step(request)


if __name__ == "__main__":
    # These signals reach the whole process group, and the parent needs its emulators until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        # Otherwise a woken worker preempts the parent before it has sent the other workers their actions.
        with suppress(OSError):  # a sandbox may refuse, which only costs speed
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output must not corrupt a response
    game, group_seeds, options = json.loads(sys.argv[1])
    serve_requests([EmulatorGroup(game, seeds, options) for seeds in group_seeds], sys.stdin.buffer, pipe)
