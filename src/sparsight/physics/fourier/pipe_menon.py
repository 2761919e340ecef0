"""Weights that undo the overlap of an interferometer's samples."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.physics.fourier.nufft import nufft

_ROUNDS = 4


class PipeMenon:
    """Weights w for which `A' diag(w) A` is near the projection onto what is measured (Pipe and Menon 1999).

    The best w satisfies `Σ_j |K_kj|² w_j = 2`, with K = A A* over the samples and their mirror images: 2 for a sample
    that stands alone, and 2/n for one of n repeats. |K|² is the transform of a triangle twice as wide as the field.
    """

    def __init__(self, uv: np.ndarray, shape: tuple[int, int]) -> None:
        self._wide = nufft(uv, (2 * shape[0], 2 * shape[1]), oversampling=1.5, width=6)
        down, across = (1 - np.abs(np.arange(2 * side) - side) / side for side in shape)
        self._triangle = Constant(4 * np.outer(down, across))
        self._last: tuple[Tensor, Tensor] | None = None

    @cached_property
    def even(self) -> Constant:
        """(1, M), for even noise and no flags."""
        return Constant(self(torch.ones(1, self._wide.count)).numpy())

    def __call__(self, precision: Tensor) -> Tensor:
        """(B, M) → (B, M). Overlapping samples share their weight in proportion to `precision`; zero is a flag."""
        # Fixed flags and sigmas give every frame the same weights.
        last = self._last
        if last is None or last[0].device != precision.device or not (precision == last[0]).all():
            if not (precision == precision[:1]).all():
                return self._iterated(precision)
            with torch.inference_mode(False):
                last = self._last = precision[:1].clone(), self._iterated(precision[:1].clone())
        return last[1].expand_as(precision)

    def _iterated(self, precision: Tensor) -> Tensor:
        weights = precision.clamp(max=1e3)
        for _ in range(_ROUNDS):
            overlap = self._wide(self._triangle.like(weights) * self._wide.adjoint(weights)).real
            # A sample overlaps itself, whatever the rounding errors of its stronger neighbours.
            weights = weights / overlap.maximum(weights / 2).clamp(min=1e-20)
        return weights
