"""Training one algorithm in one world. The window, the command line and the API all use `Run`."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

from rlgui.errors import InputError, RunError
from rlgui.files import validate_path
from rlgui.runs.arguments import DEVICES as DEVICES
from rlgui.runs.arguments import ProgressCallback, validate_callback, validate_count
from rlgui.runs.base_run import BaseRun
from rlgui.runs.evaluation import Evaluation, evaluate
from rlgui.runs.persistence.checkpoint import EvaluationSummary
from rlgui.runs.persistence.tensorboard import TensorBoardLog
from rlgui.runs.saving import write_checkpoint
from rlgui.runs.time_slicing import TimeSlicer
from rlgui.worlds.registry import WorldSource


class Run(BaseRun):
    """One algorithm in one world. A run must be used by one thread at a time.

    The constructor validates its input and imports the algorithm; allocation waits for the first step.

    Args:
        world: A world, or any source that `load_world` accepts.
        algorithm: An algorithm's name, such as "dqn".
        seed: The random seed.
        preset: The named settings to start from, such as "default" or "classic".
        discount: The discount factor γ. Defaults to the world's, else 0.99.
        device: "auto", "cpu", "cuda", "cuda:N", "mps" or a `torch.device`.
        planned_steps: The length to scale the preset's schedules to, unless `budget` is given.
        **settings: Overrides of the preset's settings.
    """

    def train(
        self,
        steps: int | None = None,
        minutes: float | None = None,
        on_progress: ProgressCallback | None = None,
        *,
        tensorboard: str | Path | None = None,
    ) -> Self:
        """Train until either limit is reached, or for `remaining_steps` without one, and return the run.

        Args:
            steps: The number of additional steps.
            minutes: The time limit.
            on_progress: Receives the progress fraction between time slices, and stops by returning True.
            tensorboard: A directory to log the curves in.
        """
        check_limits(steps, minutes)
        validate_callback(on_progress)
        if steps is None and minutes is None:
            steps = self.remaining_steps
        started, start_step, slicer = time.perf_counter(), self.steps, TimeSlicer()
        with ExitStack() as stack:
            log = (
                stack.enter_context(
                    closing(TensorBoardLog(self.history, validate_path("tensorboard", tensorboard)))
                )
                if tensorboard
                else None
            )
            while not self.done:
                remaining = None if steps is None else int(steps) - (self.steps - start_step)
                step_fraction = 0 if steps is None else (self.steps - start_step) / steps if steps else 1
                time_fraction = (time.perf_counter() - started) / (60 * minutes) if minutes else 0
                progress = min(1.0, max(step_fraction, time_fraction))
                if (on_progress and on_progress(progress)) or progress == 1:
                    break
                slicer.run_slice(self.advance_slice, remaining)
                if log:
                    log.update()
        return self

    def evaluate(
        self, episodes: int = 30, seed: int = 0, on_progress: ProgressCallback | None = None
    ) -> Evaluation:
        """Run the best agent for whole episodes.

        Args:
            episodes: The number of episodes.
            seed: Seeds the environments and the policy, independently of training with the same seed.
            on_progress: Receives the fraction of finished episodes, and stops by returning True.
        """
        evaluation = evaluate(self.world, self.algorithm.get_best_policy(), episodes, seed, on_progress)
        return replace(evaluation, agent_step=int(self.algorithm.get_best_step()))

    def save(self, path: str | Path, *, replace: bool = True) -> None:
        """Write the whole run to one file.

        Args:
            path: A `.safetensors` file.
            replace: Whether to overwrite an existing file.
        """
        write_checkpoint(
            self,
            self.algorithm.state(),
            validate_path("path", path),
            self.evaluation_summary,
            replace=replace,
        )

    def export(self, path: str | Path, evaluation: Evaluation | None = None, *, replace: bool = True) -> None:
        """Write the best agent and the curves, without the state that only resuming needs.

        Args:
            path: A `.safetensors` file.
            evaluation: A result of `evaluate` for the current best agent, to store in the file.
            replace: Whether to overwrite an existing file.
        """
        if evaluation is not None:
            self._check_evaluation(evaluation)
        summary = EvaluationSummary.from_evaluation(evaluation) if evaluation else self.evaluation_summary
        write_checkpoint(
            self, self.algorithm.get_inference_state(), validate_path("path", path), summary, replace=replace
        )

    def _check_evaluation(self, evaluation: Evaluation) -> None:
        if not isinstance(evaluation, Evaluation):
            raise InputError(f"evaluation must be a result of run.evaluate(), not {evaluation!r:.60}.")
        if evaluation.agent_step not in (None, best_step := self.algorithm.get_best_step()):
            raise InputError(
                f"evaluation scored the agent of step {evaluation.agent_step:,}, but the best agent is now "
                f"that of step {best_step:,}. Call run.evaluate() again."
            )


def check_limits(steps: int | None, minutes: float | None) -> None:
    if steps is not None:
        validate_count("steps", steps)
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < 1e300):
        raise InputError(f"minutes must be above 0, not {minutes!r:.60}.")


def train(
    world: WorldSource,
    algorithm: str,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    tensorboard: str | Path | None = None,
    **options: Any,
) -> Run:
    """Create a `Run`, train it and return it. Without a limit, it trains for its `budget` setting.

    Args:
        world: A world, or any source that `load_world` accepts.
        algorithm: An algorithm's name, such as "dqn".
        steps: The number of steps. Preset schedules are scaled to it, unless `budget` is given.
        minutes: The time limit.
        tensorboard: A directory to log the curves in.
        **options: The other parameters of `Run`, and the algorithm's settings.

    Raises:
        RunError: If training fails. Its `run` attribute is the halted run.
    """
    check_limits(steps, minutes)
    options.setdefault("planned_steps", steps)
    run = Run(world, algorithm, **options)
    try:
        return run.train(steps, minutes, tensorboard=tensorboard)
    except RunError as error:
        error.run = run
        raise
