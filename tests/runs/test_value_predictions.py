from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlgui
from rlgui.algorithms.policy import Decision, Policy
from rlgui.runs.analysis.value_predictions import MAX_STEPS, ValuePredictions
from rlgui.runs.episode_runner import EpisodeRunner


class ConstantValuePolicy(Policy):
    def decide(self, observations, rng):
        return Decision(np.zeros(len(observations), int), values=np.full(len(observations), 8.0))


@given(
    st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=6), min_size=1, max_size=4), st.floats(0, 1)
)
def test_realized_returns_are_discounted_per_episode(episodes, discount):
    predictions, expected = ValuePredictions(), []
    for rewards in episodes:
        for step, reward in enumerate(rewards):
            predictions = predictions.append_step(0, reward)
            expected.append(sum(discount**delay * later for delay, later in enumerate(rewards[step:])))
        assert np.isnan(predictions.realized[-len(rewards) :]).all()
        predictions = predictions.end_episode(discount, 0)
    assert predictions.realized == pytest.approx(expected)


def test_oldest_steps_are_dropped():
    predictions = ValuePredictions()
    for step in range(MAX_STEPS + 5):
        predictions = predictions.append_step(step, 0)
    assert (predictions.first_step, predictions.predicted[0], len(predictions.realized)) == (5, 5, MAX_STEPS)


@pytest.mark.parametrize(("terminated", "realized"), [(True, [1, 1]), (False, [1 + 0.5 * 5, 1 + 0.5 * 8])])
def test_bootstraps_only_on_truncation(terminated, realized):
    world = replace(rlgui.MDP.from_dict({"here": {"stay": [(1, "here", 1, terminated)]}}), step_limit=2)
    runner = EpisodeRunner(world, 84)
    records = [runner.step(ConstantValuePolicy(), 0.5) for _ in range(3)]
    assert records[-1].value_predictions.predicted.tolist() == [8, 8]
    assert records[-1].value_predictions.realized.tolist() == realized
