"""The networks of Shang et al. (2021) need no model of the instrument: dense layers come first, then convolutions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import real_rows
from sparsight.linalg.ridge import Ridge, varying_columns
from sparsight.memory import require_memory
from sparsight.methods.learned.base import TRAINING_BYTES_PER_WEIGHT, Batch, Criterion, LearnedMethod
from sparsight.methods.learned.layers import Convolution
from sparsight.methods.learned.unet import UNet, require_unet_memory
from sparsight.methods.table import DenseSettings, RefinerSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames

# This many examples are enough to find the means and spreads.
_EXAMPLES_FOR_UNITS = 1000


class DenseFirst(LearnedMethod):
    """Dense layers map a frame to a first image, and a convolutional network refines it.

    Values are standardised by `(values − centre) · spread`, and images by `(image − level) / unit`. Those four come
    from the training data, so the model keeps its units. A flagged value counts as its channel's mean.

    With `staged` settings the dense layers are trained first and then frozen. The network then adds a correction,
    which starts at zero.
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
        widths = _dense_widths(instrument, settings)
        _require_dense_memory(widths, bytes_per_weight=12)
        self.register_buffer("centre", torch.zeros(widths[0], dtype=torch.float64))
        self.register_buffer("spread", torch.ones(widths[0], dtype=torch.float64))
        self.register_buffer("level", torch.zeros(1, dtype=torch.float64))
        self.register_buffer("unit", torch.ones(1, dtype=torch.float64))
        self.dense = _dense_layers(widths, batch_norm=not settings.closed_form)
        self.network = _refining_network(settings)

    def forward(self, frames: Frames) -> Estimate:
        first = self._first_image(frames)
        return self._in_units(first if self.settings.intermediate else self._refined(first))

    def _first_image(self, frames: Frames) -> Tensor:
        """The standardised image after the dense layers, (B, H, W)."""
        rows = ((real_rows(frames.values) - self.centre) * self.spread).float()
        if frames.unflagged is not None:
            reals_per_sample = 2 if frames.values.is_complex() else 1
            rows = rows * frames.unflagged.repeat_interleave(reals_per_sample, 1)
        with torch.autocast(rows.device.type, enabled=False):
            return self.dense(rows).view(-1, *self.instrument.shape)

    def _refined(self, first: Tensor) -> Tensor:
        return first + self.network(first) if self.settings.staged else self.network(first)

    def _in_units(self, standardised: Tensor) -> Estimate:
        return Estimate(self.level.addcmul(self.unit, standardised).float())

    def _standardised(self, images: Tensor) -> Tensor:
        return (images - self.level.float()).div_(self.unit.float())

    @classmethod
    def check_training(cls, instrument: Instrument, settings: DenseSettings, batch_size: int) -> None:
        if isinstance(settings, RefinerSettings):
            require_unet_memory(instrument.shape, settings, batch_size)
        _require_dense_memory(_dense_widths(instrument, settings), TRAINING_BYTES_PER_WEIGHT)
        if settings.intermediate:
            raise InputError("intermediate is a setting for looking at a trained model: leave it out of training")
        if batch_size < 2 and not settings.closed_form:
            raise InputError("this method has batch norm on its measurements: use a batch of 2 or more")

    @property
    def training_stages(self) -> int:
        """Dense layers that are trained first take a stage of their own, unless `prepare` has solved for them."""
        return 2 if self.settings.staged and not self.settings.closed_form else 1

    def examples_to_simulate(self, most: int) -> int:
        return most if self.settings.closed_form else min(most, _EXAMPLES_FOR_UNITS)

    @torch.no_grad()
    def prepare(self, frames: Frames, images: Tensor, fresh: bool) -> Tensor | None:
        """Set the units, and solve for a single dense layer. Descent from a starting model keeps that model's units."""
        rows = real_rows(frames.values).double()
        if fresh or self.settings.closed_form:
            self.centre.copy_(rows.mean(0))
            # Channels that never change are ignored for good.
            self.spread.copy_(torch.where(varying_columns(rows), 1 / rows.std(0), 0))
            self.level.fill_(images.mean())
            self.unit.fill_(images.std() + 1e-30)
        if not self.settings.closed_form:
            return None
        residuals = self._fit_dense_layer((rows - self.centre) * self.spread, self._standardised(images).flatten(1))
        return images.sub(residuals.view(images.shape), alpha=float(self.unit)).float()

    def _fit_dense_layer(self, rows: Tensor, targets: Tensor) -> Tensor:
        """Fit the layer to standardised rows and images by ridge regression, and return its leave-one-out residuals.

        Leave-one-out error chooses the ridge, and whether channels keep their relative sizes, which suits even noise,
        or are each scaled to one size, which suits channels in different units.
        """
        varying = self.spread > 0
        relative_sizes = torch.where(varying, self.spread[varying].median() / self.spread, 0)
        candidates = []
        for sizes in (relative_sizes, varying.double()):
            regression = Ridge(rows * sizes)
            candidates.append((regression.choose(targets), regression, sizes))
        choice, regression, sizes = min(candidates, key=lambda candidate: candidate[0])

        weights, residuals = regression.fit(targets, choice.ridge)
        self.dense[-1].load_state_dict({"weight": weights.T * sizes, "bias": targets.mean(0)})
        return residuals

    def loss(self, batch: Batch, criterion: Criterion, stage: int) -> Tensor:
        def scaled(standardised: Tensor) -> Estimate:
            return batch.scaled(self._in_units(standardised))

        if stage < self.training_stages - 1:
            return nn.functional.mse_loss(scaled(self._first_image(batch.frames)).image, batch.truth)
        first = self._frozen_first_image(batch) if self.settings.staged else self._first_image(batch.frames)
        total = criterion(scaled(self._refined(first)), batch.truth)
        auxiliary = getattr(self.settings, "auxiliary", 0)
        if auxiliary:
            total = total + auxiliary * criterion(scaled(first), batch.truth)
        return total

    @torch.no_grad()
    def _frozen_first_image(self, batch: Batch) -> Tensor:
        """Leave-one-out images are used where there are any.

        With few pairs a fit nearly repeats its own images, and a network trained on those would find nothing to mend.
        """
        if batch.left_out is not None:
            return self._standardised(batch.left_out)
        self.dense.eval()
        return self._first_image(batch.frames)


