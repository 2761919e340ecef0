"""Two-dimensional transforms made of one transform per axis."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.onednn import product


class Axis(Protocol):
    """A map from N numbers to K. It also swaps the axes, so that two in a row need no transposition between them."""

    def analyse(self, lines: Tensor) -> Tensor:
        """(n, N) → (K, n), in either order in memory."""

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """The adjoint, (K, n) → (n, N)."""


class MatrixAxis:
    """Any (K, N) matrix."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self._transposed = Constant(matrix), Constant(matrix.T)

    def analyse(self, lines: Tensor) -> Tensor:
        return product(self._matrix.like(lines), lines)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        # The second factor of a product may be strided at no cost; the first is copied.
        lines, matrix = coefficients.T, self._transposed.like(coefficients)
        return product(lines, matrix) if lines.is_contiguous() else product(matrix, lines).T


class FourierAxis:
    """Sums `Σ_n taper[n] x[n] cos(2π j (n − N//2) / length)` and the same with sines, for j in `indices`, by an FFT.

    The K = 2 × len(indices) outputs run (cos, sin) by index if `interleaved`, else all cosines and then all sines.
    """

    def __init__(self, taper: np.ndarray, length: int, indices: np.ndarray, interleaved: bool) -> None:
        self._taper, self._length, self._interleaved = Constant(taper), length, interleaved
        wrapped = indices % length
        bins = np.minimum(wrapped, length - wrapped)
        self._bins = Constant(bins)
        # The transform gives cos − i sin, and a bin past the middle mirrors one before it.
        self._signs = Constant(np.stack([np.ones(len(bins)), np.where(wrapped == bins, -1.0, 1.0)], axis=1))
        self._halves = Constant(np.where((bins == 0) | (2 * bins == length), 1.0, 0.5)[:, None])

    def analyse(self, lines: Tensor) -> Tensor:
        side, taper = lines.shape[1], self._taper.like(lines)
        padded = lines.new_zeros(len(lines), self._length)
        torch.mul(lines[:, side // 2 :], taper[side // 2 :], out=padded[:, : side - side // 2])
        torch.mul(lines[:, : side // 2], taper[: side // 2], out=padded[:, -(side // 2) :])
        bins = self._bins.like(lines).expand(len(lines), -1)
        sums = torch.view_as_real(torch.fft.rfft(padded).gather(1, bins)).mul_(self._signs.like(lines))
        return (sums if self._interleaved else sums.mT).reshape(len(lines), -1).T

    def synthesise(self, coefficients: Tensor) -> Tensor:
        lines, taper = coefficients.T.contiguous(), self._taper.like(coefficients)
        sums = lines.view(len(lines), -1, 2) if self._interleaved else lines.view(len(lines), 2, -1).mT
        sums = torch.view_as_complex((sums * (self._signs.like(lines) * self._halves.like(lines))).contiguous())
        bins = self._bins.like(lines).expand(len(lines), -1)
        spectrum = sums.new_zeros(len(lines), self._length // 2 + 1).scatter_add_(1, bins, sums)
        padded = torch.fft.irfft(spectrum, self._length, norm="forward")
        side = len(taper)
        return torch.cat([padded[:, -(side // 2) :], padded[:, : side - side // 2]], dim=1).mul_(taper)


class Separable:
    """Images (B, H, W) to coefficients (K_vertical, K_horizontal, B), and the adjoint."""

    def __init__(self, vertical: Axis, horizontal: Axis) -> None:
        self._vertical, self._horizontal = vertical, horizontal

    def analyse(self, images: Tensor) -> Tensor:
        frames, height, width = images.shape
        half_way = self._horizontal.analyse(images.reshape(-1, width).contiguous())
        both = self._vertical.analyse(half_way.contiguous().view(-1, height)).contiguous()
        return both.view(both.shape[0], -1, frames)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        _, across, frames = coefficients.shape
        half_way = self._vertical.synthesise(coefficients.flatten(1))
        height = half_way.shape[1]
        if frames > 1 or half_way.stride(0) != 1:
            half_way = half_way.view(across, frames, height).permute(1, 2, 0).contiguous().view(-1, across).T
        return self._horizontal.synthesise(half_way).view(frames, height, -1)
