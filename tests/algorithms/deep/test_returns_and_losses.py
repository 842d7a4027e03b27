"""Each equation against an example that is worked by hand."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import tensor

from rlgui.algorithms.deep.common import losses, returns
from rlgui.algorithms.deep.common.distributions import DiagonalGaussianDistribution
from rlgui.algorithms.deep.common.saliency import compute_saliency


def test_td_target():
    td_target = returns.compute_td_target(tensor([1.0, 2]), tensor([0.5, 0]), tensor([6.0, 7]))
    assert td_target.tolist() == [4, 2]


def test_advantage_learning():
    q_values = tensor([[5, 1, -math.inf], [5, 1, 2]])
    assert returns.apply_advantage_learning(tensor([1.0, 1]), q_values, tensor([1, 0]), 0.5).tolist() == [
        -1,
        1,
    ]


def test_categorical_projection():
    projected = returns.project_categorical(
        tensor([[0.5, 0.25, 0.25]]), tensor([[-3, 0.25, 2]]), torch.arange(3.0)
    )
    assert projected.tolist() == [[0.5 + 0.1875, 0.0625, 0.25]]


def test_discounted_returns():
    rewards, dones = np.array([[1], [2], [4], [8]]), np.array([[False], [True], [False], [False]])
    assert returns.compute_discounted_returns(rewards, dones, 0.5).ravel().tolist() == [2, 2, 8, 8]


def test_gae():
    rewards, values, next_values = np.array([[1.0, 2, 3], [2, 4, 6], [4, 0, 8]])[..., None]
    dones = np.array([[False], [True], [False]])
    # The TD errors are 1, −2 and 1.
    assert returns.compute_gae(rewards, values, next_values, dones, 0.5, 0.5).ravel().tolist() == [0.5, -2, 1]


@pytest.mark.parametrize(("use_huber", "expected"), [(False, (9 + 0.25) / 2), (True, (2.5 + 0.125) / 2)])
def test_td_loss(use_huber, expected):
    target_terms = tensor([1.0, 2]), tensor([0.5, 0]), tensor([6.0, 7])
    assert losses.compute_td_loss(tensor([1, 2.5]), *target_terms, use_huber) == expected


def test_categorical_td_loss():
    # The atoms 0 and 1 move to 0.5 and 1, so the target distribution is (0.25, 0.75).
    half, logits = tensor([[0.5]]), tensor([[0.2, 0.8]]).log()
    loss = losses.compute_categorical_td_loss(logits, half, half, torch.zeros(1, 2), torch.arange(2.0))
    assert loss.item() == pytest.approx(-0.25 * math.log(0.2) - 0.75 * math.log(0.8))


def test_policy_gradient_loss():
    log_probs, advantages = tensor([-1.0, -2], requires_grad=True), tensor([3.0, -1], requires_grad=True)
    loss = losses.compute_policy_gradient_loss(log_probs, advantages)
    loss.backward()
    assert (loss.item(), log_probs.grad.tolist(), advantages.grad) == (0.5, [-1.5, 0.5], None)


def test_bound_penalty_is_squared_distance_outside_bounds():
    high = np.float32([1, math.inf])
    distribution = DiagonalGaussianDistribution(Box(-high, high), 1)
    assert distribution.compute_bound_penalty(tensor([[3.0, 9], [-0.5, 9]])) == 2


def test_saliency_of_linear_model():
    weights = tensor([[3.0, 1], [-2, 2]])
    assert compute_saliency(lambda inputs: inputs @ weights, tensor([[2, 0.5]])).tolist() == [2, 1]
