"""Error maps from the posterior.

Under its stationary prior the posterior's variance is the same everywhere. In real scenes the contrast varies from
place to place, and the detail that is lost varies with it.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.physics.wiener.error_budget import ErrorBudget

_LARGEST_CELL = 4
# The share of the lost detail that may lie anywhere, because it left no trace in the image.
_UNSEEN = 0.3
# With a sample for each pixel, the fine error is at most this many times the posterior's.
_MOST_OVER_POSTERIOR = 1.3


def error_map(image: Tensor, budget: ErrorBudget) -> Tensor:
    """The std (B, H, W) of Wiener images in the unit prior's units."""
    broad, lost, noise = (part[..., None] for part in budget)
    detail = _local_detail(image)
    local_contrast = _UNSEEN + (1 - _UNSEEN) * detail / (detail.mean((1, 2), keepdim=True) + 1e-30)
    std = (broad + noise + lost * local_contrast).sqrt_()
    return functional.interpolate(std[:, None], image.shape[1:], mode="bilinear")[:, 0]


def learned_error_map(forecast: Tensor, budget: ErrorBudget, wiener_share: Tensor, sampled: float) -> Tensor:
    """The std (B, H, W) of images from a network, and a share, (B, 1), of a Wiener step.

    The network's own `forecast` says where the fine error lies. The posterior adds the broad error, which a network
    cannot see. It also bounds the forecast, the more tightly the more numbers were `sampled` for each pixel.
    """
    variance = forecast.square()
    bounded = (_MOST_OVER_POSTERIOR / min(sampled, 1) * budget.fine / variance.mean((1, 2))[:, None]).clamp(max=1)
    even = budget.broad + wiener_share * budget.fine
    return torch.addcmul(even[..., None], ((1 - wiener_share) * bounded)[..., None], variance).sqrt_()


def _local_detail(image: Tensor) -> Tensor:
    """The squared gradient, averaged around each cell of a coarser grid."""
    slopes = functional.pad(image.diff(dim=1).square_(), (0, 0, 0, 1))
    slopes[..., :-1] += image.diff(dim=2).square_()
    cell = min(_LARGEST_CELL, *image.shape[1:], math.ceil(max(image.shape[1:]) / 48))
    coarse = functional.avg_pool2d(slopes[:, None], cell, ceil_mode=True)
    return functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)[:, 0]
