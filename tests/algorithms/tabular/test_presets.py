import numpy as np
import pytest

import rlgui
from benchmarks.inventory import build_inventory
from rlgui.algorithms.common.diagnostics import OptimalityMetrics, TDUpdate
from rlgui.worlds.finite.world import MDP


def build_combination_lock(length):
    """One action per state advances, and the other gives a small reward and returns to the start."""
    table = {i: {"back": [(1, 0, 0.01)], "forward": [(1, i + 1, 0)]} for i in range(length)}
    return MDP.from_dict(table | {length: {"open": [(1, 0, 100)]}}, discount=0.95)


def compute_policy_values(world, discount=None, **settings):
    """Return the exact value of default Q-learning's greedy policy, and the optimal value."""
    run = rlgui.train(world, "q-learning", seed=31, discount=discount, scoring=False, **settings)
    run.change(scoring=True)
    summary = run.summary()
    return summary["policy_value"], summary["optimal_value"]


@pytest.mark.parametrize(
    "world", ["river-swim", "tour", "4x3", "forest", "maximisation-bias", "delayed-reward", "windy"]
)
def test_default_q_learning_solves_bundled_worlds(world):
    policy_value, optimal_value = compute_policy_values(world)
    assert policy_value == pytest.approx(optimal_value, rel=0.02, abs=0.001)


@pytest.mark.parametrize("discount", [0.95, 0.995])
def test_default_q_learning_solves_inventory(discount):
    policy_value, optimal_value = compute_policy_values(build_inventory(0.5), discount)
    assert policy_value == pytest.approx(optimal_value, rel=0.02)


def test_exploring_starts_find_distant_reward():
    lock = build_combination_lock(30)
    assert compute_policy_values(lock)[0] == pytest.approx(100 * 0.95**30 / (1 - 0.95**31))
    assert compute_policy_values(lock, exploring_starts=0)[0] == pytest.approx(0.01 / 0.05)


def test_decay_visits_scale_with_horizon():
    inventory = build_inventory(0.9)
    decay_visits = [
        rlgui.Run(inventory, "q-learning", discount=d).settings.learning_rate_decay_visits
        for d in (None, 0.999)
    ]
    assert decay_visits == [200, 2_000]
    assert rlgui.Run("large-maze", "q-learning").settings.learning_rate_decay_visits == 2 * 5_201


def test_exploring_starts_are_uniform_and_unreported():
    table = {"a": {"x": [(1, "end", 1)]}, "end": {}, "b": {"x": [(1, "end", 5)], "y": [(1, "end", 7)]}}
    options = {"preset": "classic", "exploring_starts": 0.6, "scoring": False}
    run = rlgui.train(MDP.from_dict(table), "q-learning", steps=30_000, **options)
    assert run.algorithm.state()["updates"][0] / 30_000 == pytest.approx([0.6, 0.2, 0.2], abs=0.015)
    assert run.history.mean_return == 1
    assert run.history.episodes / 30_000 == pytest.approx(0.4, abs=0.015)


def test_resume_inside_exploring_episode_is_exact(tmp_path):
    run = rlgui.Run("river-swim", "sarsa", exploring_starts=1).train(1_500)
    run.change(discount=0.8)
    run.save(tmp_path / "run.safetensors")
    resumed = rlgui.load_run(tmp_path / "run.safetensors").train(1_000)
    np.testing.assert_equal(resumed.algorithm.state(), run.train(1_000).algorithm.state())
    assert resumed.history.episodes == 1


def test_discount_change_restarts_learning_rate():
    run = rlgui.train("4x3", "q-learning", steps=20_000)
    assert run.snapshot().get_extra(TDUpdate).learning_rate < 0.011
    run.change(discount=0.5)
    assert run.train(1).snapshot().get_extra(TDUpdate).learning_rate == 0.5


@pytest.mark.parametrize("method", ["sarsa", "q-learning"])
def test_schedules_scale_to_short_run(method):
    run = rlgui.train("cliff", method, steps=20_000)
    assert run.settings.epsilon.get_value(15_000) == 0.02
    assert run.history.mean_return > -35


@pytest.mark.parametrize(("method", "is_on_policy"), [("sarsa", True), ("q-learning", False)])
def test_reference_text_names_on_policy_methods(method, is_on_policy):
    metrics = rlgui.train("cliff", method, steps=100).snapshot().get_extra(OptimalityMetrics)
    assert "optimal policy without exploration" in metrics.reference_text
    assert ("its own exploration" in metrics.reference_text) == is_on_policy


def test_summary_distinguishes_unscored_from_non_finite_policy_value():
    table = {"a": {"stay": [(1, "a", -1)], "exit": [(1, "end", -5)]}, "end": {}}
    summaries = []
    for scoring in (True, False):
        run = rlgui.Run(MDP.from_dict(table, discount=1), "q-learning", scoring=scoring)
        run.override_action(run.world.action_labels.index("exit"))
        summaries.append(run.train(1).summary())
    assert (summaries[0]["policy_value"], summaries[0]["optimal_value"]) == (None, -5)
    assert not {"policy_value", "optimal_value"} & summaries[1].keys()
