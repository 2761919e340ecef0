"""The Wiener filter `C A' (A C A' + N)⁻¹`: its interface, and the version that needs only A and A'."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.linear_maps import Constant, Map, apply_linear, complex_rows, power, probe_generator, real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.error_budget import ErrorSimulation
from sparsight.physics.wiener.hyperparameters import NoiseEstimate, misses_level, noise_from_misfit, scored_contrast
from sparsight.physics.wiener.prior import Prior

if TYPE_CHECKING:
    from sparsight.physics.wiener.posterior import Posterior

# Noise is never taken as weaker than this part of the mean sample's variance (60 dB): float32 resolves no more.
_NOISE_FLOOR = 1e-6
_ITERATIONS = 2000
_PROBES = 16
# So many of the strongest components count fully in the test for an image, which the prior's scenes should pass by so
# many standard deviations.
_STRONGEST, _WIDE_MARGIN = 10, 12.0
# Flags on at most this share of the samples, and of their power, hardly add to the error of an undersampled image.
_FEW_FLAGS, _LITTLE_POWER = 0.05, 0.25


class Filtered(NamedTuple):
    """Images (B, H, W), and which of them converged, (B,), if the solve was iterative."""

    image: Tensor
    converged: Tensor | None = None


class WienerFilter:
    """The best linear estimate of images from the `prior`, at unit contrast, from samples with Gaussian noise.

    `variances` are those of the samples under that prior, (M,). In every method, `noise` is the variance of a sample's
    noise, (B, 1) or (B, M), and `unflagged` is None or (B, M) of ones and zeros.

    This class writes `A C A' = L L'`, and solves `(I + L' W L) c = L' W y` for white coefficients c by conjugate
    gradients. W is the inverse noise of a real number, and zero under a flag. Subclasses solve it faster.
    """

    # Whether even noise needs no iteration, so that the filter can be exported.
    direct = False
    # Whether a GPU may record one frame's kernels and replay them, since no branch depends on the data.
    replayable = False
    # Whether its images show the square blocks of an approximation.
    blocky = False
    # Whether many samples measure what others do, so that the data can contradict themselves.
    redundant = False
    # Whether no scene could give a sample that stands out of the screen, so that no search need confirm an outlier.
    screen_suffices = False
    # Whether the samples measure the mean brightness far better than anything else.
    measures_brightness = True
    # The noise's share of the data's power at which a search for sigma starts. From above, the early solves are cheap,
    # and a search that the data cannot settle ends on the safe side.
    first_noise_share = 0.5
    # In posterior standard deviations per mode, as the preconditioner reckons them.
    tolerance = 1e-4

    def __init__(self, operator: Operator, prior: Prior, variances: np.ndarray) -> None:
        self.operator, self.prior, self.variances = operator, prior, Constant(variances)
        self.reals_per_sample = 1 + operator.is_complex
        self.mean_variance = float(variances.mean())
        self.noise_floor = self.least_noise = _NOISE_FLOOR * self.mean_variance
        self._flat = Constant(real_rows(operator(np.ones((1, *operator.shape)))).cpu().numpy())

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        """The images for values (B, M). It is differentiable in them."""
        white, converged = self._solve(values, self._weights(noise.detach(), unflagged), self.tolerance)
        return Filtered(self._image_of(white), converged)

    @cached_property
    def exact(self) -> "WienerFilter":
        """Itself, or the filter that it stands in for. Only that can tell what a flagged sample should have been."""
        return self

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """The values less the samples of their filtered image, (B, M). It is zero under flags."""
        return self.iterated_misfit(values, noise, unflagged, self.tolerance)[0]

    def iterated_misfit(
        self, values: Tensor, noise: Tensor, unflagged: Tensor | None, tolerance: float, guess: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The misfit by conjugate gradients, and their solution, which serves a similar problem as its `guess`."""
        white, _ = self._solve(values, self._weights(noise, unflagged), tolerance, guess)
        residual = values - self._root(white)
        return residual if unflagged is None else residual * unflagged, white

    def degrees_of_freedom(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """About how many real numbers stand above the noise, (B, 1)."""
        variances = self._mode_variances.like(noise)
        typical = noise if noise.shape[1] == 1 else noise.median(1, keepdim=True).values
        count = (variances / (variances + typical)).sum(1, keepdim=True)
        return count if unflagged is None else count * unflagged.mean(1, keepdim=True)

    def error_parts(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """The parts of each frame's `ErrorBudget`, (B, 3)."""
        if self.direct and unflagged is None and noise.shape[1] == 1:
            return self._errors.tabulated(noise)
        flags = [None] * len(noise) if unflagged is None else unflagged
        return torch.stack([self._frame_error_parts(*each) for each in zip(noise, flags, strict=True)])

    def _frame_error_parts(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        if unflagged is not None and self._hardly_matter(unflagged == 0):
            unflagged = None
        if self.direct and unflagged is None and (noise == noise[0]).all():
            return self._errors.tabulated(noise[None, :1])[0]
        return self._errors.simulated(noise, unflagged)

    def _hardly_matter(self, flags: Tensor) -> bool:
        variances, pixels = self.variances.like(flags.float()), math.prod(self.operator.shape)
        few = flags.float().mean() <= _FEW_FLAGS and variances[flags].sum() <= _LITTLE_POWER * variances.sum()
        return not flags.any() or bool(few and self.reals_per_sample * len(flags) <= pixels / 2)

    @cached_property
    def _errors(self) -> ErrorSimulation:
        return ErrorSimulation(self)

    def estimate_noise(self, frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
        """Each frame's sigma, taken to be even, from its values less those of a flat image at `level`."""
        if frames.unflagged is None:
            return self.direct_noise(centred, None) or noise_from_misfit(self, frames, level, centred)
        # Each frame has flags of its own, and those decide how its noise can be found.
        rows = zip(centred.split(1), frames.unflagged, strict=True)
        direct = {row: found for row, each in enumerate(rows) if (found := self.direct_noise(*each))}
        if len(direct) == len(centred):
            return NoiseEstimate(torch.cat([found.sigma for found in direct.values()]), direct[0].source)
        iterated = noise_from_misfit(self, frames, level, centred)
        for row, found in direct.items():
            iterated.sigma[row] = found.sigma[0]
        return iterated

    def estimate_contrast(self, frames: Frames, level: Tensor, centred: Tensor, sigma: Tensor) -> Tensor:
        """Each frame's factor on the unit prior, (B, 1)."""
        return scored_contrast(self, self.variances, frames, level, centred, sigma)

    def direct_noise(self, centred: Tensor, unflagged: Tensor | None) -> NoiseEstimate | None:
        """The noise of frames that share their flags, (M,), where it can be found without iterations."""
        return None

    def check_against_prior(self, posterior: "Posterior") -> Tensor | None:
        """Where any data fit some image: whether the prior could have drawn each frame's, (B,)."""
        return None

    def misfit_variances(self, noise: Tensor) -> Tensor:
        """The variance of each sample's misfit, up to a factor that samples of about the same power share."""
        return noise

    def screening_scores(self, posterior: "Posterior", residual: Tensor | None) -> Tensor:
        """Squared misfits, (B, M), in which any outlier stands out. A `residual` at hand may spare a solve."""
        noise = posterior.resolved_noise
        if residual is None or (self.direct and not self.redundant):
            residual = self.misfit(posterior.values, noise, posterior.frames.unflagged)
        return power(residual if posterior.frames.unflagged is None else residual * posterior.frames.unflagged) / noise

    def excess_over_white(self, values: Tensor) -> Tensor:
        """How far the components that the prior expects to be strong exceed the mean, in standard deviations, (B,).

        It is the score test of an image against white noise of any size.
        """
        mean = power(values).mean(1) + 1e-30
        weights, size = self._excess_weights
        return (self._component_powers(values) @ weights.like(mean) / mean - float(weights.array.sum())) / size

    @cached_property
    def tells_image_from_noise(self) -> bool:
        """Whether a scene shows plainly in the data. Through a few random patterns, none does."""
        flat = self.operator(torch.ones(1, *self.operator.shape))
        level_shows = power(flat - flat.mean()).sum() > _WIDE_MARGIN**2 * self.mean_variance
        if level_shows and self.operator.count > _WIDE_MARGIN**2:
            return True
        return bool(self.excess_over_white(self.prior.responses(self.operator, 8)).median() > _WIDE_MARGIN)

    def _component_powers(self, values: Tensor) -> Tensor:
        """The squares of nearly independent components of the values, scaled to the mean square of white ones."""
        diagonal = self._diagonal.like(values.real).clamp(min=1e-30)
        return power(self._root_adjoint(values)) * (self.reals_per_sample / diagonal)

    @property
    def _component_variances(self) -> np.ndarray:
        return self._diagonal.array

    @cached_property
    def _excess_weights(self) -> tuple[Constant, float]:
        """A weight for each component, which levels off among the strongest, and the deviation of their sum."""
        variances = self._component_variances.astype(float)
        weights = variances / (variances + np.sort(variances)[-min(_STRONGEST, len(variances))] + 1e-300)
        return Constant(weights), math.sqrt(2 * np.square(weights).sum()) + 1e-30

    @cached_property
    def blind(self) -> bool:
        """Whether its samples barely respond to a flat image."""
        return bool(misses_level(self, Frames(self.operator(torch.ones(1, *self.operator.shape)))))

    def flat(self, like: Tensor) -> Tensor:
        """The samples of an image of ones, (1, M)."""
        flat = self._flat.like(like.real)
        return complex_rows(flat) if like.is_complex() else flat

    def _image_of_weights(self, weights: Tensor) -> Tensor:
        """`C A' w`, for the samples' weights `w = (A C A' + N)⁻¹ y`."""
        return self.prior.covariance(self.operator.adjoint(weights))

    def _image_of(self, white: Tensor) -> Tensor:
        return self.prior.colour(white)

    def _root(self, white: Tensor) -> Tensor:
        """L c."""
        return self.operator(self.prior.colour(white))

    def _root_adjoint(self, values: Tensor) -> Tensor:
        """L' y."""
        return self.prior.colour_adjoint(self.operator.adjoint(values))

    @property
    def _mode_variances(self) -> Constant:
        """The variances of independent components of the data, or what stands for them."""
        return self.variances

    @cached_property
    def _diagonal(self) -> Constant:
        """The diagonal of L' L, as the mean square of L' on seeded noise."""
        generator = probe_generator()
        dtype = torch.complex64 if self.operator.is_complex else torch.float32
        noises = (torch.randn(1, self.operator.count, dtype=dtype, generator=generator) for _ in range(_PROBES))
        squares = sum(power(self._root_adjoint(noise)[0]) for noise in noises)
        return Constant(torch.as_tensor(squares * self.reals_per_sample / _PROBES).cpu().numpy())

    def _weights(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        return self.reals_per_sample / noise if unflagged is None else self.reals_per_sample * unflagged / noise

    def _typical_weight(self, weights: Tensor) -> Tensor:
        """The even weight that stands for uneven ones, (B, 1)."""
        return weights.median(1, keepdim=True).values.maximum(weights.mean(1, keepdim=True) / 10)

    def _preconditioner(self, weights: Tensor) -> Map:
        """About the inverse of `I + L' W L`: that of its diagonal, at the typical weight."""
        diagonal = 1 + self._diagonal.like(weights) * self._typical_weight(weights).clamp(max=self._largest_weight)
        return lambda residual: residual / diagonal

    @cached_property
    def _largest_weight(self) -> float:
        """The greatest weight that the preconditioner assumes."""
        return math.inf

    def _solve(
        self, values: Tensor, weights: Tensor, tolerance: float, guess: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The white coefficients c, and which frames converged."""
        right = self._root_adjoint(weights * values)
        precondition = self._preconditioner(weights)
        limit = tolerance**2 * min(right.shape[1], self.reals_per_sample * values.shape[1])
        converged = torch.ones_like(right[:, 0], dtype=torch.bool)

        def matrix(white: Tensor) -> Tensor:
            return white + self._root_adjoint(weights * self._root(white))

        def inverse(right: Tensor) -> Tensor:
            solution = conjugate_gradients(matrix, right, precondition, limit, _ITERATIONS, guess)
            converged.logical_and_(solution.converged)
            return solution.x

        # The matrix is symmetric, so its inverse is its own adjoint.
        return apply_linear(right, inverse, inverse), converged


class PartialFilter:
    """The Wiener filter of the samples at some `places`, called on whole frames."""

    def __init__(self, inner: WienerFilter, places: np.ndarray) -> None:
        self.inner, self._places = inner, Constant(places)

    def select(self, samples: Tensor) -> Tensor:
        """Its own samples of a batch, (B, M) → (B, m). One number for a whole frame, (B, 1), stays as it is."""
        if samples.is_complex():
            return torch.view_as_complex(self.select(torch.view_as_real(samples)))
        return samples if samples.shape[1] == 1 else samples.index_select(1, self._places.like(samples))

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        own_flags = None if unflagged is None else self.select(unflagged)
        return self.inner(self.select(values), self.select(noise), own_flags)
