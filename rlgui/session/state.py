"""The state that the worker thread publishes to the window. It is immutable, since it crosses threads."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, Concatenate, Literal, Self

import numpy as np

from rlgui.algorithms.algorithm import Status
from rlgui.algorithms.common.diagnostics import VisitationState
from rlgui.algorithms.registry import AlgorithmSpec
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.runs.analysis.state_map import StateMap, StateSpaceSlice
from rlgui.runs.analysis.timeline import TimelineIndex
from rlgui.runs.episode_runner import StepRecord
from rlgui.runs.history import Series
from rlgui.runs.run import Run
from rlgui.worlds.base import World

VisualizationRequest = StateSpaceSlice | Literal["saliency"] | None
"""Expensive data that is computed only for the visible view: a state map, or saliency."""
SPEEDS = (1, 2, 3, 5, 10, 15, 30, 50, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 1_000_000, math.inf)
"""Steps per second, at each position of the slider."""
FOLLOWABLE_SPEED = 15
"""Up to this many steps per second, every step is displayed."""


class Mode(Enum):
    """What the session does between commands. `run_controller.py` has the transitions."""

    PAUSED = auto()
    TRAINING = auto()
    """The run advances at `SessionState.speed`."""
    SOLVING = auto()
    """A planner solves an edit at maximum speed, whatever `SessionState.speed` is."""
    FINISHED = auto()
    """Training stopped because more steps would change nothing. An edit that changes this resumes it."""
    DEMO_PAUSED = auto()
    DEMO_PLAYING = auto()
    """The best policy plays, and nothing is learned."""


@dataclass(frozen=True)
class RunConfig:
    """The options that the user has set, from which a run is created."""

    algorithm: str
    preset: str = "default"
    seed: int = 0
    device: str = "auto"
    discount: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls(
            run.spec.name, run.preset, run.task.seed, "auto", run.task.discount, run.settings.to_dict()
        )

    def replace_option(self, key: str, value: Any) -> Self:
        if key == "algorithm":
            return replace(self, algorithm=value, preset="default", settings={})
        if key == "preset":
            return replace(self, preset=value, settings={})
        if key in ("seed", "device", "discount"):
            return replace(self, **{key: value})
        return replace(self, settings={**self.settings, key: value})

    def pin_schedules(self, world: World, initial_budget: int | None) -> Self:
        """Return a copy with the preset's schedules sized to `initial_budget`, whatever its own budget."""
        if self.settings.get("budget") == initial_budget:
            return self
        changes = {key: value for key, value in self.settings.items() if key != "budget"}
        changes |= {"budget": initial_budget} if initial_budget else {}
        pinned = replace(self, settings=changes).create_run(world).settings.to_dict()
        return replace(self, settings=pinned | {"budget": self.create_run(world).settings.budget})

    def create_run(self, world: World) -> Run:
        return Run(
            world,
            self.algorithm,
            seed=self.seed,
            preset=self.preset,
            discount=self.discount,
            device=self.device,
            **self.settings,
        )


@dataclass(frozen=True, eq=False)
class ResolvedRunConfig:
    """A `RunConfig` with its preset and defaults filled in, for the form."""

    spec: AlgorithmSpec
    config: RunConfig
    settings: Settings
    discount: float
    presets: tuple[str, ...]
    pending_settings: tuple[str, ...] = ()
    """The keys of the options that apply only after a reset."""


@dataclass(frozen=True, eq=False)
class Progress:
    snapshot: Snapshot
    series: Mapping[str, Series]
    status: Status
    step_name: str
    hardware: str
    is_warming_up: bool
    steps_per_second: float
    target_step: int
    """The step at which training stops by itself."""
    episodes: int
    mean_return: float | None
    seconds: float
    unsaved_seconds: float
    discount: float
    """The discount γ that the snapshot was computed with."""
    timeline: TimelineIndex
    metrics: Mapping[str, float | None]
    supports_manual_control: bool
    terminal_state: int | None
    """The terminal state that the latest step reached. The agent is already in the next initial state."""
    best_step: int
    """The step at which the agent that a demo plays was taken."""


@dataclass(frozen=True, eq=False)
class PlayerState:
    """One player of a demo."""

    name: str
    snapshot: Snapshot | None
    is_human: bool = False
    is_alone: bool = False
    """Whether the run's own agent does not play."""
    is_turn_based: bool = False
    """Whether the episode waits for a key at each step."""
    step_record: StepRecord | None = None


