"""SPIDER with a lenslet's field of view and a spectral bin's width."""

import numpy as np
import scipy.sparse
import scipy.special
import torch
from torch import Tensor

from sparsight.instruments.spider import Spider
from sparsight.linalg.linear_maps import Constant, SparseMatrix, complex_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.fourier.nufft import NUFFT


class Optics(Operator):
    """Each spectral bin sees the scene times its own taper, averaged over the bin's wavenumbers.

    The optical axis is the middle of the field, and phases still refer to pixel (H//2, W//2).
    """

    def __init__(self, spider: Spider, oversampling: float, width: int) -> None:
        super().__init__(spider.shape, spider.count, is_complex=True)
        sides, uv, bins = np.array(spider.shape[::-1]), spider.uv, spider.sample_bins
        down, across = (np.arange(side) - (side - 1) / 2 for side in spider.shape)
        angles = spider.pixel_size * np.hypot(down[:, None], across)
        self._bins = []
        for number, wavelength in enumerate(spider.wavelengths):
            own, spread = np.flatnonzero(bins == number), spider.bin_width / wavelength if spider.smearing else 0
            # Gauss's rule is exact once it has about a node for each four radians that the phase turns across the bin.
            turn = spread * (np.abs(uv[own]) @ sides / 2).max()
            nodes, weights = np.polynomial.legendre.leggauss(int(turn / 4 + 1.5 * turn ** (1 / 3)) + 2 if spread else 1)
            points = uv[own, None] * (1 + spread / 2 * nodes[:, None])
            factors = weights / 2 * np.exp(1j * (points - uv[own, None]) @ ((sides - 1) / 2 - sides // 2))
            blocks = np.stack([[factors.real, -factors.imag], [factors.imag, factors.real]]).reshape(2, 2, -1)
            starts = np.concatenate([[0], np.cumsum((bins == number) * len(nodes))])
            mixing = scipy.sparse.bsr_array((blocks.transpose(2, 0, 1), np.arange(factors.size), starts))
            x = np.pi * spider.lenslet_diameter / wavelength * angles * spider.taper + 1e-12
            transform = NUFFT(points.reshape(-1, 2), spider.shape, oversampling, width)
            self._bins.append((Constant((2 * scipy.special.j1(x) / x) ** 2), transform, SparseMatrix(mixing)))

    def measure(self, images: Tensor) -> Tensor:
        parts = images.new_zeros(2 * self.count, len(images))
        for taper, transform, mixing in self._bins:
            parts += mixing(torch.view_as_real(transform.measure(images * taper.like(images))).flatten(1).T)
        return complex_rows(parts.T)

    def back_project(self, values: Tensor) -> Tensor:
        parts = torch.view_as_real(values).flatten(1).T
        images = parts.new_zeros(len(values), *self.shape)
        for taper, transform, mixing in self._bins:
            points = complex_rows(mixing.T(parts).T)
            # A factorisation asks for the samples of one bin at a time.
            if torch.compiler.is_exporting() or points.any():
                images.addcmul_(transform.back_project(points), taper.like(parts))
        return images
