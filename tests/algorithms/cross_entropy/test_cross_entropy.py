import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rlgui
from rlgui import MDP, InputError, Run
from rlgui.algorithms.common.diagnostics import EliteSelection, OptimalityMetrics

POLICIES = ["table", "linear", "mlp", "forest"]
TWO_STARTS = MDP.from_dict(
    {
        "easy": {"good": [(1, "end", 10)], "bad": [(1, "end", 9)]},
        "hard": {"bad": [(1, "end", 0)], "other": [(1, "end", 1)]},
    },
    start={"easy": 0.5, "hard": 0.5},
)


class TargetEnv(gym.Env):
    """One-step episodes whose reward depends far more on the initial state than on the action."""

    observation_space = Box(-1, 1, (1,))

    def __init__(self, continuous=False):
        self.action_space = Box(0, 10, (1,)) if continuous else Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.observation, {}

    def step(self, action):
        x = float(self.observation[0])
        error = abs(action[0] - (6 + 3 * x)) if isinstance(self.action_space, Box) else action != (x > 0)
        return self.observation, 100 * x - float(error), True, False, {}


def evaluate_exactly(run):
    return run.algorithm._evaluator.evaluate(None, run.snapshot().policy_probabilities)


def select_actions(run, observations):
    return run.algorithm.policy().decide(np.array(observations), np.random.default_rng(0))


@pytest.mark.parametrize("policy", POLICIES)
def test_policy_is_learned_for_both_initial_states(policy):
    run = rlgui.train(TWO_STARTS, "cem", steps=20_000, policy=policy)
    assert run.snapshot().policy_probabilities == pytest.approx([1, 0, 0, 1], abs=0.03)


def test_global_ranking_ignores_difficult_initial_state():
    run = rlgui.train(TWO_STARTS, "cem", steps=5_000, preset="classic")
    assert run.snapshot().policy_probabilities == pytest.approx([1, 0, 0.5, 0.5])


@pytest.mark.parametrize(("preset", "safe"), [("default", 1), ("classic", 0)])
def test_weighted_elites_prefer_higher_expected_return(preset, safe):
    world = MDP.from_dict({"s": {"safe": [(1, "end", 3)], "bet": [(0.4, "end", 5), (0.6, "end", 0)]}})
    run = rlgui.train(world, "cem", steps=30_000, preset=preset)
    assert run.snapshot().policy_probabilities[0] == pytest.approx(safe, abs=0.02)


def test_truncated_episodes_are_ranked():
    loop = MDP.from_dict({"a": {"stay": [(1, "a", 0)], "go": [(1, "b", 0)]}, "b": {"go": [(1, "a", 1)]}}, 0.9)
    run = rlgui.train(loop, "cem", steps=41 * 512 * 20, episode_limit=41)
    assert run.history.episodes == 512 * 20
    assert evaluate_exactly(run).policy_value == pytest.approx(0.9 / (1 - 0.81), rel=0.02)


def test_taxi_is_learned():
    assert rlgui.train("Taxi-v4", "cem", steps=8_000_000, seed=11).evaluate(200).mean_return > 5


def test_stochastic_grid_reaches_optimal_value():
    run = rlgui.train("4x3", "cem", steps=2_000_000, seed=12)
    assert evaluate_exactly(run).policy_value == pytest.approx(0.705, abs=0.02)


def test_cart_pole_is_learned():
    assert rlgui.train("CartPole-v1", "cem", steps=400_000, seed=13).evaluate(10).mean_return >= 475


@pytest.mark.parametrize(
    ("policy", "search"), [*((policy, "actions") for policy in POLICIES), ("mlp", "parameters")]
)
def test_vector_observation_policy_is_learned_and_exported(policy, search, tmp_path):
    run = Run(TargetEnv, "cem", policy=policy, search=search, bins=4, group_size=4, repeats=16, episodes=256)
    run.train(3_000).export(tmp_path / "agent.safetensors")
    observations = [[-0.8], [-0.6], [0.6], [0.8]]
    assert select_actions(run, observations).scores.argmax(axis=1).tolist() == [0, 0, 1, 1]
    np.testing.assert_equal(
        select_actions(rlgui.load_run(tmp_path / "agent.safetensors", TargetEnv), observations),
        select_actions(run, observations),
    )


@pytest.mark.parametrize(("policy", "search"), [("mlp", "actions"), ("linear", "parameters")])
def test_continuous_actions_are_learned(policy, search):
    run = rlgui.train(lambda: TargetEnv(continuous=True), "cem", steps=4_000, policy=policy, search=search)
    assert select_actions(run, [[-0.5], [0.5]]).actions.ravel() == pytest.approx([4.5, 7.5], abs=0.5)


