"""Outliers are samples that the others contradict.

With S the covariance of the data, the error with which the others predict sample i is, in standard deviations,
`(S⁻¹ y)ᵢ / √(S⁻¹)ᵢᵢ`. The Wiener filter's misfit is `N S⁻¹ y`, so it gives both parts.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import power
from sparsight.methods.checks.scenes import is_stripes
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

# If more of the samples than this share seem to be outliers, the model is wrong and not they.
MOST_OUTLIERS = 0.1
# Among very many samples some are always unusual. One is worth a search only if it holds this share of the misfit.
_LEAST_SCREENED = 0.002
# A sample is compared with so many others of about its expected power, which share any error in the gains or the prior.
_GROUP = 64
# It must exceed their spread, and the posterior's own, by so many standard deviations.
_OVER_GROUP, _OVER_POSTERIOR = 6.0, 5.0
# An outlier pulls on its neighbours, so one round takes only those with this share of the worst one's error.
# A sparse image passes on less of that pull, and its rounds are slow.
_SHARE_OF_WORST, _SHARE_OF_WORST_UNFITTED = 0.7, 0.2
# A sparse image's outliers are at most this share of the samples, and hold at least this share of the misfit.
_MOST_UNFITTED, _LEAST_MISFIT = 0.05, 0.025
# So many candidates of a round are tested exactly. If all of them fail, so do others that are as far off.
_TESTED = 16
# Bounds on two estimates that the outliers themselves can spoil.
_MOST_GAIN_ERROR, _MOST_INFLATION = 0.5, 1.7
# The factor on the noise in a close fit, which leaves this share of a sample that others measure too.
_CLOSER, _LEAST_UNFITTED = 0.01, 0.1
# The median of |r|² over its mean, for real and for complex Gaussian noise.
_MEDIAN_POWER = {1: 0.455, 2: 0.693}


class Outliers(NamedTuple):
    """The indices of some `samples`, of which the `worst` is off by so many standard deviations.

    They are `certain` if no scene could have given them.
    """

    samples: Tensor
    worst: float = 0.0
    certain: bool = False


def stands_out(scores: Tensor, mean: Tensor, reals_per_sample: int) -> Tensor:
    """Which frames, (B,), have a squared residual that noise with this `mean` square would not give."""
    count = scores.shape[1]
    limit = max((2 * math.log(count) + 10) / reals_per_sample, _LEAST_SCREENED * count)
    return (scores.amax(1, keepdim=True) > limit * mean)[:, 0]


def worst_outliers(posterior: Posterior) -> Outliers:
    """The worst outliers of one frame."""
    wiener, noise = posterior.wiener.exact, posterior.resolved_noise
    misfit = wiener.misfit(posterior.values, noise, posterior.frames.unflagged)
    scores, groups = (power(misfit) / wiener.misfit_variances(noise))[0], _groups(posterior)
    spreads = scores[groups].median(1, keepdim=True).values / _MEDIAN_POWER[wiener.reals_per_sample]
    relative = scores[groups] / (spreads + 1e-30)
    candidates = groups[wiener.reals_per_sample * relative > _OVER_GROUP**2].unique()
    # Where samples overlap, an outlier's pull raises its group's spread, so a crowd means a wrong model.
    if not len(candidates) or (wiener.redundant and len(candidates) > MOST_OUTLIERS * len(scores)):
        return Outliers(candidates[:0])
    tested, untested = candidates[scores[candidates].argsort(descending=True)].tensor_split([_TESTED])
    unfitted = _unfitted_shares(wiener, misfit, tested, noise)
    errors = (wiener.reals_per_sample * (power(misfit) / noise)[0, tested] / unfitted).sqrt()
    if wiener.redundant:
        errors *= _beyond_gain_errors(posterior, misfit, tested, unfitted, groups[-1])
    worst = float(errors.max())
    # Many outliers inflate the posterior's noise and contrast, and so hide each other.
    limit = _OVER_POSTERIOR / float(relative.mean().sqrt().clamp(1, _MOST_INFLATION))
    outliers = tested[errors >= max(limit, _SHARE_OF_WORST * worst)]
    if not len(outliers):
        return Outliers(outliers)
    impossible = _is_impossible(posterior, outliers)
    if not impossible and _is_point(posterior, misfit, worst):
        return Outliers(outliers[:0])
    if len(outliers) == len(tested):
        outliers = torch.cat([outliers, untested[scores[untested] > _SHARE_OF_WORST**2 * scores[tested[0]]]])
    pattern = wiener.operator.adjoint(functional.one_hot(outliers[:1], len(scores)).to(misfit))
    return Outliers(outliers, worst, impossible or not is_stripes(pattern[0]))


def _groups(posterior: Posterior) -> Tensor:
    """The unflagged samples in rows of about equal expected power, from the weakest. The last two may overlap."""
    order, unflagged = posterior.wiener.variances.like(posterior.noise).argsort(stable=True), posterior.frames.unflagged
    order = order if unflagged is None else order[unflagged[0, order] > 0]
    size = min(_GROUP, len(order))
    starts = torch.arange(0, len(order), size, device=order.device).clamp(max=len(order) - size)
    return order[starts[:, None] + torch.arange(size, device=order.device)]


def _unfitted_shares(wiener: WienerFilter, misfit: Tensor, samples: Tensor, noise: Tensor) -> Tensor:
    """`(N S⁻¹)ᵢᵢ` for some `samples`: the share of its own error that stays in each one's misfit."""
    units = functional.one_hot(samples, misfit.shape[1]).to(misfit)
    # Ignoring the flags keeps this solve direct, and errs towards keeping a sample.
    return (wiener.misfit(units, noise.expand(len(units), -1), None) * units).real.sum(1).clamp(min=1e-7)


