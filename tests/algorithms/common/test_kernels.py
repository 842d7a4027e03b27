import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

from rlgui.algorithms.common.kernels import kernel
from rlgui.algorithms.common.schedules import evaluate_schedule_array, pack_schedule
from rlgui.algorithms.settings import LinearSchedule

LOOP_SOURCE = """
from rlgui.algorithms.common.kernels import kernel

@kernel
def hook():
    return 0

def loop():
    return hook() + 1
"""
ALGORITHM_SOURCE = """
from loop import loop
from rlgui.algorithms.common.kernels import kernel, specialize_loop

@kernel
def hook():
    return {value}

specialized = specialize_loop(loop, __name__, {{"hook": hook}})
print(specialized(), sum(specialized.stats.cache_hits.values()))
"""


def test_kernel_disables_reference_counting():
    def slice_array(array):
        return array[1:]

    # Numba can return a view only if it counts the references to its base.
    assert njit(slice_array)(np.arange(3)).tolist() == [1, 2]
    with pytest.raises(NumbaError, match="Only accept returning of array passed into the function"):
        kernel(slice_array)(np.arange(3))


def test_specialized_loop_is_cached_until_hook_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text(LOOP_SOURCE)
    script, outputs = tmp_path / "algorithm.py", []
    for value in (1, None, 5):
        if value:
            script.write_text(ALGORITHM_SOURCE.format(value=value))
        outputs.append(subprocess.check_output([sys.executable, script], text=True).split())
    assert outputs == [["2", "0"], ["2", "1"], ["6", "0"]]


def test_compiled_schedule_matches_linear_schedule():
    schedule, steps = LinearSchedule(0.7, 0.05, 13), np.arange(20)
    values = evaluate_schedule_array(pack_schedule(schedule), steps)
    assert values.tolist() == [schedule.get_value(step) for step in steps]
