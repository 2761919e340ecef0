"""Telling a scene that fills the field from sources on an empty sky."""

import math

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.physics.base import Physics
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.posterior import Posterior

# A flat image has to explain this share of the signal, and this much of χ², before a Wiener filter is set up to look.
_LEAST_SHARE, _LEAST_CHI2 = 0.1, 10.0
# A sample lies in the main lobe of the field's transform if it has this part of the peak.
_MAIN_LOBE = 0.25
# In a filled field most of the border is brighter than this part of the image's mean.
_BRIGHT_BORDER = 0.35
# Its peak is at most this many times that mean. Stars on a faint background are brighter.
_BRIGHTEST = 10.0
# Less than this share of its energy is negative. Sparse coverage of a compact source leaves sidelobes of both signs.
_NEGATIVE = 0.005


def filled_field_images(physics: Physics, frames: Frames, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """Which frames show a filled field, (B,), and for those the Wiener image without its negative pixels, (B, H, W)."""
    weights, flat = frames.inverse_variance(sigma), physics.operator(sigma.new_ones(1, *physics.operator.shape))
    # The shortest baselines see any source as they see a flat image. The others see the field's edges.
    weights = weights * (power(flat) < _MAIN_LOBE**2 * math.prod(physics.operator.shape))
    along = (weights * (frames.values * flat.conj()).real).sum(1).clamp(min=0)
    explained = along.square() / (weights * power(flat)).sum(1)
    signal = (weights * power(frames.values)).sum(1) - weights.count_nonzero(1)
    filled = explained > (_LEAST_SHARE * signal).clamp(min=_LEAST_CHI2)
    if not filled.any():
        return filled, sigma.new_zeros(len(filled), *physics.operator.shape)
    posterior = Posterior(physics.wiener(), frames)
    images = posterior.estimate(posterior.mean()).image
    border = torch.cat([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], dim=1)
    filled &= border.median(1).values > _BRIGHT_BORDER * images.mean((1, 2))
    filled &= images.clamp(max=0).square().sum((1, 2)) < _NEGATIVE * images.square().sum((1, 2))
    filled &= images.amax((1, 2)) < _BRIGHTEST * images.mean((1, 2))
    return filled, images.clamp(min=0)
