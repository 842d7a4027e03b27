import json
import subprocess
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

import rlgui
from rlgui.cli.list_command import _format_cell, _list_model_rows
from rlgui.errors import InputError
from rlgui.runs.recording import picture, record
from rlgui.runs.rendering.canvas import COLORS

ACCENT = ImageColor.getrgb(COLORS["accent"])


class BrighteningEnv(gym.Env):
    """Ten steps, each 20 brighter, in a frame with odd sides."""

    observation_space, action_space = gym.spaces.Box(0, 10, (1,)), gym.spaces.Discrete(2)

    def __init__(self, rate=10, modes=("rgb_array",)):
        self.metadata = {"render_modes": modes, "render_fps": rate}

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.step_count += 1
        return np.float32([self.step_count]), 1.0, self.step_count == 10, False, {}

    def render(self):
        return np.full((45, 81, 3), 20 * self.step_count, np.uint8)


def create_run(**options):
    return rlgui.Run(lambda: BrighteningEnv(**options), "q-learning")


def read_gif_frames(path):
    with Image.open(path) as video:
        return [(np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(video)]


def test_mp4_has_ordered_frames_and_end_pauses(tmp_path):
    recording = record(create_run(), path := tmp_path / "film.mp4", episodes=2)
    metadata, *frames = imageio_ffmpeg.read_frames(path)
    assert (recording.returns, recording.frames, metadata["fps"]) == ([10, 10], len(frames), 10)
    assert [frame[0] for frame in frames] == pytest.approx(2 * [*range(0, 200, 20), *[180] * 6], abs=3)


def test_high_frame_rate_is_subsampled(tmp_path):
    record(create_run(rate=50), path := tmp_path / "film.GIF", seconds=0.2)
    assert [(frame[0, 0, 0], ms) for frame, ms in read_gif_frames(path)] == [(40 * i, 40) for i in range(5)]


def test_grid_renderer_follows_trajectory(tmp_path):
    recording = record(rlgui.train("cliff", "value-iteration"), path := tmp_path / "film.gif")
    assert recording.returns == [-13]
    trajectory = [(3, 0), *[(2, column) for column in range(12)], (3, 11)]
    side, frames = (640 - 32) / 12, [frame.astype(int) for frame, _ in read_gif_frames(path)]
    for step, (row, column) in enumerate(trajectory):
        y, x = (
            round(16 + (row + 0.5) * side) + 6,
            round(16 + (column + 0.5) * side) - 6,
        )  # beside the trajectory line
        assert [i for i, frame in enumerate(frames[:14]) if abs(frame[y, x] - ACCENT).max() < 12] == [step]


@pytest.mark.parametrize(
    ("world", "algorithm"),
    [
        ("student", "value-iteration"),
        ("gambler", "value-iteration"),
        (rlgui.MDP.from_dict({"only": {"stay": [(1, "only", 1)]}}, 0.5), "value-iteration"),
        ("testbed", "ucb"),
        (lambda: BrighteningEnv(modes=()), "q-learning"),
    ],
)
def test_world_without_render_mode_is_rendered(world, algorithm):
    image = picture(rlgui.train(world, algorithm, steps=20))
    assert (image.dtype, image.shape[1:]) == (np.uint8, (640, 3))
    assert (image == ACCENT).all(axis=2).sum() > 150


def test_stop_keeps_frames_and_error_keeps_old_file(tmp_path):
    path = tmp_path / "film.gif"
    assert record(create_run(), path, seconds=1, on_progress=lambda progress: progress >= 0.3).frames == 3
    assert len(read_gif_frames(path)) == 3
    old = path.read_bytes()
    with pytest.raises(ZeroDivisionError):
        record(create_run(), path, on_progress=lambda _: 1 / 0)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("film.avi", {}, "must end in"),
        ("film.gif", {"episodes": 0}, "at least 1"),
        ("film.gif", {"seconds": float("nan")}, "at most 1,800"),
        ("absent/film.gif", {}, "directory does not exist"),
        ("old.gif", {"replace": False}, "already exists"),
    ],
)
def test_invalid_arguments_are_rejected(tmp_path, name, options, reason):
    (tmp_path / "old.gif").touch()
    with pytest.raises(InputError, match=reason):
        record(create_run(), tmp_path / name, **options)


def test_cli_records_without_qt_or_torch(tmp_path):
    rlgui.train("FrozenLake-v1", "value-iteration").save(run := tmp_path / "lake.safetensors")
    code = "import sys; sys.modules.update(PySide6=None, torch=None); from rlgui.cli import main; main()"
    arguments = ["demo", run, "--record", tmp_path / "lake.gif", "--seconds", "1"]
    process = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "4 frames" in process.stdout
    assert len(read_gif_frames(tmp_path / "lake.gif")) == 4


def test_bundled_model_lists_evaluation_and_command(tmp_path, monkeypatch):
    run = rlgui.train("cliff", "value-iteration")
    run.export(tmp_path / "walker.safetensors", run.evaluate(3))
    monkeypatch.setattr("rlgui.runs.loading.get_data_directory", lambda _: tmp_path)
    (row,) = json.loads(json.dumps(_list_model_rows()))
    assert (row["name"], row["command"]) == ("walker", "rlgui solve cliff --algorithm value-iteration")
    assert _format_cell(row["score"]) == "-13.00 ± 0.00 (3 episodes)"
