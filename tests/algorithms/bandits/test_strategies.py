from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from scipy import optimize, stats

import rlgui
from rlgui.algorithms.bandits.arm_statistics import ArmStatistics
from rlgui.algorithms.common.exploration import select_argmax, select_epsilon_greedy
from rlgui.experiments.bandit_comparison import HUMAN_LABEL, BanditComparison, InteractiveBanditComparison
from rlgui.worlds.bandit.world import Arm, Bandit

parametrize_strategies = pytest.mark.parametrize(
    "name", ["ab-test", "epsilon-greedy", "softmax", "ucb", "thompson"]
)


def build_bandit(*means, std=1.0, **options):
    return Bandit(arms=tuple(Arm(f"arm {i}", mean, std) for i, mean in enumerate(means)), **options)


@pytest.mark.parametrize(
    ("name", "settings", "late_reward", "late_best", "reward"),
    [
        ("epsilon-greedy", {"epsilon": 0}, 1.055, 0.365, 1.043),
        ("epsilon-greedy", {"epsilon": 0.01}, 1.317, 0.59, 1.194),
        ("epsilon-greedy", {}, 1.389, 0.805, 1.323),
        ("ucb", {}, 1.501, 0.853, 1.402),
    ],
)
def test_testbed_matches_textbook_curves(name, settings, late_reward, late_best, reward):
    run = rlgui.train("testbed", name, preset="classic", runs=2_000, **settings)
    series = run.history.series()
    rewards, best = series["return"].values, series["best_pulls"].values
    assert run.summary()["mean_return"] == pytest.approx(late_reward, abs=0.07)
    assert rewards.mean() == pytest.approx(reward, abs=0.07)
    assert 10 * best[999] - 9 * best[899] == pytest.approx(late_best, abs=0.05)
    assert run.summary()["regret"] / 1_000 == pytest.approx(1.53875 - reward, abs=0.07)
    if name == "ucb":
        assert rewards[9:12] == pytest.approx([-0.06, 1.11, 0.96], abs=0.12)


@parametrize_strategies
def test_ties_are_broken_uniformly(name):
    settings = {"epsilon": 0} if name == "epsilon-greedy" else {}
    run = rlgui.train(build_bandit(*[0] * 10), name, steps=1, runs=20_000, **settings)
    assert run.algorithm.counts.mean(axis=0) == pytest.approx([0.1] * 10, abs=0.01)


@parametrize_strategies
def test_regret_uses_current_means(name):
    run, expected = rlgui.Run(build_bandit(0, 0.5, 1, drift=0.2, switch_every=7), name, runs=3), np.zeros(3)
    for _ in range(60):
        before = run.algorithm.state()
        run.advance(1)
        pulled = run.algorithm.counts - before["counts"]
        expected += before["means"].max(axis=1) - (pulled * before["means"]).sum(axis=1)
    assert run.summary()["regret"] == pytest.approx(expected.mean(), rel=1e-12)
    assert run.summary()["regret_margin"] == pytest.approx(1.96 * stats.sem(expected), rel=1e-4)


@parametrize_strategies
def test_resume_matches_uninterrupted_run(name, tmp_path):
    world = replace(rlgui.load_world("website"), drift=0.01, switch_every=30)
    rlgui.train(world, name, steps=70, runs=4, budget=200).save(tmp_path / "run.safetensors")
    resumed = rlgui.load_run(tmp_path / "run.safetensors").train(130)
    np.testing.assert_equal(
        resumed.algorithm.state(), rlgui.train(world, name, steps=200, runs=4, budget=200).algorithm.state()
    )


@parametrize_strategies
def test_default_presets_learn(name):
    assert rlgui.train("testbed", name, runs=200).summary()["regret"] < (
        500 if name == "ab-test" else 200
    )  # at random: 1,539
    assert rlgui.train("website", name, runs=20).summary()["regret"] < 160  # at random: 233
    assert rlgui.train("testbed", name).evaluate(15).mean_return > 700
    stationary = build_bandit(0, 3, 1, std=0, step_limit=50)
    assert rlgui.train(stationary, name, steps=500).evaluate(3).returns.tolist() == [150] * 3


@pytest.mark.parametrize("name", ["softmax", "ucb"])
@pytest.mark.parametrize("drift", [0, 0.001])
def test_large_first_reward_does_not_stop_exploration(name, drift):
    assert rlgui.train(build_bandit(10, 13, 11, drift=drift), name, runs=50).summary()["best_pulls"] > 0.9


@examples(max_examples=30, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(["epsilon-greedy", "ucb"]),
    means=st.lists(st.sampled_from([0, 0.3, 0.5, 1]), min_size=2, max_size=6),
    rewards=st.sampled_from(["bernoulli", "gaussian"]),
    rate=st.sampled_from([0, 0.5]),
    seed=st.integers(0, 99),
)
def test_leader_cache_matches_full_search(name, means, rewards, rate, seed):
    world = build_bandit(*means, rewards=rewards)
    trained = rlgui.train(world, name, steps=400, seed=seed, learning_rate=rate).algorithm
    reference = rlgui.Run(world, name, seed=seed, planned_steps=400, learning_rate=rate).algorithm
    (estimates,), (counts,) = reference.estimates, reference.counts
    rng_state = reference.state()["rng_states"].view(np.uint64)
    for pull_count, exploration in enumerate(reference.compute_exploration(np.arange(400)), 1):
        if name == "epsilon-greedy":
            arm, rng_state[0] = select_epsilon_greedy(estimates, exploration, rng_state[0])
        else:
            scores = estimates + exploration * (1 / np.sqrt(counts)) if counts.all() else -counts
            arm, rng_state[0] = select_argmax(scores, rng_state[0])
        counts[arm] += 1
        reward, _ = reference.instances.pull(arm, pull_count)
        if counts[arm] == 1 and (rate == 0 or name == "ucb"):
            estimates[arm] = reward
        else:
            estimates[arm] += (rate or 1 / counts[arm]) * (reward - estimates[arm])
    np.testing.assert_equal((trained.counts, trained.estimates), (reference.counts, reference.estimates))


