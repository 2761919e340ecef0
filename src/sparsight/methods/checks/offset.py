"""An offset that all samples share, such as ambient light, fitted together with the image."""

import torch
from torch import Tensor

from sparsight.physics.wiener.posterior import Posterior

# An offset counts if it is so many standard deviations from zero.
SIGNIFICANT = 4.0


def fit_offset(posterior: Posterior) -> tuple[Tensor, Tensor]:
    """Each frame's offset in its own units, and that over its standard deviation, each (B,).

    It is the generalised least-squares fit of a constant and of a flat image's samples, under the data's covariance.
    The offset has a prior as wide as the values are large.
    """
    wiener, values, unflagged = posterior.wiener, posterior.values, posterior.frames.unflagged
    noise = posterior.resolved_noise
    flat = wiener.flat(values).expand_as(values)
    # The part of the constant that a flat image would give is left out first, since float32 could not do so later.
    constant = 1 - flat * (flat.sum(1, keepdim=True) / flat.square().sum(1, keepdim=True).clamp(min=1e-30))
    columns = torch.stack([constant, flat, values])
    flags = None if unflagged is None else unflagged.repeat(3, 1)
    whitened = wiener.misfit(columns.flatten(0, 1), noise.repeat(3, 1), flags).view_as(columns) / noise
    gram = torch.einsum("ibm,jbm->ijb", columns, whitened)
    # What is left of the constant and the values once the level is free.
    gram = gram - gram[:, 1, None] * gram[None, 1] / (gram[1, 1] + 1e-2)
    contrast = posterior.contrast[:, 0]
    information = gram[0, 0].clamp(min=0) + contrast.square()
    spread = (gram[2, 2] / values.shape[1]).clamp(min=1)
    return contrast * gram[0, 2] / information, gram[0, 2].abs() / (information * spread).sqrt()
