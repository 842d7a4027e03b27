"""Sutton and Barto's chapter 6, against figures from an independent simulation of each example."""

import numpy as np
import pytest

import rlgui
from rlgui.algorithms.algorithm import RETURN


def create_classic_run(world, method, seed, **settings):
    return rlgui.Run(world, method, seed=seed, preset="classic", scoring=False, **settings)


def collect_episodes(run, count):
    """Return the last steps and the returns of the first `count` episodes."""
    end_steps, returns = [], []
    while len(end_steps) < count:
        run.algorithm.advance(10 * count)
        for metric, steps, values in run.algorithm.reports:
            assert metric == RETURN
            end_steps += steps.tolist()
            returns += values.tolist()
        run.algorithm.reports.clear()
    return np.array(end_steps[:count]), np.array(returns[:count])


def train_episodes(count, *arguments, **settings):
    return create_classic_run(*arguments, **settings).train(
        collect_episodes(create_classic_run(*arguments, **settings), count)[0][-1]
    )


@pytest.mark.parametrize(("learning_rate", "mean", "std"), [(0.05, 0.038, 0.016), (0.15, 0.0728, 0.0277)])
def test_random_walk_error_after_100_episodes(learning_rate, mean, std):
    world, errors = rlgui.load_world("random-walk"), []
    for seed in range(100):
        run = train_episodes(100, world, "td0", seed, learning_rate=learning_rate, initial_value=0.5)
        values = run.snapshot().values[~world.mdp.terminal_mask]
        errors.append(np.sqrt(np.mean((values - np.arange(1, 6) / 6) ** 2)))
    assert np.mean(errors) == pytest.approx(mean, abs=4 * std * np.sqrt(2 / 100))


def test_cliff_walking_sarsa_versus_q_learning():
    world = rlgui.load_world("cliff")
    online, greedy = {}, {}
    for method in ("sarsa", "q-learning"):
        online[method] = np.mean(
            [collect_episodes(create_classic_run(world, method, s), 500)[1][100:] for s in range(20)]
        )
        runs = [train_episodes(500, world, method, seed) for seed in range(20)]
        for run in runs:
            run.change(scoring=True)
        greedy[method] = [run.summary()["policy_value"] for run in runs]
    assert -33 < online["sarsa"] < -22
    assert -57 < online["q-learning"] < -44
    assert greedy["q-learning"] == pytest.approx([-13] * 20)
    assert np.median([value for value in greedy["sarsa"] if value is not None]) == pytest.approx(-17)


@pytest.mark.parametrize(
    ("method", "peak", "at_100", "late"),
    [("q-learning", 0.941, 0.453, 0.124), ("double-q-learning", 0.51, 0.085, 0.07)],
)
def test_maximization_bias(method, peak, at_100, late):
    world = rlgui.load_world("maximisation-bias")
    lengths = [
        np.diff(collect_episodes(create_classic_run(world, method, s, learning_rate=0.1), 300)[0], prepend=0)
        for s in range(1_000)
    ]
    left = (np.array(lengths) == 2).mean(axis=0)
    assert (left.max(), left[99], left[280:].mean()) == pytest.approx((peak, at_100, late), abs=0.04)


def test_default_preset_solves_gambler():
    result = rlgui.train("gambler", "q-learning", seed=7).summary()
    assert result["policy_value"] == pytest.approx(0.4, abs=0.005)
    assert result["value_error"] < 0.007
