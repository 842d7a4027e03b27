"""Writing frames to a GIF or MP4 through ffmpeg, one at a time, so that memory stays bounded."""

import subprocess
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import imageio_ffmpeg
from PIL import Image

from rlgui.errors import RunError

MAX_FRAME_RATES = {".gif": 30.0, ".mp4": 60.0}
"""The maximum frames per second for each format. Viewers slow a faster GIF down."""


def encode_video(frames: Iterator[Image.Image], suffix: str, frame_rate: float) -> bytes:
    """Return the file's content. All frames must have one size, with even sides."""
    first_frame = next(frames)
    with TemporaryDirectory(prefix="rlgui-") as directory:
        # A GIF's palette depends on every frame, so the frames are first stored losslessly.
        frames_path, palette_path, video_path = (
            Path(directory) / name for name in ("frames.mov", "palette.png", f"video{suffix}")
        )
        is_gif = suffix == ".gif"
        writer = imageio_ffmpeg.write_frames(
            frames_path if is_gif else video_path,
            first_frame.size,
            fps=frame_rate,
            codec="qtrle" if is_gif else "libx264",
            pix_fmt_out="rgb24" if is_gif else "yuv420p",
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=[] if is_gif else ["-crf", "18", "-preset", "veryfast", "-movflags", "+faststart"],
        )
        try:
            with closing(writer):
                writer.send(None)
                for frame in chain([first_frame], frames):
                    writer.send(frame.tobytes())
            if is_gif:
                _run_ffmpeg("-i", frames_path, "-vf", "palettegen", palette_path)
                _run_ffmpeg(
                    "-i",
                    frames_path,
                    "-i",
                    palette_path,
                    "-lavfi",
                    "paletteuse=dither=none:diff_mode=rectangle",
                    video_path,
                )
            else:  # the writer does not report that ffmpeg failed, as on a full disk
                _run_ffmpeg("-i", video_path, "-c", "copy", "-f", "null", "-")
            return video_path.read_bytes()
        except (OSError, subprocess.CalledProcessError) as error:
            raise RunError(
                f"ffmpeg could not write the recording. Is the disk of {Path(directory).parent} full?"
            ) from error


def _run_ffmpeg(*arguments: str | Path) -> None:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", "-xerror", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, start_new_session=True)
