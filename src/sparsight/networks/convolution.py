"""A convolution with its activation and its skip connection, fused where the processor allows."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsight.operators.linear import ONEDNN


class Convolution(nn.Conv2d):
    """Takes channels-last features. An odd `size` keeps their size, and a size of 2 halves it.

    For inference on a CPU, oneDNN gets the kernel in its own layout once, and adds the ReLU or the skip as it writes.
    """

    def __init__(self, inputs: int, outputs: int, size: int = 3, gain: float = 1.0) -> None:
        """`gain` scales the random starting weights."""
        super().__init__(inputs, outputs, size, stride=2 - size % 2, padding=(size - 1) // 2)
        for parameter in self.parameters():
            parameter.data *= gain
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self._packed: dict[tuple[Any, ...], tuple[Tensor, Tensor | None]] = {}

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        """The weights and biases that are applied, for subclasses that derive them from their parameters."""
        return self.weight, self.bias

    def forward(self, features: Tensor, relu: bool = False, skip: Tensor | None = None) -> Tensor:
        """`relu(conv(features))` or `conv(features) + skip`."""
        stride, padding = self.stride, self.padding
        if not (
            ONEDNN and features.is_cpu and torch.is_inference_mode_enabled() and not torch.is_autocast_enabled("cpu")
        ):
            out = functional.conv2d(features, *self.kernel(), stride, padding)
            return out.relu_() if relu else out if skip is None else out.add_(skip)
        key = (features.shape, self.weight._version)
        if key not in self._packed:
            weight, bias = self.kernel()
            packed = torch.ops.mkldnn._reorder_convolution_weight(weight, padding, stride, [1, 1], 1, features.shape)
            self._packed[key] = packed, bias
        fused, arguments = torch.ops.mkldnn._convolution_pointwise, (*self._packed[key], padding, stride, [1, 1], 1)
        if skip is None:
            return fused.default(features, *arguments, "relu" if relu else "none", [], "")
        return fused.binary(features, skip, *arguments, "add", None, None, [], None)
