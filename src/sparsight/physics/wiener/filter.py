"""The Wiener step `C A' (A C A' + noise)⁻¹ r`: factorised where it can be, else by conjugate gradients."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import fingerprint
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.spider import Spider
from sparsight.linalg.conjugate_gradients import conjugate_gradients
from sparsight.linalg.linear_maps import Constant, apply_linear
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.operators import build
from sparsight.physics.fourier.gram import Gram, sample_variances
from sparsight.physics.fourier.nudft import NUDFT
from sparsight.physics.fourier.subset import Subset, diagonal_spokes
from sparsight.physics.frames import any_or_recording, power, real_rows
from sparsight.physics.hadamard.flat_regions import FlatRegions
from sparsight.physics.wiener.modes import MAX_ROWS, DenseModes, ModeBasis, Modes, NoiseGrid
from sparsight.physics.wiener.prior import Prior

# Noise is never taken as weaker than this part of the mean sample's variance (60 dB): float32 resolves no more.
_NOISE_FLOOR = 1e-6
# Below this many times the floor, float32 leaves an error of some 4e-5 or more in an interferometer's image.
_ROUNDING_SHOWS = 300
# At 50 dB, twice this error costs about 0.1 dB, and ten times it ruins the image.
_ROUGHEST = 2e-4
_ITERATIONS = 2000
# In posterior standard deviations per mode, as the preconditioner reckons them; it flatters flagged and unseen modes.
_TOLERANCE = 1e-4
# They factorise within a second, and give sigma to about 2 %.
_SAMPLES_FOR_NOISE = 2000


class WienerStep:
    """Everything that depends on the instrument alone. `noise` below is the variance of a sample, for a unit prior.

    Off the fast path the step is solved for white coefficients c, with `A C A' = L L'`:
    `(I + L' W L) c = L' W r`, W being the inverse noise of a real number and zero under a flag. L is the modes times
    their standard deviations, or, past `MAX_ROWS` rows per block, the operator times a square root of the prior.
    """

    modes: ModeBasis | None
    flat_regions: FlatRegions | None = None

    def __init__(self, instrument: Instrument, operator: Operator) -> None:
        shape = instrument.shape
        require_memory(200 * max(shape) ** 2 + 300 * instrument.count, "the Wiener step", "use fewer pixels or samples")
        self.operator, self._instrument = operator, instrument
        # Real numbers in a sample.
        self.parts = 1 + operator.is_complex
        self._flat = Constant(real_rows(operator(np.ones((1, *shape))))[0].cpu().numpy())
        reach = np.abs(instrument.uv).max(axis=0)[::-1] if isinstance(instrument, Interferometric) else (np.pi, np.pi)
        self.prior = Prior(shape, (reach[0], reach[1]))
        variances = self._variances()
        self.variances = Constant(variances)
        self.mean_variance = float(variances.mean())
        self.noise_floor = _NOISE_FLOOR * self.mean_variance
        self.modes = self._modes()

    def _variances(self) -> np.ndarray:
        """Each sample's variance under the unit prior, (M,).

        Patterns without a sign respond to the mean far more than to anything else, so a camera's leave that out.
        """
        if self._instrument.optics:
            generator = torch.Generator().manual_seed(0)
            draws = (self.prior.colour(torch.randn(8, self.prior.spectrum.size, generator=generator)) for _ in range(8))
            return torch.cat([power(self.operator(each)) for each in draws]).mean(0).double().numpy()
        if isinstance(self._instrument, Interferometric):
            return sample_variances(self._instrument.uv, self.prior)
        root, flat = self._root(torch.float32), torch.from_numpy(self._flat.array).float()
        whole = float(root.square().sum(1).mean())
        root.addr_(flat, flat @ root, alpha=-1 / (float(flat @ flat) + 1e-6 * whole))
        return root.square().sum(1).double().numpy() + 1e-9 * whole

    def _modes(self) -> ModeBasis | None:
        instrument, cutoff = self._instrument, self.noise_floor / 10
        if not isinstance(instrument, Interferometric):
            fits = instrument.count <= MAX_ROWS
            return DenseModes(lambda: self._root(torch.float64), cutoff, fingerprint(instrument)) if fits else None
        # No symmetry leaves fewer than a quarter of the samples in a block, short of repeated ones.
        gram = Gram(instrument.uv, instrument.shape) if instrument.count <= 4 * MAX_ROWS else None
        if gram is None or gram.rows > MAX_ROWS:
            return None
        if isinstance(instrument, Spider) and instrument.optics:
            gram.measure_with(self.operator, instrument.sample_bins)
        return Modes(gram, self.prior, cutoff, instrument.uv, instrument.shape, instrument.optics)

    def _root(self, dtype: torch.dtype) -> Tensor:
        """A camera's L, (M, HW)."""
        assert not isinstance(self._instrument, Interferometric)
        matrix = self._instrument.matrix
        assert matrix is not None
        require_memory(24 * matrix.size, "the Wiener step", "use fewer or smaller patterns")
        parts = (matrix[first : first + 64] for first in range(0, len(matrix), 64))
        return torch.cat([self.prior.colour_adjoint(torch.tensor(part, dtype=dtype)) for part in parts])

    def require_accuracy(self) -> None:
        """Refuse a transform too rough for the step, which amplifies its error as it does noise."""
        if self.modes is None or not isinstance(self._instrument, Interferometric) or self._instrument.optics:
            return
        image = torch.randn(self.operator.shape, generator=torch.Generator().manual_seed(0))
        some = slice(None, None, self.operator.count // 64 + 1)
        exact = NUDFT(self._instrument.uv[some], self.operator.shape)(image)
        if (error := float(power(self.operator(image).cpu()[some] - exact).mean().sqrt())) > _ROUGHEST:
            raise InputError(
                f"at these settings the transform's error is {error:.1e}, and the Wiener step needs {_ROUGHEST:.0e} "
                "or less: raise kernel_width or oversampling"
            )

    @property
    def direct(self) -> bool:
        """Whether the step for even noise needs no iteration."""
        return self.modes is not None

    def flat(self, like: Tensor) -> Tensor:
        """The measurements of an image of ones, (M,)."""
        flat = self._flat.like(like.real)
        return torch.view_as_complex(flat.view(-1, 2)) if like.is_complex() else flat

    @cached_property
    def noise_spokes(self) -> "PartialStep | None":
        """Where a SPIDER is too large to factorise, a few of its spokes still give sigma at once."""
        if not isinstance(self._instrument, Spider):
            return None
        subset = diagonal_spokes(self._instrument, _SAMPLES_FOR_NOISE)
        return None if subset is None else PartialStep(subset)

    @cached_property
    def noise_grid(self) -> NoiseGrid:
        assert self.modes is not None
        return NoiseGrid(self.modes, self.noise_floor / self.parts)

    def freedom(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """About how many numbers stand above the noise, (B, 1)."""
        variances = (self.variances if self.modes is None else self.modes.variances).like(noise)
        count = (variances / (variances + noise.mean(1, keepdim=True))).sum(1, keepdim=True)
        return count if unflagged is None else count * unflagged.mean(1, keepdim=True)

    def __call__(self, residual: Tensor, noise: Tensor, unflagged: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The correction (B, H, W) for residuals (B, M), and which frames converged if the solve was iterative."""
        if self.modes is not None and unflagged is None and noise.shape[1] == 1:
            image, weights = self._direct(residual, noise)
            exacting = self.operator.is_complex and not torch.is_grad_enabled()
            # With little noise the step amplifies its own rounding errors, and a second one removes those.
            if exacting and any_or_recording(noise < _ROUNDING_SHOWS * self.noise_floor):
                image += self._direct(residual - self.operator(image) - noise / self.parts * weights, noise)[0]
            return image, None
        white, converged = self._solve(residual, self._weights(noise.detach(), unflagged))
        if self.modes is None:
            return self.prior.colour(white), converged
        return self._image(self.modes.expand(white / self.modes.variances.like(white).sqrt())), converged

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """What the step leaves unexplained of `values`, (B, M); zero under flags."""
        if self.modes is not None and unflagged is None and noise.shape[1] == 1:
            variances = self.modes.variances.like(noise)
            return values - self.modes.expand(self.modes.project(values) * variances / (variances + noise / self.parts))
        left = values - self._measure(self._solve(values, self._weights(noise, unflagged))[0])
        return left if unflagged is None else left * unflagged

    def _weights(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        return self.parts / noise if unflagged is None else self.parts * unflagged / noise

    def _direct(self, residual: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The correction for even noise, and the samples' weights `(A C A' + noise)⁻¹ r` that it is made from."""
        assert self.modes is not None
        gains = torch.add(self.modes.variances.like(noise), noise, alpha=1 / self.parts)
        return self._image(weights := self.modes.expand(self.modes.project(residual) / gains)), weights

    def _image(self, weights: Tensor) -> Tensor:
        return self.prior.covariance(self.operator.adjoint(weights))

    def _measure(self, white: Tensor) -> Tensor:
        """L c."""
        if self.modes is None:
            return self.operator(self.prior.colour(white))
        return self.modes.expand(white * self.modes.variances.like(white).sqrt())

    def _measure_adjoint(self, values: Tensor) -> Tensor:
        if self.modes is None:
            return self.prior.colour_adjoint(self.operator.adjoint(values))
        return self.modes.project(values) * self.modes.variances.like(values.real).sqrt()

    @cached_property
    def _diagonal(self) -> Constant:
        """The diagonal of L' L: exact for modes, else the mean square of L' on seeded noise."""
        if self.modes is not None:
            return self.modes.variances
        generator, probes = torch.Generator().manual_seed(0), 32
        dtype = torch.complex64 if self.operator.is_complex else torch.float32
        noises = (torch.randn(1, self.operator.count, dtype=dtype, generator=generator) for _ in range(probes))
        squares = sum(power(self._measure_adjoint(noise)[0]) for noise in noises)
        return Constant(torch.as_tensor(squares * self.parts / probes).cpu().numpy())

    def _solve(self, residual: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        diagonal = 1 + self._diagonal.like(weights) * weights.median(1, keepdim=True).values.maximum(
            weights.mean(1, keepdim=True) / 10
        )
        tolerance = weights.new_full(
            (len(weights), 1), _TOLERANCE**2 * min(diagonal.shape[1], self.parts * residual.shape[1])
        )
        outcomes = []

        def inverse(right: Tensor) -> Tensor:
            white, converged = conjugate_gradients(
                lambda c: c + self._measure_adjoint(weights * self._measure(c)),
                right,
                lambda left: left / diagonal,
                tolerance,
                _ITERATIONS,
            )
            outcomes.append(converged)
            return white

        return apply_linear(self._measure_adjoint(weights * residual), inverse, inverse), outcomes[0]


class PartialStep:
    """The step that a `subset` of the samples gives, called on whole frames."""

    def __init__(self, subset: Subset) -> None:
        self.subset, self.step = subset, WienerStep(subset.instrument, build.operator(subset.instrument))

    def __call__(self, residual: Tensor, noise: Tensor, unflagged: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.step(
            self.subset(residual), self.subset(noise), None if unflagged is None else self.subset(unflagged)
        )
