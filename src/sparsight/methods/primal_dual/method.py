"""Sparse, non-negative images: Mars et al.'s eqs. 7 and 8 on the SARA dictionary, with nothing to tune."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.linalg.step_sizes import sample_gains, sample_steps
from sparsight.memory import require_memory
from sparsight.methods.classical.working_sigma import WorkingSigma
from sparsight.methods.primal_dual.gridded_pdhg import GriddedPDHG
from sparsight.methods.primal_dual.pdhg import PDHG, Misfit
from sparsight.methods.primal_dual.sky_fit import SkyFit
from sparsight.methods.primal_dual.sparsity import Sparsity
from sparsight.methods.table import PrimalDualSettings
from sparsight.physics.fourier.toeplitz import Toeplitz
from sparsight.physics.fourier.weights import SampleWeights
from sparsight.physics.frames import Estimate, Frames, power
from sparsight.physics.matrix import Dense

# A fit that is still far off after this many iterations does not come close with more.
_ENOUGH_TO_JUDGE = 300
# On a CPU, frames are solved together only while their coefficients stay in cache.
_PIXELS_PER_PART = 2**16
# With this many visibilities, and one for every four pixels, a convolution is cheaper than the operator.
_MANY_SAMPLES = 2**16
# With less, the wavelets trade a source's peak for a haze that the shortest baselines cannot see.
_PIXEL_WEIGHT = 8.0


class PrimalDual(nn.Module):
    """With `χ² = Σ |A x − y|² / sigma²`, minimises over x ≥ 0 either `Σ w |Ψ' x|` within `χ² ≤ ε²` (constrained) or
    `χ² + λ Σ w |Ψ' x|` (unconstrained). `Sparsity` gives the weights w, and the noise level ε and λ.
    """

    def __init__(self, instrument: Instrument, operator: Operator, settings: PrimalDualSettings) -> None:
        super().__init__()
        self._pixels = operator.shape[0] * operator.shape[1]
        needed = (450 if settings.reweightings else 300) * self._pixels + 100 * operator.count
        require_memory(needed, "primal-dual", "use fewer pixels or samples")
        self.operator, self._settings, self._sigma = operator, settings, WorkingSigma(instrument, operator)
        self._form = settings.form or ("unconstrained" if isinstance(instrument, Interferometer) else "constrained")
        scene = settings.scene or ("compact" if isinstance(instrument, Interferometer) else "extended")
        pixel_weight = settings.pixel_weight or (_PIXEL_WEIGHT if self._form == "unconstrained" else 1.0)
        self.sparsity = Sparsity(operator.shape, settings.levels, scene == "extended", pixel_weight)
        adaptive = settings.stop_early if settings.adaptive is None else settings.adaptive
        self._fit: Callable[[Tensor, Tensor], tuple[Tensor, ...]] = self._plain_fit
        if adaptive and (scene, self._form) == ("compact", "unconstrained") and isinstance(instrument, Interferometric):
            self._fit = SkyFit(instrument.uv, operator, self.misfit, self._solve, settings.gain_error)
        self._toeplitz: Toeplitz | None = None
        crowded = operator.count >= max(_MANY_SAMPLES, self._pixels / 4) and self._form == "unconstrained"
        if crowded and isinstance(instrument, Interferometric) and not instrument.optics:
            self._toeplitz, self._gains = (
                Toeplitz(instrument.uv, instrument.shape),
                Constant(np.full(1, 1 / self._pixels)),
            )
            even = torch.ones(1, operator.count)
            self._steps = Constant(SampleWeights(instrument.uv, instrument.shape)(even, "uniform")[0].numpy() / 2)
        else:
            self._gains = Constant(sample_gains(operator, centred=True).cpu().numpy())
            self._steps = Constant(sample_steps(operator, sample_gains(operator)).cpu().numpy())
        self._turned: tuple[Constant, PrimalDual] | None = None
        if isinstance(operator, Dense) and (normal := _mirror_for_mean(matrix := operator.matrix.array)) is not None:
            patterns = (matrix - 2 * np.outer(normal, normal @ matrix)).reshape(-1, *operator.shape)
            self._turned = Constant(normal), PrimalDual(instrument, Dense(patterns), settings)

    @torch.no_grad()
    def forward(self, frames: Frames) -> Estimate:
        sigma = self._sigma(frames)
        if self._turned is None or not frames.even:
            return self._estimate(frames, sigma)
        normal = self._turned[0].like(sigma)
        return self._turned[1]._estimate(Frames(frames.values - 2 * (frames.values @ normal)[:, None] * normal), sigma)

    def _estimate(self, frames: Frames, sigma: Tensor) -> Estimate:
        unflagged = torch.ones_like(frames.values.real) if frames.unflagged is None else frames.unflagged
        size = max(1, _PIXELS_PER_PART // self._pixels) if unflagged.is_cpu else len(unflagged)
        size = size if self._toeplitz is None else 1
        parts = zip(frames.values.split(size), (unflagged / sigma.square()).split(size), strict=True)
        images, residual, chi2, converged = map(torch.cat, zip(*(self._fit(*part) for part in parts), strict=True))
        close = chi2[:, 0] <= self._settings.max_chi2 * max(1, self._settings.strength) ** 2
        # The unconstrained form has a minimum even for data that no non-negative image explains.
        fits = close | (~converged & (self._settings.iterations < _ENOUGH_TO_JUDGE))
        return Estimate(images, sigma=sigma, converged=converged & close, residual=residual, fits=fits)

    def _plain_fit(self, values: Tensor, precision: Tensor) -> tuple[Tensor, ...]:
        """The images, their residuals and reduced χ², and which converged."""
        image, converged = self._solve(misfit := self.misfit(values, precision))
        residual = values - self.operator(image)
        return image, residual, misfit.chi_squared(residual) / (precision > 0).sum(1, keepdim=True), converged

    def misfit(self, values: Tensor, precision: Tensor) -> Misfit:
        """The data term for values (B, M) whose precision, 1 / sigma², is zero under flags."""
        parts = 2 if values.is_complex() else 1
        if self._form == "constrained":
            # The χ² of pure noise has mean M; this is two standard deviations above it.
            count = (precision > 0).sum(1, keepdim=True)
            bound = count + 2 * (2 * count / parts).sqrt()
            return Misfit(values, precision, bound=self._settings.strength**2 * bound)
        # The penalty's pull on a feature equals one standard deviation of the noise in the gradient of χ².
        noise = 2 * ((precision * self._gains.like(precision)).sum(1, keepdim=True) / parts).sqrt()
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
            splitting = (
                PDHG(self.operator, steps, self.sparsity, weights, misfit)
                if self._toeplitz is None
                else GriddedPDHG(self.operator, self._toeplitz, self.sparsity, weights, misfit)
            )
            image, converged = splitting.solve(image, iterations, settings.tolerance, settings.stop_early)
        return image, converged

    def _start(self, misfit: Misfit, steps: Tensor) -> Tensor:
        """The flat image that fits best, plus the weighted adjoint of what it leaves."""
        # Samples far noisier than the rest must not set the image's size, from which the steps follow.
        typical = misfit.precision.masked_fill(misfit.precision == 0, torch.nan).nanmedian(1, keepdim=True).values
        weights = steps * (misfit.precision / typical).clamp(max=1)
        flat = self.operator(steps.new_ones(self.operator.shape))
        # The 0.001 is a broad prior, for coverage that is blind to a flat image.
        seen = (weights * power(flat)).sum(1, keepdim=True) + 1e-3 * self._pixels
        level = (weights * (misfit.values * flat.conj()).real).sum(1, keepdim=True) / seen
        return (level[..., None] + self.operator.adjoint(weights * (misfit.values - level * flat))).clamp(min=0)


def _mirror_for_mean(matrix: np.ndarray) -> np.ndarray | None:
    """The unit normal of the reflection that gathers the response to a flat image in the first sample, if that helps.

    Patterns without a sign all share one large response to the mean, which would set the step for everything else.
    Gathered in one sample, it gets a step of its own. Even noise stays even.
    """
    flat = matrix.sum(axis=1, dtype=np.float64)
    if flat[1:] @ flat[1:] <= 0.2 * matrix.shape[1] * np.square(matrix).sum(dtype=np.float64):
        return None
    flat[0] += np.copysign(np.linalg.norm(flat), flat[0])
    return flat / np.linalg.norm(flat)
