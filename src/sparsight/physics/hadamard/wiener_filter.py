"""The Wiener filters of Hadamard patterns, for which `A C A'` is nearly diagonal."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.instruments.walsh import walsh_functions
from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.linear_maps import Constant, apply_linear
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames
from sparsight.physics.hadamard.covariance import WalshCovariance
from sparsight.physics.hadamard.flat_regions import FlatRegions
from sparsight.physics.wiener.evidence import EvidenceGrid
from sparsight.physics.wiener.filter import Filtered, WienerFilter
from sparsight.physics.wiener.hyperparameters import NoiseEstimate
from sparsight.physics.wiener.matrix_filter import MatrixFilter
from sparsight.physics.wiener.points import bounded_by_points
from sparsight.physics.wiener.posterior import Posterior
from sparsight.physics.wiener.prior import Prior

_ITERATIONS = 500
# The share of the readings in which the prior expects least, and whose power is therefore a bound on the noise.
_WEAKEST = 0.1
# Up to this many elements of the pattern matrix, factorising it takes about a second, and makes each frame quicker.
_FACTORISED = 2**23
# The readings' fourth moment over the prior's. Fewer than one training photograph in a hundred exceed it.
_UNLIKE_A_PHOTOGRAPH = 6.0


class DiagonalWalshFilter(WienerFilter):
    """It takes each reading as independent, which is nearly free and gives blocky images.

    `walsh` is (M, 2): each pattern's sign changes down and across. `patterns` gives them as images.
    """

    direct = True
    blocky = True
    tells_image_from_noise = True

    def __init__(self, operator: Operator, prior: Prior, walsh: np.ndarray, patterns: Callable[[], np.ndarray]) -> None:
        variances = _reading_variances(walsh, prior)
        # The white pattern measures the level, and says nothing of the contrast.
        self._not_white = Constant(np.where(walsh.any(axis=1), 1.0, 0.0))
        super().__init__(operator, prior, variances * np.where(walsh.any(axis=1), 1, 1e-9))
        self._reading_variances, self._flat_regions = Constant(variances), FlatRegions.find(operator, walsh)
        self._walsh, self._pixels = walsh, operator.shape[0] * operator.shape[1]
        self._patterns, self._weakest = patterns, Constant(1.0 * (variances <= np.quantile(variances, _WEAKEST)))
        # Orthogonal patterns amplify no rounding errors.
        self.least_noise = 1e-4 * self.noise_floor

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        variances = self._reading_variances.like(noise)
        kept = values if unflagged is None else values * unflagged
        return Filtered(self.operator.adjoint(kept * (variances / self._pixels / (variances + noise))))

    @cached_property
    def exact(self) -> WienerFilter:
        return WalshFilter(self.operator, self.prior, self._walsh, self._patterns) if self.blocky else self

    @cached_property
    def _covariance(self) -> WalshCovariance:
        return WalshCovariance(self._walsh, self.operator.shape, self.prior)

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        residual = values * torch.reciprocal(1 + self._reading_variances.like(noise) / noise)
        return residual if unflagged is None else residual * unflagged

    def error_parts(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """Each pattern covers the whole field, so the error of a flagged or noisier reading is the same everywhere."""
        if unflagged is None and noise.shape[1] == 1:
            return super().error_parts(noise, None)
        typical = noise.median(1, keepdim=True).values
        predicted = self._prediction_variances(typical)
        own, usual = (1 / (1 / predicted + weights) for weights in (self._weights(noise, unflagged), 1 / typical))
        broad, lost, passed = super().error_parts(typical, None).unbind(1)
        excess = (own - usual) @ self._not_white.like(noise) / self._pixels**2
        return torch.stack([broad + excess.clamp(min=0), lost, passed], dim=1)

    def estimate_noise(self, frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
        if self._flat_regions is None:
            found = self._evidence.noise(centred, None, frames.unflagged)
        else:
            sigmas = self._flat_regions.sigmas(centred, frames.unflagged)
            if frames.unflagged is not None and sigmas.isnan().any():
                sigmas = self._evidence.noise(centred, None, frames.unflagged).sigma.where(sigmas.isnan(), sigmas)
            sigmas = sigmas.minimum(self._most_noise(centred, frames.unflagged))
            found = NoiseEstimate(sigmas[0], "flat regions", sigmas[1])
        return bounded_by_points(found, self, centred, frames.unflagged)

    def _most_noise(self, centred: Tensor, unflagged: Tensor | None) -> Tensor:
        """The root mean square of the weakest readings, plus two standard errors."""
        weakest = self._weakest.like(centred)[None] if unflagged is None else self._weakest.like(centred) * unflagged
        count = weakest.sum(1, keepdim=True)
        return (
            ((centred.square() * weakest).sum(1, keepdim=True) + 1e-30) / count * (1 + 2 * (2 / count).sqrt())
        ).sqrt()

    def misfit_variances(self, noise: Tensor) -> Tensor:
        return noise.square() / (self._prediction_variances(noise.median(1, keepdim=True).values) + noise)

    def _prediction_variances(self, noise: Tensor) -> Tensor:
        """The variance with which the others predict each noise-free reading, (B, M), for even noise, (B, 1)."""
        return (1 / self._covariance.inverse_diagonal(noise) - noise).clamp(min=self.least_noise)

    def screening_scores(self, posterior: Posterior, residual: Tensor | None) -> Tensor:
        return posterior.values.square() / (self.variances.like(posterior.noise) + posterior.noise)

    def _component_powers(self, values: Tensor) -> Tensor:
        return values.square()

    @property
    def _component_variances(self) -> np.ndarray:
        return self.variances.array

    def check_against_prior(self, posterior: Posterior) -> Tensor:
        fourth_moment = posterior.frames.mean(self.screening_scores(posterior, None).square())[:, 0] / 3
        usual = ~(fourth_moment > _UNLIKE_A_PHOTOGRAPH)
        # In a scan that is out of step, one reading holds most of the energy, and is far above the white pattern's.
        squares, white = posterior.values.square(), posterior.level / posterior.contrast * self._pixels
        return usual & (squares.amax(1) <= (squares.sum(1) / 2).maximum(4 * white[:, 0].square()))

    @property
    def _mode_variances(self) -> Constant:
        return self._reading_variances

    @cached_property
    def _evidence(self) -> EvidenceGrid:
        return EvidenceGrid(self._reading_variances.array, self.operator.count, self.noise_floor, 1)


class WalshFilter(DiagonalWalshFilter):
    """Its images come from the whole of `A C A'`: at once if the patterns fill a grid, or are few."""

    blocky = False
    tolerance = 1e-3

    def __init__(self, operator: Operator, prior: Prior, walsh: np.ndarray, patterns: Callable[[], np.ndarray]) -> None:
        super().__init__(operator, prior, walsh, patterns)
        small = not self._covariance.complete and operator.count * self._pixels <= _FACTORISED
        self._factorised = MatrixFilter(operator, prior, patterns()) if small else None
        self.direct = self._covariance.complete or small

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        if self._factorised is not None and unflagged is None and noise.shape[1] == 1:
            return self._factorised(values, noise, None)
        weights, converged = self._inverse_covariance(values, noise.detach(), unflagged)
        return Filtered(self._image_of_weights(weights), converged)

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        if self._factorised is not None and unflagged is None and noise.shape[1] == 1:
            return self._factorised.misfit(values, noise, None)
        return noise * self._inverse_covariance(values, noise, unflagged)[0]

    def _inverse_covariance(
        self, values: Tensor, noise: Tensor, unflagged: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """`(A C A' + N)⁻¹ values`, and which frames converged, if that took conjugate gradients."""
        covariance = self._covariance
        if covariance.complete and unflagged is None and noise.shape[1] == 1:
            return covariance.inverse(values, noise), None
        # The preconditioner is the inverse for even noise, with each reading scaled for its own.
        variances, typical = self._reading_variances.like(noise), noise.median(1, keepdim=True).values
        mask = 1 if unflagged is None else unflagged
        scales = mask * ((variances + typical) / (variances + noise)).sqrt()
        converged = torch.ones_like(noise[:, 0], dtype=torch.bool)

        def inverse(right: Tensor) -> Tensor:
            solution = conjugate_gradients(
                lambda weights: covariance(weights).addcmul_(noise, weights) * mask,
                right * mask,
                lambda residual: covariance.inverse(residual * scales, typical) * scales,
                self.tolerance**2 * self.operator.count,
                _ITERATIONS,
            )
            converged.logical_and_(solution.converged)
            return solution.x

        return apply_linear(values, inverse, inverse), converged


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
