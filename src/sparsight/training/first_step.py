"""Step 1 of two-step training: the dense layer, which is a least-squares problem."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sparsight.methods.learned.dense_first import DenseFirst
from sparsight.training.ridge import Ridge


class FirstStep(NamedTuple):
    """`outputs` (n, H, W) are standardised, and each comes from a fit without its own pair: with few pairs a fit nearly
    repeats its training images, and a network trained on those would find nothing to mend. `error` is their mean
    squared error over that of the mean image.
    """

    outputs: Tensor
    error: float


def live_channels(rows: Tensor) -> Tensor:
    """Which columns of (n, F) vary by more than rounding."""
    return rows.std(0) > 1e-12 * rows.abs().amax(0)


def standardise(method: DenseFirst, rows: Tensor, images: Tensor) -> None:
    """Set a method's units from measurements (n, F) in float64 and their images. Dead channels are ignored for good."""
    method.centre.copy_(rows.mean(0))
    method.spread.copy_(torch.where(live_channels(rows), 1 / rows.std(0), 0))
    method.level.fill_(images.mean())
    method.unit.fill_(images.std() + 1e-30)


@torch.no_grad()
def solve(method: DenseFirst, rows: Tensor, images: Tensor) -> FirstStep:
    """Fit the dense layer of a standardised method by ridge regression.

    Leave-one-out error chooses the ridge, and whether channels keep their relative sizes, which suits even noise, or
    are each scaled to one size, which suits channels in different units.
    """
    standard, live = (rows - method.centre) * method.spread, method.spread > 0
    targets = (images - method.level.float()).div_(method.unit.float()).flatten(1)
    sizes = torch.where(live, method.spread[live].median() / method.spread, 0)
    candidates = [(Ridge(standard * factors), factors) for factors in (sizes, live.double())]
    choice, fit, factors = min(
        ((fit.choose(targets), fit, factors) for fit, factors in candidates), key=lambda each: each[0]
    )
    layer = method.dense[-1]
    assert isinstance(layer, nn.Linear)
    weights, residuals = fit.fit(targets, choice.ridge)
    layer.weight.copy_(weights.T * factors)
    layer.bias.copy_(mean := targets.mean(0))
    whole = targets.norm(dim=1).square().sum() - len(targets) * mean.square().sum()
    error = residuals.norm(dim=1).square().sum() / whole.clamp(min=1e-30)
    return FirstStep(targets.sub_(residuals).view(images.shape), float(error))