@dataclass(frozen=True, eq=False)
class RunOverlay:
    name: str
    series: Mapping[str, Series]
    settings: Mapping[str, Any]
    """Distinguishes it from the other overlays. Empty for a file, whose name does that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SessionState:
    generation: int = 0
    """Counts the worlds and runs opened, so that a command for an old one is ignored."""
    world: World | None = None
    algorithms: tuple[AlgorithmSpec, ...] = ()
    """The algorithms that support `world`."""
    action_labels: tuple[str, ...] = ()
    resolved_config: ResolvedRunConfig | None = None
    progress: Progress | None = None
    step_record: StepRecord | None = None
    mode: Mode = Mode.PAUSED
    speed: float = FOLLOWABLE_SPEED
    """Steps per second; infinite for the maximum."""
    activity: str = ""
    """The slow command that is running, for the status bar; empty if there is none."""
    validation_error: str = ""
    """Why the edited world is not a valid MDP. `progress` is then that of the last valid version."""
    rewound_snapshot: Snapshot | None = None
    """The past sweep that is selected on the timeline."""
    auto_solve: bool = False
    """Whether a planner solves every edit immediately."""
    visualization_request: VisualizationRequest = None
    state_map: StateMap | None = None
    secondary_player: PlayerState | None = None
    previous_runs: tuple[RunOverlay, ...] = ()
    log_directory: Path | None = None
    """The directory of the TensorBoard logs."""
    path: Path | None = None
    """The user's file that was opened."""

    @property
    def snapshot(self) -> Snapshot | None:
        """The snapshot to display: the newest, unless the timeline is rewound."""
        return self.rewound_snapshot or (self.progress.snapshot if self.progress else None)

    @property
    def is_demo(self) -> bool:
        return self.mode in (Mode.DEMO_PAUSED, Mode.DEMO_PLAYING)

    @property
    def is_running(self) -> bool:
        return self.is_training or self.mode is Mode.DEMO_PLAYING

    @property
    def is_training(self) -> bool:
        return self.mode in (Mode.TRAINING, Mode.SOLVING)

    @property
    def unsaved_seconds(self) -> float:
        return self.progress.unsaved_seconds if self.progress else 0.0

    @property
    def is_planner(self) -> bool:
        return self.resolved_config is not None and self.resolved_config.spec.capabilities.is_planner

    @property
    def visitation(self) -> VisitationState | None:
        """The learning agent's position and visit counts, if it has a single position; None in a demo."""
        return self.snapshot.get_extra(VisitationState) if self.snapshot and not self.is_demo else None

    @property
    def agent_observation(self) -> np.ndarray | None:
        """The observation at which to draw the agent."""
        source = self.visitation or self.step_record
        return source.observation if source else None

    @property
    def terminal_state(self) -> int | None:
        return (
            self.progress.terminal_state
            if self.progress and self.visitation and not self.exceeds_animation_speed
            else None
        )

    @property
    def exceeds_animation_speed(self) -> bool:
        return self.is_training and self.speed > FOLLOWABLE_SPEED


def _copy_signature[**P](
    _: Callable[P, SessionState],
) -> Callable[[Callable[..., None]], Callable[Concatenate[StatePublisher, P], None]]:
    """Give a method the constructor's parameters, so that mypy checks the names and types of fields."""
    return lambda method: method


class StatePublisher:
    """A latest-value slot: a state that the window was too slow to read is replaced."""

    def __init__(self) -> None:
        self.state = SessionState()

    @_copy_signature(SessionState)
    def publish(self, **fields: Any) -> None:
        """Replace `fields` of the state in one atomic update."""
        self.state = replace(self.state, **fields)

    @contextmanager
    def show_activity(self, activity: str) -> Iterator[None]:
        outer_activity = self.state.activity
        self.publish(activity=activity)
        try:
            yield
        finally:
            self.publish(activity=outer_activity)


def describe_settings(settings: Settings, discount: float, seed: int) -> dict[str, Any]:
    """Return the options that distinguish runs, the most important first."""
    values = settings.to_dict()
    return (
        {key: values[key] for key in settings.list_primary_keys()}
        | {"discount": discount, "seed": seed}
        | values
    )


def format_agent_caption(spec: AlgorithmSpec, steps: int, unit: str) -> str:
    return f"{spec.title} after {steps:,} {unit}{'' if steps == 1 else 's'}"


def get_policy_weights(snapshot: Snapshot) -> np.ndarray | None:
    """Return π(a|s) per state-action pair, or else the mask of greedy actions."""
    return snapshot.greedy_mask if snapshot.policy_probabilities is None else snapshot.policy_probabilities
