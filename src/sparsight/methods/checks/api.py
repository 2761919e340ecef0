"""The check that a `Reconstructor` makes after each solve, chosen by what the method and the physics offer."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.methods.base import Method
from sparsight.methods.checks.offset import SIGNIFICANT, fit_offset
from sparsight.methods.checks.outliers import stands_out, unfitted_outliers
from sparsight.methods.checks.plausibility import carries_image, is_explained
from sparsight.methods.checks.search import search
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

# A reduced χ² above this is a misfit that no rough sigma accounts for.
MOST_CHI2 = 10.0
# A residual is no outlier if a gain that is wrong by this part would give it.
_GAIN_ERROR = 0.1
# An image shows in the data if it lowers their χ² by this much.
_LEAST_EXPLAINED = 40.0


class Findings(NamedTuple):
    """Which frames are `plausible`, (B,), or None if that could not be checked.

    `outliers`, (B, M), and `offsets`, (B,), are None unless some were found. The frames are then to be solved again.
    A frame that is `doubtful` stays implausible even so.
    """

    plausible: Tensor | None
    outliers: Tensor | None = None
    offsets: Tensor | None = None
    doubtful: Tensor | None = None


class Check(Protocol):
    def __call__(self, frames: Frames, estimate: Estimate, residual: Tensor | None) -> Findings:
        """`residual` is the method's own, or None where there is no sigma to compare it with."""


def choose_check(method: Method) -> Check:
    """The method's own Wiener filter serves, or else one that is cheap to set up, or else its own residual."""
    physics = method.physics
    if method.wiener is not None:
        return WienerCheck(method.wiener, physics.sees_offset)
    if physics.cheap_to_check:
        # The check needs an accurate transform, whatever the method's.
        physics = method.instrument.physics() if method.settings.changed_transform else physics
        return WienerCheck(physics.wiener(exact=False), physics.sees_offset)
    return ResidualCheck(method.fits_to_noise)


class WienerCheck:
    """It judges frames by their posterior. Clean ones pass a quick screen, and only the others are searched."""

    def __init__(self, wiener: WienerFilter, sees_offset: bool) -> None:
        self._wiener, self._sees_offset = wiener, sees_offset

    def __call__(self, frames: Frames, estimate: Estimate, residual: Tensor | None) -> Findings:
        posterior = estimate.posterior
        if posterior is None:
            posterior, residual = Posterior(self._wiener, frames), None
        explained = estimate.plausible
        if explained is None:
            explained, residual = is_explained(posterior, residual)
        scores = self._wiener.screening_scores(posterior, residual)
        # Where samples overlap, some keep all of their noise in the misfit, however close the fit is elsewhere.
        mean = frames.mean(scores).clamp(min=1 if self._wiener.redundant else 0)
        suspect = stands_out(scores, mean, self._wiener.reals_per_sample)
        # Many outliers hide each other from that screen. Where each solve iterates, a search on a guess takes too long.
        if self._wiener.direct:
            suspect |= ~explained
        if self._sees_offset:
            suspect |= fit_offset(posterior)[1] > SIGNIFICANT
        plausible = explained if self._wiener.redundant else None
        if self._wiener.tells_image_from_noise:
            plausible = explained & carries_image(posterior)
        if not suspect.any():
            return Findings(plausible)
        if self._wiener.screen_suffices:
            return Findings(plausible, unfitted_outliers(scores, self._wiener.reals_per_sample))

        outliers, offsets = torch.zeros_like(scores, dtype=torch.bool), scores.new_zeros(len(scores))
        doubtful = torch.zeros_like(suspect)
        for row in suspect.nonzero()[:, 0].tolist():
            faults, doubtful[row] = search(self._wiener, frames.row(row), self._sees_offset)
            outliers[row], offsets[row] = faults.outliers, faults.offset
        return Findings(None if plausible is None else plausible & ~doubtful, outliers, offsets, doubtful)


class ResidualCheck:
    """It judges frames by the method's own residual. That shows outliers only if the method `fits_to_noise`."""

    def __init__(self, fits_to_noise: bool) -> None:
        self._fits_to_noise = fits_to_noise

    def __call__(self, frames: Frames, estimate: Estimate, residual: Tensor | None) -> Findings:
        sigma = frames.sigma if estimate.sigma is None else estimate.sigma
        if residual is None or sigma is None or not self._fits_to_noise:
            return Findings(None)
        weights = frames.inverse_variance(sigma)
        explained = ((power(frames.values) - power(residual)) * weights).sum(1)
        plausible = (frames.mean(power(residual) * weights)[:, 0] <= MOST_CHI2) & (explained > _LEAST_EXPLAINED)
        scores = power(residual) / (sigma.square() + _GAIN_ERROR**2 * power(frames.values - residual))
        outliers = unfitted_outliers(scores.masked_fill(weights == 0, torch.nan), 1 + residual.is_complex())
        return Findings(plausible, outliers if outliers.any() else None)
