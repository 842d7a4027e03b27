"""Loss functions, as pure functions. Each returns the mean over its batch."""

from torch import Tensor
from torch.nn import functional

from rlgui.algorithms.deep.common.returns import compute_td_target, project_categorical


def compute_td_loss(
    q_values: Tensor, rewards: Tensor, discounts: Tensor, next_values: Tensor, use_huber: bool
) -> Tensor:
    """Return the Huber or squared error between `q_values` and `compute_td_target` (Mnih et al. 2015)."""
    td_target = compute_td_target(rewards, discounts, next_values)
    return (functional.huber_loss if use_huber else functional.mse_loss)(q_values, td_target)


def compute_categorical_td_loss(
    logits: Tensor, rewards: Tensor, discounts: Tensor, next_logits: Tensor, support: Tensor
) -> Tensor:
    """Return C51's cross-entropy to the projected target distribution (Bellemare et al. 2017, algorithm 1).

    Args:
        logits: Batch × atoms, for the actions taken.
        rewards: Batch × 1.
        discounts: Batch × 1; 0 after a terminal state.
        next_logits: Batch × atoms, for the greedy next actions.
        support: The value of each atom.
    """
    target_atoms = compute_td_target(rewards, discounts, support)
    return functional.cross_entropy(
        logits, project_categorical(next_logits.softmax(dim=1), target_atoms, support)
    )


def compute_policy_gradient_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Return −mean(A log π(a | s)), whose gradient is minus the policy gradient (Williams 1992).

    `advantages` are not normalized by the batch: that is biased, and undefined for one sample.
    """
    return (log_probs @ advantages.detach()) / -len(log_probs)
