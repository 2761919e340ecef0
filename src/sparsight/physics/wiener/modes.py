"""The eigenvectors of `A C A'`, which make the Wiener step a few matrix products at any level of even noise."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sparsight.files.cache import Arrays, cached_arrays
from sparsight.linalg.linear_maps import Constant, SparseMatrix, apply_linear
from sparsight.memory import require_memory
from sparsight.physics.fourier.gram import Gram
from sparsight.physics.frames import power
from sparsight.physics.wiener.prior import Prior

MAX_ROWS = 5000
_MOST_MODES = 20_000
# This many directions give sigma to 1.5 %.
_ENOUGH_SILENT = 2000
# Part of the cache key: raise it when `_factorise` or `Gram` changes what is stored.
_REVISION = 2


class ModeBasis(ABC):
    """Orthonormal directions in the measurements, with their `variances` under the unit prior.

    `spare` counts measured numbers that hold no signal, and so measure the noise; `size` counts all that are not dead.
    """

    variances: Constant
    spare: int
    size: int
    # Whether each sample is a mode, so that a flag removes one.
    diagonal = False

    def project(self, values: Tensor) -> Tensor:
        """V' y, (B, M) → (B, K)."""
        return apply_linear(values, self._project, self._expand)

    def expand(self, coefficients: Tensor) -> Tensor:
        """V c, (B, K) → (B, M)."""
        return apply_linear(coefficients, self._expand, self._project)

    @abstractmethod
    def _project(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def _expand(self, rows: Tensor) -> Tensor: ...

    def spare_energy(self, values: Tensor) -> Tensor:
        """The sum of squares of the `spare` numbers, (B, 1)."""
        return power(values - self.expand(self.project(values))).sum(1, keepdim=True)


class NoiseGrid:
    """The parts of the modes' marginal likelihood that no frame changes, for a grid of noise-to-signal `ratios`.

    `inverses` is `1 / (variances + ratios)` for `some` of the modes, which stand for all, and `volumes` is the
    logarithm of the covariance's determinant.
    """

    def __init__(self, modes: ModeBasis, lowest: float) -> None:
        variances, ratios = modes.variances.array, lowest * np.logspace(0, 8, 321)
        self.some = slice(None, None, len(variances) // _MOST_MODES + 1)
        totals = variances[self.some, None] + ratios
        share = len(variances) / len(totals)
        volumes = share * np.log(totals).sum(0) + (modes.size - len(variances)) * np.log(ratios)
        self.ratios, self.inverses = Constant(ratios), Constant(share / totals)
        self.volumes = Constant(volumes - volumes.mean())


class DenseModes(ModeBasis):
    """The eigenvectors of `L L'`, for any real L. `key` tells one L from another."""

    def __init__(self, root: Callable[[], Tensor], cutoff: float, key: str) -> None:
        def factorise() -> Arrays:
            gram = (matrix := root()) @ matrix.T
            variances, vectors = _strongest(gram, cutoff)
            live = gram.diagonal().count_nonzero()
            return {"variances": variances.numpy(), "vectors": vectors.float().numpy(), "live": live.numpy()}

        arrays = cached_arrays(f"{key}-{_REVISION}", factorise)
        self.variances, self._vectors = Constant(arrays["variances"]), Constant(arrays["vectors"])
        self.size = int(arrays["live"])
        self.spare = self.size - len(arrays["variances"])

    def _project(self, values: Tensor) -> Tensor:
        return values @ self._vectors.like(values).T

    def _expand(self, rows: Tensor) -> Tensor:
        return rows @ self._vectors.like(rows)


class Modes(ModeBasis):
    """`A C A' = V diag(variances) V'`, without the modes whose variance is below `cutoff`.

    Samples along one ray are about twice as many as the numbers they hold, so each ray is first reduced to its own
    strong modes. V is then small enough to stay in the processor's cache, whose bandwidth bounds the step.
    """

    def __init__(
        self, gram: Gram, prior: Prior, cutoff: float, uv: np.ndarray, shape: tuple[int, int], optics: dict[str, float]
    ) -> None:
        key = hashlib.sha256(repr((_REVISION, shape, f"{cutoff:.3e}", *optics.values())).encode())
        key.update(uv.tobytes())
        key.update(np.log(prior.spectrum[0]).astype(np.float16).tobytes())
        arrays = cached_arrays(key.hexdigest()[:32], lambda: _factorise(gram, prior, cutoff))
        self._rotation = SparseMatrix(gram.rotation)
        self._factors = [Constant(arrays[name]) for name in ("rays", "vectors") if name in arrays]
        self.variances = Constant(arrays["variances"].ravel())
        self.size = 2 * len(uv)
        self.spare = self.size - int(np.count_nonzero(self._factors[0].array.any(axis=-1)))
        # Repeated samples are spare too, and no part of these directions.
        self._silent_count = int(np.count_nonzero(arrays["silent"].any(axis=1))) if "silent" in arrays else 0
        enough = self._silent_count >= max(_ENOUGH_SILENT, 0.8 * self.spare)
        self._silent = Constant(arrays["silent"]) if enough else None

    def spare_energy(self, values: Tensor) -> Tensor:
        """What the rays leave is enough, and far cheaper. Many silent directions in it stand for it all."""
        if self._silent is not None:
            silent = _by_blocks(rows := self._rotated(values), self._silent.like(rows))
            return silent.square().sum(1, keepdim=True) * (self.spare / self._silent_count)
        first = self._factors[:1]
        return power(values - self._expand(self._project(values, first), first)).sum(1, keepdim=True)

    def _rotated(self, values: Tensor) -> Tensor:
        return self._rotation(torch.view_as_real(values).flatten(1).T).T

    def _project(self, values: Tensor, factors: list[Constant] | None = None) -> Tensor:
        rows = self._rotated(values)
        for factor in factors or self._factors:
            rows = _by_blocks(rows, factor.like(rows).mT)
        return rows

    def _expand(self, rows: Tensor, factors: list[Constant] | None = None) -> Tensor:
        for factor in reversed(factors or self._factors):
            rows = _by_blocks(rows, factor.like(rows))
        return torch.view_as_complex(self._rotation.T(rows.T).T.contiguous().unflatten(1, (-1, 2)))


def _by_blocks(rows: Tensor, blocks: Tensor) -> Tensor:
    """Rows (B, k n) times the block-diagonal matrix of `blocks`, (k, n, m)."""
    if len(rows) == 1 and rows.is_cpu and blocks.is_contiguous() and not torch.compiler.is_exporting():
        # As a weighted bag of the blocks' rows, one frame's product reads memory twice as fast as the BLAS does.
        index = torch.arange(rows.shape[1], dtype=torch.int32)
        starts = index[:: blocks.shape[1]].contiguous()
        return torch.embedding_bag(blocks.flatten(0, 1), index, starts, False, 0, False, rows.flatten())[0].view(1, -1)
    parts = rows.unflatten(1, (len(blocks), -1)).transpose(0, 1).contiguous()
    return torch.bmm(parts, blocks).transpose(0, 1).flatten(1)


def _strongest(matrices: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Eigenvalues (..., K) and eigenvectors as rows (..., K, n), falling. Those below `cutoff` become zero vectors."""
    values, vectors = torch.linalg.eigh(matrices)
    values, vectors = values.flip(-1), vectors.mT.flip(-2)
    keep = max(1, int((values > cutoff).sum(-1).max()))
    return values[..., :keep].clamp(min=cutoff), (vectors * (values > cutoff)[..., None])[..., :keep, :]


def _stack(arrays: list[Tensor]) -> np.ndarray:
    """Stack arrays of unequal shapes, padding each axis with zeros."""
    stacked = torch.zeros(len(arrays), *np.max([array.shape for array in arrays], axis=0), dtype=torch.float32)
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(slice(size) for size in array.shape)] = array
    return stacked.numpy()


def _factorise(gram: Gram, prior: Prior, cutoff: float) -> Arrays:
    require_memory(64 * gram.rows**2, "factorising this instrument", "close other programs, or use fewer samples")
    ray = gram.ray or gram.rows
    count = gram.rows // ray
    all_rays, all_variances, all_vectors = [], [], []
    for matrix in gram.matrices(prior):
        if gram.ray:
            tiles = matrix.view(count, ray, count, ray)
            _, rays = _strongest(tiles.diagonal(dim1=0, dim2=2).permute(2, 0, 1), cutoff)
            matrix = torch.einsum("pai,piqj,qbj->paqb", rays, tiles, rays).flatten(2).flatten(0, 1)
            all_rays.append(rays)
        variances, vectors = _strongest(matrix, cutoff)
        all_variances.append(variances)
        all_vectors.append(vectors.float().unflatten(1, (count, -1)))
    stacked = _stack(all_vectors)
    arrays = {"variances": _stack(all_variances).clip(min=cutoff), "vectors": stacked.reshape(*stacked.shape[:2], -1)}
    if gram.ray:
        rays = torch.from_numpy(_stack(all_rays)).flatten(0, 1)
        live = torch.from_numpy(abs(gram.rotation).sum(axis=1) > 0).view(-1, ray).double()
        silent = _strongest(torch.diag_embed(live) - rays.double().mT @ rays.double(), 0.5)[1]
        arrays |= {"rays": rays.numpy(), "silent": silent.mT.float().contiguous().numpy()}
    return arrays
