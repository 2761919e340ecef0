"""These are all the calls of torch's private oneDNN operators, which are the fastest on x86 processors.

Callers ask `enabled` first, and otherwise use torch's public functions, which give the same results.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

_DILATION, _GROUPS = [1, 1], 1


def enabled() -> bool:
    """Whether to use the private operators. Setting `torch.backends.mkldnn.enabled = False` turns them off."""
    return bool(torch.backends.mkldnn.enabled) and not is_exporting() and operators_work()


@cache
def operators_work() -> bool:
    """Try each operator once, since any release of torch may rename it or change its arguments."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return False
    ones = torch.ones(1, 1, 1, 1, dtype=torch.float32, device="cpu")
    # These layers only supply a stride and a padding. Made on no device, they draw no random numbers.
    layer, transposed = nn.Conv2d(1, 1, 1, device="meta"), nn.ConvTranspose2d(1, 1, 1, device="meta")
    try:
        _linear(ones[0, 0], ones[0, 0])
        for skip in (None, ones.clone()):
            convolve(layer, ones, pack_kernel(layer, ones, ones.shape), None, skip, relu=True)
        convolve_transposed(transposed, ones, pack_transposed_kernel(transposed, ones, ones.shape))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.T`, without a gradient. On AMD processors oneDNN is up to twice as fast as torch's default, MKL."""
    if a.is_cpu and a.dtype == torch.float32 and a.numel() * b.shape[0] > 2**21 and enabled():
        return _linear(a, b)
    return a @ b.T


def _linear(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(a, b, None, "none", [], "")


def pack_kernel(layer: nn.Conv2d, weight: Tensor, shape: torch.Size) -> Tensor:
    """Lay out a kernel as `convolve` needs it for features of `shape`."""
    return torch.ops.mkldnn._reorder_convolution_weight(weight, layer.padding, layer.stride, _DILATION, _GROUPS, shape)


def convolve(
    layer: nn.Conv2d, features: Tensor, packed: Tensor, bias: Tensor | None, skip: Tensor | None, relu: bool
) -> Tensor:
    """Convolve with the `layer`'s stride and padding, add the result to any `skip` in place, and apply any ReLU."""
    arguments = (features, packed, bias, layer.padding, layer.stride, _DILATION, _GROUPS)
    if skip is None:
        return torch.ops.mkldnn._convolution_pointwise.default(*arguments, "relu" if relu else "none", [], "")
    activation = "relu" if relu else None
    return torch.ops.mkldnn._convolution_pointwise_.binary(skip, *arguments, "add", None, activation, [], None)


def pack_transposed_kernel(layer: nn.ConvTranspose2d, weight: Tensor, shape: torch.Size) -> Tensor:
    """Lay out a kernel as `convolve_transposed` needs it for features of `shape`."""
    geometry = (layer.padding, layer.output_padding, layer.stride, _DILATION, _GROUPS)
    return torch.ops.mkldnn._reorder_convolution_transpose_weight(weight, *geometry, shape)


def convolve_transposed(layer: nn.ConvTranspose2d, features: Tensor, packed: Tensor) -> Tensor:
    geometry = (layer.padding, layer.output_padding, layer.stride, _DILATION, _GROUPS)
    return torch.ops.mkldnn._convolution_transpose_pointwise.default(features, packed, None, *geometry, "none", [], "")
