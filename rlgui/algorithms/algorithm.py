"""The interface between an algorithm and the code that runs it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from rlgui.algorithms.policy import Policy
from rlgui.algorithms.settings import Settings
from rlgui.algorithms.snapshot import Snapshot
from rlgui.errors import InputError
from rlgui.worlds.base import World

Status = Literal["running", "converged", "unbounded"]


@dataclass(frozen=True)
class Metric:
    """A quantity that is measured against steps. Each reported metric gets a plot.

    Args:
        key: The name in saved runs, `History.series` and TensorBoard.
        title: The plot's title.
        unit: The label of the plot's vertical axis.
        logarithmic: Whether that axis is logarithmic.
    """

    key: str
    title: str
    unit: str
    logarithmic: bool = False


RETURN = Metric("return", "Return", "episode return")
EVALUATION = Metric("evaluation", "Evaluation", "mean episode return")
EPSILON = Metric("epsilon", "Exploration", "ε")


@dataclass(frozen=True)
class AlgorithmConfig[SettingsT: Settings]:
    """Everything that determines an algorithm's results. It is available as `Algorithm.task`."""

    world: World
    settings: SettingsT
    discount: float
    seed: int = 0
    device: str = "cpu"


class Algorithm[SettingsT: Settings](ABC):
    """A resumable learner or planner. Any split of N steps into calls of `advance` gives the same result.

    The constructor rejects an unusable configuration before it spends memory or time. Resources that only
    training needs, such as emulators and the replay buffer, are allocated by the first `advance`, because
    a run that is opened for inference needs none of them.
    """

    settings_class: ClassVar[type[Settings]]
    step_name: ClassVar[str] = "step"
    supports_manual_control: ClassVar[bool] = False
    """Whether `override_action` is implemented."""
    is_planner: ClassVar[bool] = False
    """Whether it converges to the values of a finite world, so that `solve` accepts it."""
    resumes_exactly: ClassVar[bool] = False
    """Whether `state` includes the episodes in progress, so that resuming changes no result."""

    def __init__(self, task: AlgorithmConfig[SettingsT]) -> None:
        self.task = task
        self.steps = 0
        self.status: Status = "running"
        self.reports: list[tuple[Metric, ArrayLike, ArrayLike]] = []

    @property
    def settings(self) -> SettingsT:
        return self.task.settings

    @property
    def is_warming_up(self) -> bool:
        """Whether it is only collecting experience. Such steps do not count toward its speed."""
        return False

    @property
    def hardware(self) -> str:
        """A description of the compute device, for display."""
        return "CPU"

    @classmethod
    def select_device(cls, requested: str) -> str:
        """Resolve auto, cpu, cuda, cuda:N or mps to a device. Only networks benefit from a GPU."""
        return "cpu"

    @abstractmethod
    def advance(self, steps: int) -> None:
        """Take `steps` steps and add them to `self.steps`.

        It takes fewer on convergence, and rounds up to a multiple of the number of environments.
        """

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Return the data to display. Another thread reads its arrays, so never write to them again."""

    def get_metrics(self) -> dict[str, float | None]:
        """Return extra entries for the run's summary, such as a bandit's regret."""
        return {}

    @abstractmethod
    def policy(self) -> Policy:
        """Return the current policy without exploration. It is valid until the next `advance`."""

    def get_best_policy(self) -> Policy:
        """Return the policy for evaluation and demos."""
        return self.policy()

    def get_best_step(self) -> int:
        """Return the training step at which the policy of `get_best_policy` was taken."""
        return self.steps

    def reset_best_model(self) -> None:  # noqa: B027
        """Discard the best model and its score. Called before training continues in a different world."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """Return the arrays that `restore` needs, apart from the configuration and the step count."""

    def get_inference_state(self) -> dict[str, np.ndarray]:
        """Return the subset of `state` that `restore` needs for `get_best_policy`."""
        return self.state()

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Load a saved `state`; `steps` is already set. Validate each array with `saved_array`."""

    def reconfigure(self, task: AlgorithmConfig[SettingsT]) -> None:
        """Continue with other live settings, another discount or, if overridden, an edited world."""
        if task.world is not self.task.world:
            raise InputError("This algorithm cannot continue in another world. Reset the run first.")
        self.task = task

    def replace_equivalent_world(self, world: World) -> None:
        """Switch to a world with identical dynamics, such as a graph with a node moved."""
        self.task = replace(self.task, world=world)

    def override_action(self, action: int) -> None:
        """Take `action` in the next step instead of the agent's action, and learn from it."""
        raise InputError("This algorithm does not support manual control.")

    def close(self) -> None:  # noqa: B027
        """Release processes and large buffers. The agent is kept, and `advance` allocates them again."""

    def report(self, metric: Metric, steps: ArrayLike, values: ArrayLike) -> None:
        """Add measurements to the run's history. None is dropped.

        Args:
            metric: The curve to extend, such as `RETURN`.
            steps: The step of each measurement: a number or an array.
            values: The measurements: a number or an array.
        """
        self.reports.append((metric, steps, values))


def saved_array(state: Mapping[str, np.ndarray], key: str, like: np.ndarray) -> np.ndarray:
    """Return a copy of `state[key]` after validating it: compiled kernels do not check bounds.

    Args:
        state: The arrays of a saved run, as passed to `Algorithm.restore`.
        key: The array's name.
        like: An array with the expected shape and dtype.

    Raises:
        InputError: If the array is missing, or has another shape or dtype.
    """
    array = state.get(key)
    if array is None or array.shape != like.shape or array.dtype != like.dtype:
        actual = "no array" if array is None else f"{array.shape} and {array.dtype}"
        raise InputError(
            f"checkpoint array {key!r}: expected shape {like.shape} and dtype {like.dtype} "
            f"for this world and these settings, got {actual}."
        )
    return array.copy()
