"""An interferometer's weighted normal operator, `A' diag(w) A`, as a convolution."""

import numpy as np
import torch
from torch import Tensor

from sparsight.physics.fourier.nufft import nufft


class Toeplitz:
    """The kernel is the point spread function over twice the field, so FFTs apply it at a cost that is free of M."""

    def __init__(self, uv: np.ndarray, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._wide = nufft(uv, (2 * shape[0], 2 * shape[1]), oversampling=1.5, width=8)

    def spectrum(self, weights: Tensor) -> Tensor:
        """The kernel's transform, (..., 2H, W + 1), for weights (..., M)."""
        kernel = self._wide.adjoint(weights) * 2 / (self._shape[0] * self._shape[1]) ** 0.5
        # Only the first row and column, which no pair of pixels uses, keep the kernel from being even.
        return torch.fft.rfft2(torch.fft.ifftshift(kernel, dim=(-2, -1))).real.contiguous()

    def __call__(self, images: Tensor, spectrum: Tensor) -> Tensor:
        """Images (..., H, W) broadcast against the spectrum."""
        height, width = self._shape
        return torch.fft.irfft2(torch.fft.rfft2(images, self._wide.shape) * spectrum)[..., :height, :width]