class _Decoder(nn.Module):
    """This is the decoder of DCAN (Higham et al. 2018), which has three convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.wide, self.mix, self.output = Convolution(1, 64, 9), Convolution(64, 32, 1), Convolution(32, 1, 5)

    def forward(self, images: Tensor) -> Tensor:
        features = self.wide(images[..., None].permute(0, 3, 1, 2), relu=True)
        return self.output(self.mix(features, relu=True))[:, 0].float()


def _dense_widths(instrument: Instrument, settings: DenseSettings) -> list[int]:
    """The real numbers in a frame, in each hidden layer and in an image."""
    reals = 2 * instrument.count if instrument.is_complex else instrument.count
    return [reals, *settings.hidden, instrument.shape[0] * instrument.shape[1]]


def _require_dense_memory(widths: list[int], bytes_per_weight: int) -> None:
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    remedy = "use smaller images or fewer measurements, or a method that is given the instrument"
    require_memory(bytes_per_weight * weights, f"a dense layer of {weights:,} weights", remedy)


def _dense_layers(widths: list[int], batch_norm: bool) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        if len(layers):
            layers.append(nn.LeakyReLU(0.1))
        layers.append(nn.BatchNorm1d(inputs) if batch_norm else nn.Identity())
        layers.append(nn.Linear(inputs, outputs))
    # At the usual size, the starting weights draw a pattern of noise that takes long to unlearn.
    layers[-1].get_parameter("weight").data *= 0.05
    return layers


def _refining_network(settings: DenseSettings) -> nn.Module:
    if isinstance(settings, RefinerSettings):
        network: nn.Module = UNet(settings.depth, settings.filters, dropout=settings.dropout)
    else:
        network = _Decoder()
    nn.init.zeros_(network.get_parameter("output.bias"))
    if settings.staged:
        nn.init.zeros_(network.get_parameter("output.weight"))
    return network
