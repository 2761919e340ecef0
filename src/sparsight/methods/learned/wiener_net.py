"""`wiener-net`: the Wiener estimate, then small networks that alternate with steps back to the data."""

import torch
from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import power
from sparsight.methods.learned.base import LearnedMethod
from sparsight.methods.learned.data_consistency import Consistency, DiagonalSteps, WienerSteps
from sparsight.methods.learned.stages import MULTIPLE, ErrorHead, Stage
from sparsight.methods.learned.tiles import padded
from sparsight.methods.table import WienerNetSettings
from sparsight.methods.wiener.error_map import learned_error_map
from sparsight.methods.wiener.nonnegative import needs_constraint, nonnegative_estimate, with_constraint
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames, any_or_recording
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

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


class WienerNet(LearnedMethod):
    """An unrolled network, whose physics sits in the steps and not in the weights, so one set serves many instruments.

    The networks are told the noise, where zero brightness lies, how much is measured, and the kind of step.
    """

    network: _Weights
    settings: WienerNetSettings
    wiener: WienerFilter

    def __init__(self, instrument: Instrument, physics: Physics, settings: WienerNetSettings) -> None:
        super().__init__(instrument, physics, settings)
        physics.require_accuracy()
        self.network, self.wiener = _Weights(settings), physics.wiener(settings.prior_slope, exact=False)
        overlap = physics.overlap_weights
        self._steps = (
            WienerSteps(self.wiener) if overlap is None else DiagonalSteps(physics, self.wiener, overlap, settings)
        )
        # The weights depend on these, so a model file states them.
        unstated = {key: value for key, value in self._steps.defaults.items() if getattr(settings, key) is None}
        self.settings = settings.model_copy(update=unstated)
        self._whole_tiles = [side + -side % MULTIPLE for side in instrument.shape]

    def forward(self, frames: Frames) -> Estimate:
        with torch.autocast(frames.values.device.type, enabled=False):
            posterior = Posterior(self.wiener if frames.even else self.wiener.exact, frames)
        if self.training or (solver := self.physics.nonnegative_solver) is None:
            return self._unrolled(posterior)
        # The networks would take the ghosts of an inexact model for the scene.
        constrained = nonnegative_estimate(solver, posterior)
        chosen = needs_constraint(constrained, frames.values)
        return with_constraint(constrained if chosen.all() else self._unrolled(posterior), constrained, chosen)

    def _unrolled(self, posterior: Posterior) -> Estimate:
        factors, lengths = self.network.steps.T[..., None, None]
        with torch.autocast(posterior.level.device.type, enabled=False):
            consistency: Consistency = self._steps(posterior, factors.exp(), _ERROR)
        image, conditions = consistency.start, self._conditions(consistency)
        features, lengths = None, _ERROR * lengths
        for number, stage in enumerate(self.network.stages):
            if number == 0:
                inputs = [image]
            else:
                step = consistency.step(image, number - 1)
                image = image.addcmul(step, lengths[number - 1])
                inputs = [image, step]
            change, features = stage([padded(each, self._whole_tiles) for each in inputs], conditions, features)
            image = image.add(self._cropped(change), alpha=_ERROR)
        std = _ERROR * self._cropped(self.network.error(features)).clamp(-10.0, 7.0).exp()
        if self.training:
            return posterior.estimate(image, std)
        # Where the data leave less error than the networks add, what is measured is taken from the data. So is the
        # rest, unless the data leave more there, as many flags do.
        budget, own = posterior.assumed_budget, self.settings.own_error**2
        exactness = (1 - budget.fine / own).clamp(min=0)
        wiener_share = (exactness - (budget.broad / own).square()).clamp(min=0)
        if any_or_recording(wiener_share > 0):
            image = image.addcmul(wiener_share[..., None], consistency.start - image)
        sampled = self.wiener.reals_per_sample * self.instrument.count / image[0].numel()
        std = learned_error_map(std, posterior.error_budget, exactness, sampled)
        return self._fitted(posterior, image, std, (exactness - wiener_share) / (1 - wiener_share).clamp(min=1e-6))

    def _conditions(self, consistency: Consistency) -> Tensor:
        """What the networks are told of each frame, (B, 4), held within the range that they were trained on."""
        settings = self.settings
        assert settings.noise_limits is not None and settings.coverage_limits is not None
        brightness = (consistency.depth / 2.5 - 1).clamp(*settings.brightness_limits)
        noise = consistency.noise.clamp(*settings.noise_limits)
        coverage = consistency.coverage.clamp(*settings.coverage_limits)
        return torch.cat([noise, brightness, coverage, torch.full_like(noise, consistency.instrument)], dim=1)

    def _fitted(self, posterior: Posterior, image: Tensor, std: Tensor, least_share: Tensor) -> Estimate:
        """Take a share of a Wiener step, (B, 1): more where the image misses the data, as it does above about 35 dB."""
        residual = posterior.values - self.wiener.operator(image)
        chi2 = posterior.frames.mean(power(residual) / posterior.noise)
        # The share grows from zero, so the image is continuous in the data.
        share = (1 - 1 / chi2).maximum(least_share)[..., None]
        if not any_or_recording(share > 0):
            return posterior.estimate(image, std, residual)
        return posterior.estimate(image.addcmul(share, posterior.correction(residual)), std)

    def _cropped(self, images: Tensor) -> Tensor:
        height, width = self.instrument.shape
        return images if images.shape[1:] == (height, width) else images[:, :height, :width]
