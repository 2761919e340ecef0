"""Any real matrix of patterns."""

import numpy as np
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator


class Dense(Operator):
    is_complex = False

    def __init__(self, patterns: np.ndarray) -> None:
        """`patterns` is (M, H, W)."""
        super().__init__((patterns.shape[1], patterns.shape[2]), len(patterns))
        self.matrix = Constant(patterns.reshape(len(patterns), -1))

    def measure(self, images: Tensor) -> Tensor:
        return images.flatten(1) @ self.matrix.like(images).T

    def back_project(self, values: Tensor) -> Tensor:
        return (values @ self.matrix.like(values)).view(-1, *self.shape)
