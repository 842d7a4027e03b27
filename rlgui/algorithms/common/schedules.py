"""`LinearSchedule.get_value` for compiled kernels and for arrays of steps."""

import numpy as np

from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.settings import LinearSchedule
from rlgui.jit import jit

type PackedSchedule = tuple[float, float, float]
"""The `start`, `end` and `steps` of a `LinearSchedule`."""

ZERO_SCHEDULE = (0.0, 0.0, 1.0)


def pack_schedule(schedule: LinearSchedule) -> PackedSchedule:
    return float(schedule.start), float(schedule.end), float(schedule.steps)


@kernel
def evaluate_schedule(schedule: PackedSchedule, step: int) -> float:
    start, end, steps = schedule
    return start + (end - start) * step / steps if step < steps else end


@jit
def evaluate_schedule_array(schedule: PackedSchedule, steps: np.ndarray) -> np.ndarray:
    return np.array([evaluate_schedule(schedule, steps[index]) for index in range(len(steps))])
