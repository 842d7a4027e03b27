import numpy as np
import pytest

import rlgui
from rlgui.algorithms.deep.common.exploration import EpsilonGreedyExploration
from tests.diagnostic_environments import CounterEnv, make_endless_env


def sample_actions(values, epsilon, mean_repeat, steps=300):
    exploration, rng = EpsilonGreedyExploration(len(values)), np.random.default_rng(0)
    return np.array(
        [exploration.select_epsilon_greedy(values, epsilon, mean_repeat, rng) for _ in range(steps)]
    )


@pytest.mark.parametrize("mean_repeat", [0, 1, 10])
def test_epsilon_is_random_step_fraction_for_any_repeat(mean_repeat):
    actions = sample_actions(np.tile([0.0, 0, 1, 0], (1_000, 1)), 0.4, mean_repeat)
    expected = [0.1, 0.1, 0.7, 0.1]
    assert np.bincount(actions.ravel()) / actions.size == pytest.approx(expected, abs=0.01)
    assert np.bincount(actions[0]) / 1_000 == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("mean_repeat", [1, 4, 20])
def test_random_action_is_resampled_at_mean_repeat_rate(mean_repeat):
    actions = sample_actions(np.zeros((500, 2)), 1, mean_repeat)
    assert (actions[1:] != actions[:-1]).mean() == pytest.approx(0.5 / mean_repeat, rel=0.05)


def test_repeated_action_is_dropped_when_invalid():
    exploration, rng = EpsilonGreedyExploration(50), np.random.default_rng(0)
    for valid_action in (0, 1, 2, 0):
        values = np.where(np.arange(3) == valid_action, 0.0, -np.inf)
        assert (
            exploration.select_epsilon_greedy(np.tile(values, (50, 1)), 1, 1_000, rng) == valid_action
        ).all()


def test_only_repeated_actions_reach_mountain_car_goal():
    def get_max_return(mean_repeat):
        no_training = {"learning_starts": 10**6, "evaluate_every": 0}
        run = rlgui.train(
            "MountainCar-v0",
            "dqn",
            steps=20_000,
            random_exploration_steps=20_000,
            mean_action_repeat=mean_repeat,
            environments=50,
            **no_training,
        )
        return run.history.series()["return"].values.max()

    assert get_max_return(1) == -200 < get_max_return(20)


@pytest.mark.parametrize(("world", "last_random_step"), [(CounterEnv, 0), (make_endless_env, 75)])
def test_random_exploration_ends_at_third_termination_or_limit(world, last_random_step):
    run = rlgui.train(world, "dqn", steps=150, preset="classic", epsilon=0.25, random_exploration_steps=100)
    curve = run.history.series()["epsilon"]
    assert curve.values.tolist() == np.where(curve.steps <= last_random_step, 1, 0.25).tolist()
    assert curve.steps.tolist() == list(range(0, 150, 25))
