"""Value targets, returns and advantages, as pure functions."""

import numpy as np
import torch
from torch import Tensor

_FIXED_POINT_ONE = 2**30


def compute_td_target(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """Return the temporal-difference target r + γ V(s′) (Sutton and Barto, equations 6.2 and 7.1).

    Args:
        rewards: The reward, or the discounted sum of n rewards.
        discounts: γ, or γⁿ; 0 after a terminal state, but not after truncation.
        next_values: The value to bootstrap from, or the atoms of its distribution.
    """
    return torch.addcmul(rewards, discounts, next_values)


def apply_advantage_learning(rewards: Tensor, q_values: Tensor, actions: Tensor, alpha: float) -> Tensor:
    """Return r − α (max Q(s, ·) − Q(s, a)), which widens action gaps by 1 / (1 − α) (Bellemare et al. 2016).

    Args:
        rewards: Batch.
        q_values: Batch × actions; −inf for invalid actions.
        actions: Batch.
        alpha: From 0 to below 1.
    """
    return rewards.sub(q_values.amax(dim=1) - q_values.gather(1, actions[:, None])[:, 0], alpha=alpha)


def project_categorical(probabilities: Tensor, atoms: Tensor, support: Tensor) -> Tensor:
    """Split each probability between the two nearest atoms of `support` (Bellemare et al. 2017, equation 7).

    Args:
        probabilities: Batch × atoms.
        atoms: Batch × atoms: the value that has each probability. It is clipped to `support`.
        support: Evenly spaced, increasing values.
    """
    last_index = len(support) - 1
    positions = ((atoms - support[0]) / (support[1] - support[0])).clamp_(0, last_index)
    lower_positions = positions.floor().clamp_(max=last_index - 1)
    # A GPU adds in no fixed order, so only integer sums are reproducible.
    masses = probabilities * _FIXED_POINT_ONE
    upper_masses = (masses * (positions - lower_positions)).int()
    lower_indices = lower_positions.nan_to_num_().long()
    projected = torch.zeros_like(upper_masses).scatter_add_(1, lower_indices, masses.int() - upper_masses)
    return projected.scatter_add_(1, lower_indices + 1, upper_masses) / _FIXED_POINT_ONE


def compute_discounted_returns(rewards: np.ndarray, dones: np.ndarray, discount: float) -> np.ndarray:
    """Return Gₜ = rₜ + γ Gₜ₊₁ (Sutton and Barto, equation 3.9), without bootstrapping.

    Args:
        rewards: Steps × environments.
        dones: Steps × environments: whether the step ended its episode, by termination or truncation.
        discount: γ.
    """
    returns, discounts = rewards.astype(np.float64), np.where(dones, 0.0, discount)
    for step in range(len(rewards) - 2, -1, -1):
        returns[step] += discounts[step] * returns[step + 1]
    return returns


def compute_gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    dones: np.ndarray,
    discount: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return the generalized advantage estimate Aₜ = δₜ + γ λ Aₜ₊₁ (Schulman et al. 2016, equation 16).

    δₜ = rₜ + γ V(sₜ₊₁) − V(sₜ) is the TD error, and Aₜ + V(sₜ) is the λ-return.

    Args:
        rewards: Steps × environments, like the other arrays.
        values: V(sₜ).
        next_values: V(sₜ₊₁): 0 after termination, and the final observation's value after truncation.
        dones: Whether the step ended its episode, by termination or truncation.
        discount: γ.
        gae_lambda: λ.
    """
    return compute_discounted_returns(rewards + discount * next_values - values, dones, discount * gae_lambda)


def broadcast_episode_starts(values: np.ndarray, dones: np.ndarray) -> np.ndarray:
    """Give every step the entry of `values` (steps × environments) at its episode's first step."""
    start_steps = np.zeros(dones.shape, np.int64)
    start_steps[1:] = dones[:-1] * np.arange(1, len(dones))[:, None]
    return np.take_along_axis(values, np.maximum.accumulate(start_steps), axis=0)
