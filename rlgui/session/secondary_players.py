"""The second player of a demo: another agent, or the user."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError
from rlgui.runs.episode_runner import EpisodeRunner, StepRecord
from rlgui.runs.loading import RUN_SUFFIX, find_run, load_run
from rlgui.runs.persistence.checkpoint import read_checkpoint
from rlgui.runs.run import Run
from rlgui.session.state import PlayerState, format_agent_caption
from rlgui.worlds.base import World

_FRAME_SIZE = 84


class SecondaryPlayer(ABC):
    def __init__(self, state: PlayerState, frame_size: int) -> None:
        self.state, self._frame_size = state, frame_size
        self._runner: EpisodeRunner | None = None

    def step(self, run: Run) -> StepRecord:
        """Take one step in an episode with the seed of `run`, and so the same random transitions."""
        is_first_step = self._runner is None
        self._runner = self._runner or EpisodeRunner(run.world, self._frame_size, run.task.seed)
        return self._take_step(self._runner, is_first_step)

    def close(self) -> None:
        """Release the environment. The next step starts a new episode."""
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    @abstractmethod
    def _take_step(self, runner: EpisodeRunner, is_first_step: bool) -> StepRecord: ...


class AgentPlayer(SecondaryPlayer):
    def __init__(self, source: str | Path, world: World) -> None:
        path = find_run(source)
        is_checkpoint = path.suffix.lower() == RUN_SUFFIX  # another library's file names no world
        if is_checkpoint and (world_name := _read_world_name(path)) != world.name:
            raise InputError(f"{path.name} was trained in {world_name}, so it cannot play in {world.name}.")
        with load_run(path, world) as run:
            self._policy, self._discount = run.algorithm.get_best_policy(), run.task.discount
            snapshot = run.snapshot() if world.is_finite else None
            caption = format_agent_caption(run.spec, run.algorithm.get_best_step(), run.algorithm.step_name)
        super().__init__(
            PlayerState(
                f"{path.stem}: {caption}",
                snapshot if snapshot and snapshot.mdp else _create_empty_snapshot(world),
            ),
            self._policy.frame_size,
        )

    def _take_step(self, runner: EpisodeRunner, is_first_step: bool) -> StepRecord:
        return runner.step_with_terminal_record(self._policy, self._discount)


class HumanPlayer(SecondaryPlayer):
    """With an `idle_action` the episode runs in real time. Without one, each key takes one step."""

    def __init__(self, world: World, idle_action: np.ndarray | None, *, alone: bool) -> None:
        super().__init__(
            PlayerState("You", _create_empty_snapshot(world), True, alone, idle_action is None), _FRAME_SIZE
        )
        self._held_action = idle_action
        self._pressed_action: np.ndarray | None = None

    def set_action(self, action: np.ndarray, *, is_pressed: bool) -> None:
        """A key that goes down and up between two steps still counts for one."""
        if not self.state.is_turn_based:
            self._held_action = action
        if is_pressed:
            self._pressed_action = action

    def _take_step(self, runner: EpisodeRunner, is_first_step: bool) -> StepRecord:
        action, self._pressed_action = (
            self._held_action if self._pressed_action is None else self._pressed_action,
            None,
        )
        return runner.step_manually(None if is_first_step else action)


def _read_world_name(path: Path) -> str:
    try:
        return read_checkpoint(path, arrays=False).header.world_name
    except InputError as error:
        raise InputError(f"Cannot open {path}: {error}") from error


def _create_empty_snapshot(world: World) -> Snapshot | None:
    """Return a snapshot of the map without values."""
    return Snapshot(0, mdp=world.mdp) if world.is_finite else None
