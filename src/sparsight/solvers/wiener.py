"""The posterior mean under a stationary Gaussian prior: `x = m + C A' (A C A' + s² I)⁻¹ (y − A m)`."""

from torch import Tensor, nn

from sparsight.instruments import Instrument
from sparsight.operators.base import Operator
from sparsight.solvers import calibration
from sparsight.solvers.frames import Estimate, Frames
from sparsight.solvers.hadamard_step import build_step
from sparsight.solvers.wiener_step import WienerStep


class Posterior:
    """A batch of frames in the units of the unit prior, where the image is `(x − level) / contrast`.

    `level`, `contrast` and `sigma` are (B, 1); `noise` is a sample's variance in the new units, (B, 1) or (B, M).
    """

    def __init__(self, step: WienerStep, frames: Frames) -> None:
        self._step, self._good = step, frames.good
        self.level, rest = calibration.level_and_rest(step, frames)
        sigma = calibration.estimate_sigma(step, frames, self.level, rest) if frames.sigma is None else frames.sigma
        self.contrast = calibration.contrast(step, frames, self.level, rest, sigma)
        self.values = rest / self.contrast
        self.noise = (sigma / self.contrast).square().clamp(min=step.noise_floor)
        self.typical_noise = frames.mean(self.noise.log()).exp() if sigma.shape[1] > 1 else self.noise
        self.sigma = self.contrast * self.noise.sqrt()
        self._converged: Tensor | None = None

    def correction(self, residual: Tensor | None = None, factor: Tensor | None = None) -> Tensor:
        """The Wiener step on a residual, with a `factor` on the noise. By default it gives the posterior mean."""
        noise = self.noise if factor is None else self.noise * factor
        correction, converged = self._step(self.values if residual is None else residual, noise, self._good)
        if converged is not None:
            self._converged = converged if self._converged is None else converged & self._converged
        return correction

    def estimate(self, image: Tensor, std: Tensor | None = None) -> Estimate:
        """Back in the units of the frames."""
        level, contrast = self.level[..., None], self.contrast[..., None]
        return Estimate(
            level.addcmul(contrast, image), None if std is None else contrast * std, self.sigma, self._converged
        )


class Wiener(nn.Module):
    def __init__(self, instrument: Instrument, operator: Operator, settings: object) -> None:
        super().__init__()
        self._step = build_step(instrument, operator)
        self._step.require_accuracy()

    def forward(self, frames: Frames) -> Estimate:
        posterior = Posterior(self._step, frames)
        return posterior.estimate(posterior.correction())
