"""Preconditioned conjugate gradients, one independent problem per row."""

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Map


def conjugate_gradients(
    matrix: Map, right: Tensor, precondition: Map, tolerance: Tensor, iterations: int
) -> tuple[Tensor, Tensor]:
    """Solve `matrix(x) = right`, (B, K), for a symmetric positive definite matrix that `precondition` about inverts.

    A row stops once `residual · precondition(residual)` is at most its `tolerance`, (B, 1), whatever its batch.
    Returns the solutions, and which rows converged.
    """
    x, residual = torch.zeros_like(right), right.clone()
    direction = precondition(residual)
    energy = (residual * direction).sum(1, keepdim=True)
    for _ in range(iterations):
        active = energy > tolerance
        if not active.any():
            break
        image = matrix(direction)
        step = torch.where(active, energy / (direction * image).sum(1, keepdim=True), 0)
        x.addcmul_(step, direction)
        residual.addcmul_(step, image, value=-1)
        scaled, previous = precondition(residual), energy
        energy = (residual * scaled).sum(1, keepdim=True)
        direction = scaled.addcmul_(torch.where(active, energy / previous, 0), direction)
    return x, (energy <= tolerance)[:, 0]
