"""The Kaiser-Bessel interpolation kernel, for one axis of a non-uniform FFT."""

import numpy as np
import scipy.fft
import scipy.special

from sparsight.linalg.separable import Axis, FourierAxis, MatrixAxis

# A matrix product beats the FFT until it has about this many outputs per unit of oversampling.
_MATRIX_OUTPUTS = 200


class Kernel:
    """A kernel of `width` cells, for a grid on which the fraction `band` of the transform's period is in use."""

    def __init__(self, width: int, band: float) -> None:
        self.width = width
        # Beatty, Nishimura and Pauly (2005): the first alias falls just past the edge of the kernel's main lobe.
        self._beta = np.pi * np.sqrt((width * (1 - band / 2)) ** 2 - 0.8)

    def spread(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first cell that each position reaches, (n,), and the weights of the cells from there, (n, width)."""
        first = np.floor(positions - self.width / 2).astype(np.int64) + 1
        offsets = (first[:, None] + np.arange(self.width) - positions[:, None]) * 2 / self.width
        return first, scipy.special.i0(self._beta * np.sqrt(np.maximum(1 - offsets**2, 0))) / np.sinh(self._beta)

    def taper(self, cycles: np.ndarray) -> np.ndarray:
        """One over the kernel's Fourier transform, at `cycles` per cell."""
        root = np.sqrt((self._beta**2 - (np.pi * self.width * cycles) ** 2).astype(complex))
        return (np.sinh(self._beta) * root / (self.width * np.sinh(root))).real


class KaiserBessel:
    """Interpolates `Σ_n x[n] exp(−i f (n − side//2)) / √side`, at frequencies f ≥ 0, from an oversampled grid.

    `indices` are the grid frequencies that are needed, in units of 2π / length. Frequency k takes `weights[k]`
    times the sums at `indices[starts[k]:][:width]`, of x times `taper`, which undoes the kernel's smoothing.
    """

    def __init__(self, frequencies: np.ndarray, side: int, oversampling: float, width: int) -> None:
        self.length = scipy.fft.next_fast_len(int(np.ceil(oversampling * side)), real=True)
        self._side = side
        self.kernel = kernel = Kernel(width, side / self.length)
        first, self.weights = kernel.spread(frequencies * self.length / (2 * np.pi))
        self.indices = np.arange(first.min(), first.max() + width)
        self.starts = first - first.min()
        self.taper = kernel.taper(self._pixels / self.length) / np.sqrt(side)

    @property
    def _pixels(self) -> np.ndarray:
        return np.arange(self._side) - self._side // 2

    def axis(self, interleaved: bool, order: np.ndarray | slice = slice(None)) -> Axis:
        """The transform to the cosine and sine sums at `indices[order]`, laid out as `FourierAxis` describes."""
        if 2 * len(self.indices) * self._side > _MATRIX_OUTPUTS * self.length:
            return FourierAxis(self.taper, self.length, self.indices[order], interleaved)
        phase = 2 * np.pi / self.length * np.outer(self.indices[order], self._pixels)
        waves = np.stack([np.cos(phase), np.sin(phase)], axis=int(interleaved))
        return MatrixAxis(waves.reshape(-1, self._side) * self.taper)
