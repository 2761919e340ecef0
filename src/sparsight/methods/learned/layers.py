"""Convolutions on channels-last features, fused with what follows them where the processor allows.

For inference on a CPU, oneDNN gets each kernel in its own layout once, and adds the ReLU or the skip as it writes.
A module that has run in inference mode keeps those kernels, so it must not be trained afterwards.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from sparsight.linalg import onednn


def _fusable(features: Tensor) -> bool:
    inferring = torch.is_inference_mode_enabled() and not torch.is_autocast_enabled("cpu")
    return features.is_cpu and inferring and onednn.enabled()


class Convolution(nn.Conv2d):
    """An odd `size` keeps the features' size, and a size of 2 halves it. `gain` scales the random starting weights."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, size, stride=2 - size % 2, padding=(size - 1) // 2)
        for parameter in self.parameters():
            parameter.data *= gain
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self._packed: dict[tuple[int, torch.Size], tuple[Tensor, Tensor | None]] = {}

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        """The weights and biases that are applied, for subclasses that derive them from their parameters."""
        return self.weight, self.bias

    def forward(
        self, features: Tensor, relu: bool = False, skip: Tensor | None = None, offsets: Tensor | None = None
    ) -> Tensor:
        """`relu(conv(features))`, or `conv(features) + skip + offsets`, with `offsets` (B, C). `skip` is used up."""
        if not _fusable(features):
            out = functional.conv2d(features, *self.kernel(), self.stride, self.padding)
            return _offset(out.relu_() if relu else out if skip is None else out.add_(skip), offsets)
        weight, bias = self._packed_kernel(features)
        if offsets is not None and bias is not None and len(offsets) == 1:
            bias, offsets = bias + offsets[0], None
        return _offset(onednn.convolve(self, features, weight, bias, skip, relu), offsets)

    def _packed_kernel(self, features: Tensor, first: int = 0) -> tuple[Tensor, Tensor | None]:
        """The kernel's share for `features`, which are the input channels from `first` on."""
        if (key := (first, features.shape)) not in self._packed:
            weight, bias = self.kernel()
            share = weight[:, first : first + features.shape[1]].contiguous(memory_format=torch.channels_last)
            self._packed[key] = onednn.pack_kernel(self, share, features.shape), None if first else bias
        return self._packed[key]


def _offset(features: Tensor, offsets: Tensor | None) -> Tensor:
    """Add a whole row at a time, since a broadcast over few channels is slow."""
    if offsets is None:
        return features
    rows = features.permute(0, 2, 3, 1)
    return (rows.flatten(2) + offsets.repeat(1, rows.shape[2])[:, None]).view(rows.shape).permute(0, 3, 1, 2)


class NormalisedConvolution(Convolution):
    """A 3×3 convolution, batch norm and a ReLU. Outside training the norm is folded into the kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.bias, self.norm = None, nn.BatchNorm2d(outputs)

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        norm = self.norm
        if self.training or norm.running_mean is None or norm.running_var is None:
            return self.weight, None
        return fuse_conv_bn_weights(
            self.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )

    def forward(self, *parts: Tensor) -> Tensor:  # type: ignore[override]
        """The input is `parts`, joined along their channels."""
        if self.training or not _fusable(parts[0]):
            # Joining along the last axis keeps the channels-last layout, also for a single channel.
            rows = [part.to(parts[-1].dtype).permute(0, 2, 3, 1) for part in parts]
            joined = torch.cat(rows, dim=3).permute(0, 3, 1, 2) if len(parts) > 1 else parts[0]
            return self.norm(super().forward(joined)).relu_() if self.training else super().forward(joined, relu=True)
        # Adding up each part's share spares the copy that joins them.
        total, first = None, 0
        for part in parts:
            last = first + part.shape[1] == self.in_channels
            total = onednn.convolve(self, part, *self._packed_kernel(part, first), total, last)
            first += part.shape[1]
        assert total is not None
        return total


class ChannelDropout(nn.Dropout2d):
    """The channels to drop are drawn on the CPU, so that one seed gives the same ones on every device."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        factors = super().forward(torch.ones(*features.shape[:2], 1, 1, dtype=features.dtype))
        return features * factors.to(features.device)


class Upsampling(nn.ConvTranspose2d):
    """Doubles the features' size. It has no bias, which would treble its cost in bfloat16."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, stride=2, padding=size % 2, output_padding=size % 2, bias=False)
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self._packed: dict[torch.Size, Tensor] = {}

    def forward(self, features: Tensor) -> Tensor:  # type: ignore[override]
        if not _fusable(features):
            return super().forward(features)
        if features.shape not in self._packed:
            self._packed[features.shape] = onednn.pack_transposed_kernel(self, self.weight, features.shape)
        return onednn.convolve_transposed(self, features, self._packed[features.shape])


class TileUpsampling(Upsampling):
    """Each position becomes a tile of 2×2. They do not overlap, so for inference it is a matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:  # type: ignore[override]
        """`skip` is added, and used up."""
        if not _fusable(features):
            return super().forward(features).add_(skip)
        _, channels, _, width = features.shape
        tiles = onednn.product(
            features.permute(0, 2, 3, 1).reshape(-1, channels), self.weight.permute(2, 3, 1, 0).flatten(0, 2)
        )
        row = 2 * self.out_channels
        skip.permute(0, 2, 3, 1).view(-1, 2, width, row).add_(tiles.view(-1, width, 2, row).transpose(1, 2))
        return skip
