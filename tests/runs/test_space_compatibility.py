"""In every kind of world, each algorithm runs or is rejected with the reason before it starts."""

import json
import math

import pytest
from gymnasium.wrappers import TransformReward

import rlgui
from rlgui.algorithms.registry import ALGORITHMS
from rlgui.errors import RunError
from tests.diagnostic_environments import make_endless_env
from tests.environment_fixtures import WORLD_FACTORIES

# These differ from A2C only in their targets, and each would build a network.
SKIPPED_ALGORITHMS = ("actor-critic", "reinforce")
SMALL_SETTINGS = {
    "learning_starts": 8,
    "replay_size": 500,
    "environments": 2,
    "evaluate_every": 0,
    "episodes": 16,
}


def try_create_run(world, spec):
    """Return a run, or None if it is rejected with a clear reason."""
    known = spec.load_class().settings_class.model_fields
    try:
        run = rlgui.Run(
            world, spec.name, device="cpu", **{k: v for k, v in SMALL_SETTINGS.items() if k in known}
        )
        run.snapshot()
    except rlgui.InputError as error:
        assert world.name in str(error)
        assert not spec.supports(world) or "Use a deep algorithm" in str(error)
        return None
    return run


@pytest.mark.parametrize("kind", WORLD_FACTORIES)
def test_algorithm_round_trips_or_rejects_space(kind, tmp_path):
    world, path, run_count = WORLD_FACTORIES[kind](), tmp_path / "run.safetensors", 0
    for name, spec in ALGORITHMS.items():
        if name in SKIPPED_ALGORITHMS or (run := try_create_run(world, spec)) is None:
            continue
        with run:
            run.advance(32)
            assert run.snapshot().steps > 0
            json.dumps(run.summary(), allow_nan=False)
            run.save(path)
        loaded, run_count = rlgui.load_run(path, world, device="cpu"), run_count + 1
        assert loaded.steps == run.steps
        if kind != "breakout":  # a whole game takes seconds
            assert loaded.evaluate(1).returns == run.evaluate(1).returns
    assert (run_count == 0) == (kind in ("Sequence", "MultiDiscrete actions", "MultiBinary actions"))


@pytest.mark.parametrize("name", ["q-learning", "cem", "dqn", "a2c"])
def test_nan_reward_halts_run_with_loadable_state(name, tmp_path):
    world = rlgui.load_world(lambda: TransformReward(make_endless_env(), lambda _: math.nan))
    run = try_create_run(world, ALGORITHMS[name])
    with pytest.raises(RunError, match=r"\bnan\b"):
        run.train(1_000)
    run.save(tmp_path / "run.safetensors")
    assert rlgui.load_run(tmp_path / "run.safetensors", make_endless_env).evaluate(2).mean_return == 5
