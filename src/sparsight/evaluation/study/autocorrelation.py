"""An autocorrelation is a nonlinear measurement, which a study simulates so that methods can learn it from pairs."""

import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.linalg.operator import Operator


class AutocorrelationOperator(Operator):
    """This gives the autocorrelation at the H × (2W − 1) lags that its symmetry does not repeat. It only simulates."""

    is_complex = False

    def measure(self, images: Tensor) -> Tensor:
        height, width = self.shape
        size = (2 * height - 1, 2 * width - 1)
        return torch.fft.irfft2(torch.fft.rfft2(images, size).abs().square(), size)[:, :height].flatten(1)

    def back_project(self, values: Tensor) -> Tensor:
        raise InputError("an autocorrelation is not linear, so it has no adjoint: use a method that learns from pairs")
