"""The contract of every registered algorithm."""

import numpy as np
import pytest

import rlgui
from rlgui.algorithms.registry import ALGORITHMS, BANDITS, TEMPORAL_DIFFERENCE

WORLDS = ["FrozenLake-v1", "testbed"]
# Small enough that a few hundred steps hold many updates.
QUICK_SETTINGS = {"learning_starts": 32, "evaluate_every": 160, "evaluation_episodes": 2}

every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)


def create_run(name, seed=3):
    spec = ALGORITHMS[name]
    world = next(world for world in map(rlgui.load_world, WORLDS) if spec.supports(world))
    settings = {
        key: value
        for key, value in QUICK_SETTINGS.items()
        if key in spec.load_class().settings_class.model_fields
    }
    return rlgui.Run(world, name, seed=seed, device="cpu", **settings)


def get_step_count(name):
    return 6 if ALGORITHMS[name].capabilities.is_planner else 1_500


def assert_runs_equal(one, other):
    assert one.steps == other.steps
    np.testing.assert_equal(one.algorithm.state(), other.algorithm.state())
    curves = [{key: (s.steps, s.values) for key, s in run.history.series().items()} for run in (one, other)]
    np.testing.assert_equal(*curves)


@every_algorithm
def test_result_is_independent_of_step_chunking(name):
    uninterrupted, chunked = create_run(name), create_run(name)
    uninterrupted.advance(get_step_count(name))
    while chunked.steps < uninterrupted.steps:
        chunked.advance(min(1 + chunked.steps % 7, uninterrupted.steps - chunked.steps))
        chunked.snapshot()
    assert_runs_equal(uninterrupted, chunked)


@every_algorithm
def test_checkpoint_round_trips_and_resumes(name, tmp_path):
    run = create_run(name).train(get_step_count(name))
    run.save(tmp_path / "run.safetensors")
    run.export(tmp_path / "agent.safetensors")
    loaded, agent = (
        rlgui.load_run(tmp_path / f"{file}.safetensors", device="cpu") for file in ("run", "agent")
    )
    assert_runs_equal(run, loaded)
    assert loaded.settings == run.settings
    assert (
        run.evaluate(8).returns.tolist()
        == loaded.evaluate(8).returns.tolist()
        == agent.evaluate(8).returns.tolist()
    )
    for resumed in (loaded, agent):
        assert resumed.train(get_step_count(name) // 6).steps > run.steps or resumed.done
        assert resumed.history.episodes >= run.history.episodes


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, spec in ALGORITHMS.items()
        if spec.load_class().resumes_exactly or spec.family in (TEMPORAL_DIFFERENCE, BANDITS)
    ],
)
def test_exact_resume_equals_uninterrupted_run(name, tmp_path):
    uninterrupted, run = create_run(name).train(get_step_count(name)), create_run(name)
    for steps in (1, get_step_count(name) // 3, get_step_count(name) - get_step_count(name) // 3 - 1):
        run.train(steps).save(tmp_path / "run.safetensors")
        run = rlgui.load_run(tmp_path / "run.safetensors")
    assert_runs_equal(uninterrupted, run)
    assert (run.history.mean_return, run.done, run.reproducibility_events) == (
        uninterrupted.history.mean_return,
        uninterrupted.done,
        [],
    )


def test_fast_solver_resumes_to_same_values(tmp_path):
    create_run("fast-solver").train(2).save(tmp_path / "run.safetensors")
    runs = rlgui.load_run(tmp_path / "run.safetensors"), create_run("fast-solver")
    np.testing.assert_allclose(*(run.train().snapshot().values for run in runs), atol=2e-6)


@every_algorithm
def test_settings_have_descriptions_and_valid_presets(name):
    run = create_run(name)
    assert all(field.description for field in type(run.settings).model_fields.values())
    presets = run.settings.presets(run.world, "cpu")
    assert "classic" in presets or ALGORITHMS[name].capabilities.is_planner
    for preset in presets:
        settings = run.settings.from_preset(run.world, "cpu", preset, {})
        assert settings.validate_dict(settings.to_dict()) == settings


@every_algorithm
def test_speed_excludes_first_advance(name):
    run = create_run(name)
    run.advance(1)
    assert run.steps_per_second == 0
    assert run.train(get_step_count(name) // 6).steps_per_second > 0
