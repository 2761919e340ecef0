"""`A C A'` for Hadamard patterns, and nearly its inverse, on the coarsest grid that holds the patterns."""

import numpy as np
from torch import Tensor

from sparsight.instruments.walsh import walsh_functions
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.separable import MatrixAxis, Separable
from sparsight.physics.hadamard.transform import Hadamard
from sparsight.physics.wiener.prior import Prior, cosine_basis


class WalshCovariance:
    """Summing over blocks of pixels folds each cosine onto one of the coarse grid's, so the prior stays diagonal there.

    If the patterns are `complete` on that grid, `inverse` is exact. Else it is the inverse for all patterns, cut down
    to the measured ones, with which conjugate gradients take a tenth as many iterations as with the diagonal.
    """

    def __init__(self, walsh: np.ndarray, shape: tuple[int, int], prior: Prior) -> None:
        height, width = (
            min(side, max(2, 1 << int(most).bit_length())) for side, most in zip(shape, walsh.max(0), strict=True)
        )
        self._patterns, self.complete = Hadamard(walsh, (height, width)), len(walsh) == height * width
        bases = [cosine_basis(side, side) for side in (height, width)]
        self._cosines = Separable(*(MatrixAxis(basis / len(basis) ** 0.5) for basis in bases))
        down, across = (
            profiles @ np.square(fine.reshape(len(fine), len(coarse), -1).sum(2) @ coarse.T) * len(coarse)
            for profiles, fine, coarse in zip(prior.profiles, prior.bases, bases, strict=True)
        )
        self._spectrum = Constant((down.T @ across)[..., None])
        # The share of each cosine in each Walsh function, along each axis.
        self._shares = [
            Constant(np.square(walsh_functions(np.arange(len(basis)), len(basis)) @ basis.T) / len(basis))
            for basis in bases
        ]
        self._places = Constant(walsh @ [width, 1])

    def __call__(self, values: Tensor) -> Tensor:
        return self._filtered(values, self._spectrum.like(values))

    def inverse(self, values: Tensor, noise: Tensor) -> Tensor:
        """`(A C A' + noise)⁻¹ values`, for even noise, (B, 1)."""
        return self._filtered(values, (self._spectrum.like(values) + noise[:, 0]).reciprocal())

    def inverse_diagonal(self, noise: Tensor) -> Tensor:
        """The diagonal of that inverse, (B, M): one over the variance with which the other readings predict each."""
        down, across = (shares.like(noise) for shares in self._shares)
        inverse = (self._spectrum.like(noise)[..., 0] + noise[..., None]).reciprocal()
        return (down @ inverse @ across.T).flatten(1).index_select(1, self._places.like(noise))

    def _filtered(self, values: Tensor, gains: Tensor) -> Tensor:
        return self._patterns(self._cosines.synthesise(self._cosines.analyse(self._patterns.adjoint(values)) * gains))
