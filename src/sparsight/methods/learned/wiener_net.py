"""`wiener-net`: the Wiener estimate, then small networks that alternate with steps back to the data."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometric
from sparsight.linalg.operator import Operator
from sparsight.methods.learned.data_consistency import CoverageSteps, Guidance, PatternSteps
from sparsight.methods.learned.stages import MULTIPLE, ErrorHead, Stage
from sparsight.methods.learned.tiles import padded
from sparsight.methods.table import WienerNetSettings
from sparsight.methods.wiener.method import Posterior
from sparsight.physics.frames import Estimate, Frames, any_or_recording, power
from sparsight.physics.hadamard.wiener_filter import build_step

# The typical error of the Wiener estimate, over the scene's contrast. It keeps the networks' inputs and outputs near 1.
_ERROR = 0.25
# Training crops are resampled, and so have less detail beyond an interferometer's reach than photographs at their own
# scale do. On held-out ones the error map needs this factor.
_WIDENING = 1.09


class _Weights(nn.Module):
    def __init__(self, settings: WienerNetSettings) -> None:
        super().__init__()
        count = settings.stages
        self.stages = nn.ModuleList(Stage(settings.features, first=i == 0) for i in range(count))
        self.error = ErrorHead(settings.features)
        # For each step between stages: the logarithm of a factor on the noise, and the step's length.
        self.steps = nn.Parameter(torch.tensor([[0.3, 1.2]]).repeat(count - 1, 1))


class WienerNet(nn.Module):
    """The physics sits in the steps and not in the weights, so one set of weights serves many layouts.

    The networks are told the noise, where zero brightness lies, how much is measured, and a trait of the instrument.
    """

    def __init__(self, instrument: Instrument, operator: Operator, settings: WienerNetSettings) -> None:
        super().__init__()
        self.network = _Weights(settings)
        self.step, self._shape = build_step(instrument, operator, exact=False), instrument.shape
        self.step.require_accuracy()
        self._guide = (
            CoverageSteps(instrument, self.step, settings.core)
            if isinstance(instrument, Interferometric)
            else PatternSteps(instrument, operator, self.step)
        )
        self._whole_tiles = [side + -side % MULTIPLE for side in instrument.shape]

    def forward(self, frames: Frames) -> Estimate:
        factors, lengths = self.network.steps.T[..., None, None]
        with torch.autocast(frames.values.device.type, enabled=False):
            posterior = Posterior(self.step, frames)
            guidance: Guidance = self._guide(posterior, frames, factors.exp(), _ERROR)
        image, zero = guidance.start, (posterior.level / posterior.contrast / 2.5 - 1).clamp(-1.2, 2.0)
        conditions = torch.cat([guidance.noise, zero, guidance.coverage, torch.full_like(zero, guidance.trait)], dim=1)

        features, lengths = None, _ERROR * lengths
        for number, stage in enumerate(self.network.stages):
            inputs = [image]
            if number:
                inputs.append(guidance.step(image, number - 1))
                inputs[0] = image = image.addcmul(inputs[1], lengths[number - 1])
            change, features = stage([padded(each, self._whole_tiles) for each in inputs], conditions, features)
            image = image.add(self._cropped(change), alpha=_ERROR)
        std = self._cropped(self.network.error(features)).clamp(-10.0, 7.0).exp()
        if self.training:
            return posterior.estimate(image, std * _ERROR)
        return self._consistent(
            posterior, frames, image, std.mul_(_ERROR * (_WIDENING if frames.values.is_complex() else 1))
        )

    def _consistent(self, posterior: Posterior, frames: Frames, image: Tensor, std: Tensor) -> Estimate:
        """Where the image misses the data by more than the noise, as it does above about 35 dB, take a full step."""
        residual = posterior.values - self.step.operator(image)
        misfit = frames.mean(power(residual) / posterior.noise)
        if any_or_recording(misfit > 1):
            # The share grows from zero, so the image is continuous in the data.
            image = image.addcmul((1 - 1 / misfit).clamp(min=0)[..., None], posterior.correction(residual))
            return posterior.estimate(image, std)
        return replace(posterior.estimate(image, std), residual=residual * posterior.contrast)

    def _cropped(self, images: Tensor) -> Tensor:
        return images if images.shape[1:] == self._shape else images[:, : self._shape[0], : self._shape[1]]
