"""Preconditioned conjugate gradients, with one independent problem in each row."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Map


class Solution(NamedTuple):
    """The solutions x and their residuals `right − matrix(x)`, each (B, K), and which rows converged, (B,)."""

    x: Tensor
    residual: Tensor
    converged: Tensor


def conjugate_gradients(
    matrix: Map,
    right: Tensor,
    precondition: Map,
    tolerance: Tensor | float,
    iterations: int,
    guess: Tensor | None = None,
) -> Solution:
    """Solve `matrix(x) = right`, (B, K), for a symmetric positive definite matrix that `precondition` about inverts.

    A row stops once `residual · precondition(residual)` is at most its `tolerance`, (B, 1), whatever its batch. The
    search starts from the best multiple of a `guess`.
    """
    x, direction, residual = torch.zeros_like(right), torch.zeros_like(right), right.clone()
    if guess is not None:
        mapped = matrix(guess)
        factor = (torch.linalg.vecdot(guess, right) / torch.linalg.vecdot(guess, mapped)).nan_to_num(0, 0, 0)[:, None]
        x, residual = factor * guess, right - factor * mapped
    energy = torch.ones_like(right[:, :1])
    active = torch.ones_like(energy, dtype=torch.bool)
    for _ in range(iterations):
        preconditioned, previous = precondition(residual), energy
        energy = torch.linalg.vecdot(residual, preconditioned)[:, None]
        active = energy > tolerance
        if not active.any():
            break
        direction = preconditioned.addcmul(torch.where(active, energy / previous, 0), direction)
        mapped = matrix(direction)
        step = torch.where(active, energy / torch.linalg.vecdot(direction, mapped)[:, None], 0)
        x.addcmul_(step, direction)
        residual.addcmul_(step, mapped, value=-1)
    return Solution(x, residual, ~active[:, 0] & energy[:, 0].isfinite())
