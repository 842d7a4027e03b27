import numpy as np
import pytest

import rlgui
from rlgui.algorithms.policy import Decision, Policy, TabularPolicy
from rlgui.algorithms.rollout import EvaluationEpisodes
from rlgui.runs.evaluation import evaluate


class LookupPolicy(Policy):
    def __init__(self, cacheable):
        self.cacheable, self.queries = cacheable, []

    def decide(self, observations, rng):
        self.queries += observations.tolist()
        return Decision(np.array([1, 3, 0, 3, 0, 0, 2, 0, 3, 1, 0, 0, 0, 2, 1, 0])[observations])


@pytest.mark.parametrize("capacity", [1_000, 3])
def test_action_cache_preserves_returns(capacity, monkeypatch):
    monkeypatch.setattr("rlgui.runs.evaluation._MAX_CACHED_ACTIONS", capacity)
    lake, uncached, cached = rlgui.load_world("FrozenLake-v1"), LookupPolicy(False), LookupPolicy(True)
    expected = evaluate(lake, uncached, 200, 0).returns
    assert 0 < expected.mean() < 1
    assert np.array_equal(evaluate(lake, cached, 200, 0).returns, expected)
    assert (sorted(cached.queries) == sorted(set(uncached.queries))) == (capacity > 16)


def test_evaluation_episodes_resume_between_steps():
    chain = rlgui.MDP.from_dict({"a": {"go": [(1, "b", 1)]}, "b": {"go": [(1, "end", 2)]}})
    policy = TabularPolicy(chain, np.ones(2), np.zeros(2))
    episodes = EvaluationEpisodes(chain, policy, 3, np.random.default_rng(0), env_count=2)
    assert (episodes.advance(3), episodes.env_returns.tolist()) == (False, [1, 3])
    assert (episodes.advance(9), episodes.completed_returns) == (True, [3, 3, 3])


def test_deterministic_tabular_action_has_highest_weight():
    mdp = rlgui.MDP.from_dict({"a": {"x": [(1, "end", 0)], "y": [(1, "end", 0)]}})
    policy = TabularPolicy(mdp, np.array([0.4, 0.6]), np.array([9.0, 1.0]))
    decision = policy.select_actions(np.zeros(50, int), None, np.random.default_rng(0), deterministic=True)
    assert decision.actions.tolist() == [1] * 50


@pytest.mark.parametrize(("action_masks", "expected"), [(None, 2), (np.array([[True, True, False]]), 1)])
def test_deterministic_action_defaults_to_highest_valid_score(action_masks, expected):
    class FirstActionPolicy(Policy):
        def decide(self, observations, rng):
            return Decision(np.array([0]), np.array([[np.nan, -5, 3]]))

    rng = np.random.default_rng(0)
    decision = FirstActionPolicy().select_actions(np.zeros(1), action_masks, rng, deterministic=True)
    assert decision.actions.tolist() == [expected]
