"""Weights of an interferometer's samples: natural, uniform and robust, and the ramp filter of radial coverage."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, SparseMatrix
from sparsight.physics.base import Weighting
from sparsight.physics.fourier.spokes import Spokes

# A cell of the Fourier grid is cut into this many pieces along a spoke.
_PIECES = 8
# In mean gaps. A wider gap between spokes is a missing wedge, and the spokes at its edges do not stand in for it.
_WIDEST_GAP = 3
# Averaging |ρ| over a cell rounds off its corner, and adds a third of the central disc's area to the mean brightness.
_DISC_ANGLE = 2 / 3 * np.pi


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


class RampWeights:
    """Filtered back-projection's weights (Mars et al.'s eq. 30): `2 |ρ| Δρ Δφ · HW / (2π)²`.

    That is the area of the uv plane that a sample and its mirror image stand for, in cells of the Fourier grid.
    Along its spoke a sample covers one cell's length, and shares each piece of it with the others that cover it, in
    proportion to their precisions: this gives Δρ. Δφ reaches half way to the next unflagged spoke on either side.
    The half cell around the origin belongs to all the spokes together.
    """

    def __init__(self, spokes: Spokes, shape: tuple[int, int]) -> None:
        angles, owners, count = spokes.angles, spokes.owners, len(spokes.angles)
        steps = 2 * np.pi / _PIECES * np.hypot(np.cos(angles) / shape[1], np.sin(angles) / shape[0])
        pieces = np.round(np.abs(spokes.radii) / steps[owners]).astype(np.int64)[:, None] + np.arange(_PIECES)
        pieces -= _PIECES // 2
        # Past the origin a sample covers its own mirror image.
        pieces = np.maximum(pieces, -1 - pieces)
        # The disc around the origin counts as one more spoke.
        lines = np.where(pieces < _PIECES // 2, count, owners[:, None])
        keys, columns = np.unique((pieces * (count + 1) + lines).ravel(), return_inverse=True)
        rings, lines = np.divmod(keys, count + 1)
        squares = np.append(steps**2, np.mean(steps**2))[lines]
        self._areas = Constant((2 * (rings + 0.5) * squares * np.prod(shape) / (2 * np.pi) ** 2)[:, None])
        starts = np.arange(len(owners) + 1) * _PIECES
        self._cover = SparseMatrix(scipy.sparse.csr_array((np.ones(len(columns)), columns, starts)))
        self._lines, self._angles = Constant(lines), Constant(angles)

    def __call__(self, precision: Tensor) -> Tensor:
        """(B, M) → (B, M); a precision of zero is a flag."""
        # Precisions may span more than float32 can divide, and neighbouring angles differ by little.
        wide = precision.double().T
        density = self._cover.T(wide)
        shares = self._cover(self._areas.like(wide) * self._wedges(density) / density.clamp(min=1e-100))
        return (wide * shares).T.to(precision.dtype)

    def _wedges(self, density: Tensor) -> Tensor:
        """Δφ of each piece, from the precision that covers it, (pieces, B)."""
        lines, angles = self._lines.like(density), self._angles.like(density)[:, None]
        count, frames = len(angles), density.shape[1]
        live = density.new_zeros(count + 1, frames).index_add_(0, lines, density)[:count] > 0
        turns, known = torch.cat([angles - torch.pi, angles, angles + torch.pi]), live.repeat(3, 1)
        before = torch.where(known, turns, -torch.inf).cummax(0).values[count - 1 : 2 * count - 1]
        after = torch.where(known, turns, torch.inf).flip(0).cummin(0).values.flip(0)[count + 1 : 2 * count + 1]
        widest = _WIDEST_GAP * torch.pi / live.sum(0).to(angles.dtype).clamp(min=1)
        wedges = ((angles - before).minimum(widest) + (after - angles).minimum(widest)) / 2
        return torch.cat([wedges, wedges.new_full((1, frames), _DISC_ANGLE)])[lines]
