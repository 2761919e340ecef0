"""An error map for the Wiener estimate.

Under its stationary prior the error is the same everywhere. In real scenes it gathers at edges and in texture, so the
map adds the local strength of the finest detail that was recovered.
"""

import math

from torch import Tensor
from torch.nn import functional

# Factors on the two variances, for cameras and for interferometers. With them ±1.645 std holds 90 % of the pixels of
# training photographs, over the usual range of noise.
_FACTORS = {False: (0.023, 0.14), True: (0.0014, 0.167)}
_CELL = 4


def linear_error(image: Tensor, freedom: Tensor, is_complex: bool) -> Tensor:
    """The std (B, H, W) of images in the unit prior's units, of which `freedom`, (B, 1), numbers were measured."""
    plain, local = _FACTORS[is_complex]
    pixels = image[0].numel()
    # Measured numbers go to the lowest frequencies first, and the prior's power beyond the nth falls as n^-1/4.
    freedom = freedom.clamp(1.0, float(pixels))[..., None]
    unmeasured = (max(image.shape[1:]) / 256) ** 0.5 * (freedom**-0.25 - (2 * pixels) ** -0.25)
    slopes = functional.pad(image.diff(dim=1).square_(), (0, 0, 0, 1))
    slopes[..., :-1] += image.diff(dim=2).square_()
    cell = min(_CELL, *image.shape[1:], math.ceil(max(image.shape[1:]) / 48))
    coarse = functional.avg_pool2d(slopes[:, None], cell, ceil_mode=True)
    coarse = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)[:, 0]
    std = ((plain * unmeasured * pixels / freedom).minimum(2 * unmeasured) + local * coarse * pixels / freedom).sqrt_()
    return functional.interpolate(std[:, None], image.shape[1:], mode="bilinear")[:, 0]
