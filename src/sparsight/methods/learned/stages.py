"""The small convolutional networks inside `wiener-net`.

They work at half the image's size, where SPIDER's band is just sampled. At a quarter, the same work learns much less.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsight.linalg.linear_maps import Constant
from sparsight.methods.learned.layers import Convolution, TileUpsampling
from sparsight.methods.learned.tiles import from_tiles, to_tiles
from sparsight.physics.wiener.prior import cosine_basis

# Sides must divide by this.
MULTIPLE = 4
CONDITIONS = 4


def _whitening() -> Constant:
    """Flattens the spectrum of a photograph's 6×6 patch, up to half the band; (36, 36), in a kernel's own order."""
    basis = np.kron(*[cosine_basis(6, 6)] * 2)
    frequencies = np.arange(6) / 12
    radii = np.hypot(frequencies[:, None], frequencies).clip(max=0.25).ravel()
    matrix = (basis.T * 8 * ((radii**2 + 0.015**2) / 0.25**2) ** 0.6) @ basis
    return Constant(matrix.reshape((3, 2) * 4).transpose(1, 3, 0, 2, 5, 7, 4, 6).reshape(36, 36))


class _Input(Convolution):
    """Its first 4 channels, the image, pass through a fixed whitening filter that is folded into the kernel.

    Fine detail is far weaker than the broad shapes, and is otherwise learned last.
    """

    _filter = _whitening()

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        image, rest = self.weight[:, :4], self.weight[:, 4:]
        with torch.autocast(image.device.type, enabled=False):
            whitened = (image.flatten(1) @ self._filter.like(image)).view(image.shape)
        return torch.cat([whitened, rest], dim=1).contiguous(memory_format=torch.channels_last), self.bias


class _Output(Convolution):
    """A 3×3 convolution to 2×2 pixels, run for four positions at once: 4 outputs would idle most vector lanes."""

    def __init__(self, features: int) -> None:
        super().__init__(features, 4, gain=0.05)
        self.stride = (2, 2)

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        assert self.bias is not None
        shifted = torch.stack([functional.pad(self.weight, (b, 1 - b, a, 1 - a)) for a in (0, 1) for b in (0, 1)])
        weight = shifted.view(2, 2, 2, 2, -1, 4, 4).transpose(1, 2).flatten(0, 3)
        return weight.contiguous(memory_format=torch.channels_last), self.bias.view(2, 2).repeat(2, 2).flatten()


class _Block(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(features, features), Convolution(features, features, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features, relu=True), skip=features)


class Stage(nn.Module):
    """A residual block at a quarter of the image's size, then one at half.

    It sees the image and, unless it is `first`, the last step back to the data and the features of the stage before.
    """

    def __init__(self, features: int, first: bool) -> None:
        super().__init__()
        self.input = _Input(4 if first else 8, features)
        self.condition = nn.Linear(CONDITIONS, features, bias=False)
        self.down, self.coarse = Convolution(features, 2 * features, 2), _Block(2 * features)
        self.up = TileUpsampling(2 * features, features)
        self.fine, self.output = _Block(features), _Output(features)

    def forward(self, images: list[Tensor], conditions: Tensor, earlier: Tensor | None) -> tuple[Tensor, Tensor]:
        """The change to the image, (B, H, W), and this stage's features."""
        features = self.input(to_tiles(images, 2), skip=earlier, offsets=self.condition(conditions))
        features = self.fine(self.up(self.coarse(self.down(features)), skip=features))
        return from_tiles(self.output(features), 4), features


class ErrorHead(nn.Module):
    """The logarithm of each pixel's standard deviation, from the last features, which it does not train."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden, self.output = Convolution(features, 2 * features, 2), Convolution(2 * features, 16, gain=0.05)

    def forward(self, features: Tensor) -> Tensor:
        return from_tiles(self.output(self.hidden(features.detach(), relu=True)), 4)
