"""The Wiener filters of an operator whose matrix is at hand."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from sparsight.files.cache import Arrays, cached_arrays
from sparsight.linalg.linear_maps import Constant, complex_rows, real_rows
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.physics.wiener.eigen_filter import EigenFilter, Modes, strongest_modes
from sparsight.physics.wiener.points import PointSearch
from sparsight.physics.wiener.prior import Prior, variances_beside_mean

# Part of the cache key: raise it when `_DenseModes` changes what is stored.
_REVISION = 3


class LargeMatrixFilter(PointSearch):
    """Conjugate gradients, for the real matrix `patterns`, (rows, H, W), in which a complex sample has two rows."""

    def __init__(self, operator: Operator, prior: Prior, patterns: np.ndarray) -> None:
        require_memory(24 * patterns.size, "the Wiener filter", "use fewer or smaller patterns")
        super().__init__(operator, prior, variances_beside_mean(operator, _root(prior, patterns, torch.float32)))


class MatrixFilter(EigenFilter, LargeMatrixFilter):
    """The same, with `A C A'` factorised. The eigenvectors are kept in the cache."""

    def __init__(self, operator: Operator, prior: Prior, patterns: np.ndarray) -> None:
        super().__init__(operator, prior, patterns)
        self.modes = _DenseModes(prior, patterns, self.cutoff, operator.is_complex)


def _root(prior: Prior, patterns: np.ndarray, dtype: torch.dtype) -> Tensor:
    """The matrix L for which `A C A' = L L'`, (rows, K)."""
    parts = (patterns[first : first + 64] for first in range(0, len(patterns), 64))
    return torch.cat([prior.colour_adjoint(torch.tensor(part, dtype=dtype)) for part in parts])


class _DenseModes(Modes):
    def __init__(self, prior: Prior, patterns: np.ndarray, cutoff: float, is_complex: bool) -> None:
        def factorise() -> Arrays:
            root = _root(prior, patterns, torch.float64)
            variances, vectors = strongest_modes(root @ root.T, cutoff)
            return {"variances": variances.numpy(), "vectors": vectors.float().numpy()}

        key = hashlib.sha256(repr((_REVISION, patterns.shape, prior.slope, is_complex)).encode())
        key.update(np.ascontiguousarray(patterns).data)
        arrays = cached_arrays(key.hexdigest()[:32], factorise)
        self.variances, self._vectors = Constant(arrays["variances"]), Constant(arrays["vectors"])
        live = patterns.any(axis=(1, 2))
        self._live, self._is_complex = Constant(np.asarray(live, np.float32)), is_complex
        self.size = int(live.sum())
        self.nullity = self.size - len(arrays["variances"])

    def outside(self, values: Tensor) -> Tensor:
        """A row of zeros is left out, since it may or may not have been recorded with noise."""
        outside = super().outside(values)
        return outside * self._live.like(outside)

    def _project(self, values: Tensor) -> Tensor:
        rows = real_rows(values)
        return rows @ self._vectors.like(rows).T

    def _expand(self, coefficients: Tensor) -> Tensor:
        rows = coefficients @ self._vectors.like(coefficients)
        return complex_rows(rows) if self._is_complex else rows
