"""Flat parameter storage for plain `nn.Module`s, and an optimizer that steps on it.

All parameters of a module are views of one tensor, so an optimizer step, a copy or a Polyak update is a
single operation: small networks are bound by the number of calls, not by arithmetic.
"""

import copy
from collections.abc import Mapping
from itertools import groupby
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, foreach, nn
from torch.optim.adam import adam

from rlgui.algorithms.deep.acceleration.image_layers import get_low_precision_parameters

# RMSProp is Adam with β₁ = 0 and a step count so high that the bias correction vanishes. In that form it
# gets Adam's fused kernel, which is ten times faster than `torch.optim.RMSprop`.
_BETAS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}
_RMSPROP_INITIAL_STEP = 1e6

_storages: WeakKeyDictionary[nn.Module, tuple[Tensor, Tensor]] = WeakKeyDictionary()
"""Each module's float32 weights and their low-precision copy, which for float32 is the same tensor."""


def flatten_parameters[ModuleT: nn.Module](module: ModuleT, dtype: torch.dtype = torch.float32) -> ModuleT:
    """Move the parameters of `module` into one float32 tensor. The other functions here require this.

    With a lower `dtype`, the image layers view a rounded copy, which saves a cast in every forward pass.
    """
    parameters = list(module.parameters())
    weights = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
    for parameter, view in zip(parameters, split_by_parameter(module, weights).values(), strict=True):
        parameter.data = view.copy_(parameter.data)
    rounded_weights, rounded_parameters = weights.to(dtype), get_low_precision_parameters(module)
    for parameter, view in zip(parameters, split_by_parameter(module, rounded_weights).values(), strict=True):
        if parameter in rounded_parameters:
            parameter.data = view
    _storages[module] = weights, rounded_weights
    return module


def get_flat_weights(module: nn.Module) -> Tensor:
    """Return the float32 weights of `module`. After writing to them, call `sync_low_precision_copy`."""
    return _storages[module][0]


def get_named_weights(module: nn.Module, prefix: str) -> dict[str, Tensor]:
    """Return views of `get_flat_weights`, keyed by `prefix.parameter_name`."""
    return split_by_parameter(module, get_flat_weights(module), prefix)


def split_by_parameter(module: nn.Module, flat_tensor: Tensor, prefix: str = "") -> dict[str, Tensor]:
    """Return views of `flat_tensor` with the shapes and strides of the parameters of `module`."""
    views, offset = {}, 0
    for name, parameter in module.named_parameters(prefix):
        views[name] = flat_tensor.as_strided(parameter.shape, parameter.stride(), offset)
        offset += parameter.numel()
    return views


def sync_low_precision_copy(module: nn.Module) -> None:
    weights, rounded_weights = _storages[module]
    if rounded_weights is not weights:
        rounded_weights.copy_(weights)


def copy_parameters(source: nn.Module, target: nn.Module) -> None:
    get_flat_weights(target).copy_(get_flat_weights(source))
    sync_low_precision_copy(target)


def polyak_update(source: nn.Module, target: nn.Module, tau: float) -> None:
    """Set the parameters of `target` to (1 − τ) target + τ source."""
    get_flat_weights(target).lerp_(get_flat_weights(source), tau)
    sync_low_precision_copy(target)


def create_frozen_copy[ModuleT: nn.Module](module: ModuleT, dtype: torch.dtype = torch.float32) -> ModuleT:
    frozen = flatten_parameters(copy.deepcopy(module).float().requires_grad_(False), dtype)
    copy_parameters(module, frozen)
    return frozen


