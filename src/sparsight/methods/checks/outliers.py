"""Outliers are samples that the others contradict.

With S the covariance of the data, the error with which the others predict sample i is, in standard deviations,
`(S⁻¹ y)ᵢ / √(S⁻¹)ᵢᵢ`. The Wiener filter's misfit is `N S⁻¹ y`, so it gives both parts.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import is_broad, power
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

# A sample is compared with so many others of about its expected power, which share any error in the gains or the prior.
_GROUP = 64
# It must exceed their spread, and the posterior's own, by so many standard deviations.
_OVER_GROUP, _OVER_POSTERIOR = 6.0, 5.0
# An outlier pulls on its neighbours, so one round takes only those with this share of the worst one's error.
# A sparse image passes on less of that pull, and its rounds are slow.
_SHARE_OF_WORST, _SHARE_OF_WORST_UNFITTED = 0.7, 0.2
# A small share of the samples, or of their misfit.
_FEW = 0.025
_MOST_IN_A_ROUND = 32
# The factor on the noise in a close fit.
_CLOSER = 0.01
# This exponent would be 1 for Gaussian slopes, and leaves room for chance.
_SPARSER = 0.7
# The median of |r|² over its mean, for real and for complex Gaussian noise.
_MEDIAN_POWER = {1: 0.455, 2: 0.693}


def stands_out(scores: Tensor, mean: Tensor, reals_per_sample: int) -> Tensor:
    """Which frames, (B,), have a squared residual that noise with this `mean` square would not give."""
    return (scores.amax(1, keepdim=True) * reals_per_sample > (2 * math.log(scores.shape[1]) + 10) * mean)[:, 0]


def worst_outliers(posterior: Posterior) -> tuple[Tensor, float]:
    """The worst outliers of one frame, as indices, and how many standard deviations the very worst is off."""
    wiener, noise = posterior.wiener.exact, posterior.resolved_noise
    misfit = wiener.misfit(posterior.values, noise, posterior.frames.unflagged)
    candidates = _candidates((power(misfit) / wiener.misfit_variances(noise))[0], posterior)
    if not len(candidates):
        return candidates, 0.0
    errors = _prediction_errors(wiener, misfit, candidates, noise)
    worst = float(errors.max())
    outliers = candidates[errors >= max(_OVER_POSTERIOR, _SHARE_OF_WORST * worst)]
    if len(outliers) and not _is_impossible(posterior, outliers) and _is_scene(posterior, misfit, outliers, worst):
        return outliers[:0], 0.0
    return outliers, worst


def _prediction_errors(wiener: WienerFilter, misfit: Tensor, samples: Tensor, noise: Tensor) -> Tensor:
    """By how many standard deviations the others fail to predict some `samples`, from the misfit at this `noise`."""
    units = functional.one_hot(samples, misfit.shape[1]).to(misfit)
    # Ignoring the flags keeps this solve direct, and errs towards keeping a sample.
    unfitted = (wiener.misfit(units, noise.expand(len(units), -1), None) * units).real.sum(1)
    return (wiener.reals_per_sample * (power(misfit) / noise)[0, samples] / unfitted.clamp(min=1e-7)).sqrt()


def _is_impossible(posterior: Posterior, outliers: Tensor) -> bool:
    """Whether the other samples contradict them even in a close fit, which takes in nearly any scene."""
    wiener, closer = posterior.wiener, posterior.resolved_noise * _CLOSER
    if not wiener.redundant:
        return False
    misfit = wiener.misfit(posterior.values, closer, posterior.frames.unflagged)
    return bool(_prediction_errors(wiener, misfit, outliers, closer).max() * _CLOSER**0.5 > _OVER_POSTERIOR)


def _candidates(scores: Tensor, posterior: Posterior) -> Tensor:
    """The samples whose squared misfit, (M,), stands out of its group's."""
    wiener, unflagged = posterior.wiener, posterior.frames.unflagged
    order = wiener.variances.like(scores).argsort(stable=True)
    order = order if unflagged is None else order[unflagged[0, order] > 0]
    size = min(_GROUP, len(order))
    # The last group overlaps the one before, so that it is full too.
    starts = torch.arange(0, len(order), size, device=order.device).clamp(max=len(order) - size)
    groups = order[starts[:, None] + torch.arange(size, device=order.device)]
    spreads = scores[groups].median(1, keepdim=True).values / _MEDIAN_POWER[wiener.reals_per_sample]
    found = groups[wiener.reals_per_sample * scores[groups] > _OVER_GROUP**2 * spreads].unique()
    return found[scores[found].argsort(descending=True)[:_MOST_IN_A_ROUND]]


def _is_scene(posterior: Posterior, misfit: Tensor, outliers: Tensor, worst: float) -> bool:
    """Where no other sample measures the same thing, only the prior objects, and the scene may just be unlike it."""
    wiener, noise, unflagged = posterior.wiener.exact, posterior.resolved_noise, posterior.frames.unflagged
    # One bright pixel may explain them as well, such as a star behind a narrow blur.
    pixels = wiener.operator.adjoint(misfit / noise).abs()
    point = wiener.operator(functional.one_hot(pixels.argmax(), pixels.numel()).to(pixels).view_as(pixels))
    fits = (misfit, wiener.misfit(point, noise, unflagged))
    along, information = ((each * point.conj() / noise).real.sum() for each in fits)
    if wiener.reals_per_sample * along.square() > (0.9 * worst) ** 2 * information:
        return True
    # The other tests are for samples that see much of the field.
    if not is_broad(wiener.operator.adjoint(functional.one_hot(outliers[:1], misfit.shape[1]).to(misfit))):
        return False

    kept = torch.ones_like(misfit.real) if unflagged is None else unflagged
    before, after = (wiener(posterior.values, noise, each).image[0] for each in (kept, kept.index_fill(1, outliers, 0)))
    # They may be nearly all that there is of a possible scene, such as stripes.
    light = before + posterior.level / posterior.contrast
    fitted = misfit[0, outliers].norm() < posterior.values[0, outliers].norm() / 2
    if fitted and after.var() < before.var() / 5 and light.clamp(max=0).sum() > -0.1 * light.sum():
        return True
    # An outlier spreads ripples over flat regions, so without it the slopes are sparser. Without a true sample they
    # are less so: their sum falls more slowly than the root of their squares' sum.
    old, new = (torch.cat([each.diff(dim=0).flatten(), each.diff(dim=1).flatten()]) for each in (before, after))
    return bool(new.abs().sum() / old.abs().sum() >= (new.norm() / old.norm()).clamp(max=1) ** _SPARSER)


def unfitted_outliers(scores: Tensor, reals_per_sample: int) -> Tensor:
    """The worst outliers, (B, M), among the squared residuals of a sparse image. Flagged ones are NaN.

    They count only if they are few, and hold enough of the whole misfit to have moved the image.
    """
    spread = (scores.nanmedian(1, keepdim=True).values / _MEDIAN_POWER[reals_per_sample]).clamp(min=1)
    scores = scores.nan_to_num(0)
    found = reals_per_sample * scores > _OVER_GROUP**2 * spread
    found &= scores > _SHARE_OF_WORST_UNFITTED**2 * scores.amax(1, keepdim=True)
    few = found.sum(1, keepdim=True) <= max(1, _FEW * scores.shape[1])
    return found & few & ((scores * found).sum(1, keepdim=True) > _FEW * scores.sum(1, keepdim=True))
