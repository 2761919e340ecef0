"""The Gaussian posterior of a batch of frames, whose mean is `x = m + C A' (A C A' + N)⁻¹ (y − A m)`."""

from torch import Tensor

from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import Filtered, PartialFilter, WienerFilter
from sparsight.physics.wiener.hyperparameters import reliable_mean, subtract_level


class Posterior:
    """It holds the frames in the units of the unit prior, in which an image is `(x − level) / contrast`.

    `level` and `contrast` are (B, 1). `noise` is a sample's variance in the new units, and `sigma` its noise in the
    frames' own, each (B, 1) or (B, M). A `sigma` that is passed spares estimating it again.
    """

    def __init__(self, wiener: WienerFilter, frames: Frames, sigma: Tensor | None = None) -> None:
        self.wiener, self.frames = wiener, frames
        self.level, centred = subtract_level(wiener, frames)
        self._sigma_source = None
        sigma = frames.sigma if sigma is None else sigma
        if sigma is None:
            sigma, self._sigma_source = wiener.estimate_noise(frames, self.level, centred)
        self.contrast = wiener.estimate_contrast(frames, self.level, centred, sigma)
        self.values = centred / self.contrast
        self.noise = (sigma / self.contrast).square().clamp(min=wiener.noise_floor)
        self.typical_noise = reliable_mean(self.noise.log(), frames, sigma).exp() if sigma.shape[1] > 1 else self.noise
        self.sigma = self.contrast * self.noise.sqrt()
        self._converged: Tensor | None = None

    def mean(self, partial: PartialFilter | None = None) -> Tensor:
        """The posterior mean, (B, H, W), given all the samples, or only those of a `partial` filter."""
        return self._recorded((partial or self.wiener)(self.values, self.noise, self.frames.unflagged))

    def correction(self, residual: Tensor, factor: Tensor | None = None) -> Tensor:
        """The Wiener filter on a residual, with a `factor` on the noise."""
        noise = self.noise if factor is None else self.noise * factor
        return self._recorded(self.wiener(residual, noise, self.frames.unflagged))

    def estimate(self, image: Tensor, std: Tensor | None = None, residual: Tensor | None = None) -> Estimate:
        """An image, its error map and its residual, back in the units of the frames."""
        level, contrast = self.level[..., None], self.contrast[..., None]
        return Estimate(
            level.addcmul(contrast, image),
            std=None if std is None else contrast * std,
            sigma=self.sigma,
            sigma_source=self._sigma_source,
            converged=self._converged,
            residual=None if residual is None else self.contrast * residual,
            plausible=self.wiener.check_against_prior(self),
        )

    def _recorded(self, filtered: Filtered) -> Tensor:
        """The image of a solve, whose convergence is kept for the estimate."""
        if filtered.converged is not None:
            self._converged = filtered.converged if self._converged is None else filtered.converged & self._converged
        return filtered.image
