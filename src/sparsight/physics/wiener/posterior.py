"""The Gaussian posterior of a batch of frames, whose mean is `x = m + C A' (A C A' + N)⁻¹ (y − A m)`."""

from functools import cached_property

from torch import Tensor

from sparsight.physics.frames import Estimate, Frames, any_or_recording
from sparsight.physics.wiener.error_budget import ErrorBudget
from sparsight.physics.wiener.filter import Filtered, PartialFilter, WienerFilter
from sparsight.physics.wiener.hyperparameters import misses_level, reliable_mean, subtract_level

# Where no sample measures the level, this share of the pixels is taken to be black. The level is then as uncertain as
# this many contrasts.
_BLACK, _LEVEL_ERROR = 0.02, 0.7
# Photographs vary this much more than the prior expects in their broadest shapes, relative to their detail.
_BROAD_EXCESS = 1.4


class Posterior:
    """It holds the frames in the units of the unit prior, in which an image is `(x − level) / contrast`.

    `level` and `contrast` are (B, 1). `noise` is a sample's variance in the new units, and `sigma` its noise in the
    frames' own, each (B, 1) or (B, M). A `sigma` that is passed spares estimating it again.
    """

    def __init__(self, wiener: WienerFilter, frames: Frames, sigma: Tensor | None = None) -> None:
        self.wiener, self.frames = wiener, frames
        self.level, centred = subtract_level(wiener, frames)
        self._sigma_source, cautious = None, None
        sigma = frames.sigma if sigma is None else sigma
        if sigma is None:
            sigma, self._sigma_source, cautious = wiener.estimate_noise(frames, self.level, centred)
        self.contrast = wiener.estimate_contrast(frames, self.level, centred, sigma)
        self.values = centred / self.contrast
        self.noise = self._likely_noise = self._in_own_units(sigma)
        self.sigma = self.contrast * self.noise.sqrt()
        if cautious is not None:
            self.noise = self._in_own_units(cautious)
        self.typical_noise = reliable_mean(self.noise.log(), frames, sigma).exp() if sigma.shape[1] > 1 else self.noise
        self._converged: Tensor | None = None
        # Which frames leave the level open, (B, 1), if any do.
        self._levelless: Tensor | None = None
        may_miss = wiener.measures_brightness and (frames.unflagged is not None or wiener.blind)
        if may_miss and any_or_recording(missed := misses_level(wiener, frames)):
            self._levelless = missed
            pixels = self.mean().flatten(1)
            black = pixels.topk(int(_BLACK * pixels.shape[1]) + 1, largest=False).values[:, -1:]
            self.level = (-self.contrast * black).where(missed, self.level)

    def _in_own_units(self, sigma: Tensor) -> Tensor:
        return (sigma / self.contrast).square().clamp(min=self.wiener.least_noise)

    @property
    def resolved_noise(self) -> Tensor:
        """The noise for a misfit that is to be looked at. Closer to the floor, rounding errors would swamp it."""
        return self.noise.clamp(min=10 * self.wiener.noise_floor)

    @cached_property
    def assumed_budget(self) -> ErrorBudget:
        """The variance that the filter leaves in a pixel, at the `noise` that it works to."""
        return ErrorBudget(*self.wiener.error_parts(self.noise, self.frames.unflagged).split(1, dim=1))

    @property
    def error_budget(self) -> ErrorBudget:
        """The variance to expect in a pixel of a photograph, at the likeliest noise."""
        if self.noise is self._likely_noise:
            broad, lost, passed = self.assumed_budget
        else:
            broad, lost, passed = self.wiener.error_parts(self._likely_noise, self.frames.unflagged).split(1, dim=1)
        level = 0 if self._levelless is None else self._levelless * _LEVEL_ERROR**2
        return ErrorBudget(_BROAD_EXCESS * broad + level, lost, passed)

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
        if self._levelless is not None:
            # Nothing holds a network's image to its mean.
            image = image - self._levelless[..., None] * image.mean((1, 2), keepdim=True)
        return Estimate(
            level.addcmul(contrast, image),
            std=None if std is None else contrast * std,
            sigma=self.sigma,
            sigma_source=self._sigma_source,
            converged=self._converged,
            residual=None if residual is None else self.contrast * residual,
            posterior=self,
        )

    def _recorded(self, filtered: Filtered) -> Tensor:
        """The image of a solve, whose convergence is kept for the estimate."""
        if filtered.converged is not None:
            self._converged = filtered.converged if self._converged is None else filtered.converged & self._converged
        return filtered.image
