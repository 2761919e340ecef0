"""The prior's level and contrast and the noise's sigma, estimated from each frame by empirical Bayes."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, power, probe_generator
from sparsight.physics.frames import Frames, fit_level

if TYPE_CHECKING:
    from sparsight.physics.wiener.filter import WienerFilter

# Noise over the mean sample's variance at 30 dB, by which samples are first weighted.
_TYPICAL_NOISE = 1e-3
# The usual ratio of a photograph's mean to its contrast.
_LEVEL_OVER_CONTRAST = 1.5
# The precision of a broad prior on the level, for samples that are blind to a flat image.
_LEVEL_PRECISION = 0.01
# The search for sigma ends after so many rounds, or once a round changes it by this part.
_MOST_ROUNDS, _SETTLED = 24, 0.03
# It also ends once the filter fits all but this share of the data, which can then tell no more of their noise.
_LEAST_UNFITTED = 0.03
_TINY = 1e-12


class NoiseEstimate(NamedTuple):
    """Each frame's sigma, (B, 1), and the name of the estimator.

    Where too large a sigma would harm the image far more than too small a one, the filter works to a `cautious` one.
    """

    sigma: Tensor
    source: str
    cautious: Tensor | None = None


def subtract_level(wiener: "WienerFilter", frames: Frames) -> tuple[Tensor, Tensor]:
    """The level of the flat image that best fits each frame, (B, 1), and the values less its samples, (B, M).

    This and `scored_contrast` treat samples as independent. The Wiener filter repairs what that loses, and in return
    flagging a sample is the same as deleting it.
    """
    flat, weights = wiener.flat(frames.values), _level_weights(wiener, frames)
    level = fit_level(frames.values, flat, weights, _LEVEL_PRECISION)
    centred = frames.values - level * flat
    return level, centred if frames.unflagged is None else centred * frames.unflagged


def misses_level(wiener: "WienerFilter", frames: Frames) -> Tensor:
    """Which frames, (B, 1), leave the level more uncertain than the scene's contrast is large."""
    return (_level_weights(wiener, frames) * power(wiener.flat(frames.values))).sum(1, keepdim=True) < 1


def _level_weights(wiener: "WienerFilter", frames: Frames) -> Tensor:
    weights = (wiener.variances.like(frames.values.real) + _TYPICAL_NOISE * wiener.mean_variance).reciprocal()
    if frames.sigma is not None and frames.sigma.shape[1] > 1:
        weights = weights * _reliability(frames.sigma, frames.unflagged)
    return weights if frames.unflagged is None else weights * frames.unflagged


def reliable_mean(per_sample: Tensor, frames: Frames, sigma: Tensor) -> Tensor:
    """The mean over a frame's samples, (B, 1), in which those with far more noise than the rest hardly count."""
    if sigma.shape[1] == 1:
        return per_sample if per_sample.shape[1] == 1 else frames.mean(per_sample)
    reliability = _reliability(sigma, frames.unflagged)
    return frames.mean(reliability * per_sample) / frames.mean(reliability)


def _reliability(sigma: Tensor, unflagged: Tensor | None) -> Tensor:
    """1 for samples with typical noise or less, falling as 1 / sigma² for worse ones."""
    kept = sigma if unflagged is None else sigma.masked_fill(unflagged == 0, torch.nan)
    typical = kept.nanmedian(1, keepdim=True).values + _TINY
    return (typical / sigma.maximum(typical)).square()


def scored_contrast(
    wiener: "WienerFilter", sample_variances: Constant, frames: Frames, level: Tensor, centred: Tensor, sigma: Tensor
) -> Tensor:
    """The factor on the unit prior, (B, 1), by Fisher scoring of `E|centred_k|² = contrast² variances_k + sigma_k²`.

    Where noise may drown all but the level, the estimate moves towards the usual contrast of a scene at that level, by
    as much as noise alone could have moved it.
    """
    # The unknown is the mean sample's signal power, whose size does not depend on the operator's units.
    unit = wiener.mean_variance
    variances, noise, observed = sample_variances.like(sigma) / unit, sigma.square(), power(centred)
    excess, typical = observed - noise, reliable_mean(observed, frames, sigma)
    lowest = 1e-2 * reliable_mean(noise, frames, sigma).minimum(typical) + _TINY
    signal = typical + lowest
    for _ in range(2):
        weights = variances / (variances + noise / signal + wiener.noise_floor / unit).square()
        information = frames.mean(weights * variances)
        scored = frames.mean(weights * excess) / information
        signal = scored.maximum(lowest)
    if wiener.measures_brightness:
        count = centred.shape[1] if frames.unflagged is None else frames.unflagged.sum(1, keepdim=True)
        standard_error = (2 * frames.mean((weights * noise).square()) / count).sqrt() / information
        usual = (level / _LEVEL_OVER_CONTRAST).square() * unit
        signal = usual.clamp(scored - 2.5 * standard_error, scored + standard_error)
        signal = signal.maximum(lowest.minimum(usual + 1e-3 * lowest))
    return (signal / unit).sqrt()


def noise_from_misfit(wiener: "WienerFilter", frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
    """MacKay's fixed point of the evidence, for sigma and the contrast together.

    With γ = tr H degrees of freedom, H being the filter's hat matrix, it is `sigma² = ‖misfit‖² / (M − γ)` and
    `contrast² = ‖c‖² / γ`, for the white coefficients c. The trace is Hutchinson's estimate from random phases.
    """
    phases = torch.rand(centred.shape[1], generator=probe_generator()) * 2 * torch.pi
    probe = torch.polar(torch.ones_like(phases), phases)
    probe = (probe if centred.is_complex() else probe.real.sign()).to(centred.device).expand_as(centred)
    sigma = (wiener.first_noise_share * frames.mean(power(centred))).sqrt()
    unflagged = None if frames.unflagged is None else frames.unflagged.repeat(2, 1)
    settled = torch.zeros_like(sigma, dtype=torch.bool)
    contrast, guess = wiener.estimate_contrast(frames, level, centred, sigma), None
    count = centred.shape[1] if frames.unflagged is None else frames.unflagged.sum(1, keepdim=True)
    for _ in range(_MOST_ROUNDS):
        noise = (sigma / contrast).square().clamp(min=wiener.noise_floor)
        both = torch.cat([centred / contrast, probe * noise.sqrt()])
        misfits, guess = wiener.iterated_misfit(both, noise.repeat(2, 1), unflagged, 4 * wiener.tolerance, guess)
        misfit, probe_misfit = misfits.chunk(2)
        unfitted = ((probe_misfit * probe.conj()).real.sum(1, keepdim=True) / noise.sqrt()).clamp(min=1)
        fitted = (wiener.reals_per_sample * (count - unfitted)).clamp(min=1)
        updated = contrast * (power(misfit).sum(1, keepdim=True) / unfitted).sqrt()
        factor = (guess[: len(centred)].square().sum(1, keepdim=True) / fitted).sqrt()
        contrast = torch.where(factor > 0, contrast * factor, contrast)
        settled |= unfitted < _LEAST_UNFITTED * count
        sigma, settled = torch.where(settled, sigma, updated), settled | ((updated - sigma).abs() <= _SETTLED * sigma)
        if settled.all():
            break
    return NoiseEstimate(sigma, "misfit")
