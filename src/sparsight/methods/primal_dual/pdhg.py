"""The primal-dual iteration for `min Σ w |Ψ' x| + f(A x − y)` over x ≥ 0, one independent problem per frame.

It is the primal-dual hybrid gradient (PDHG) of Chambolle and Pock, over-relaxed, with a step for each sample. The duals
are u for the coefficients and v for the samples, and an iteration applies each of A, A', Ψ and Ψ' once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.linalg.operator import Operator
from sparsight.memory import keep_freed_blocks
from sparsight.methods.primal_dual.sparsity import CoefficientDuals, Sparsity

_RELAXATION = 1.9
# The part of the step-size limit that goes to the samples; the coefficients have the rest.
_DATA_SHARE = 0.5
# The primal step over the ratio of the image's size to the duals': at the start, and its limits.
_BALANCE, _BALANCE_RANGE = 0.5, (0.05, 5.0)
# The ratio of the two kinds of error at which convergence is fastest.
_SLOPE_OVER_GAP = 3.0
# Iterations between tests of convergence, which cost about one iteration each.
PERIOD = 20
# Where no image meets the bound, the multiplier would grow until it overflowed.
_LARGEST_MULTIPLIER = 1e6
_TINY = 1e-30


@dataclass(frozen=True)
class Misfit:
    """The data term, in `χ² = Σ precision |A x − values|²`: either `χ² ≤ bound` or `χ² / weight`.

    `values` and `precision` are (B, M), and whichever of `bound` and `weight` is given is (B, 1).
    """

    values: Tensor
    precision: Tensor
    bound: Tensor | None = None
    weight: Tensor | None = None

    def chi_squared(self, residual: Tensor) -> Tensor:
        return (self.precision * power(residual)).sum(1, keepdim=True)


class Fit(NamedTuple):
    """Images (B, H, W), their residuals (B, M), their reduced χ² (B, 1), and which of them converged (B,)."""

    image: Tensor
    residual: Tensor
    chi2: Tensor
    converged: Tensor


class PDHG:
    """One solve of a batch. `steps` is (M,), with `‖A' diag(steps) A‖ ≤ 1`. Per-frame numbers are (B, 1)."""

    def __init__(
        self, operator: Operator, steps: Tensor, sparsity: Sparsity, weights: Sequence[Tensor], misfit: Misfit
    ) -> None:
        self._operator, self._sparsity, self._misfit = operator, sparsity, misfit
        self._weights = weights
        # The multiplier scales as one over the operator's gain, as the square root of the steps does.
        self._largest_multiplier = _LARGEST_MULTIPLIER * max(1.0, float(steps.max()) ** 0.5)
        self._sample_steps = _DATA_SHARE * steps
        self._coefficient_step = (1 - _DATA_SHARE) / sparsity.dictionary.bases

    def solve(self, start: Tensor, iterations: int, tolerance: float, stop_early: bool) -> tuple[Tensor, Tensor]:
        """The images (B, H, W), and which of them converged, (B,). A frame's image is kept once it has converged."""
        misfit = self._misfit
        keep_freed_blocks()
        self._x, self._v = start.clone(), torch.zeros_like(misfit.values)
        self._u = CoefficientDuals(self._sparsity, self._weights, start)
        # At the solution v = multiplier · precision · residual.
        self._multiplier = start.new_zeros(len(start), 1) if misfit.weight is None else 2 / misfit.weight
        # Errors are judged against at least this, so that a solution with no penalty can converge.
        self._least_objective = 1e-2 * self._sparsity.value(start, self._weights) + _TINY
        self._least_size = 1e-2 * image_size(start) + _TINY
        balance = torch.full_like(self._least_size, _BALANCE)
        self._set_steps(start, balance)

        best, converged = start, torch.zeros(len(start), dtype=torch.bool, device=start.device)
        for iteration in range(1, iterations + 1):
            gradient = self._u.gradient().add_(self._operator.adjoint(self._v))
            image = torch.addcmul(self._x, gradient, self._step[..., None], value=-1).clamp_(min=0)
            last, checking = iteration == iterations, iteration % PERIOD == 0
            if last or checking:
                gap, excess, slope = self._errors(image, gradient)
                if last or stop_early:
                    best = torch.where(converged[:, None, None], best, image)
                    converged |= (gap + slope).maximum(excess)[:, 0] <= tolerance
                if last or converged.all():
                    break
                # A longer primal step lowers the slope, and longer dual steps the other two.
                tilt = (slope + _TINY) / (_SLOPE_OVER_GAP * gap.maximum(excess) + _TINY)
                balance = (balance * tilt.clamp(1 / 4, 4) ** (1 / 4)).clamp(*_BALANCE_RANGE)
            extrapolated = torch.lerp(self._x, image, 2.0)
            self._u.ascend(extrapolated * (self._coefficient_step / self._step)[..., None], _RELAXATION)
            self._update_samples(extrapolated)
            self._x.lerp_(image, _RELAXATION)
            if checking:
                self._set_steps(image, balance)
        return best, converged

    def _set_steps(self, image: Tensor, balance: Tensor) -> None:
        """Trade the primal step against the dual ones by the sizes of the variables, which settle as they converge."""
        duals = self._u.largest / self._coefficient_step + (power(self._v) / self._sample_steps).sum(1, keepdim=True)
        self._step = balance * (image_size(image) + self._least_size) / duals.sqrt()
        self._step.clamp_(min=1e-15)

    def _update_samples(self, extrapolated: Tensor) -> None:
        """The proximal step leaves the residual `z / (t p + s)`, for steps s, precisions p and the multiplier t."""
        misfit, steps = self._misfit, self._sample_steps / self._step
        z = (self._operator(extrapolated) - misfit.values).mul_(steps).add_(self._v)
        if misfit.bound is not None:
            # Newton's method on 1 / χ(t), which is nearly linear, from the last iteration's t.
            energy = misfit.precision * power(z)
            for _ in range(2):
                inverse = torch.addcmul(steps, self._multiplier, misfit.precision).reciprocal_()
                terms = energy * inverse * inverse
                chi_squared = terms.sum(1, keepdim=True)
                derivative = terms.mul_(inverse).mul_(misfit.precision).sum(1, keepdim=True) + _TINY
                change = ((chi_squared / misfit.bound).sqrt_() - 1) * chi_squared / derivative
                self._multiplier = (self._multiplier + change).clamp_(0, self._largest_multiplier)
        pull = self._multiplier * misfit.precision
        self._v.lerp_(z.mul_(pull / (pull + steps)), _RELAXATION)

    def _errors(self, image: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Relative errors that vanish at the solution. The gap and the slope add up to an estimate of the duality gap.

        The gap is how far u and v are from being gradients of the penalty and the data term; the excess is that of χ²
        over its bound; the slope is the gradient that positivity does not absorb, over the image's own size.
        """
        misfit, v = self._misfit, self._v
        objective, gap = self._u.penalty_and_gap(image)
        residual = self._operator(image) - misfit.values
        chi_squared, work = misfit.chi_squared(residual), (v * residual.conj()).real.sum(1, keepdim=True)
        dual_squared = (power(v) / (misfit.precision + _TINY)).sum(1, keepdim=True)
        if misfit.bound is not None:
            gap += ((misfit.bound * dual_squared).sqrt() - work).abs()
            excess = chi_squared / misfit.bound - 1
        else:
            assert misfit.weight is not None
            objective += chi_squared / misfit.weight
            gap += (chi_squared / misfit.weight + dual_squared * misfit.weight / 4 - work).abs()
            excess = torch.zeros_like(gap)

        unabsorbed = torch.where(image > 0, gradient, gradient.clamp(max=0))
        slope = unabsorbed.flatten(1).norm(dim=1, keepdim=True) * image_size(image)
        objective += self._least_objective
        return gap / objective, excess, slope / objective


def image_size(images: Tensor) -> Tensor:
    """The norm of each image less its mean, (B, 1)."""
    pixels = images.flatten(1)
    return (pixels - pixels.mean(1, keepdim=True)).norm(dim=1, keepdim=True)