class FlatOptimizer:
    """Adam, RMSProp or SGD for the flat weights of `module`, with gradient clipping.

    It calls the functional `adam`: the bookkeeping of `torch.optim.Adam.step` slows DQN by about a tenth.
    """

    def __init__(
        self,
        module: nn.Module,
        name: str,
        epsilon: float,
        max_gradient_norm: float,
        learning_rate_scales: Mapping[Tensor, float],
    ) -> None:
        """`name` is adam, rmsprop or sgd, and a `max_gradient_norm` of 0 disables clipping.

        `learning_rate_scales` maps parameters to a factor of the learning rate; the default is 1.
        """
        self._module, self._parameters = module, list(module.parameters())
        self._name, self._epsilon, self._max_gradient_norm = name, epsilon, max_gradient_norm
        self._weights = weights = get_flat_weights(module)
        self._gradient, self._exp_avg_sq = torch.zeros_like(weights), torch.zeros_like(weights)
        is_rmsprop = name == "rmsprop"
        # With β₁ = 0 the first moment equals the gradient, and a step is bound by memory bandwidth.
        self._exp_avg = self._gradient if is_rmsprop else torch.zeros_like(weights)
        self._gradient_views = list(split_by_parameter(module, self._gradient).values())
        self._indices_by_dtype: dict[torch.dtype, list[int]] = {}
        for index, parameter in enumerate(self._parameters):
            self._indices_by_dtype.setdefault(parameter.dtype, []).append(index)
        # Each run of consecutive parameters with one scale is a parameter group.
        self._scales, group_sizes = [], []
        for scale, group in groupby(self._parameters, lambda p: learning_rate_scales.get(p, 1)):
            self._scales.append(scale)
            group_sizes.append(sum(parameter.numel() for parameter in group))
        self._steps = weights.new_full([len(self._scales)], _RMSPROP_INITIAL_STEP if is_rmsprop else 0)
        self.learning_rates = [weights.new_zeros(()) for _ in self._scales]
        """One per parameter group. They are tensors, so that a CUDA graph follows the schedule."""
        flat_tensors = weights, self._gradient, self._exp_avg, self._exp_avg_sq
        self._groups = list(
            zip(self.learning_rates, self._steps, *(t.split(group_sizes) for t in flat_tensors), strict=True)
        )
        self.state_tensors = self._exp_avg, self._exp_avg_sq, self._steps

    def set_learning_rate(self, learning_rate: float) -> None:
        for tensor, scale in zip(self.learning_rates, self._scales, strict=True):
            tensor.fill_(learning_rate * scale)

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step and return the gradient norm before clipping. It never waits for the device."""
        gradients = torch.autograd.grad(loss, self._parameters)
        for indices in self._indices_by_dtype.values():  # only copies of one dtype share a kernel
            foreach.copy_([self._gradient_views[i] for i in indices], [gradients[i] for i in indices])
        norm = (self._gradient @ self._gradient).sqrt()
        divisor = (norm / self._max_gradient_norm).clamp_(min=1) if self._max_gradient_norm else None
        if divisor is not None and (self._name == "sgd" or norm.is_mps):  # elsewhere Adam's kernel divides
            self._gradient.div_(divisor)
            divisor = None
        for learning_rate, step, weights, gradient, exp_avg, exp_avg_sq in self._groups:
            if self._name == "sgd":
                weights.addcmul_(gradient, learning_rate, value=-1)
            else:
                adam(
                    [weights],
                    [gradient],
                    [exp_avg],
                    [exp_avg_sq],
                    [],
                    [step],
                    lr=learning_rate if weights.is_cuda else learning_rate.item(),
                    eps=self._epsilon,
                    beta1=_BETAS[self._name][0],
                    beta2=_BETAS[self._name][1],
                    fused=True,
                    grad_scale=divisor,
                    capturable=weights.is_cuda,
                    amsgrad=False,
                    weight_decay=0,
                    maximize=False,
                )
        sync_low_precision_copy(self._module)
        return norm

    def is_finite(self) -> bool:
        """Return whether the weights and the second moments are finite."""
        return bool((self._weights @ self._exp_avg_sq).isfinite())

    def get_named_state(self, prefix: str) -> dict[str, Tensor]:
        """Return views of the state. After writing to them, call `sync_group_steps`."""
        return (
            split_by_parameter(self._module, self._exp_avg, f"{prefix}exp_avg")
            | split_by_parameter(self._module, self._exp_avg_sq, f"{prefix}exp_avg_sq")
            | {f"{prefix}optimizer_step": self._steps[0]}
        )

    def sync_group_steps(self) -> None:
        self._steps.fill_(self._steps[0].item())
