"""The Radon transform of an image of point-like pixels, smoothed by a Kaiser-Bessel kernel."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import SparseMatrix
from sparsight.physics.fourier.kaiser_bessel import Kernel

# Shifted rows are added this many at a time by a dense sum, which leaves that much less to the sparse one.
_BLOCK = 16
# Angles are projected in groups whose shifted rows hold about this many numbers per frame, to stay in cache.
_NUMBERS_PER_GROUP = 2**19


class Detector:
    """Where pixels fall. At angle p, `t = (c − W//2) cos + (r − H//2) sin` is cell `length//2 + t / pitches[p]`.

    Each pitch, which may be negative, makes a step along a row (or a column, if `turned`) a whole number of cells,
    `fineness`, so all the pixels of a row share one set of weights. The length takes in the corners of the field.
    `reach` (P,) is the highest frequency wanted at each angle, in radians per pixel.
    """

    def __init__(
        self, angles: np.ndarray, reach: np.ndarray, shape: tuple[int, int], oversampling: float, width: int
    ) -> None:
        cos, sin = np.cos(angles), np.sin(angles)
        self.shape, self.turned = shape, np.abs(sin) > np.abs(cos)
        leading = np.where(self.turned, sin, cos)
        self.slopes = np.where(self.turned, cos, sin) / leading
        band = float(np.abs(reach * leading).max()) / np.pi
        self.fineness = max(1, int(np.ceil(oversampling * band * (1 - 1e-5))))
        self.pitches = leading / self.fineness
        self.kernel = Kernel(width, band / self.fineness)

        rows, columns = np.where(self.turned[:, None], shape[::-1], shape).T
        sweeps = np.abs(self.slopes) * rows
        self.length = int(np.ceil(self.fineness * (columns + sweeps).max())) + width + 2
        # How many numbers each angle's shifted rows hold.
        self.loads = (self.fineness * (sweeps + _BLOCK) + width) * (columns + _BLOCK)

    @property
    def bytes(self) -> float:
        """About what a `Projection` takes to build and to apply to one frame."""
        entries = self.loads.sum() / _BLOCK + len(self.loads) * max(self.shape) * self.kernel.width
        return 64 * entries + 80 * len(self.loads) * self.length + 24 * self.loads.max()


class Projection:
    """Images (B, H, W) to projections (P, B, length), with each pixel spread by the detector's kernel."""

    def __init__(self, detector: Detector) -> None:
        self._shape = detector.shape
        changes = np.diff(detector.turned) | (np.diff(detector.loads.cumsum() // _NUMBERS_PER_GROUP) > 0)
        groups = np.split(np.arange(len(detector.loads)), np.flatnonzero(changes) + 1)
        self._counts = [len(group) for group in groups]
        self._shears = [_Shear(detector, group) for group in groups]

    def project(self, images: Tensor) -> Tensor:
        rows = {
            turned: torch.nn.functional.pad(images.permute(2, 0, 1) if turned else images.transpose(0, 1), (0, _BLOCK))
            for turned in {shear.turned for shear in self._shears}
        }
        return torch.cat([shear.project(rows[shear.turned]) for shear in self._shears])

    def back_project(self, projections: Tensor) -> Tensor:
        """The adjoint of `project`."""
        sums: dict[bool, Tensor] = {}
        for shear, part in zip(self._shears, projections.split(self._counts), strict=True):
            rows = shear.back_project(part)
            sums[shear.turned] = sums[shear.turned].add_(rows) if shear.turned in sums else rows
        images = projections.new_zeros(projections.shape[1], *self._shape)
        for turned, rows in sums.items():
            images += rows.permute(1, 2, 0) if turned else rows.transpose(0, 1)
        return images


class _Shear:
    """Projection at some angles that all shift rows, or all columns.

    A sparse matrix first sums the rows that move by each whole number of cells, times the kernel's weights. Shifts one
    pixel apart form blocks, which are summed along their diagonals; a second matrix lays those on the detector.
    """

    def __init__(self, detector: Detector, group: np.ndarray) -> None:
        self.turned = bool(detector.turned[group[0]])
        rows, self._columns = detector.shape[::-1] if self.turned else detector.shape
        self._length, fineness, width = detector.length, detector.fineness, detector.kernel.width

        # Where each row's first pixel falls, (angles, rows).
        positions = np.outer(detector.slopes[group], np.arange(rows) - rows // 2) - self._columns // 2
        first, weights = detector.kernel.spread(fineness * positions.ravel() + self._length // 2)
        cells = first.reshape(-1, rows, 1) + np.arange(width) + self._length * np.arange(len(group))[:, None, None]
        places = (cells - cells.min(axis=(1, 2), keepdims=True)) // fineness % _BLOCK
        origins, blocks = np.unique((cells - fineness * places).ravel(), return_inverse=True)
        sources = np.broadcast_to(np.arange(rows)[:, None], cells.shape).ravel()
        self._shift = SparseMatrix(
            scipy.sparse.coo_array(
                (weights.ravel(), (blocks * _BLOCK + places.ravel(), sources)), shape=(len(origins) * _BLOCK, rows)
            )
        )

        # What a partly filled block holds past the end of its own detector is zero.
        targets = origins[:, None] + fineness * np.arange(self._columns + _BLOCK)
        kept = np.flatnonzero(targets // self._length == origins[:, None] // self._length)
        self._lay = SparseMatrix(
            scipy.sparse.coo_array(
                (np.ones(len(kept)), (targets.ravel()[kept], kept)), shape=(len(group) * self._length, targets.size)
            )
        )

    def project(self, rows: Tensor) -> Tensor:
        """(rows, B, columns + block), ending in zeros → (angles, B, length)."""
        frames = rows.shape[1]
        shifted = self._shift(rows.flatten(1))
        size = shifted.shape[1]
        # A stride one short moves each row of a block one place right; what comes in from the left is padding.
        skewed = shifted.as_strided((len(shifted) // _BLOCK, _BLOCK, size), (_BLOCK * size, size - 1, 1))
        sums = skewed.sum(1).view(len(skewed), frames, -1).mT
        return self._lay(sums.reshape(-1, frames)).view(-1, self._length, frames).mT

    def back_project(self, projections: Tensor) -> Tensor:
        """(angles, B, length) → (rows, B, columns)."""
        frames = projections.shape[1]
        sums = self._lay.T(projections.mT.reshape(-1, frames)).view(-1, self._columns + _BLOCK, frames).mT
        shifted = sums.contiguous().unfold(2, self._columns, 1)[:, :, :_BLOCK].transpose(1, 2)
        return self._shift.T(shifted.reshape(-1, frames * self._columns)).view(-1, frames, self._columns)
