from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.common.diagnostics import OptimalityMetrics, TDUpdate, VisitationState
from rlgui.errors import InputError, RunError
from rlgui.worlds.finite.world import MDP
from tests.diagnostic_environments import CounterEnv, make_endless_env

CONTROL = ["q-learning", "sarsa", "expected-sarsa", "double-q-learning"]
parametrize_methods = pytest.mark.parametrize("method", [*CONTROL, "td0"])


def build_choice_mdp(rewards):
    """Return an MDP with one step to a state in which action i terminates with `rewards[i]`."""
    last = {f"a{index}": [(1, "end", reward)] for index, reward in enumerate(rewards)}
    return MDP.from_dict({"first": {"go": [(1, "last", 0)]}, "last": last, "end": {}}, discount=1)


@parametrize_methods
@pytest.mark.parametrize("finite", [True, False])
def test_truncation_bootstraps_from_final_observation(method, finite):
    table = replace(MDP.from_dict({"s": {"stay": [(1, "s", 1)]}}), step_limit=5)
    run = rlgui.train(table if finite else make_endless_env, method, steps=3_000, discount=0.9)
    assert run.snapshot().values == pytest.approx([10], abs=1e-3)
    assert (run.history.episodes, run.history.mean_return) == (600, 5)


@parametrize_methods
def test_target_does_not_bootstrap_across_reset(method):
    run = rlgui.train(
        CounterEnv, method, steps=900, discount=1, bins=4, ranges="-0.5 to 3.5", preset="classic"
    )
    decision = run.algorithm.policy().decide(np.arange(3.0)[:, None], np.random.default_rng(0))
    assert decision.values == pytest.approx([3, 3, 2], abs=0.01)
    assert run.snapshot().get_extra(VisitationState).visits.tolist() == [300, 300, 300, 0]


@pytest.mark.parametrize("exploration", ["epsilon-greedy", "softmax"])
def test_ties_are_broken_uniformly(exploration):
    settings = {"learning_rate": 0, "epsilon": 0, "temperature": 0, "exploration": exploration}
    run = rlgui.train(build_choice_mdp(range(10)), "q-learning", steps=20_000, scoring=False, **settings)
    assert run.algorithm.state()["updates"][0, 1:] == pytest.approx(1_000, abs=130)


@pytest.mark.parametrize("method", CONTROL)
@pytest.mark.parametrize("exploration", ["epsilon-greedy", "softmax"])
def test_values_converge_to_target_policy(method, exploration):
    rewards = np.array([0.0, 1, 2])
    probabilities = (
        np.exp(rewards / 2) / np.exp(rewards / 2).sum() if exploration == "softmax" else [0.2, 0.2, 0.6]
    )
    settings = {
        "epsilon": 0.6,
        "temperature": 2,
        "learning_rate": 1,
        "learning_rate_decay_visits": 1,
        "scoring": False,
    }
    run = rlgui.train(build_choice_mdp(rewards), method, steps=100_000, exploration=exploration, **settings)
    expected = rewards @ probabilities if "sarsa" in method else 2
    assert run.snapshot().q_values == pytest.approx([expected, 0, 1, 2], abs=0.02)
    assert run.algorithm.state()["updates"].sum(axis=0)[1:] / 50_000 == pytest.approx(probabilities, abs=0.01)


@given(st.integers(0, 10**6), st.sampled_from(["q-learning", "double-q-learning", "td0"]))
def test_values_converge_in_random_mdps(seed, method):
    rng, names = np.random.default_rng(seed), "abcd"
    table = {
        state: {
            str(action): [(0.7, names[rng.integers(4)], rng.normal()), (0.3, names[rng.integers(4)], 0, True)]
            for action in rng.choice(4, rng.integers(1, 5), replace=False)
        }
        for state in names
    }
    world = MDP.from_dict(table, discount=0.8, start=[0.25] * 4)
    exact = rlgui.solve(world, "policy-evaluation" if method == "td0" else None)
    exploration_settings = {} if method == "td0" else {"epsilon": 1}
    snapshot = rlgui.train(
        world,
        method,
        steps=400_000,
        seed=seed,
        learning_rate_decay_visits=6,
        scoring=False,
        **exploration_settings,
    ).snapshot()
    assert snapshot.values == pytest.approx(exact.values, abs=0.1)


