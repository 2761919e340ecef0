"""This is ridge regression with an intercept, whose leave-one-out errors come in closed form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.onednn import product
from sparsight.memory import require_memory

# Ridges that are tried, over the mean eigenvalue.
_RIDGES = torch.logspace(-7, 3, 41, dtype=torch.float64)
# Random mixtures of the targets' columns that stand for all of them while a ridge is chosen.
_MIXTURES = 96


class Choice(NamedTuple):
    """A choice is a ridge, with its leave-one-out error over that of the targets' mean."""

    error: float
    ridge: float


def varying_columns(rows: Tensor) -> Tensor:
    """Which columns of (n, d) vary by more than rounding."""
    return rows.std(0) > 1e-12 * rows.abs().amax(0)


def mixtures(targets: Tensor) -> Tensor:
    """Centred targets (n, k) with few columns and about the same errors."""
    if targets.shape[1] > _MIXTURES:
        generator = torch.Generator().manual_seed(0)
        targets = targets @ torch.randn(targets.shape[1], _MIXTURES, dtype=targets.dtype, generator=generator)
    return targets - targets.mean(0)


class Ridge:
    """A regression fits `targets ≈ (features − their mean) @ weights + mean` to features (n, d) and targets (n, k).

    With the centred features as `U S V'`, the fit is `U S² / (S² + ridge) U' targets`, and a row's residual when it is
    left out is its residual in that fit over one less its leverage.
    """

    def __init__(self, features: Tensor) -> None:
        count, width = features.shape
        require_memory(32 * count * width + 32 * min(count, width) ** 2, f"fitting {count:,} pairs", "use fewer pairs")
        self._features = centred = (features - features.mean(0)).double()
        # NumPy knows a Gram matrix's symmetry, and in double precision its products are the faster ones on AMD.
        rows = centred.numpy() if count <= width else centred.numpy().T
        eigenvalues, vectors = map(torch.from_numpy, np.linalg.eigh(rows @ rows.T))
        kept = eigenvalues > 1e-13 * eigenvalues[-1]
        self._eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
        # Where rows far outnumber columns no leverage comes near 1, and single precision will do.
        self._dtype = torch.float32 if count > 2 * width else torch.float64
        self._right = None if count <= width else vectors / self._eigenvalues.sqrt()
        left = vectors if self._right is None else torch.from_numpy(centred.numpy() @ self._right.numpy())
        self._left = left.to(self._dtype).contiguous()
        self._squares = self._left.square()

    def choose(self, targets: Tensor) -> Choice:
        """The ridge with the least leave-one-out error."""
        mixed = mixtures(targets).to(self._dtype)
        projected, total = self._project(mixed), mixed.square().sum() + 1e-30
        ridges = (_RIDGES * self._eigenvalues.mean()).nan_to_num(1).tolist()

        def tried(ridge: float) -> Choice:
            return Choice(float(self._left_out(mixed, projected, ridge).square().sum() / total), ridge)

        # The search takes a decade at a time, and then the steps around the best.
        coarse = min(map(tried, ridges[::4]))
        index = ridges.index(coarse.ridge)
        neighbours = ridges[max(0, index - 3) : index] + ridges[index + 1 : index + 4]
        return min(coarse, *map(tried, neighbours))

    def residuals(self, targets: Tensor, ridge: float) -> Tensor:
        """Each row's target less its prediction by a fit to all the other rows, (n, k)."""
        centred = (targets - targets.mean(0)).to(self._dtype)
        return self._left_out(centred, self._project(centred), ridge)

    def fit(self, targets: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
        """The weights (d, k), and the `residuals`."""
        centred = (targets - targets.mean(0)).to(self._dtype)
        projected = self._project(centred)
        if self._right is None:
            weights = self._features.T @ (self._left @ (projected / (self._eigenvalues + ridge)[:, None]))
        else:
            shrunk = self._right * (self._eigenvalues / (self._eigenvalues + ridge))
            weights = torch.from_numpy(shrunk.numpy() @ projected.double().numpy())
        return weights, self._left_out(centred, projected, ridge)

    def _project(self, centred: Tensor) -> Tensor:
        return product(self._left.T, centred.T)

    def _left_out(self, centred: Tensor, projected: Tensor, ridge: float) -> Tensor:
        shares = (self._eigenvalues / (self._eigenvalues + ridge)).to(self._dtype)
        leverages = 1 / len(centred) + self._squares @ shares
        fitted = product(self._left, (shares[:, None] * projected).T)
        return fitted.sub_(centred).div_(-(1 - leverages).clamp(min=1e-12)[:, None])
