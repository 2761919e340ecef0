"""The physics of an instrument that is described by a matrix of patterns."""

from typing import Protocol, cast

import numpy as np

from sparsight.errors import InputError
from sparsight.linalg.dense import Dense
from sparsight.linalg.operator import Operator
from sparsight.physics.base import Physics
from sparsight.physics.wiener.eigen_filter import MAX_ROWS
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.matrix_filter import LargeMatrixFilter, MatrixFilter
from sparsight.physics.wiener.prior import Prior


class _HasMatrix(Protocol):
    @property
    def matrix(self) -> np.ndarray | None: ...


class MatrixPhysics(Physics):
    """The instrument's `matrix`, (M, H, W), holds a real pattern for each sample."""

    operator: Dense
    implausible = (
        "the readings are only noise, or unlike those of any scene through these patterns (check that they are in step "
        "with the patterns and in their order, and sigma)"
    )

    def _make_operator(self) -> Operator:
        if (matrix := cast(_HasMatrix, self.instrument).matrix) is None:
            raise InputError("this instrument's physics is unknown, so it has no operator: name the instrument")
        return Dense(matrix)

    def patterns(self, count: int | None = None) -> np.ndarray:
        return self.operator.matrix.array[:count].reshape(-1, *self.operator.shape)

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        kind = MatrixFilter if self.operator.count <= MAX_ROWS else LargeMatrixFilter
        return kind(self.operator, prior, self.patterns())

    def with_mean_in_one_sample(self) -> tuple[np.ndarray, Operator] | None:
        """A Householder reflection maps the response to a flat image onto the first axis. Even noise stays even."""
        matrix = self.operator.matrix.array
        flat = matrix.sum(axis=1, dtype=np.float64)
        # Patterns without a sign put most of their energy there.
        if flat[1:] @ flat[1:] <= 0.2 * matrix.shape[1] * np.square(matrix).sum(dtype=np.float64):
            return None
        flat[0] += np.copysign(np.linalg.norm(flat), flat[0])
        normal = flat / np.linalg.norm(flat)
        reflected = matrix - 2 * np.outer(normal, normal @ matrix)
        return normal, Dense(reflected.reshape(-1, *self.operator.shape))
