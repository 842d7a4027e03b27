"""Recording videos and images of a run's best agent, without a window."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from rlgui.algorithms.policy import Policy
from rlgui.algorithms.rollout import Rollout
from rlgui.errors import InputError
from rlgui.files import check_writable, write_atomically
from rlgui.runs.arguments import ProgressCallback
from rlgui.runs.evaluation import create_evaluation_rng
from rlgui.runs.rendering.bar_renderers import BanditRenderer, ObservationRenderer
from rlgui.runs.rendering.canvas import MARGIN, WIDTH, Canvas, EpisodeRenderer
from rlgui.runs.rendering.mdp_renderers import GraphRenderer, GridRenderer
from rlgui.runs.rendering.video import MAX_FRAME_RATES, encode_video
from rlgui.runs.run import Run
from rlgui.worlds.graph import MAX_DRAWN_STATES, MAX_DRAWN_TRANSITIONS, Graph

DEFAULT_SECONDS = 60
MAX_SECONDS = 1_800
_PAUSE_SECONDS = 0.6
_STILL_STEPS = 150
_CAPTION_HEIGHT = 32
_MIN_SIDE = 400


@dataclass(frozen=True)
class Recording:
    frames: int
    seconds: float
    returns: list[float]
    """The returns of the episodes that finish within the video."""


class _RecordingRollout(Rollout):
    """Runs the episodes that an evaluation of one episode with the same seed starts with."""

    def __init__(self, run: Run, seed: int) -> None:
        self._policy = run.algorithm.get_best_policy()
        super().__init__(run.world, self._policy.frame_size, 1, create_evaluation_rng(seed), render=True)
        self._frame = self.vector_env.render()
        self._renderer = _create_renderer(run, self._policy) if self._frame is None else None
        self.episode = 0
        self.start_episode()

    def start_episode(self) -> None:
        self.episode, self.episode_return, self.is_finished = self.episode + 1, 0.0, False
        if self._renderer:
            self._renderer.start_episode(self.vector_env.observations[0])
        else:
            self._frame = self.vector_env.render()

    def advance(self, max_steps: int) -> None:
        """Take `max_steps` steps, or fewer if the episode finishes."""
        for _ in range(max_steps):
            decision, result = self.step(self._policy)
            self.episode_return, self.is_finished = float(result.scores[0]), bool(result.finished[0])
            if self._renderer:
                self._renderer.add_step(decision.actions[0], float(result.rewards[0]), result.arrivals[0])
            if self.is_finished:  # the environment has reset, and would render the next episode
                return
            self._frame = None if self._renderer else self.vector_env.render()

    def render(self) -> Image.Image:
        return self._renderer.render() if self._renderer else Image.fromarray(np.asarray(self._frame))


def _create_renderer(run: Run, policy: Policy) -> EpisodeRenderer:
    world = run.world
    if world.is_bandit:
        return BanditRenderer(world)
    if not world.is_finite:
        return ObservationRenderer(world)
    mdp = world.mdp
    if mdp.layout or mdp.state_count > MAX_DRAWN_STATES or len(mdp.next_state) > MAX_DRAWN_TRANSITIONS:
        return GridRenderer(world, policy, run.snapshot().values)
    return GraphRenderer(
        world if isinstance(world, Graph) and world.is_drawable else Graph.from_mdp(mdp), mdp
    )


def picture(run: Run, seed: int = 0) -> np.ndarray:
    """Return an RGB image, height × width × 3, from partway through the first episode, or from its end.

    Args:
        run: The run whose best agent acts.
        seed: The evaluation seed.
    """
    with closing(_RecordingRollout(run, seed)) as rollout:
        rollout.advance(_STILL_STEPS)
        return np.array(rollout.render())


def check_recording(path: Path, episodes: int | None, seconds: float | None, *, replace: bool) -> None:
    if path.suffix.lower() not in MAX_FRAME_RATES:
        raise InputError(f"Cannot record to {path}: the name must end in {' or '.join(MAX_FRAME_RATES)}.")
    if episodes is not None and episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}.")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"seconds must be above 0 and at most {MAX_SECONDS:,}, not {seconds:g}.")
    check_writable(path, replace=replace)


def record(
    run: Run,
    path: str | Path,
    *,
    episodes: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    replace: bool = True,
    on_progress: ProgressCallback | None = None,
) -> Recording:
    """Write a video at the world's natural speed. Without a limit, it is one episode of at most a minute.

    Args:
        run: The run whose best agent acts.
        path: A `.gif` or `.mp4` file.
        episodes: The maximum number of episodes.
        seconds: The maximum duration of the video.
        seed: The evaluation seed.
        replace: Whether to overwrite an existing file.
        on_progress: Receives the progress fraction, and ends the video there by returning True.
    """
    path = Path(path)
    check_recording(path, episodes, seconds, replace=replace)
    if episodes is None and seconds is None:
        episodes, seconds = 1, DEFAULT_SECONDS
    stride = math.ceil(run.world.steps_per_second / MAX_FRAME_RATES[path.suffix.lower()])
    frame_rate = run.world.steps_per_second / stride
    max_frames, frame_count = max(1, round((seconds or MAX_SECONDS) * frame_rate)), 0
    returns: list[float] = []

    def generate_frames(rollout: _RecordingRollout) -> Iterator[Image.Image]:
        nonlocal frame_count
        size = _compute_video_size(rollout.render())
        while True:
            frame = _render_with_caption(rollout, size, f"{run.world.name}, {run.spec.name}")
            if rollout.is_finished:
                returns.append(rollout.episode_return)
            for _ in range(
                min(
                    math.ceil(_PAUSE_SECONDS * frame_rate) if rollout.is_finished else 1,
                    max_frames - frame_count,
                )
            ):
                frame_count += 1
                yield frame
            progress = max(frame_count / max_frames, len(returns) / episodes if episodes else 0)
            if (on_progress and on_progress(progress)) or progress == 1:
                return
            if rollout.is_finished:
                rollout.start_episode()
            else:
                rollout.advance(stride)

    with closing(_RecordingRollout(run, seed)) as rollout:
        video = encode_video(generate_frames(rollout), path.suffix.lower(), frame_rate)
    write_atomically(path, video, replace=replace)
    return Recording(frame_count, frame_count / frame_rate, returns)


def _compute_video_size(first_frame: Image.Image) -> tuple[int, int]:
    """Scale small frames by an integer factor, which keeps pixels sharp. MP4 needs even sides."""
    factor = math.ceil(_MIN_SIDE / max(first_frame.size))
    width, height = (2 * math.ceil(side * factor / 2) for side in first_frame.size)
    return width, height


def _render_with_caption(rollout: _RecordingRollout, size: tuple[int, int], title: str) -> Image.Image:
    (width, height), middle = size, _CAPTION_HEIGHT / 2
    caption = Canvas(width, _CAPTION_HEIGHT, "window")
    return_text = f"Return {rollout.episode_return:,.2f}".removesuffix(".00")
    status_text, status_width = (
        (f"Episode {rollout.episode}, {return_text.lower()}", 230)
        if width >= 0.75 * WIDTH
        else (return_text, 120)
    )
    caption.draw_text(complex(MARGIN, middle), title, 15, "muted", "lm", width - status_width - 2 * MARGIN)
    caption.draw_text(complex(width - MARGIN, middle), status_text, 15, "text", "rm")
    frame = Image.new("RGB", (width, height + _CAPTION_HEIGHT))
    frame.paste(rollout.render().resize(size, Image.Resampling.NEAREST))
    frame.paste(caption.to_image(), (0, height))
    return frame
