"""The networks of Shang et al., which need no model of the instrument: dense layers, then convolutions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import real_rows
from sparsight.memory import require_memory
from sparsight.methods.learned.base import LearnedMethod
from sparsight.methods.learned.layers import Convolution
from sparsight.methods.learned.unet import UNet
from sparsight.methods.table import DenseSettings, RefinerSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames


def dense_widths(instrument: Instrument, settings: DenseSettings) -> list[int]:
    return [instrument.count * (1 + instrument.is_complex), *settings.hidden, instrument.shape[0] * instrument.shape[1]]


def require_dense_memory(widths: list[int], bytes_per_weight: int) -> None:
    weights = sum(a * b for a, b in pairwise(widths))
    remedy = "use smaller images or fewer measurements, or a method that is given the instrument"
    require_memory(bytes_per_weight * weights, f"a dense layer of {weights:,} weights", remedy)


class _Decoder(nn.Module):
    """DCAN's three convolutions (Higham et al. 2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.wide, self.mix, self.output = Convolution(1, 64, 9), Convolution(64, 32, 1), Convolution(32, 1, 5)

    def forward(self, images: Tensor) -> Tensor:
        features = self.wide(images[..., None].permute(0, 3, 1, 2), relu=True)
        return self.output(self.mix(features, relu=True))[:, 0].float()


class DenseFirst(LearnedMethod):
    """Values are standardised by `(values − centre) · spread`, and images by `(image − level) / unit`.

    Those four come from the training data, so the model keeps its units. A flagged value counts as its channel's mean.
    After a dense layer that is trained first, the convolutions add a correction, which starts at zero.
    """

    keeps_units = True
    memory_factor = 2
    settings: DenseSettings
    centre: Tensor
    spread: Tensor
    level: Tensor
    unit: Tensor

    def __init__(self, instrument: Instrument, physics: Physics | None, settings: DenseSettings) -> None:
        super().__init__(instrument, physics, settings)
        self._shape, widths = instrument.shape, dense_widths(instrument, settings)
        require_dense_memory(widths, 12)
        for name, size in (("centre", widths[0]), ("spread", widths[0]), ("level", 1), ("unit", 1)):
            self.register_buffer(name, torch.full([size], float(name in ("spread", "unit")), dtype=torch.float64))
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.LeakyReLU(0.1)] if layers else []
            layers += [nn.Identity() if settings.closed_form else nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs)]
        self.dense = nn.Sequential(*layers)
        # At the usual size, the starting weights draw a pattern of noise that takes long to unlearn.
        self.dense[-1].get_parameter("weight").data *= 0.05
        self.network = (
            UNet(settings.depth, settings.filters, dropout=settings.dropout)
            if isinstance(settings, RefinerSettings)
            else _Decoder()
        )
        for name, parameter in self.network.output.named_parameters():
            if settings.staged or name == "bias":
                nn.init.zeros_(parameter)

    def standardised(self, frames: Frames) -> Tensor:
        rows = ((real_rows(frames.values) - self.centre) * self.spread).float()
        return (
            rows
            if frames.unflagged is None
            else rows * frames.unflagged.repeat_interleave(1 + frames.values.is_complex(), 1)
        )

    def first(self, frames: Frames) -> Tensor:
        """The standardised image after the dense layers, (B, H, W)."""
        with torch.autocast(frames.values.device.type, enabled=False):
            return self.dense(self.standardised(frames)).view(-1, *self._shape)

    def refine(self, first: Tensor) -> Tensor:
        return first + self.network(first) if self.settings.staged else self.network(first)

    def in_units(self, standardised: Tensor) -> Tensor:
        return self.level.addcmul(self.unit, standardised).float()

    def forward(self, frames: Frames) -> Estimate:
        first = self.first(frames)
        return Estimate(self.in_units(first if self.settings.intermediate else self.refine(first)))
