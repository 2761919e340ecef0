"""`wiener-net`: the Wiener estimate, then small networks that alternate with steps back to the data."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from sparsight.instruments import Instrument
from sparsight.networks.settings import WienerNetSettings
from sparsight.networks.stages import MULTIPLE, ErrorHead, Stage
from sparsight.networks.tiles import padded
from sparsight.operators.base import Operator
from sparsight.operators.build import rough_operator
from sparsight.solvers.density import Density
from sparsight.solvers.frames import Estimate, Frames, power
from sparsight.solvers.wiener import Posterior
from sparsight.solvers.wiener_step import WienerStep

# The typical error of the Wiener estimate, over the scene's contrast. It keeps the networks' inputs and outputs near 1.
_ERROR = 0.25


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

    Between stages the step is the Wiener step with `A C A'` taken as diagonal, which costs a third as much: what is
    left to correct there has no strong, correlated modes. The networks are told the noise, where zero brightness lies,
    and how densely and how far the instrument samples.
    """

    def __init__(self, instrument: Instrument, operator: Operator, settings: WienerNetSettings) -> None:
        super().__init__()
        self.network = _Weights(settings)
        self._step, self._density = WienerStep(instrument, operator), Density(instrument.uv, instrument.shape)
        self._step.require_accuracy()
        self._shape, self._reach = instrument.shape, max(float(abs(instrument.uv).max()), 1e-3)
        # The first residual is exact. Later changes to the image are small, and 1 % is close enough for them.
        self._rough = rough_operator(instrument)
        self._whole_tiles = [side + -side % MULTIPLE for side in instrument.shape]

    def forward(self, frames: Frames) -> Estimate:
        with torch.autocast(frames.values.device.type, enabled=False):
            posterior = Posterior(self._step, frames)
            image = posterior.correction()
        weights = self._density.even.like(image) if frames.even else self._density(frames.precision())
        conditions = self._conditions(posterior, weights)
        # Noise over signal in each sample's cell of the uv plane.
        weakness = posterior.noise * (weights / self._step.variances.like(image))
        factors, lengths = self.network.steps.T[..., None, None]
        gains, lengths = weights / _ERROR / (1 + factors.exp() * weakness), _ERROR * lengths

        features, anchor = None, None
        for number, stage in enumerate(self.network.stages):
            inputs = [image]
            if number:
                if anchor is None:
                    residual = posterior.values - self._step.operator(image)
                    anchor = image, residual
                else:
                    residual = anchor[1] - self._rough(image - anchor[0])
                inputs.append(self._rough.adjoint(residual * gains[number - 1]))
                inputs[0] = image = image.addcmul(inputs[1], lengths[number - 1])
            change, features = stage([padded(each, self._whole_tiles) for each in inputs], conditions, features)
            image = image.add(self._cropped(change), alpha=_ERROR)
        std = self._cropped(self.network.error(features)).clamp(-10, 7).exp() * _ERROR
        return posterior.estimate(image, std) if self.training else self._consistent(posterior, frames, image, std)

    def _consistent(self, posterior: Posterior, frames: Frames, image: Tensor, std: Tensor) -> Estimate:
        """Where the image misses the data by more than the noise, as it does above about 35 dB, take a full step."""
        residual = posterior.values - self._step.operator(image)
        misfit = frames.mean(power(residual) / posterior.noise)
        if (misfit > 1).any():
            # The share grows from zero, so the image is continuous in the data.
            image = image.addcmul((1 - 1 / misfit).clamp(min=0)[..., None], posterior.correction(residual))
            return posterior.estimate(image, std)
        return replace(posterior.estimate(image, std), residual=residual * posterior.contrast)

    def _conditions(self, posterior: Posterior, weights: Tensor) -> Tensor:
        """(B, 4), each near zero for photographs through SPIDER at 30 dB, and held to the trained range."""
        coverage = weights.sum(1, keepdim=True).expand_as(posterior.level) / (self._shape[0] * self._shape[1])
        columns = [
            (posterior.typical_noise.log() / 3).clamp(-3, 2.5),
            (posterior.level / posterior.contrast / 2.5 - 1).clamp(-1.2, 2),
            (coverage / 0.05).log().clamp(-1, 1.5),
            torch.full_like(coverage, min(max(math.log2(self._reach / (math.pi / 2)), -1), 1)),
        ]
        return torch.cat(columns, dim=1)

    def _cropped(self, images: Tensor) -> Tensor:
        return images[:, : self._shape[0], : self._shape[1]]
