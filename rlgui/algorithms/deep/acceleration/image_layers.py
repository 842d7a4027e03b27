"""Channels-last layers that compute in the dtype of their input, such as bfloat16."""

import torch
from torch import Tensor, nn


class MixedPrecisionConv2d(nn.Conv2d):
    input_scale = 1.0
    """A factor of the input. It is applied to the weights, which are far fewer."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.cast_parameters(input.dtype)
        if input.is_cpu and self.stride[1] == 2 and input.shape[3] % 2 == weight.shape[3] % 2 == 0:
            # The same function with horizontal stride 1, whose backward pass is faster on a CPU.
            return torch.conv2d(_pair_columns(input), _pair_columns(weight), bias, (self.stride[0], 1))
        return torch.conv2d(input, weight, bias, self.stride, self.padding)

    def cast_parameters(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return the weight, multiplied by `input_scale`, and the bias."""
        assert self.bias is not None
        weight = self.weight if self.input_scale == 1 else self.weight * self.input_scale
        return weight.to(dtype), self.bias.to(dtype)


def _pair_columns(tensor: Tensor) -> Tensor:
    """View each two columns as one with twice the channels. In channels-last format this copies nothing."""
    count, channels, rows, _ = tensor.shape
    return tensor.permute(0, 2, 3, 1).reshape(count, rows, -1, 2 * channels).permute(0, 3, 1, 2)


class MixedPrecisionLinear(nn.Linear):
    """Flattens a channels-last feature map without a copy, and returns float32."""

    def forward(self, input: Tensor) -> Tensor:
        flattened = input.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(flattened, self.weight.to(flattened.dtype)).float() + self.bias


def get_low_precision_parameters(module: nn.Module) -> set[Tensor]:
    """Return the parameters that are cast to the dtype of the input before use."""
    convolutions = (layer for layer in module.modules() if isinstance(layer, MixedPrecisionConv2d))
    linear_weights = {layer.weight for layer in module.modules() if isinstance(layer, MixedPrecisionLinear)}
    return {parameter for layer in convolutions for parameter in layer.parameters()} | linear_weights