def test_td0_evaluates_given_policy():
    world = replace(build_choice_mdp([0, 4, 8]), policy=np.array([1, 0.75, 0, 0.25]))
    run = rlgui.train(world, "td0", steps=100_000, learning_rate_decay_visits=4)
    snapshot = run.snapshot()
    assert snapshot.values == pytest.approx([2, 2, 0], abs=0.06)
    assert snapshot.get_extra(OptimalityMetrics).exact_values == pytest.approx([2, 2, 0])
    assert snapshot.get_extra(OptimalityMetrics).suboptimal_mask is None
    assert set(run.evaluate(60).returns) == {0, 8}


@parametrize_methods
def test_td_update_matches_table_change(method):
    run = rlgui.Run("4x3", method, initial_value=0.3, discount=0.9, scoring=False)
    mdp = run.world.mdp
    assert run.snapshot().get_extra(TDUpdate) is None
    for _ in range(60):
        before, state = run.algorithm.state()["tables"], run.snapshot().get_extra(VisitationState).observation
        run.advance()
        update, after = run.snapshot().get_extra(TDUpdate), run.algorithm.state()["tables"]
        assert update.state == mdp.state_names[int(state)]
        row, entry = int(update.table == "Q₂"), int(state)
        if update.action:
            entry = mdp.to_dense(np.arange(mdp.pair_count), -1)[state, mdp.action_names.index(update.action)]
        assert (update.old_value, update.new_value) == (before[row, entry], after[row, entry])
        target = update.reward + 0.9 * update.next_value
        assert update.new_value == pytest.approx(
            update.old_value + update.learning_rate * (target - update.old_value)
        )
        assert np.count_nonzero(before != after) <= 1


@pytest.mark.parametrize("method", CONTROL)
def test_override_action_accepts_only_valid_actions(method):
    run = rlgui.Run(build_choice_mdp([5, -5]), method, epsilon=0, scoring=False)
    worst_action = run.world.action_labels.index("a1")
    with pytest.raises(InputError, match="Action a1 is not valid in state first"):
        run.algorithm.override_action(worst_action)
    for _ in range(10):
        run.advance()
        run.algorithm.override_action(worst_action)
        run.advance()
    assert run.history.mean_return == -5
    assert run.snapshot().q_values[2] < -4


def test_looping_policy_has_no_value():
    table = {
        "left": {"across": [(1, "right", -1)], "out": [(1, "end", -5)]},
        "right": {"across": [(1, "left", -1)]},
        "end": {},
    }
    run = rlgui.Run(MDP.from_dict(table, discount=1), "q-learning")
    run.algorithm.override_action(run.world.action_labels.index("out"))
    run.advance()
    metrics, evaluation = run.snapshot().get_extra(OptimalityMetrics), run.evaluate(2)
    assert (metrics.policy_value, metrics.optimal_value, metrics.suboptimal_mask.tolist()) == (
        None,
        -5,
        [True, False, False],
    )
    assert evaluation.cut_off == 2
    assert run.train(2_000).summary()["policy_value"] == pytest.approx(-5)


def test_live_schedules_take_effect():
    run = rlgui.train("cliff", "sarsa", steps=501, preset="classic", learning_rate="1 to 0 over 1000")
    assert run.snapshot().get_extra(TDUpdate).learning_rate == 0.5
    run.change(learning_rate=0, epsilon="1 to 0 over 1000")
    frozen = run.snapshot().q_values
    assert np.array_equal(run.train(1_000).snapshot().q_values, frozen)
    curve = run.history.series()["epsilon"]
    assert curve.values == pytest.approx(1 - curve.steps / 1_000)


def test_optimistic_initial_value_improves_exploration():
    neutral, optimistic = (
        rlgui.train("river-swim", "q-learning", initial_value=v, exploring_starts=0).summary()
        for v in (0, 1e5)
    )
    assert neutral["policy_value"] < 0.1 * neutral["best_value"]
    assert optimistic["policy_value"] == pytest.approx(optimistic["best_value"])


