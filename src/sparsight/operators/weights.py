"""Natural, uniform and robust weights of an interferometer's samples."""

from typing import Literal

import numpy as np
from torch import Tensor

from sparsight.operators.linear import Constant

Weighting = Literal["natural", "uniform", "robust"]


class SampleWeights:
    """Weights from the samples' precisions `p = 1 / sigma²` and their density on the image's own Fourier grid.

    A real image's sample at uv also measures −uv, so the density `d_k` sums p over both in sample k's cell.
    Natural weights are `p`, uniform ones `2 p / d`, and robust ones (Briggs 1995) `p / (1 + d f²)`, with
    `f² = (5 · 10^−robust)² Σp / Σ(p d)`: near uniform at −2, near natural at 2.
    """

    def __init__(self, uv: np.ndarray, shape: tuple[int, int]) -> None:
        sides = np.array(shape[::-1])
        # Rounding half to even treats uv and −uv alike.
        cells = np.round(uv * sides / (2 * np.pi)).astype(np.int64)
        own, mirrored = ((sign * cells % sides) @ [1, sides[0]] for sign in (1, -1))
        pairs, self._pair = np.unique(np.minimum(own, mirrored), return_inverse=True)
        self._pairs = len(pairs)
        self._index, self._copies = Constant(self._pair), Constant(np.where(own == mirrored, 2.0, 1.0))

    def __call__(self, precision: Tensor, weighting: Weighting, robust: float = 0.0) -> Tensor:
        """(B, M) → (B, M); a precision of zero is a flag."""
        if weighting == "natural":
            return precision
        index = self._index.like(precision)
        sums = precision.new_zeros(len(precision), self._pairs).index_add_(1, index, precision)
        density = sums[:, index] * self._copies.like(precision)
        if weighting == "uniform":
            return 2 * precision / density.clamp(min=1e-30)
        typical = (precision * density).sum(1, keepdim=True) / precision.sum(1, keepdim=True)
        return precision / (1 + density * (5 * 10**-robust) ** 2 / typical)
