"""These are the losses that a recipe may name."""

import torch
from torch import Tensor

from sparsight.physics.frames import Estimate

# 50 dB: without a floor, one blank scene would outweigh all the others in a mean of logarithms.
_MSE_FLOOR, _DSSIM_FLOOR = 1e-5, 1e-2
# ±1.645 standard deviations hold 90 % of a normal distribution.
_INTERVAL, _COVERAGE = 1.645, 0.9
_WINDOW = 7


def squared_errors(images: Tensor, truth: Tensor) -> Tensor:
    """Each image's mean squared error, (B,)."""
    return (images - truth).square().mean((1, 2))


def similarity(images: Tensor, truth: Tensor) -> Tensor:
    """Each image's SSIM, (B,), as scikit-image has it for a data range of 1. Its 7×7 window shrinks to fit."""
    down, across = (_window_means(side, images) for side in images.shape[1:])
    with torch.autocast(images.device.type, enabled=False):
        moments = torch.stack([images, truth, images.square() + truth.square(), images * truth])
        image_mean, truth_mean, mean_of_squares, mean_of_products = down @ moments @ across.T
    area = min(_WINDOW, images.shape[1]) * min(_WINDOW, images.shape[2])
    unbiased = area / (area - 1)
    squared_means, product_of_means = image_mean.square() + truth_mean.square(), image_mean * truth_mean
    covariance = unbiased * (mean_of_products - product_of_means)
    variances = unbiased * (mean_of_squares - squared_means)
    luminance = (2 * product_of_means + 0.01**2) / (squared_means + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return (luminance * structure).mean((1, 2))


def _window_means(side: int, like: Tensor) -> Tensor:
    """The banded matrix that takes the mean of each window along one axis."""
    window = min(_WINDOW, side)
    return like.new_full((side - window + 1, side), 1 / window).triu().tril(window - 1)


def image_loss(estimate: Estimate, truth: Tensor, kind: str, dssim_weight: float) -> Tensor:
    """The loss of this `kind` on the images, plus one on the error map if there is one."""
    errors = squared_errors(estimate.image, truth)
    if kind == "mse":
        losses = errors
    elif kind == "rmse-dssim":
        losses = (errors + 1e-12).sqrt() + dssim_weight * (1 - similarity(estimate.image, truth)) / 2
    elif kind == "log-mse":
        losses = (errors + _MSE_FLOOR).log()
    else:
        dissimilarity = 1 + _DSSIM_FLOOR - similarity(estimate.image, truth)
        losses = (errors + _MSE_FLOOR).log() + dssim_weight * dissimilarity.log()
    if estimate.std is None:
        return losses.mean()
    return losses.mean() + _interval_loss((estimate.image.detach() - truth).abs(), estimate.std)


def _interval_loss(errors: Tensor, std: Tensor) -> Tensor:
    """The pinball loss on logarithms: least when ±1.645 std holds 90 % of the errors, at any size of error."""
    gap = ((errors + 1e-6) / (_INTERVAL * std + 1e-6)).log()
    return torch.maximum(_COVERAGE * gap, (_COVERAGE - 1) * gap).mean()