def _beyond_gain_errors(
    posterior: Posterior, misfit: Tensor, samples: Tensor, unfitted: Tensor, strongest: Tensor
) -> Tensor:
    """Which `samples` are further off, for their size, than the gain errors of the `strongest` would put them."""
    values = (posterior.frames.values / posterior.contrast)[0]
    gain_error = (misfit[0, strongest] / values[strongest]).abs().nanmedian().clamp(max=_MOST_GAIN_ERROR)
    errors = misfit[0, samples] / unfitted
    return errors.abs() > _OVER_GROUP * gain_error * (values[samples] - errors).abs()


def _is_impossible(posterior: Posterior, outliers: Tensor) -> bool:
    """Whether the other samples contradict the first of them even in a close fit, which takes in nearly any scene."""
    wiener, noise, first = posterior.wiener, posterior.resolved_noise, outliers[:1]
    if not wiener.redundant:
        return False
    misfit = wiener.misfit(posterior.values, _CLOSER * noise, posterior.frames.unflagged)
    unfitted = _unfitted_shares(wiener, misfit, first, _CLOSER * noise)
    score = wiener.reals_per_sample * (power(misfit) / noise)[0, first] / unfitted
    return bool(unfitted > _LEAST_UNFITTED and score > _OVER_POSTERIOR**2)


def _is_point(posterior: Posterior, misfit: Tensor, worst: float) -> bool:
    """Whether one bright pixel explains the misfit as well as the `worst` outlier, as a star behind a blur does."""
    wiener, noise, unflagged = posterior.wiener.exact, posterior.resolved_noise, posterior.frames.unflagged
    pixels = wiener.operator.adjoint(misfit / noise).abs()
    point = wiener.operator(functional.one_hot(pixels.argmax(), pixels.numel()).to(pixels).view_as(pixels))
    fits = (misfit, wiener.misfit(point, noise, unflagged))
    along, information = ((each * point.conj() / noise).real.sum() for each in fits)
    return bool(wiener.reals_per_sample * along.square() > (0.9 * worst) ** 2 * information)


def unfitted_outliers(scores: Tensor, reals_per_sample: int) -> Tensor:
    """The worst outliers, (B, M), among the squared residuals of a sparse image. Flagged ones are NaN.

    They count only if they are few, and hold enough of the whole misfit to have moved the image.
    """
    spread = (scores.nanmedian(1, keepdim=True).values / _MEDIAN_POWER[reals_per_sample]).clamp(min=1)
    scores = scores.nan_to_num(0)
    found = reals_per_sample * scores > _OVER_GROUP**2 * spread
    found &= scores > _SHARE_OF_WORST_UNFITTED**2 * scores.amax(1, keepdim=True)
    few = found.sum(1, keepdim=True) <= max(1, _MOST_UNFITTED * scores.shape[1])
    return found & few & ((scores * found).sum(1, keepdim=True) > _LEAST_MISFIT * scores.sum(1, keepdim=True))
