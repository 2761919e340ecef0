"""The SARA dictionary: the pixel basis and the Daubechies wavelet bases db1 to db8."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pywt
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import SparseMatrix

WAVELETS = tuple(f"db{order}" for order in range(1, 9))

# Larger images take the wavelets in groups, which keeps a group's arrays in the processor's cache.
_COEFFICIENTS_PER_GROUP = 2**19


@dataclass(frozen=True)
class Band:
    """Level 1 is the finest, and the pixels are level 0.

    `shape` is (H, W) for the pixels, (3, wavelets, rows, columns) for details and (wavelets, rows, columns) for the
    coarsest approximations. Odd levels are stored transposed.
    """

    kind: Literal["pixels", "details", "coarse"]
    level: int
    wavelets: tuple[str, ...]
    shape: tuple[int, ...]


class Sara:
    """Nine orthonormal bases side by side, so that `synthesise(analyse(x)) = 9 x`. It carries no gradient.

    The wavelets wrap around the image's edges, as in PyWavelets' mode "periodization". An odd length is extended by
    one zero at each level where it occurs, which keeps the norm at any size.
    """

    bases = 1 + len(WAVELETS)

    def __init__(self, shape: tuple[int, int], levels: int) -> None:
        self.shape, self.bands = shape, [Band("pixels", 0, (), shape)]
        self._groups: list[list[_Level]] = []
        size = max(1, _COEFFICIENTS_PER_GROUP // (shape[0] * shape[1]))
        for first in range(0, len(WAVELETS), size):
            names, sides = WAVELETS[first : first + size], shape
            self._groups.append([])
            for level in range(1, levels + 1):
                self._groups[-1].append(_Level(names, sides, shared=level == 1))
                sides = self._groups[-1][-1].halved
                self.bands.append(Band("details", level, names, (3, len(names), *sides)))
            self.bands.append(Band("coarse", levels, names, (len(names), *sides)))

    def analyse(self, images: Tensor) -> Iterator[Tensor]:
        """Ψ' x, for images (B, H, W): one flat (n, B) array for each of `bands`, made as it is asked for."""
        pixels = images.detach().permute(1, 2, 0).contiguous().flatten().view(-1, len(images))
        yield pixels.clone()
        for group in self._groups:
            coarse = pixels
            for level in group:
                coarse, details = level.split(coarse)
                yield details
            yield coarse

    def synthesise(self, coefficients: Sequence[Tensor]) -> Tensor:
        """The adjoint: an (n, B) array for each of `bands` → (B, H, W)."""
        pixels, *left = (band.detach() for band in coefficients)
        for group in reversed(self._groups):
            coarse = left.pop()
            for level in reversed(group):
                coarse = level.merge(coarse, left.pop())
            pixels = coarse.add_(pixels)
        return pixels.T.reshape(-1, *self.shape).contiguous()


class _Level:
    """One halving of several wavelets at once, on arrays whose last axis is the batch.

    Filtering down the columns is a sparse matrix times whole rows. That costs only each filter's own taps, runs on long
    contiguous vectors, and has the wrap-around built in. A transposition between two such passes does the other axis,
    and is never undone. If the input is `shared`, it is one image for all wavelets.
    """

    def __init__(self, names: Sequence[str], shape: tuple[int, int], shared: bool) -> None:
        self._height, self._width = shape
        self.halved = ((shape[1] + 1) // 2, (shape[0] + 1) // 2)
        join = scipy.sparse.vstack if shared else scipy.sparse.block_diag
        self._down = SparseMatrix(scipy.sparse.vstack([join(filters) for filters in _filters(names, self._height)]))
        low, high = (scipy.sparse.block_diag(filters) for filters in _filters(names, self._width))
        self._coarse = SparseMatrix(low)
        self._details = SparseMatrix(scipy.sparse.block_array([[high, None], [None, low], [None, high]]))

    def split(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(n, B) → the approximations and the details, flat in the same way."""
        frames, half = images.shape[1], self.halved[1]
        rows = self._down(images.view(-1, self._width * frames))
        columns = _transpose(rows.view(-1, half, self._width, frames)).view(-1, half * frames)
        return self._coarse(columns[: len(columns) // 2]).view(-1, frames), self._details(columns).view(-1, frames)

    def merge(self, coarse: Tensor, details: Tensor) -> Tensor:
        """The adjoint of `split`."""
        frames, half = coarse.shape[1], self.halved[1]
        columns = self._details.T(details.reshape(-1, half * frames))
        columns[: len(columns) // 2].add_(self._coarse.T(coarse.reshape(-1, half * frames)))
        rows = _transpose(columns.view(-1, self._width, half, frames))
        return self._down.T(rows.view(-1, self._width * frames)).view(-1, frames)


def _filters(names: Sequence[str], length: int) -> tuple[list[scipy.sparse.sparray], list[scipy.sparse.sparray]]:
    """Each wavelet's low-pass and high-pass filter, with decimation, as a (⌈length / 2⌉, length) matrix."""
    half = (length + 1) // 2

    def matrix(taps: list[float]) -> scipy.sparse.csr_array:
        rows, offsets = np.indices((half, len(taps))).reshape(2, -1)
        columns = (2 * rows + len(taps) // 2 - offsets) % (2 * half)
        return scipy.sparse.csr_array((np.tile(taps, half), (rows, columns)), shape=(half, 2 * half))[:, :length]

    wavelets = [pywt.Wavelet(name) for name in names]
    return [matrix(wavelet.dec_lo) for wavelet in wavelets], [matrix(wavelet.dec_hi) for wavelet in wavelets]


def _transpose(planes: Tensor) -> Tensor:
    """(n, a, b, B) → (n, b, a, B), contiguous."""
    count, a, b, frames = planes.shape
    if frames > 1 or not planes.is_cpu:
        return planes.transpose(1, 2).contiguous()
    # Shuffling the channels of a channels-last array is a transposition, and its kernel is four times as fast.
    return torch.channel_shuffle(planes.view(count, 1, 1, a * b).permute(0, 3, 1, 2), a).view(count, b, a, 1)
