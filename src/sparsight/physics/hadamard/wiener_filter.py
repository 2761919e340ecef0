"""The Wiener filters of Hadamard patterns, for which `A C A'` is nearly diagonal."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.instruments.walsh import walsh_functions
from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames
from sparsight.physics.hadamard.covariance import WalshCovariance
from sparsight.physics.hadamard.flat_regions import FlatRegions
from sparsight.physics.wiener.evidence import EvidenceGrid
from sparsight.physics.wiener.filter import Filtered, WienerFilter
from sparsight.physics.wiener.hyperparameters import NoiseEstimate
from sparsight.physics.wiener.points import bounded_by_points
from sparsight.physics.wiener.posterior import Posterior
from sparsight.physics.wiener.prior import Prior

_ITERATIONS = 500
# The factor by which the noise of the flattest regions may be wrong, and the least that it is taken to be.
_LOCAL_ERROR, _LEAST_SIGMA = 1.08, 1e-9
# The readings' fourth moment over the prior's. Fewer than one training photograph in a hundred exceed it.
_UNLIKE_A_PHOTOGRAPH = 6.0


class DiagonalWalshFilter(WienerFilter):
    """It takes each reading as independent, which is nearly free and gives blocky images.

    `walsh` is (M, 2): each pattern's sign changes down and across.
    """

    direct = True
    blocky = True

    def __init__(self, operator: Operator, prior: Prior, walsh: np.ndarray) -> None:
        variances = _reading_variances(walsh, prior)
        # The white pattern measures the level, and says nothing of the contrast.
        super().__init__(operator, prior, variances * np.where(walsh.any(axis=1), 1, 1e-9))
        self._reading_variances, self._flat_regions = Constant(variances), FlatRegions.find(operator, walsh)

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        variances, pixels = self._reading_variances.like(noise), self.operator.shape[0] * self.operator.shape[1]
        kept = values if unflagged is None else values * unflagged
        return Filtered(self.operator.adjoint(kept * (variances / pixels / (variances + noise))))

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        residual = values * torch.reciprocal(1 + self._reading_variances.like(noise) / noise)
        return residual if unflagged is None else residual * unflagged

    def estimate_noise(self, frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
        found = self._evidence.noise(centred, None, frames.unflagged)
        if self._flat_regions is not None:
            # The evidence is the more precise where noise dominates, and far the less elsewhere.
            local = self._flat_regions.sigma(centred, frames.unflagged) + _LEAST_SIGMA
            bounded = found.sigma.maximum(local / _LOCAL_ERROR).minimum(local * _LOCAL_ERROR)
            found = NoiseEstimate(found.sigma.where(local.isnan(), bounded), "evidence and flat regions")
        return bounded_by_points(found, self, centred, frames.unflagged)

    def check_against_prior(self, posterior: Posterior) -> Tensor:
        standardised = posterior.values.square() / (self.variances.like(posterior.noise) + posterior.noise)
        fourth_moment = posterior.frames.mean(standardised.square())[:, 0] / 3
        return ~(fourth_moment > _UNLIKE_A_PHOTOGRAPH)

    @property
    def _mode_variances(self) -> Constant:
        return self._reading_variances

    @cached_property
    def _evidence(self) -> EvidenceGrid:
        return EvidenceGrid(self._reading_variances.array, self.operator.count, self.noise_floor, 1)


class WalshFilter(DiagonalWalshFilter):
    """Its images come from the whole of `A C A'`: at once if the patterns fill a grid or are `factorised`."""

    blocky = False

    def __init__(
        self,
        operator: Operator,
        prior: Prior,
        walsh: np.ndarray,
        covariance: WalshCovariance,
        factorised: WienerFilter | None,
    ) -> None:
        super().__init__(operator, prior, walsh)
        self._covariance, self._factorised = covariance, factorised
        self.direct = covariance.complete or factorised is not None

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        covariance, even = self._covariance, unflagged is None and noise.shape[1] == 1
        if even and self._factorised is not None:
            return self._factorised(values, noise, None)
        if even and covariance.complete:
            return Filtered(self._image_of_weights(covariance.inverse(values, noise)))
        # The preconditioner is the inverse for even noise, with each reading scaled for its own.
        variances, typical = self._reading_variances.like(noise), noise.median(1, keepdim=True).values
        mask = 1 if unflagged is None else unflagged
        scales = mask * ((variances + typical) / (variances + noise)).sqrt()
        solution = conjugate_gradients(
            lambda weights: covariance(weights).addcmul_(noise, weights) * mask,
            values * mask,
            lambda residual: covariance.inverse(residual * scales, typical) * scales,
            self.tolerance**2 * self.operator.count,
            _ITERATIONS,
        )
        return Filtered(self._image_of_weights(solution.x), solution.converged)


def _reading_variances(walsh: np.ndarray, prior: Prior) -> np.ndarray:
    """The variance of each pattern's reading under the unit prior, (M,)."""
    down, across = (
        np.square(walsh_functions(np.arange(orders.max() + 1), basis.shape[1]) @ basis.T)
        for orders, basis in zip(walsh.T, prior.bases, strict=True)
    )
    # Upright and level edges put more of a photograph's power near the axes than the prior has there. Without this
    # factor, fitted to training photographs, the noise is underestimated threefold at 10 dB.
    edges = 1 + 2 / (1 + walsh.min(axis=1)) ** 0.8
    return (down @ prior.spectrum @ across.T)[tuple(walsh.T)] * edges / edges.mean()
