"""The Wiener estimate for light, which cannot be negative."""

from dataclasses import replace

import torch
from torch import Tensor

from sparsight.methods.wiener.error_map import error_map
from sparsight.physics.base import NonNegativeSolver
from sparsight.physics.frames import Estimate
from sparsight.physics.wiener.posterior import Posterior

# Above this reduced χ² no non-negative image explains the data.
_MOST_CHI2 = 1.5
# The constraint has that much say only where it holds at least this share of the pixels at zero.
_LEAST_DARK = 0.25
# A scene has both signs if its negative samples hold this much of the energy of its positive ones.
_SIGNED = 0.1
_NOTE = (
    "the point spread function or the dark level is not exact, so this is the most probable non-negative image, "
    "with no learned detail"
)


def nonnegative_estimate(solver: NonNegativeSolver, posterior: Posterior) -> Estimate:
    """Each frame's most probable non-negative image. It is plausible if it explains the data."""
    fits = [solver(posterior, frame) for frame in range(len(posterior.values))]
    image, chi2, converged = (torch.stack(each) for each in zip(*fits, strict=True))
    std = posterior.contrast[..., None] * error_map(image, posterior.error_budget)
    return replace(posterior.estimate(image), image=image, std=std, converged=converged, plausible=chi2 <= _MOST_CHI2)


def needs_constraint(constrained: Estimate, values: Tensor) -> Tensor:
    """Which frames, (B,), a linear filter could explain only with negative light in the dark parts of their scenes."""
    assert constrained.plausible is not None
    dark = (constrained.image == 0).float().mean((1, 2)) >= _LEAST_DARK
    signed = values.clamp(max=0).square().sum(1) > _SIGNED * values.clamp(min=0).square().sum(1)
    return ~constrained.plausible & dark & ~signed


def with_constraint(estimate: Estimate, constrained: Estimate, chosen: Tensor) -> Estimate:
    """The estimate with the `chosen` frames taken from the constrained one, and a note that says so."""
    if not chosen.any():
        return estimate
    if chosen.all():
        return replace(constrained, notes=(_NOTE,))
    assert constrained.std is not None and estimate.std is not None
    images = chosen[:, None, None]
    image, std = constrained.image.where(images, estimate.image), constrained.std.where(images, estimate.std)
    return replace(estimate, image=image, std=std, residual=None, notes=(_NOTE,))