def test_values_transfer_to_edited_world():
    run = rlgui.train(build_choice_mdp([1, 2]), "q-learning", steps=2_001, initial_value=-3)
    last = {"new": [(1, "end", 7)], "a1": [(1, "end", 2)]}
    table = {"extra": {"go": [(1, "last", 0)]}, "last": last, "first": {"go": [(1, "last", 0)]}, "end": {}}
    run.change(MDP.from_dict(table, start="first"))
    snapshot = run.snapshot()
    assert snapshot.values == pytest.approx([-3, 2, 2, 0])
    assert sorted(snapshot.mdp.to_dense(snapshot.q_values, -9)[1]) == pytest.approx([-9, -3, 2])
    assert snapshot.get_extra(VisitationState).observation == 1
    assert run.train(2_000).summary()["policy_value"] == pytest.approx(7)


@pytest.mark.parametrize("world", ["Taxi-v4", "CartPole-v1", "Blackjack-v1"])
def test_resume_matches_uninterrupted_run(world, tmp_path):
    uninterrupted, resumed = (rlgui.Run(world, "sarsa", seed=5, evaluation_episodes=12) for _ in range(2))
    uninterrupted.advance(3_100)
    resumed.train(1_007).save(tmp_path / "run.safetensors")
    resumed = rlgui.load_run(tmp_path / "run.safetensors").train(1_004)
    resumed.close()
    resumed.train(1_089)
    np.testing.assert_equal(resumed.algorithm.state(), uninterrupted.algorithm.state())
    np.testing.assert_equal(
        *({k: s.values for k, s in r.history.series().items()} for r in (uninterrupted, resumed))
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [("episode", 10**9), ("episode", -2), ("tables", np.nan), ("episode_actions", 2), ("bin_limits", 0)],
)
def test_corrupt_state_is_rejected(key, value):
    algorithm = rlgui.train("CartPole-v1", "q-learning", steps=3).algorithm
    state = algorithm.state()
    state[key][:] = value
    with pytest.raises(InputError):
        algorithm.restore(state)


def test_nan_reward_halts_with_finite_values():
    run = rlgui.Run(
        lambda: gym.wrappers.TransformReward(CounterEnv(), lambda r: r if r < 2 else np.nan), "sarsa"
    )
    with pytest.raises(RunError, match="non-finite reward: nan"):
        run.advance(10)
    assert np.isfinite(run.snapshot().q_values).all()


def test_best_table_survives_policy_degradation():
    class InvertibleRewards(CounterEnv):
        """Rewards action 0; with `is_inverted`, rewards are lower and favor action 1."""

        is_inverted = False

        def step(self, action):
            observation, _, terminated, truncated, info = super().step(action)
            return (
                observation,
                action - 2.0 if self.is_inverted else 1.0 - action,
                terminated,
                truncated,
                info,
            )

    run = rlgui.train(InvertibleRewards, "q-learning", steps=3_000, learning_rate_decay_visits=0)
    InvertibleRewards.is_inverted = True
    run.train(3_000)
    start, rng = np.zeros((1, 1)), np.random.default_rng(0)
    assert run.algorithm.policy().decide(start, rng).actions == [1]
    assert run.algorithm.get_best_policy().decide(start, rng).actions == [0]
    assert run.history.series()["evaluation"].values[[0, -1]].tolist() == [3, -3]


@pytest.mark.parametrize("method", CONTROL)
def test_default_preset_solves_taxi(method):
    summary = rlgui.train("Taxi-v4", method, seed=77).summary()
    assert summary["policy_value"] == pytest.approx(6.327464, abs=0.05)


def test_default_preset_solves_frozen_lake_8x8():
    assert rlgui.train("FrozenLake8x8-v1", "q-learning", seed=77).evaluate(1_000).mean_return > 0.8


@pytest.mark.parametrize("world", ["cliff", "CartPole-v1"])
def test_deterministic_policy_breaks_ties_by_lowest_action(world):
    policy = rlgui.Run(world, "q-learning").algorithm.policy()
    observations = np.zeros(20, int) if world == "cliff" else np.zeros((20, 4))
    assert policy.decide(observations, np.random.default_rng(0)).actions.any()
    decision = policy.select_actions(observations, None, np.random.default_rng(0), deterministic=True)
    assert decision.actions.tolist() == decision.values.tolist() == [0] * 20
