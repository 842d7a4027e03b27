"""Saliency maps: how strongly each input value affects a network's choice of action."""

from collections.abc import Callable

import torch
from torch import Tensor


def compute_saliency(network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Return |gradient × input| (Shrikumar et al. 2017) of the highest output minus the mean output.

    Args:
        network: Maps `inputs` to Q-values, logits or action means. A single output is used as it is.
        inputs: A floating-point batch of one observation.

    Returns:
        A float32 tensor with the shape of `inputs[0]`.
    """
    inputs = inputs.detach().requires_grad_()
    outputs = network(inputs)
    margin = outputs.max() - outputs.mean() if outputs.numel() > 1 else outputs.sum()
    (gradient,) = torch.autograd.grad(margin, inputs)
    return (gradient * inputs.detach())[0].abs().float()
