"""What training minimises."""

import torch
from torch import Tensor

from sparsight.solvers.frames import Estimate

# 50 dB: without a floor, one blank scene would outweigh all the others in a mean of logarithms.
_MSE_FLOOR = 1e-5
# ±1.645 standard deviations hold 90 % of a normal distribution.
_INTERVAL, _COVERAGE = 1.645, 0.9


def squared_errors(images: Tensor, truth: Tensor) -> Tensor:
    """Each image's mean squared error, (B,)."""
    return (images - truth).square().mean((1, 2))


def loss(estimate: Estimate, truth: Tensor, kind: str) -> Tensor:
    errors = squared_errors(estimate.image, truth)
    total = (errors + _MSE_FLOOR).log().mean() if kind == "log-mse" else errors.mean()
    if estimate.std is None:
        return total
    return total + _interval_loss((estimate.image.detach() - truth).abs(), estimate.std)


def _interval_loss(errors: Tensor, std: Tensor) -> Tensor:
    """The pinball loss on logarithms: least when ±1.645 std holds 90 % of the errors, at any size of error."""
    gap = ((errors + 1e-6) / (_INTERVAL * std + 1e-6)).log()
    return torch.maximum(_COVERAGE * gap, (_COVERAGE - 1) * gap).mean()
