"""The convex problem of `primal-dual`: its data term, its penalty and its steps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.linalg.step_sizes import sample_gains, sample_steps
from sparsight.methods.primal_dual.gridded_pdhg import GriddedPDHG
from sparsight.methods.primal_dual.pdhg import PDHG, Fit, Misfit
from sparsight.methods.primal_dual.sky_fit import SkyFit
from sparsight.methods.primal_dual.sparsity import Sparsity
from sparsight.methods.table import PrimalDualSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import fit_level

# On a CPU, frames are solved together only while their coefficients stay in cache.
_PIXELS_PER_PART = 2**16
# With this many visibilities, and one for every four pixels, a convolution is cheaper than the operator.
_MANY_SAMPLES = 2**16
# With less, the wavelets trade a source's peak for a haze that the shortest baselines cannot see.
_PIXEL_WEIGHT = 8.0


class SparseProblem:
    """With `χ² = Σ |A x − y|² / sigma²`, it is to minimise one of two objectives over x ≥ 0.

    They are `Σ w |Ψ' x|` within `χ² ≤ ε²` (constrained), and `χ² + λ Σ w |Ψ' x|` (unconstrained). `Sparsity` gives the
    weights w, and the noise level gives ε and λ.
    """

    def __init__(self, physics: Physics, operator: Operator, settings: PrimalDualSettings) -> None:
        instrument, self._pixels = physics.instrument, operator.shape[0] * operator.shape[1]
        self.operator, self._settings = operator, settings
        self._form = settings.form or ("unconstrained" if instrument.empty_sky else "constrained")
        scene = settings.scene or ("compact" if instrument.empty_sky else "extended")
        pixel_weight = settings.pixel_weight or (_PIXEL_WEIGHT if self._form == "unconstrained" else 1.0)
        self.sparsity = Sparsity(operator.shape, settings.levels, scene == "extended", pixel_weight)

        self._fit: Callable[[Tensor, Tensor], Fit] = self._plain_fit
        adaptive = settings.stop_early if settings.adaptive is None else settings.adaptive
        if adaptive and (scene, self._form) == ("compact", "unconstrained") and "u" in (facts := instrument.samples()):
            uv = np.stack([facts["u"], facts["v"]], axis=1)
            self._fit = SkyFit(uv, operator, self.misfit, self._solve, settings.gain_error)

        crowded = operator.count >= max(_MANY_SAMPLES, self._pixels / 4) and self._form == "unconstrained"
        self._normal = physics.normal_convolution() if crowded else None
        if self._normal is not None and physics.density is not None:
            self._gains = Constant(np.full(1, 1 / self._pixels))
            self._steps = Constant(physics.density(torch.ones(1, operator.count), "uniform")[0].numpy() / 2)
        else:
            self._gains = Constant(sample_gains(operator, centred=True).numpy())
            self._steps = Constant(sample_steps(operator, sample_gains(operator)).numpy())

    def fit(self, values: Tensor, precision: Tensor) -> Fit:
        """The images for values (B, M) whose precision, 1 / sigma², is zero under flags."""
        if self._normal is not None:
            size = 1
        else:
            size = max(1, _PIXELS_PER_PART // self._pixels) if values.is_cpu else len(values)
        parts = map(self._fit, values.split(size), precision.split(size))
        return Fit(*map(torch.cat, zip(*parts, strict=True)))

    def _plain_fit(self, values: Tensor, precision: Tensor) -> Fit:
        misfit = self.misfit(values, precision)
        image, converged = self._solve(misfit)
        residual = values - self.operator(image)
        return Fit(image, residual, misfit.chi_squared(residual) / (precision > 0).sum(1, keepdim=True), converged)

    def misfit(self, values: Tensor, precision: Tensor) -> Misfit:
        """The data term for values (B, M) whose precision, 1 / sigma², is zero under flags."""
        reals_per_sample = 1 + values.is_complex()
        if self._form == "constrained":
            # The χ² of pure noise has mean M; this is two standard deviations above it.
            count = (precision > 0).sum(1, keepdim=True)
            bound = count + 2 * (2 * count / reals_per_sample).sqrt()
            return Misfit(values, precision, bound=self._settings.strength**2 * bound)
        # The penalty's pull on a feature equals one standard deviation of the noise in the gradient of χ².
        noise = 2 * ((precision * self._gains.like(precision)).sum(1, keepdim=True) / reals_per_sample).sqrt()
        return Misfit(values, precision, weight=self._settings.strength * noise / self.sparsity.fine_weight)

    def _solve(self, misfit: Misfit, extra: Tensor | None = None, most: int | None = None) -> tuple[Tensor, Tensor]:
        settings, steps = self._settings, self._steps.like(misfit.precision)
        image = self._start(misfit, steps)
        weights = self.sparsity.weights(image)
        iterations = min(settings.iterations, most or settings.iterations)
        for reweighting in range(1 if most else settings.reweightings + 1):
            if reweighting:
                weights = self.sparsity.reweighted(image, softness=0.5 ** (reweighting - 1))
            if extra is not None:
                weights[0] = weights[0] + self.sparsity.fine_weight * extra.permute(1, 2, 0)
            solver = (
                PDHG(self.operator, steps, self.sparsity, weights, misfit)
                if self._normal is None
                else GriddedPDHG(self.operator, self._normal, self.sparsity, weights, misfit)
            )
            image, converged = solver.solve(image, iterations, settings.tolerance, settings.stop_early)
        return image, converged

    def _start(self, misfit: Misfit, steps: Tensor) -> Tensor:
        """The flat image that fits best, plus the weighted adjoint of what it leaves."""
        # Samples far noisier than the rest must not set the image's size, from which the steps follow.
        typical = misfit.precision.masked_fill(misfit.precision == 0, torch.nan).nanmedian(1, keepdim=True).values
        weights = steps * (misfit.precision / typical).clamp(max=1)
        flat = self.operator(steps.new_ones(self.operator.shape))
        level = fit_level(misfit.values, flat, weights, ridge=1e-3 * self._pixels)
        return (level[..., None] + self.operator.adjoint(weights * (misfit.values - level * flat))).clamp(min=0)