def test_constant_learning_rate_tracks_drift():
    world = build_bandit(*[0] * 10, drift=0.01)
    average, constant = (
        rlgui.train(world, "epsilon-greedy", steps=10_000, runs=60, learning_rate=rate).summary()["regret"]
        for rate in (0, 0.1)
    )
    assert constant < 0.8 * average


def test_softmax_frequencies_match_probabilities():
    run = rlgui.train(build_bandit(0, 1, 2, std=0), "softmax", steps=100_000, temperature=2)
    weights = np.exp([0, 0.5, 1])
    assert run.algorithm.counts[0] / run.steps == pytest.approx(weights / weights.sum(), abs=0.01)


def test_thompson_posteriors_are_exact():
    run = rlgui.train("testbed", "thompson", steps=50)
    statistics, counts = run.snapshot().get_extra(ArmStatistics), run.algorithm.counts[0]
    assert statistics.estimates == pytest.approx(run.algorithm.estimates[0] * counts / (counts + 1))
    assert statistics.posterior_stds == pytest.approx((counts + 1) ** -0.5)
    run = rlgui.train(build_bandit(0, 1, rewards="bernoulli"), "thompson", steps=20)
    statistics = run.snapshot().get_extra(ArmStatistics)
    assert statistics.low[1] == pytest.approx(stats.beta.ppf(0.025, 1 + statistics.counts[1], 1))


def test_required_group_size_achieves_power():
    def compute_power(size):
        threshold = stats.norm.isf(0.025) * np.sqrt(2 * 0.11 * 0.89 / size)
        return stats.norm.sf(threshold, 0.02, np.sqrt((0.1 * 0.9 + 0.12 * 0.88) / size))

    required_size = rlgui.Run(build_bandit(0.1, 0.12, rewards="bernoulli"), "ab-test").summary()[
        "needed_group_size"
    ]
    assert required_size == np.ceil(optimize.brentq(lambda size: compute_power(size) - 0.8, 10, 1e6)) == 3_841
    for means, detection_rate in ((0.1, 0.12), 0.8), ((0.1, 0.1), 0.025):
        world = build_bandit(*means, rewards="bernoulli")
        run = rlgui.train(world, "ab-test", steps=2 * required_size + 9, runs=1_000, group_size=required_size)
        assert set(run.algorithm.counts.ravel()) == {required_size, required_size + 9}
        assert (run.algorithm.counts[:, 1] > required_size).mean() == pytest.approx(
            detection_rate, abs=0.04 * detection_rate + 0.015
        )


def test_too_many_runs_are_rejected():
    with pytest.raises(rlgui.InputError, match="the limit is 200,000 runs"):
        rlgui.train(build_bandit(*[0] * 100), "ucb", runs=1_000_000)


def test_comparison_matches_individual_run():
    world = replace(rlgui.load_world("testbed"), step_limit=250)
    comparison = BanditComparison(world, 10, 4, {"ucb": {"confidence": 3}})
    while not comparison.is_done:
        comparison.run_slice()
    alone = rlgui.train(world, "ucb", runs=10, seed=4, confidence=3)
    band = next(band for band in comparison.get_bands("regret") if band.label == alone.spec.title)
    assert (band.x[-1], band.mean[-1]) == (250, alone.summary()["regret"])


def test_manual_play_shares_bandit_instance():
    comparison = InteractiveBanditComparison(replace(rlgui.load_world("testbed"), drift=0.1), 5)
    regret = 0
    for _ in range(20):
        means = comparison.get_arm_statistics().means
        regret += means.max() - means[2]
        comparison.pull(2)
    assert next(band for band in comparison.get_bands("regret") if band.label == HUMAN_LABEL).mean[
        -1
    ] == pytest.approx(regret)
    for run in comparison.runs:
        assert (
            run.snapshot().get_extra(ArmStatistics).means.tolist()
            == comparison.get_arm_statistics().means.tolist()
        )


def test_presets_scale_to_budget():
    # The website's episode is 20,000 pulls on three arms.
    assert rlgui.Run("website", "ab-test", budget=2_000).settings.group_size == 266
    assert rlgui.Run("website", "ab-test", budget=2_000, preset="classic").settings.group_size == 100
    assert rlgui.Run("website", "ab-test", budget=2_000, group_size=7).settings.group_size == 7
    assert rlgui.Run("website", "epsilon-greedy", budget=2_000).settings.epsilon.steps == 500
    assert rlgui.Run("website", "softmax", budget=2_000).settings.temperature.steps == 250


def test_deterministic_policy_ignores_unpulled_arms():
    algorithm = rlgui.train(build_bandit(-1, -2, -3, std=0), "ucb", steps=1).algorithm
    decision = algorithm.policy().select_actions(
        np.zeros(1), None, np.random.default_rng(0), deterministic=True
    )
    assert decision.actions.tolist() == [algorithm.counts[0].argmax()]
