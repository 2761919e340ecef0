"""A dense matrix as an operator."""

import numpy as np
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, complex_rows, real_rows
from sparsight.linalg.operator import Operator


class Dense(Operator):
    """Each sample is the inner product of the image with one of the real or complex `patterns`, (M, H, W)."""

    def __init__(self, patterns: np.ndarray) -> None:
        super().__init__(patterns.shape[1:], len(patterns), np.iscomplexobj(patterns))
        rows = np.stack([patterns.real, patterns.imag], axis=1) if self.is_complex else patterns
        self.matrix = Constant(rows.reshape(-1, self.shape[0] * self.shape[1]))

    def measure(self, images: Tensor) -> Tensor:
        rows = images.flatten(1) @ self.matrix.like(images).T
        return complex_rows(rows) if self.is_complex else rows

    def back_project(self, values: Tensor) -> Tensor:
        rows = real_rows(values)
        return (rows @ self.matrix.like(rows)).view(-1, *self.shape)
