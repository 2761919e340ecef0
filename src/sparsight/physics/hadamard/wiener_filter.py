"""The Wiener step for Hadamard patterns, where `A C A'` is nearly diagonal."""

import numpy as np
import torch
from torch import Tensor

from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import is_hadamard
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.walsh import walsh_functions
from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.physics.hadamard.covariance import WalshCovariance
from sparsight.physics.hadamard.flat_regions import FlatRegions
from sparsight.physics.wiener.filter import WienerStep
from sparsight.physics.wiener.modes import ModeBasis

# Up to this many elements of the pattern matrix, factorising it takes about a second, and makes each frame quicker.
_FACTORISED = 2**23
_ITERATIONS = 500
# In standard deviations of a sample.
_TOLERANCE = 1e-4


def build_step(instrument: Instrument, operator: Operator, exact: bool = True) -> WienerStep:
    """Unless the step must be `exact`, Hadamard patterns take the prior as diagonal, which is nearly free."""
    return HadamardStep(instrument, operator, exact) if is_hadamard(instrument) else WienerStep(instrument, operator)


class _Samples(ModeBasis):
    """Each sample is a mode."""

    diagonal = True

    def __init__(self, variances: np.ndarray) -> None:
        self.variances, self.size, self.spare = Constant(variances), len(variances), 0

    def _project(self, values: Tensor) -> Tensor:
        return values

    def _expand(self, rows: Tensor) -> Tensor:
        return rows


class HadamardStep(WienerStep):
    """With only its diagonal, `A C A'` gives blocky images. An `exact` step takes all of it."""

    modes: ModeBasis

    def __init__(self, instrument: Instrument, operator: Operator, exact: bool) -> None:
        self._pixels = operator.shape[0] * operator.shape[1]
        super().__init__(instrument, operator)
        assert isinstance(instrument, SinglePixel) and instrument.walsh is not None
        self.flat_regions = FlatRegions.find(operator, instrument.walsh)
        self._covariance = WalshCovariance(instrument.walsh, instrument.shape, self.prior) if exact else None
        small = self._covariance and not self._covariance.complete and operator.count * self._pixels <= _FACTORISED
        self._factorised = WienerStep(instrument, operator) if small else None

    @property
    def direct(self) -> bool:
        return self._covariance is None or self._covariance.complete or self._factorised is not None

    def _variances(self) -> np.ndarray:
        assert isinstance(self._instrument, SinglePixel)
        walsh = self._instrument.walsh
        assert walsh is not None
        down, across = (
            np.square(walsh_functions(np.arange(orders.max() + 1), basis.shape[1]) @ basis.T)
            for orders, basis in zip(walsh.T, self.prior.bases, strict=True)
        )
        # Upright and level edges put more of a photograph's power near the axes than the prior has there. Without
        # this factor, fitted to training photographs, the noise is underestimated threefold at 10 dB.
        edges = 1 + 2 / (1 + walsh.min(axis=1)) ** 0.8
        self._whole = (down @ self.prior.spectrum @ across.T)[tuple(walsh.T)] * edges / edges.mean()
        return self._whole * np.where(walsh.any(axis=1), 1, 1e-9)

    def _modes(self) -> ModeBasis:
        return _Samples(self._whole)

    def __call__(self, residual: Tensor, noise: Tensor, unflagged: Tensor | None) -> tuple[Tensor, Tensor | None]:
        even = unflagged is None and noise.shape[1] == 1
        if self._factorised is not None and even:
            return self._factorised(residual, noise, unflagged)
        variances, kept = self.modes.variances.like(noise), residual if unflagged is None else residual * unflagged
        if (covariance := self._covariance) is None:
            return self.operator.adjoint(kept * (variances / self._pixels / (variances + noise))), None
        if covariance.complete and even:
            return self._image(covariance.inverse(kept, noise)), None

        typical, mask = noise.median(1, keepdim=True).values, 1 if unflagged is None else unflagged
        scales = mask * ((variances + typical) / (variances + noise)).sqrt()
        weights, converged = conjugate_gradients(
            lambda weights: covariance(weights).addcmul_(noise, weights) * mask,
            kept,
            lambda left: covariance.inverse(left * scales, typical) * scales,
            noise.new_full((len(kept), 1), _TOLERANCE**2 * self.operator.count),
            _ITERATIONS,
        )
        return self._image(weights), converged

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        left = values * torch.reciprocal(1 + self.modes.variances.like(noise) / noise)
        return left if unflagged is None else left * unflagged
