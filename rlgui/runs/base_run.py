"""A run's configuration and training state."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from rlgui.algorithms.algorithm import Algorithm, AlgorithmConfig
from rlgui.algorithms.registry import find_algorithm
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError
from rlgui.mdp.equality import are_mdps_equal
from rlgui.runs.arguments import normalize_device, validate_count, validate_seed
from rlgui.runs.history import History
from rlgui.runs.persistence.checkpoint import CheckpointHeader, EvaluationSummary, ReproducibilityEvent
from rlgui.worlds.base import World, resolve_discount, validate_discount
from rlgui.worlds.registry import WorldSource, load_world


class BaseRun:
    """The part of `Run` that saving and `command_line` depend on. `Run` documents the parameters."""

    def __init__(
        self,
        world: WorldSource,
        algorithm: str,
        *,
        seed: int = 0,
        preset: str = "default",
        discount: float | None = None,
        device: object = "auto",
        planned_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self.spec = find_algorithm(algorithm)
        self.source = str(world) if isinstance(world, str | Path) else None
        """The world's name or path on a command line, if it is known."""
        world = load_world(world)
        self.spec.check_supports(world)
        discount = resolve_discount(world, discount)
        requested_device, seed = normalize_device(device), validate_seed(seed)
        if planned_steps is not None:
            planned_steps = validate_count("planned_steps", planned_steps)
        algorithm_class = self.spec.load_class()
        device = algorithm_class.select_device(requested_device)
        new_settings = algorithm_class.settings_class.from_preset(
            world, device, preset, settings, planned_steps, discount
        )
        self.task = AlgorithmConfig(world, new_settings, discount, seed, device)
        self.preset = preset
        self.history = History()
        self.seconds = 0.0
        """The total training time, including the time before each resume."""
        self.reproducibility_events: list[ReproducibilityEvent] = []
        self.evaluation_summary: EvaluationSummary | None = None
        """The evaluation stored in the run's file. Further training clears it."""
        self.command: str | None = None
        """Likewise the stored command, which is the only record of the training device."""
        self.best_model_is_stale = False
        """Whether the best model was selected in another world. It is discarded when training continues."""
        self._timed_steps, self._timed_seconds = 0, 0.0
        self._last_contiguous_step = 0
        """The last step trained since the run was loaded or closed; 0 if there is none."""

    @cached_property
    def algorithm(self) -> Algorithm:
        return self.spec.load_class()(self.task)

    @property
    def world(self) -> World:
        return self.task.world

    @property
    def settings(self) -> Settings:
        return self.task.settings

    @property
    def steps(self) -> int:
        return self.algorithm.steps

    @property
    def done(self) -> bool:
        """Whether the algorithm has converged, so that more steps would change nothing."""
        return self.algorithm.status != "running"

    @property
    def steps_per_second(self) -> float:
        """The speed since the run was created or loaded, excluding start-up and warm-up."""
        return self._timed_steps / self._timed_seconds if self._timed_seconds else 0.0

    def advance(self, steps: int = 1) -> None:
        """Take `steps` steps, after any uncounted work that a resume needs, such as refilling replay."""
        start_step = self.steps
        while True:
            was_warming_up = self.algorithm.is_warming_up
            self.advance_slice(steps)
            if not (steps and was_warming_up and self.steps == start_step and not self.done):
                return

    def advance_slice(self, steps: int) -> None:
        """Do about `steps` steps of work, counted or not, so that the caller can pause promptly."""
        steps, algorithm = validate_count("steps", steps), self.algorithm
        if self.best_model_is_stale and steps:
            algorithm.reset_best_model()
            self.best_model_is_stale, self.evaluation_summary = False, None
        # The first steps after loading or closing load kernels and start environments.
        is_timed = self._last_contiguous_step and not algorithm.is_warming_up
        start_step, started = algorithm.steps, time.perf_counter()
        try:
            algorithm.advance(steps)
        finally:
            if algorithm.steps > start_step:
                if start_step != self._last_contiguous_step and not algorithm.resumes_exactly:
                    self._record_event("resumed")
                self._last_contiguous_step, self.evaluation_summary, self.command = (
                    algorithm.steps,
                    None,
                    None,
                )
            now = self.seconds + time.perf_counter() - started
            for report in algorithm.reports:
                self.history.add(*report, now)
            algorithm.reports.clear()
            elapsed = time.perf_counter() - started
            self.seconds += elapsed
        if is_timed:
            self._timed_steps += algorithm.steps - start_step
            self._timed_seconds += elapsed

    @property
    def remaining_steps(self) -> int:
        """The rest of the budget, or another whole budget once it is spent."""
        budget = self.settings.budget
        return budget - self.steps if self.steps < budget else budget

    def change(
        self, world: WorldSource | None = None, discount: float | None = None, **settings: Any
    ) -> None:
        """Reconfigure the run, keeping what it has learned.

        Args:
            world: An edited world, or its source.
            discount: A new discount factor γ.
            **settings: New values. After the first step, only keys in `Settings.live` can change.
        """
        new_settings = self.settings.validate_dict(self.settings.to_dict() | settings)
        # The replay buffer is not saved, so a loaded run may resize it to fit this machine.
        live_keys = new_settings.live | ({"replay_size"} if not self._last_contiguous_step else set())
        fixed_keys = [
            k
            for k in settings
            if k not in live_keys and getattr(new_settings, k) != getattr(self.settings, k)
        ]
        if fixed_keys and self.steps:
            raise InputError(f"{fixed_keys[0]} cannot change during a run. Reset the run first.")
        discount = self.task.discount if discount is None else validate_discount(discount)
        task = replace(
            self.task,
            world=self.world if world is None else load_world(world),
            settings=new_settings,
            discount=discount,
        )
        self.spec.check_supports(task.world)
        if self.steps:
            self.algorithm.reconfigure(task)
            if (
                replace(task, settings=new_settings.model_copy(update={"budget": self.settings.budget}))
                != self.task
            ):
                self._record_event("changed")
        else:
            algorithm = self.spec.load_class()(task)
            self.algorithm.close()
            self.algorithm = algorithm
        if task.world is not self.world:
            self.source, self.evaluation_summary, self.best_model_is_stale = None, None, self.steps > 0
        self.task, self.command = task, None

    def replace_equivalent_world(self, world: World) -> bool:
        """Switch to `world` if its dynamics are identical, and return whether it is now the run's world."""
        if world is not self.world and world.is_finite and are_mdps_equal(self.world.mdp, world.mdp):
            self.algorithm.replace_equivalent_world(world)
            self.task = replace(self.task, world=world)
        return world is self.world

    def override_action(self, action: int) -> None:
        """Take `action` in the next step instead of the agent's action, and learn from it."""
        self.algorithm.override_action(action)
        self._record_event("steered")

    def restore_metadata(self, header: CheckpointHeader, *, is_same_world: bool) -> None:
        """Restore the training time, preset and provenance from a checkpoint's `header`."""
        self.preset, self.seconds = header.preset, header.seconds
        self.best_model_is_stale = header.best_model_is_stale
        self.reproducibility_events = list(dict.fromkeys(header.departures))
        if is_same_world:
            self.source, self.evaluation_summary, self.command = header.source, header.score, header.command
        elif header.steps:
            self._record_event("changed")
            self.best_model_is_stale = True

    def _record_event(self, event: ReproducibilityEvent) -> None:
        if event not in self.reproducibility_events:
            self.reproducibility_events.append(event)

    def snapshot(self) -> Snapshot:
        return self.algorithm.snapshot()

    def summary(self) -> dict[str, Any]:
        """Return the run's results as JSON values."""
        return {
            "world": self.world.name,
            "algorithm": self.spec.name,
            "seed": self.task.seed,
            "discount": self.task.discount,
            "steps": self.steps,
            "episodes": self.history.episodes,
            "mean_return": self.history.mean_return,
            "rules": self.world.training_protocol,
            "steps_per_second": self.steps_per_second,
            "device": self.task.device,
            "settings": self.settings.to_dict(),
            **self.algorithm.get_metrics(),
        }

    def close(self) -> None:
        """Stop emulator processes and free the replay buffer. The run can still be used and trained."""
        if "algorithm" in self.__dict__:
            self.algorithm.close()
            self._last_contiguous_step = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
