"""An error map for the Wiener estimate.

Under its stationary prior the error is the same everywhere. In real scenes it gathers at edges and in texture, so the
map adds the local strength of the finest detail that was recovered.
"""

import math

from torch import Tensor
from torch.nn import functional

_LARGEST_CELL = 4


def error_map(image: Tensor, measured: Tensor, factors: tuple[float, float]) -> Tensor:
    """The std (B, H, W) of images in the unit prior's units, which have `measured` degrees of freedom, (B, 1).

    The `factors` weigh the prior's power in what was not measured, and the local detail.
    """
    pixels = image[0].numel()
    measured = measured.clamp(1.0, float(pixels))[..., None]
    # Measured numbers go to the lowest frequencies first, and the prior's power beyond the nth falls as n^-1/4.
    unmeasured = (max(image.shape[1:]) / 256) ** 0.5 * (measured**-0.25 - (2 * pixels) ** -0.25)
    pixels_per_mode = pixels / measured
    even = (factors[0] * unmeasured * pixels_per_mode).minimum(2 * unmeasured)
    std = (even + factors[1] * _local_detail(image) * pixels_per_mode).sqrt_()
    return functional.interpolate(std[:, None], image.shape[1:], mode="bilinear")[:, 0]


def _local_detail(image: Tensor) -> Tensor:
    """The squared gradient, averaged around each cell of a coarser grid."""
    slopes = functional.pad(image.diff(dim=1).square_(), (0, 0, 0, 1))
    slopes[..., :-1] += image.diff(dim=2).square_()
    cell = min(_LARGEST_CELL, *image.shape[1:], math.ceil(max(image.shape[1:]) / 48))
    coarse = functional.avg_pool2d(slopes[:, None], cell, ceil_mode=True)
    return functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)[:, 0]
