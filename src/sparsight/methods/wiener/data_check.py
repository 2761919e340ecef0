"""The check of whether the instrument's model can explain a frame, even if sigma was estimated from that same frame.

An estimate of sigma absorbs the mean of the squared residuals, but not their shape: a wrong model leaves most of its
misfit in the few strongest samples. So the test is on the mean of their fourth powers.
"""

from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

# Limits on the fourth moment, over that of pure noise. A sigma that is given may be a little off.
_ESTIMATED, _GIVEN = 1.3, 3.0
# A fit that assumes this much less noise also takes in scenes far from the prior, such as rows of crops or of roofs.
# Where the fit iterates, so close a one would take too long.
_CLOSER, _CLOSER_BY_ITERATION = 5e-4, 0.03


def check_estimate(wiener: WienerFilter, frames: Frames, estimate: Estimate, residual: Tensor) -> Tensor:
    """Which frames are plausible, (B,), for a method that is built on `wiener` and leaves this `residual`."""
    if estimate.plausible is not None:
        return estimate.plausible
    assert estimate.sigma is not None
    plausible = _is_noise(frames, residual, estimate.sigma)
    # A misfit may be the method's own, so a closer fit has to confirm it.
    return plausible if plausible.all() else plausible | check_frames(wiener, frames, estimate.sigma)


def check_frames(wiener: WienerFilter, frames: Frames, sigma: Tensor | None = None) -> Tensor:
    """Which frames are plausible, (B,), by a close Wiener fit of the check's own."""
    posterior = Posterior(wiener, frames, sigma)
    if (verdict := wiener.check_against_prior(posterior)) is not None:
        return verdict
    closer = posterior.noise * (_CLOSER if frames.even and wiener.direct else _CLOSER_BY_ITERATION)
    residual = wiener.misfit(posterior.values, closer.clamp(min=wiener.noise_floor / 10), frames.unflagged)
    # A close fit takes away part of the noise too, and the test's limit falls with what is left.
    fitted = wiener.degrees_of_freedom(closer, frames.unflagged) / (wiener.reals_per_sample * residual.shape[1])
    return _is_noise(frames, residual, posterior.noise.sqrt() * (1 - fitted).clamp(min=0.5) ** 0.25)


def _is_noise(frames: Frames, residual: Tensor, sigma: Tensor) -> Tensor:
    gaussian_moment = 2 if residual.is_complex() else 3
    moment = frames.mean((power(residual) / sigma.square()).square())[:, 0] / gaussian_moment
    limit = (_ESTIMATED if frames.sigma is None else _GIVEN) + 15 / residual.shape[1] ** 0.5
    return ~(moment > limit)
