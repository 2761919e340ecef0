"""The eigenvectors of `A C A'` for an interferometer, block by block."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from sparsight.files.cache import Arrays, cached_arrays
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.linear_maps import Constant, SparseMatrix, complex_rows, real_rows
from sparsight.memory import require_memory
from sparsight.physics.fourier.gram import Gram
from sparsight.physics.wiener.eigen_filter import Modes, strongest_modes
from sparsight.physics.wiener.prior import Prior

# This many directions of the null space give sigma to 1.5 %.
_ENOUGH_NULL_VECTORS = 2000
# Part of the cache key: raise it when `_factorise` or `Gram` changes what is stored.
_REVISION = 3


class FourierModes(Modes):
    """The modes whose variance is above `cutoff`, as a sparse rotation followed by block-diagonal matrices.

    Samples along one ray are about twice as many as the numbers they hold, so each ray is first reduced to its own
    strong modes. The rest is then small enough to stay in the processor's cache, whose bandwidth bounds the filter.
    """

    def __init__(
        self, gram: Gram, prior: Prior, cutoff: float, instrument: Interferometric, transform: TransformSettings
    ) -> None:
        conditions = (_REVISION, instrument.shape, f"{cutoff:.3e}", prior.slope, *instrument.optics.values())
        if instrument.optics:
            # Only then is the Gram matrix measured through the transform.
            conditions += (transform.oversampling, transform.kernel_width)
        key = hashlib.sha256(repr(conditions).encode() + instrument.uv.tobytes())
        arrays = cached_arrays(key.hexdigest()[:32], lambda: _factorise(gram, prior, cutoff))
        self._rotation = SparseMatrix(gram.rotation)
        self._factors = [Constant(arrays[name]) for name in ("rays", "vectors") if name in arrays]
        self.variances = Constant(arrays["variances"].ravel())
        self.size = 2 * instrument.count
        self.nullity = self.size - int(np.count_nonzero(self._factors[0].array.any(axis=-1)))
        # Differences of repeated samples lie in the null space too, but not in this basis.
        basis = arrays.get("null_basis", np.empty((0, 0, 0)))
        self._null_vectors = int(np.count_nonzero(basis.any(axis=1)))
        enough = self._null_vectors >= max(_ENOUGH_NULL_VECTORS, 0.8 * self.nullity)
        self._null_basis = Constant(basis) if enough else None

    def null_coordinates(self, values: Tensor) -> Tensor:
        """Only the null spaces of the single rays are used, which hold most of the whole one and cost far less."""
        if self._null_basis is not None:
            rows = self._rotated(values)
            return _by_blocks(rows, self._null_basis.like(rows))
        rays = self._factors[:1]
        return real_rows(values - self._expand(self._project(values, rays), rays))

    @property
    def null_dimensions(self) -> int:
        return self.nullity if self._null_basis is None else self._null_vectors

    def _rotated(self, values: Tensor) -> Tensor:
        return self._rotation(real_rows(values).T).T

    def _project(self, values: Tensor, factors: list[Constant] | None = None) -> Tensor:
        rows = self._rotated(values)
        for factor in factors or self._factors:
            rows = _by_blocks(rows, factor.like(rows).mT)
        return rows

    def _expand(self, coefficients: Tensor, factors: list[Constant] | None = None) -> Tensor:
        rows = coefficients
        for factor in reversed(factors or self._factors):
            rows = _by_blocks(rows, factor.like(rows))
        return complex_rows(self._rotation.T(rows.T).T)


def _by_blocks(rows: Tensor, blocks: Tensor) -> Tensor:
    """Rows (B, k n) times the block-diagonal matrix of `blocks`, (k, n, m)."""
    if len(rows) == 1 and rows.is_cpu and blocks.is_contiguous() and not torch.compiler.is_exporting():
        # As a weighted bag of the blocks' rows, one frame's product reads memory twice as fast as the BLAS does.
        index = torch.arange(rows.shape[1], dtype=torch.int32)
        starts = index[:: blocks.shape[1]].contiguous()
        return torch.embedding_bag(blocks.flatten(0, 1), index, starts, False, 0, False, rows.flatten())[0].view(1, -1)
    parts = rows.unflatten(1, (len(blocks), -1)).transpose(0, 1).contiguous()
    return torch.bmm(parts, blocks).transpose(0, 1).flatten(1)


def _stack(arrays: list[Tensor]) -> np.ndarray:
    """Stack arrays of unequal shapes, padding each axis with zeros."""
    stacked = torch.zeros(len(arrays), *np.max([array.shape for array in arrays], axis=0), dtype=torch.float32)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(slice(size) for size in array.shape)] = array
    return stacked.numpy()


def _factorise(gram: Gram, prior: Prior, cutoff: float) -> Arrays:
    """The `variances` and `vectors` of each block, and for radial coverage each ray's modes and `null_basis`."""
    require_memory(64 * gram.rows**2, "factorising this instrument", "close other programs, or use fewer samples")
    ray = gram.ray or gram.rows
    count = gram.rows // ray
    all_rays, all_variances, all_vectors = [], [], []
    for matrix in gram.matrices(prior):
        if gram.ray:
            tiles = matrix.view(count, ray, count, ray)
            _, rays = strongest_modes(tiles.diagonal(dim1=0, dim2=2).permute(2, 0, 1), cutoff)
            matrix = torch.einsum("pai,piqj,qbj->paqb", rays, tiles, rays).flatten(2).flatten(0, 1)
            all_rays.append(rays)
        variances, vectors = strongest_modes(matrix, cutoff)
        all_variances.append(variances)
        all_vectors.append(vectors.float().unflatten(1, (count, -1)))
    stacked = _stack(all_vectors)
    arrays = {"variances": _stack(all_variances).clip(min=cutoff), "vectors": stacked.reshape(*stacked.shape[:2], -1)}
    if gram.ray:
        rays = torch.from_numpy(_stack(all_rays)).flatten(0, 1)
        live = torch.from_numpy(abs(gram.rotation).sum(axis=1) > 0).view(-1, ray).double()
        null_basis = strongest_modes(torch.diag_embed(live) - rays.double().mT @ rays.double(), 0.5)[1]
        arrays |= {"rays": rays.numpy(), "null_basis": null_basis.mT.float().contiguous().numpy()}
    return arrays
