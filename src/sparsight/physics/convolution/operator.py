"""Convolution with a point spread function, by FFTs."""

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory


class Blur(Operator):
    """SciPy's `fftconvolve(image, psf, "same")`: the scene is dark outside the field, and the sensor ends with it."""

    def __init__(self, psf: np.ndarray, shape: tuple[int, int]) -> None:
        super().__init__(shape, shape[0] * shape[1])
        # Each element's offset from the centre. Those that reach beyond the field from every pixel have no effect.
        offsets = [np.arange(size) - (size - 1) // 2 for size in psf.shape]
        inside = [np.abs(each) < side for each, side in zip(offsets, shape, strict=True)]
        offsets = [each[kept] for each, kept in zip(offsets, inside, strict=True)]
        # On a grid of this size, nothing that wraps around lands on the sensor.
        self.grid = [
            scipy.fft.next_fast_len(side + int(np.abs(each).max()), real=True)
            for each, side in zip(offsets, shape, strict=True)
        ]
        require_memory(60 * self.grid[0] * self.grid[1], f"a convolution of {shape[0]}×{shape[1]} pixels", "bin them")
        kernel = np.zeros(self.grid)
        kernel[np.ix_(*offsets)] = psf[np.ix_(*inside)]
        transfer = scipy.fft.rfft2(kernel)
        self._transfer, self._conjugate = (
            Constant(np.stack([each.real, each.imag], axis=-1)) for each in (transfer, transfer.conj())
        )

    def transfer(self, like: Tensor) -> Tensor:
        """The optical transfer function on the `grid`, as `rfft2` lays it out."""
        return torch.view_as_complex(self._transfer.like(like))

    def on_grid(self, row: Tensor) -> Tensor:
        """One frame's samples, (M,), as a picture in the corner of an empty `grid`."""
        margins = (0, self.grid[1] - self.shape[1], 0, self.grid[0] - self.shape[0])
        return torch.nn.functional.pad(row.view(self.shape), margins)

    def measure(self, images: Tensor) -> Tensor:
        return self._filtered(images, self._transfer).flatten(1)

    def back_project(self, values: Tensor) -> Tensor:
        return self._filtered(values.unflatten(1, self.shape), self._conjugate)

    def _filtered(self, images: Tensor, transfer: Constant) -> Tensor:
        spectrum = torch.fft.rfft2(images, self.grid).mul_(torch.view_as_complex(transfer.like(images)))
        return torch.fft.irfft2(spectrum, self.grid)[:, : self.shape[0], : self.shape[1]].contiguous()