@pytest.mark.parametrize("policy", ["linear", "forest"])
def test_advance_is_invariant_to_chunk_size(policy):
    uninterrupted, chunked = (
        Run("CartPole-v1", "cem", policy=policy, episodes=10, group_size=5) for _ in range(2)
    )
    uninterrupted.advance(2_000)
    while chunked.steps < uninterrupted.steps:
        chunked.advance(1)
    assert uninterrupted.summary()["generations"] > 1
    np.testing.assert_equal(uninterrupted.algorithm.state(), chunked.algorithm.state())
    np.testing.assert_equal(*(run.history.series()["return"].steps for run in (uninterrupted, chunked)))


@pytest.mark.parametrize("stop", [1, 777, 20_001])
def test_resume_in_finite_world_equals_uninterrupted_run(stop, tmp_path):
    uninterrupted, stopped = (Run("FrozenLake-v1", "cem", episodes=100) for _ in range(2))
    stopped.train(stop).save(tmp_path / "run.safetensors")
    resumed = rlgui.load_run(tmp_path / "run.safetensors").train(40_000 - stop)
    np.testing.assert_equal(uninterrupted.train(40_000).algorithm.state(), resumed.algorithm.state())
    curves = [
        {k: (s.steps, s.values) for k, s in run.history.series().items()} for run in (uninterrupted, resumed)
    ]
    np.testing.assert_equal(*curves)


def test_snapshot_holds_copy_of_latest_generation():
    run = Run(TWO_STARTS, "cem", episodes=64, group_size=0)
    assert run.snapshot().get_extra(EliteSelection) is None
    snapshot = run.train(64).snapshot()
    returns = run.history.recent_returns
    run.train(640)
    elites = snapshot.get_extra(EliteSelection)
    assert (elites.generation, elites.returns.tolist()) == (1, returns.tolist())
    assert elites.returns[elites.elite_mask].min() > elites.returns[~elites.elite_mask].max()
    assert snapshot.greedy_mask[:2].tolist() == [True, False]
    assert snapshot.get_extra(OptimalityMetrics).optimal_value == pytest.approx(5.5)


@pytest.mark.parametrize(
    ("world", "settings", "message"),
    [
        ("Pendulum-v1", {"policy": "table"}, "table needs discrete actions"),
        ("Pendulum-v1", {"policy": "forest"}, "forest needs discrete actions"),
        ("CartPole-v1", {"policy": "table", "bins": 200}, "Too many bins"),
        ("CartPole-v1", {"policy": "forest", "search": "parameters"}, "no weights to sample"),
        ("cliff", {"policy": "mlp", "search": "parameters"}, "discrete observations"),
        ("cliff", {"episodes": 10**6, "episode_limit": 10**8}, "Lower episodes"),
    ],
)
def test_unsupported_settings_raise_input_error(world, settings, message):
    with pytest.raises(InputError, match=message):
        Run(world, "cem", **settings).advance()


@pytest.mark.parametrize(
    ("policy", "key"),
    [
        *(("table", f"generation.{key}") for key in ("pairs", "states", "lengths", "finished")),
        *(("forest", key) for key in ("children", "feature", "probabilities")),
        ("table", "table"),
    ],
)
@pytest.mark.parametrize("value", [-2, 10**6])
def test_corrupt_arrays_raise_input_error(policy, key, value):
    state = Run("cliff", "cem", policy=policy).train(50).algorithm.state()
    state[key].flat[0] = value
    with pytest.raises(InputError):
        Run("cliff", "cem", policy=policy).algorithm.restore(state)


@pytest.mark.parametrize("policy", POLICIES)
def test_deterministic_action_is_most_probable(policy):
    run = rlgui.train(TargetEnv, "cem", steps=200, policy=policy, search="actions", greedy=False, episodes=32)
    observations = np.linspace(-1, 1, 50)[:, None]
    decision = run.algorithm.policy().select_actions(observations, None, None, deterministic=True)
    assert decision.actions.tolist() == decision.scores.argmax(axis=1).tolist()


def test_only_behavior_cloning_refit_imports_torch(tmp_path):
    path = tmp_path / "cloned.safetensors"
    rlgui.train("CartPole-v1", "cem", steps=1_000, policy="mlp", search="actions").save(path)
    code = (
        "import sys, rlgui\n"
        f"for policy in {POLICIES}: rlgui.train('CartPole-v1', 'cem', steps=5000, policy=policy)\n"
        "rlgui.load_run(sys.argv[1]).evaluate(1)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
