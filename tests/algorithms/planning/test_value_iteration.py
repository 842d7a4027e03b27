from dataclasses import replace

import numpy as np
import pytest

from rlgui import Run, load_run
from rlgui.worlds.grid import GOAL, START, WALL, Cell, Grid

CORRIDOR = Grid.blank(1, 4).painted((0, 0), GOAL).painted((0, 3), START)


@pytest.mark.parametrize(
    ("sweeps", "values"), [("synchronous", [0, 1, 0, 0]), ("in-place", [0, 1, 0.9, 0.81])]
)
def test_first_sweep_values(sweeps, values):
    run = Run(CORRIDOR, "value-iteration", sweeps=sweeps)
    before = run.snapshot()
    run.advance(1)
    assert run.snapshot().values == pytest.approx(values)
    assert not before.values.any()
    residual = run.history.series()["residual"]
    assert residual.metric.logarithmic
    assert residual.values.tolist() == [1]


def test_edit_transfers_values_by_cell():
    run = Run(CORRIDOR, "value-iteration").train()
    run.change(CORRIDOR.resize(2, 5).painted((0, 2), WALL))
    assert not run.done
    assert run.snapshot().values == pytest.approx([0, 1, 0.81] + [0] * 6)
    assert run.train().snapshot().values[2] == pytest.approx(0.9**4)


def test_zero_reward_cycle_drops_stale_value():
    run = Run(CORRIDOR, "value-iteration", discount=1).train()
    run.change(CORRIDOR.painted((0, 0), Cell("terminal", 0.25)))
    assert run.train().snapshot().values.tolist() == [0, 0.25, 0.25, 0.25]


def test_resume_is_exact(tmp_path):
    world = replace(CORRIDOR, slip=0.4)
    uninterrupted = Run(world, "value-iteration").train()
    Run(world, "value-iteration").train(5).save(tmp_path / "run.safetensors")
    resumed = load_run(tmp_path / "run.safetensors").train()
    assert resumed.steps == uninterrupted.steps
    np.testing.assert_array_equal(resumed.snapshot().values, uninterrupted.snapshot().values)
    resumed.save(tmp_path / "run.safetensors")
    assert load_run(tmp_path / "run.safetensors").done


def test_policy_reaches_goal():
    assert Run(CORRIDOR, "value-iteration", discount=1).train().evaluate(5).mean_return == 1
