from types import SimpleNamespace

import numpy as np
import pytest
import torch

import rlgui
from rlgui.algorithms.deep.acceleration.flat_parameters import flatten_parameters, get_flat_weights
from rlgui.algorithms.deep.common.best_model_selection import BestModelSelector
from rlgui.algorithms.deep.common.settings import NetworkSettings
from rlgui.algorithms.policy import Decision

ONE_STEP_MDP = rlgui.MDP.from_dict({"a": {name: [(1, "end", reward)] for reward, name in enumerate("wxyz")}})


class SelectorHarness:
    """Drives a selector with a network whose only weight is its action, and so its reward."""

    def __init__(self, **settings):
        self.network = flatten_parameters(torch.nn.Linear(1, 1, bias=False))
        self.selector = BestModelSelector(self.network, self.create_policy)
        settings = NetworkSettings(**{"evaluate_every": 2, "evaluation_episodes": 4} | settings)
        self.task, self.steps = (
            SimpleNamespace(world=rlgui.load_world(ONE_STEP_MDP), settings=settings, seed=0),
            0,
        )

    @staticmethod
    def create_policy(network):
        def select_actions(observations, action_masks, rng):
            return Decision(np.full(len(observations), int(network.weight)))

        return SimpleNamespace(select_actions=select_actions, frame_size=84)

    def advance_with_weight(self, weight, episode_returns=()):
        """Take two steps with `weight`, and return the reported mean and the best model's weight."""
        get_flat_weights(self.network).fill_(weight)
        self.steps += 2
        mean = self.selector.on_step(self.task, self.steps - 2, self.steps, np.array(episode_returns, float))
        self.selector.clear_selection()
        return mean, self.selector.select_best(self.task, self.steps).network.weight.item()


def test_worse_candidate_does_not_replace_best_model():
    harness = SelectorHarness()
    assert [harness.advance_with_weight(weight) for weight in (1, 2, 0, 3)] == [
        (1, 1),
        (2, 2),
        (0, 2),
        (3, 3),
    ]


def test_training_criterion_prefers_latest_until_returns_decline():
    harness = SelectorHarness(best_model_criterion="training")
    assert harness.advance_with_weight(1, [5, 15]) == (None, 1)  # too few episodes
    assert harness.advance_with_weight(2, [5, 15]) == (10, 2)
    assert harness.advance_with_weight(3, [3, 13]) == (9, 3)  # lower, but within sampling error
    assert harness.advance_with_weight(4, [0, 0, 1, 1]) == (0.5, 3)
    assert harness.advance_with_weight(5) == (0.5, 3)
    assert harness.advance_with_weight(6, [20] * 4) == (20, 6)


@pytest.mark.parametrize("best_model_criterion", ["evaluation", "training"])
def test_disabling_evaluation_selects_latest_weights(best_model_criterion):
    harness = SelectorHarness(best_model_criterion=best_model_criterion)
    assert harness.advance_with_weight(3, [3] * 4) == (3, 3)
    harness.task.settings = harness.task.settings.model_copy(update={"evaluate_every": 0})
    assert harness.advance_with_weight(0, [0] * 4) == (None, 0)
