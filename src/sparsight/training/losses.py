"""What training minimises."""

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
        x, y, squares, xy = (
            down @ torch.stack([images, truth, images.square() + truth.square(), images * truth]) @ across.T
        )
    area = min(_WINDOW, images.shape[1]) * min(_WINDOW, images.shape[2])
    unbiased, brightness = area / (area - 1), x.square() + y.square()
    structure = (2 * unbiased * (xy - x * y) + 0.03**2) / (unbiased * (squares - brightness) + 0.03**2)
    return ((2 * x * y + 0.01**2) / (brightness + 0.01**2) * structure).mean((1, 2))


def _window_means(side: int, like: Tensor) -> Tensor:
    window = min(_WINDOW, side)
    return like.new_full((side - window + 1, side), 1 / window).triu().tril(window - 1)


def loss(estimate: Estimate, truth: Tensor, kind: str, dssim_weight: float = 1.0) -> Tensor:
    errors = squared_errors(estimate.image, truth)
    if kind == "rmse-dssim":
        total = ((errors + 1e-12).sqrt() + dssim_weight * (1 - similarity(estimate.image, truth)) / 2).mean()
    else:
        total = errors.mean() if kind == "mse" else (errors + _MSE_FLOOR).log().mean()
    if kind == "log-mse-dssim":
        total = total + dssim_weight * (1 + _DSSIM_FLOOR - similarity(estimate.image, truth)).log().mean()
    if estimate.std is None:
        return total
    return total + _interval_loss((estimate.image.detach() - truth).abs(), estimate.std)


def _interval_loss(errors: Tensor, std: Tensor) -> Tensor:
    """The pinball loss on logarithms: least when ±1.645 std holds 90 % of the errors, at any size of error."""
    gap = ((errors + 1e-6) / (_INTERVAL * std + 1e-6)).log()
    return torch.maximum(_COVERAGE * gap, (_COVERAGE - 1) * gap).mean()
