"""The physics of a camera with exact Hadamard patterns."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from sparsight.instruments.single_pixel import SinglePixel
from sparsight.linalg.operator import Operator
from sparsight.physics.base import Physics
from sparsight.physics.hadamard.transform import Hadamard
from sparsight.physics.hadamard.wiener_filter import DiagonalWalshFilter, WalshFilter
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.prior import Prior


class HadamardPhysics(Physics):
    """The patterns are orthogonal, and have a fast transform."""

    instrument: SinglePixel
    implausible = (
        "the readings are only noise, or unlike those of an ordinary scene (check the order of the patterns and the "
        "sign of the readings; a test chart can do this too)"
    )

    @property
    def cheap_to_check(self) -> bool:
        return True

    @property
    def sees_offset(self) -> bool:
        return not self.instrument.paired

    @cached_property
    def _walsh(self) -> np.ndarray:
        assert self.instrument.walsh is not None
        return self.instrument.walsh

    def _make_operator(self) -> Operator:
        return Hadamard(self._walsh, self.instrument.shape)

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        kind = WalshFilter if exact else DiagonalWalshFilter
        return kind(self.operator, prior, self._walsh, lambda: self.instrument.matrix)

    @cached_property
    def inverse_weights(self) -> Callable[[Tensor], Tensor]:
        pixels = math.prod(self.instrument.shape)
        return lambda precision: (precision > 0) / pixels
