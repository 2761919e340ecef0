"""The posterior mean under a stationary Gaussian prior: `x = m + C A' (A C A' + s² I)⁻¹ (y − A m)`."""

from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.linalg.operator import Operator
from sparsight.methods.wiener.error_map import linear_error
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.hadamard.wiener_filter import HadamardStep, build_step
from sparsight.physics.wiener.filter import PartialStep, WienerStep
from sparsight.solvers import calibration

# The readings' fourth moment over the prior's. Fewer than one training photograph in a hundred exceed it.
_UNLIKE_A_PHOTOGRAPH = 6.0


class Posterior:
    """A batch of frames in the units of the unit prior, where the image is `(x − level) / contrast`.

    `level`, `contrast` and `sigma` are (B, 1); `noise` is a sample's variance in the new units, (B, 1) or (B, M).
    """

    def __init__(self, step: WienerStep, frames: Frames) -> None:
        self._step, self._frames, self._good = step, frames, frames.unflagged
        self.level, rest = calibration.level_and_rest(step, frames)
        sigma = calibration.estimate_sigma(step, frames, self.level, rest) if frames.sigma is None else frames.sigma
        self.contrast = calibration.contrast(step, frames, self.level, rest, sigma)
        self.values = rest / self.contrast
        self.noise = (sigma / self.contrast).square().clamp(min=step.noise_floor)
        self.typical_noise = frames.mean(self.noise.log()).exp() if sigma.shape[1] > 1 else self.noise
        self.sigma = self.contrast * self.noise.sqrt()
        self._converged: Tensor | None = None

    def mean(self, core: PartialStep | None = None) -> Tensor:
        """The posterior mean, (B, H, W), given all the samples or only a `core` of them."""
        return self._noted(*(core or self._step)(self.values, self.noise, self._good))

    def correction(self, residual: Tensor, factor: Tensor | None = None) -> Tensor:
        """The Wiener step on a residual, with a `factor` on the noise."""
        return self._noted(*self._step(residual, self.noise if factor is None else self.noise * factor, self._good))

    def _noted(self, correction: Tensor, converged: Tensor | None) -> Tensor:
        if converged is not None:
            self._converged = converged if self._converged is None else converged & self._converged
        return correction

    def likely_scene(self) -> Tensor:
        """(B,). Hadamard readings fit some image in any order, so ask whether the prior could have drawn that image."""
        spread = self.values.square() / (self._step.variances.like(self.noise) + self.noise)
        return ~(self._frames.mean(spread.square())[:, 0] / 3 > _UNLIKE_A_PHOTOGRAPH)

    def estimate(self, image: Tensor, std: Tensor | None = None) -> Estimate:
        """Back in the units of the frames."""
        level, contrast = self.level[..., None], self.contrast[..., None]
        likely = self.likely_scene() if isinstance(self._step, HadamardStep) else None
        image, std = level.addcmul(contrast, image), None if std is None else contrast * std
        return Estimate(image, std, self.sigma, self._converged, plausible=likely)


class Wiener(nn.Module):
    def __init__(self, instrument: Instrument, operator: Operator, settings: object) -> None:
        super().__init__()
        self.step = build_step(instrument, operator)
        self.step.require_accuracy()

    def forward(self, frames: Frames) -> Estimate:
        posterior = Posterior(self.step, frames)
        image, freedom = posterior.mean(), self.step.freedom(posterior.typical_noise, frames.unflagged)
        return posterior.estimate(image, linear_error(image, freedom, frames.values.is_complex()))
