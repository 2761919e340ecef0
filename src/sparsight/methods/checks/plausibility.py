"""Whether some scene could have given a frame, even if sigma was estimated from that same frame.

An estimate of sigma absorbs the mean of the squared residuals, but not their shape: a wrong model leaves most of its
misfit in the few strongest samples. So one test is on the mean of their fourth powers. Where any data fit some image,
only the other test can fail: data that carry an image are strongest where the prior expects them to be.
"""

import math

from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.posterior import Posterior

# Limits on the fourth moment, over that of pure noise. A sigma that is given may be a little off.
_ESTIMATED, _GIVEN = 1.3, 3.0
# A fit that assumes this much less noise also takes in scenes far from the prior, such as rows of crops or of roofs.
# Where the fit iterates, so close a one would take too long.
_CLOSER, _CLOSER_BY_ITERATION = 5e-4, 0.03
# An image shows in the data if it stands so many standard deviations above white noise.
_DETECTION = 3.5


def is_explained(posterior: Posterior, residual: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Which frames the instrument's model explains, (B,), and the residual that showed it, if there is one.

    A method's own `residual` may spare the check a fit.
    """
    wiener, frames = posterior.wiener, posterior.frames
    if (verdict := wiener.check_against_prior(posterior)) is not None:
        return verdict, residual
    explained = None if residual is None else _is_noise(frames, residual, posterior.sigma)
    if explained is not None and explained.all():
        return explained, residual
    # A misfit may be the method's own, so a closer fit has to confirm it.
    closer = posterior.noise * (_CLOSER if frames.even and wiener.direct else _CLOSER_BY_ITERATION)
    misfit = wiener.misfit(posterior.values, closer.clamp(min=wiener.noise_floor / 10), frames.unflagged)
    # A close fit takes away part of the noise too, and the test's limit falls with what is left.
    fitted = wiener.degrees_of_freedom(closer, frames.unflagged) / (wiener.reals_per_sample * misfit.shape[1])
    confirmed = _is_noise(frames, misfit, posterior.noise.sqrt() * (1 - fitted).clamp(min=0.5) ** 0.25)
    return (confirmed, misfit) if explained is None else (explained | confirmed, residual)


def _is_noise(frames: Frames, residual: Tensor, sigma: Tensor) -> Tensor:
    gaussian_moment = 2 if residual.is_complex() else 3
    moment = frames.mean((power(residual) / sigma.square()).square())[:, 0] / gaussian_moment
    limit = (_ESTIMATED if frames.sigma is None else _GIVEN) + 15 / residual.shape[1] ** 0.5
    return ~(moment > limit)


def carries_image(posterior: Posterior) -> Tensor:
    """Which frames hold more than white noise, (B,): a flat image's samples, broad shapes, or a bright point."""
    wiener, frames = posterior.wiener, posterior.frames
    # Samples with more noise than the rest are scaled down to it.
    weights = (posterior.typical_noise / posterior.noise).clamp(max=1).sqrt()
    weights = weights if frames.unflagged is None else weights * frames.unflagged
    # A constant says nothing, since it would survive any shuffle.
    values, flat = ((each - frames.mean(each)) * weights for each in (frames.values, wiener.flat(frames.values)))
    along = (values * flat.conj()).real.sum(1).square()
    explained = along / (power(flat).sum(1) + 1e-30)
    found = explained > _DETECTION**2 * (frames.mean(power(values))[:, 0] - explained / values.shape[1])
    if found.all():
        return found
    pixels = wiener.operator.adjoint(values).flatten(1)
    mean_square = pixels.square().sum(1) / pixels.count_nonzero(1)
    has_point = pixels.amax(1) > (math.sqrt(2 * math.log(pixels.shape[1])) + 0.8) * mean_square.sqrt()
    return found | has_point | (wiener.excess_over_white(values) > _DETECTION)
