"""The unconstrained problem for very many visibilities, with an iteration that never touches them.

The gradient of χ² is `2 (A' W A x − A' W y)`: a convolution with the point spread function, less the dirty image. The
method is Chambolle and Pock's, with duals u for the coefficients and p for positivity. Its primal step is a rough
Newton step, with the density of the samples in the uv plane as the preconditioner.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.operator import Operator
from sparsight.methods.primal_dual.pdhg import PERIOD, Misfit, image_size
from sparsight.methods.primal_dual.sparsity import CoefficientDuals, Sparsity
from sparsight.physics.base import NormalConvolution

_RELAXATION = 1.4
# The dual step, over the geometric mean of the misfit's curvature and the penalty's (the duals' size over the image's).
_BALANCE = 9.0
# The convolution is right to about this part of the dirty image's peak, so the penalty must pull harder than that.
_ACCURACY = 3e-6
_TINY = 1e-30
_INNER = 3


class GriddedPDHG:
    """One solve of one frame."""

    def __init__(
        self,
        operator: Operator,
        normal: NormalConvolution,
        sparsity: Sparsity,
        weights: Sequence[Tensor],
        misfit: Misfit,
    ) -> None:
        assert misfit.weight is not None
        self._normal, self._sparsity, self._weights = normal, sparsity, weights
        dirty = operator.adjoint(misfit.precision * misfit.values)
        factor = 2 / misfit.weight.maximum(2 * _ACCURACY * dirty.abs().max() / sparsity.fine_weight)
        self._dirty, self._spectrum = factor * dirty, factor * normal.spectrum(misfit.precision)
        # The part of χ² that an image can change is about one for each pixel, however many samples there are.
        self._noise_term = factor / 2 * min(dirty.numel(), operator.count)
        wrapped = torch.cat([self._spectrum[:, -1:], self._spectrum], dim=1).clamp(min=0)
        self._density = nn.functional.max_pool2d(wrapped, 3, 2, padding=(0, 1))

    def solve(self, start: Tensor, iterations: int, tolerance: float, stop_early: bool) -> tuple[Tensor, Tensor]:
        """The image (1, H, W), and whether it converged, (1,)."""
        bases = self._sparsity.dictionary.bases
        x, p, u = start.clone(), torch.zeros_like(start), CoefficientDuals(self._sparsity, self._weights, start)
        # H x for the misfit's Hessian H. It follows the changes of x, and is computed afresh at each check.
        blurred = self._normal(x, self._spectrum)
        least_size, converged = 1e-2 * image_size(start) + _TINY, False
        for iteration in range(iterations):
            if iteration % PERIOD == 0:
                curvature = (u.largest / bases).sqrt() / (image_size(x) + least_size)
                step = _BALANCE * float(curvature * (curvature + self._density.mean())) ** 0.5 / bases
            gradient = u.gradient().add_(p).add_(blurred).sub_(self._dirty)
            change, blurred_change = self._newton_step(gradient, ridge=2 * bases * step)
            if (iteration + 1) % PERIOD == 0 or iteration + 1 == iterations:
                gap, slope = self._errors(x, u, p, -(change * gradient).sum() * 2 * bases * step)
                converged = gap + slope <= tolerance
                if converged and stop_early:
                    break
                blurred = self._normal(x, self._spectrum)
            extrapolated = x.add(change, alpha=2).mul_(step)
            u.ascend(extrapolated, _RELAXATION)
            p.lerp_(p.add(extrapolated, alpha=bases).clamp_(max=0), _RELAXATION)
            x.add_(change, alpha=_RELAXATION)
            blurred.add_(blurred_change, alpha=_RELAXATION)
        return x.clamp_(min=0), torch.tensor([converged], device=x.device)

    def _newton_step(self, gradient: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
        """A rough solution of `(H + ridge) change = −gradient`, and `H change`."""
        shape, inverse = gradient.shape, (self._density + ridge).reciprocal_()

        def matrix(rows: Tensor) -> Tensor:
            images = rows.view(shape)
            return self._normal(images, self._spectrum).add(images, alpha=ridge).flatten(1)

        def precondition(rows: Tensor) -> Tensor:
            return torch.fft.irfft2(torch.fft.rfft2(rows.view(shape)).mul_(inverse), shape[1:]).flatten(1)

        right = gradient.neg().flatten(1)
        change, residual, _ = conjugate_gradients(matrix, right, precondition, _TINY, _INNER)
        return change.view(shape), right.sub_(residual).sub_(change, alpha=ridge).view(shape)

    def _errors(self, x: Tensor, u: CoefficientDuals, p: Tensor, slope_squared: Tensor) -> tuple[float, float]:
        """The gap and the slope, as `PDHG` has them. The gap is at least the share of flux that is negative."""
        penalty, gap = u.penalty_and_gap(x)
        objective, negative = penalty + self._noise_term, -x.clamp(max=0).sum() / (x.abs().sum() + _TINY)
        gap = (gap + (p * x).abs().sum()) / objective
        return float(gap.maximum(negative)), float(slope_squared.abs().sqrt() * image_size(x) / objective)
