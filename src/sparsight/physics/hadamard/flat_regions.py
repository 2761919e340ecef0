"""A Hadamard camera's noise, from the flattest parts of its image.

The readings' spectrum cannot tell noise from fine texture. But texture gathers in places, and noise is everywhere.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator

_SMALLEST = 16
# For pure noise, the lower quartile of the mean of four squares over their expectation.
_QUARTILE = 0.4806
# Fitted to training photographs: the part of a scene's mean detail that its flattest quarter still has.
_LEFT = 0.3


class FlatRegions:
    """The patterns (a, b) with s ≤ a, b < 2s, if all are measured, give the diagonal Haar details on an s × s grid."""

    def __init__(self, operator: Operator, band: np.ndarray, side: int) -> None:
        self._operator, self._band, self._side = operator, Constant(band.astype(np.float32)), side

    @classmethod
    def find(cls, operator: Operator, walsh: np.ndarray) -> "FlatRegions | None":
        """For the finest such band, if there is one with enough details."""
        side = min(operator.shape) // 2
        while side >= _SMALLEST:
            band = ((walsh >= side) & (walsh < 2 * side)).all(axis=1)
            if band.sum() == side**2 == len(np.unique(walsh[band] @ [2 * side, 1])):
                return cls(operator, np.asarray(band), side)
            side //= 2
        return None

    def sigma(self, values: Tensor, unflagged: Tensor | None) -> Tensor:
        """(B, 1)."""
        band = self._band.like(values)[None] if unflagged is None else self._band.like(values) * unflagged
        down, across = (length // self._side for length in self._operator.shape)
        details = self._operator.adjoint(values * band)[:, None, ::down, ::across].square()
        local = functional.avg_pool2d(details, 2, 1).flatten(1)
        quiet = (
            local.topk(local.shape[1] // 4 + 1, largest=False, sorted=False).values.amax(1, keepdim=True) / _QUARTILE
        )
        mean = details.mean((2, 3))
        noise = ((quiet - _LEFT * mean) / (1 - _LEFT)).maximum(_LEFT * quiet).minimum(mean)
        count = band.sum(1, keepdim=True)
        # With much of the band flagged, its details no longer stay in their places.
        return torch.where(count > 0.9 * self._side**2, (noise / count).sqrt(), torch.nan)
