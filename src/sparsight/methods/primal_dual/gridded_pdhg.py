"""The unconstrained problem for very many visibilities, with an iteration that never touches them.

The gradient of χ² is `2 (A' W A x − A' W y)`: a convolution with the point spread function, less the dirty image. The
method is Chambolle and Pock's, with duals u for the coefficients and p for positivity. Its primal step is a rough
Newton step, with the density of the samples in the uv plane as the preconditioner.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sparsight.linalg.operator import Operator
from sparsight.methods.primal_dual.pdhg import PERIOD, Misfit, image_size
from sparsight.methods.primal_dual.sparsity import Sparsity, total
from sparsight.physics.fourier.toeplitz import Toeplitz

_RELAXATION = 1.4
# The dual step, over the geometric mean of the misfit's curvature and the penalty's (the duals' size over the image's).
_BALANCE = 9.0
# The convolution is right to about this part of the dirty image's peak, so the penalty must pull harder than that.
_ACCURACY = 3e-6
_TINY = 1e-30
_INNER = 3


class GriddedPDHG:
    """One frame at a time."""

    def __init__(
        self, operator: Operator, toeplitz: Toeplitz, sparsity: Sparsity, weights: Sequence[Tensor], misfit: Misfit
    ) -> None:
        assert misfit.weight is not None
        self._toeplitz, self._sparsity, self._weights = toeplitz, sparsity, weights
        dirty = operator.adjoint(misfit.precision * misfit.values)
        factor = 2 / misfit.weight.maximum(2 * _ACCURACY * dirty.abs().max() / sparsity.fine_weight)
        self._dirty, self._spectrum = factor * dirty, factor * toeplitz.spectrum(misfit.precision)
        # The part of χ² that an image can change is about one for each pixel, however many samples there are.
        self._noise_term = factor / 2 * min(dirty.numel(), operator.count)
        wrapped = torch.cat([self._spectrum[:, -1:], self._spectrum], dim=1).clamp(min=0)
        self._density = nn.functional.max_pool2d(wrapped, 3, 2, padding=(0, 1))

    def solve(self, start: Tensor, iterations: int, tolerance: float, stop_early: bool) -> tuple[Tensor, Tensor]:
        sparsity, bases = self._sparsity, self._sparsity.dictionary.bases
        x, p, u = start.clone(), torch.zeros_like(start), [band.zero_() for band in sparsity.analyse(start)]
        blurred, lows = self._toeplitz(x, self._spectrum), [-weight for weight in self._weights]
        largest_u = total(*(w.square().expand_as(band) for w, band in zip(self._weights, u, strict=True)))
        least_size, converged = 1e-2 * image_size(start) + _TINY, False
        for iteration in range(iterations):
            if iteration % PERIOD == 0:
                soft = (largest_u / bases).sqrt() / (image_size(x) + least_size)
                step = _BALANCE * float(soft * (soft + self._density.mean())) ** 0.5 / bases
            gradient = sparsity.synthesise(u).add_(p).add_(blurred).sub_(self._dirty)
            change, bend = self._descend(gradient, 2 * bases * step)
            if (iteration + 1) % PERIOD == 0 or iteration + 1 == iterations:
                gap, slope = self._errors(x, u, p, -(change * gradient).sum() * 2 * bases * step)
                if (converged := gap + slope <= tolerance) and stop_early:
                    break
                blurred = self._toeplitz(x, self._spectrum)
            ahead = x.add(change, alpha=2).mul_(step)
            for dual, band, low, high in zip(u, sparsity.analyse(ahead), lows, self._weights, strict=True):
                dual.lerp_(band.add_(dual).clamp_min_(low).clamp_max_(high), _RELAXATION)
            p.lerp_(p.add(ahead, alpha=bases).clamp_(max=0), _RELAXATION)
            x.add_(change, alpha=_RELAXATION)
            blurred.add_(bend, alpha=_RELAXATION)
        return x.clamp_(min=0), torch.tensor([converged], device=x.device)

    def _descend(self, gradient: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
        """A few preconditioned conjugate gradients on `(H + ridge) change = −gradient`, and H change, for the misfit's
        Hessian H.
        """
        change, bend, direction = (torch.zeros_like(gradient) for _ in range(3))
        left, inverse, energy = gradient.neg(), (self._density + ridge).reciprocal_(), 1.0
        for _ in range(_INNER):
            filtered = torch.fft.irfft2(torch.fft.rfft2(left).mul_(inverse), left.shape[1:])
            previous, energy = energy, float(left.flatten() @ filtered.flatten())
            direction = filtered.add_(direction, alpha=energy / (previous + _TINY))
            curved = self._toeplitz(direction, self._spectrum)
            whole = curved.add(direction, alpha=ridge)
            length = energy / (float(direction.flatten() @ whole.flatten()) + _TINY)
            change.add_(direction, alpha=length)
            bend.add_(curved, alpha=length)
            left.sub_(whole, alpha=length)
        return change, bend

    def _errors(self, x: Tensor, u: Sequence[Tensor], p: Tensor, slope_squared: Tensor) -> tuple[float, float]:
        """The gap and the slope, as `PDHG` has them. The gap is at least the share of flux that is negative."""
        penalty = self._sparsity.value(x, self._weights)
        aligned = total(*(dual * band for dual, band in zip(u, self._sparsity.analyse(x), strict=True)))
        objective, negative = penalty + self._noise_term, -x.clamp(max=0).sum() / (x.abs().sum() + _TINY)
        gap = ((penalty - aligned).abs() + (p * x).abs().sum()) / objective
        return float(gap.maximum(negative)), float(slope_squared.abs().sqrt() * image_size(x) / objective)
