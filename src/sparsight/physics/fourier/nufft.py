"""The non-uniform fast Fourier transform."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import SparseMatrix, complex_rows
from sparsight.linalg.operator import Operator
from sparsight.linalg.separable import Separable
from sparsight.memory import require_memory
from sparsight.physics.fourier.kaiser_bessel import KaiserBessel
from sparsight.physics.fourier.quadrant import Quadrant

# From this many samples on, a compiled loop is so much quicker than stored weights that it is worth loading.
_MANY_SAMPLES = 2**15
# The gridder's table of weights is too coarse for wider kernels.
_WIDEST_GRIDDED = 10


def nufft(uv: np.ndarray, shape: tuple[int, int], oversampling: float, width: int) -> Operator:
    """The NUFFT that suits this many samples."""
    if len(uv) < _MANY_SAMPLES or width > _WIDEST_GRIDDED:
        return NUFFT(uv, shape, oversampling, width)
    from sparsight.physics.fourier.gridder import Gridder

    return Gridder(uv, shape, oversampling, width)


class NUFFT(Operator):
    """Mars et al.'s eq. 16, with a Kaiser-Bessel kernel of `width` × `width` cells on an oversampled grid.

    Only the occupied band of one quadrant of the grid is computed, as the four real sums that `Quadrant` describes.
    They share one set of interpolation weights, as do samples that mirror each other.
    """

    def __init__(self, uv: np.ndarray, shape: tuple[int, int], oversampling: float, width: int) -> None:
        super().__init__(shape, len(uv), is_complex=True)
        require_memory(
            len(uv) * (32 * width**2 + 300) + 32 * oversampling**2 * shape[0] * shape[1],
            f"a NUFFT of {len(uv):,} samples on {shape[0]}×{shape[1]} pixels",
            "use fewer samples or pixels, or a narrower kernel",
        )
        quadrant = Quadrant.fold(uv)
        across = KaiserBessel(quadrant.points[:, 0], shape[1], oversampling, width)
        down = KaiserBessel(quadrant.points[:, 1], shape[0], oversampling, width)
        self._rows, columns, points = len(down.indices), len(across.indices), len(quadrant.points)
        # Threads take runs of rows, and most samples lie in the first few. So those are dealt out.
        order = np.argsort(np.arange(self._rows) % width, kind="stable")
        self._grid = Separable(down.axis(interleaved=False, order=order), across.axis(interleaved=True))

        rows = np.argsort(order)[down.starts[:, None] + np.arange(width)]
        cells = (rows * columns + across.starts[:, None])[:, :, None] + np.arange(width)
        weights = down.weights[:, :, None] * across.weights[:, None, :]
        starts = np.arange(points + 1) * width**2
        self._interpolate = SparseMatrix(
            scipy.sparse.csr_array((weights.ravel(), cells.ravel(), starts), shape=(points, self._rows * columns))
        )
        mixing = scipy.sparse.bsr_array(
            (quadrant.mixing, quadrant.owners, np.arange(len(uv) + 1)), shape=(2 * len(uv), 4 * points)
        ).tocsr()
        mixing.eliminate_zeros()
        self._unfold = SparseMatrix(mixing)

    def measure(self, images: Tensor) -> Tensor:
        frames = images.shape[0]
        table = _swapped(self._grid.analyse(images).view(2, -1, frames, 2), 0).view(-1, 4 * frames)
        parts = self._unfold(self._interpolate(table).view(-1, frames))
        return complex_rows(parts.T)

    def back_project(self, values: Tensor) -> Tensor:
        frames = values.shape[0]
        parts = torch.view_as_real(values).reshape(frames, -1).T
        table = self._interpolate.T(self._unfold.T(parts).view(-1, 4 * frames))
        return self._grid.synthesise(_swapped(table.view(-1, 2, frames, 2), 1).view(2 * self._rows, -1, frames))


def _swapped(pairs: Tensor, short: int) -> Tensor:
    """(a, b, n, 2) → (b, a, n, 2), where axis `short` has length 2. Complex numbers move several times faster."""
    if torch.compiler.is_exporting():
        return pairs.transpose(0, 1).contiguous()
    return torch.view_as_real(torch.stack(torch.view_as_complex(pairs).unbind(short), dim=1 - short))
