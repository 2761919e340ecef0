"""The Wiener filter from the eigenvectors of `A C A'`: a few matrix products, at any level of even noise."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, Map, apply_linear, real_rows
from sparsight.physics.frames import any_or_recording
from sparsight.physics.wiener.evidence import EvidenceGrid
from sparsight.physics.wiener.filter import Filtered, WienerFilter
from sparsight.physics.wiener.hyperparameters import NoiseEstimate
from sparsight.physics.wiener.low_rank import OddSamples

# The largest symmetric matrix that is factorised has this many rows.
MAX_ROWS = 5000
# A null space with this many dimensions gives sigma to 5 %, whatever the scene.
LEAST_NULLITY = 200
# A weight that is this many times more or less than the median is odd, and so many odd real numbers are few.
_ODD, _HIGHEST_RANK = 10, 500
# Below this many times the noise floor, float32 leaves an error of some 4e-5 or more in an interferometer's image.
_ROUNDING_SHOWS = 300


class Modes(ABC):
    """Orthonormal directions V in the data, for which `A C A' = V diag(variances) V'`.

    `size` counts the real numbers of a frame, without dead samples. The `nullity` is how many of them hold no signal.
    """

    variances: Constant
    size: int
    nullity: int

    def project(self, values: Tensor) -> Tensor:
        """V' y, (B, M) → (B, K)."""
        return apply_linear(values, self._project, self._expand)

    def expand(self, coefficients: Tensor) -> Tensor:
        """V c, (B, K) → (B, M)."""
        return apply_linear(coefficients, self._expand, self._project)

    @abstractmethod
    def _project(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def _expand(self, coefficients: Tensor) -> Tensor: ...

    def outside(self, values: Tensor) -> Tensor:
        """What the modes leave of the values, as real numbers."""
        return real_rows(values - self.expand(self.project(values)))

    def null_coordinates(self, values: Tensor) -> Tensor:
        """Real numbers that hold no signal: an orthogonal projection of the values onto `null_dimensions` of them."""
        return self.outside(values)

    @property
    def null_dimensions(self) -> int:
        return self.nullity


def strongest_modes(matrices: Tensor, cutoff: float) -> tuple[Tensor, Tensor]:
    """Eigenvalues (..., K) and eigenvectors as rows (..., K, n), falling. Those below `cutoff` become zero vectors."""
    values, vectors = torch.linalg.eigh(matrices)
    values, vectors = values.flip(-1), vectors.mT.flip(-2)
    keep = max(1, int((values > cutoff).sum(-1).max()))
    return values[..., :keep].clamp(min=cutoff), (vectors * (values > cutoff)[..., None])[..., :keep, :]


class EigenFilter(WienerFilter):
    """A subclass sets `modes`. Flags and uneven noise take conjugate gradients, with `L = V √variances`."""

    direct = True
    modes: Modes
    # Whether to repeat the filter on its own residual where the noise is so low that rounding errors would show.
    refines = False
    _last_odd: OddSamples | None = None

    @property
    def cutoff(self) -> float:
        """Modes with less variance than this are left out."""
        return self.noise_floor / 10

    @cached_property
    def redundant(self) -> bool:  # type: ignore[override]
        return self.modes.nullity >= LEAST_NULLITY

    def __call__(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Filtered:
        if unflagged is not None or noise.shape[1] > 1:
            return super().__call__(values, noise, unflagged)
        weights = self._inverse_covariance(values, noise)
        image = self._image_of_weights(weights)
        refine = self.refines and not torch.is_grad_enabled()
        if refine and any_or_recording(noise < _ROUNDING_SHOWS * self.noise_floor):
            residual = values - self.operator(image) - noise / self.reals_per_sample * weights
            image += self._image_of_weights(self._inverse_covariance(residual, noise))
        return Filtered(image)

    def misfit(self, values: Tensor, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        if unflagged is not None or noise.shape[1] > 1:
            return super().misfit(values, noise, unflagged)
        variances = self.modes.variances.like(noise)
        signal_share = variances / (variances + noise / self.reals_per_sample)
        return values - self.modes.expand(self.modes.project(values) * signal_share)

    def direct_noise(self, centred: Tensor, unflagged: Tensor | None) -> NoiseEstimate | None:
        modes = self.modes
        if unflagged is not None and not unflagged.all():
            odd = self._odd_samples(unflagged == 0) if modes.nullity >= LEAST_NULLITY else None
            if odd is None or odd.null_dimensions < LEAST_NULLITY:
                return None
            variance = odd.null_space_variance(centred)
        elif modes.nullity >= LEAST_NULLITY:
            variance = modes.null_coordinates(centred).square().sum(1, keepdim=True) / modes.null_dimensions
        else:
            coefficients = modes.project(centred)
            whole = modes.size <= coefficients.shape[1]
            outside = None if whole else modes.outside(centred).square().sum(1, keepdim=True)
            return self._evidence.noise(coefficients, outside)
        return NoiseEstimate((self.reals_per_sample * variance).sqrt(), "null space")

    def _odd_samples(self, chosen: Tensor) -> OddSamples | None:
        """The `chosen` samples, (M,), for a low-rank update, unless they are too many. The last set is kept."""
        samples = chosen.nonzero()[:, 0]
        if not 0 < len(samples) * self.reals_per_sample <= _HIGHEST_RANK:
            return None
        last = self._last_odd
        if last is None or last.samples.device != samples.device or not torch.equal(last.samples, samples):
            last = self._last_odd = OddSamples(self.modes, samples, self.operator.count, self.operator.is_complex)
        return last

    def _preconditioner(self, weights: Tensor) -> Map:
        """For each frame, the exact inverse if its weights were even but for the few that are far from the median."""
        inverses = [self._frame_preconditioner(each) for each in weights]
        return lambda rows: torch.stack([inverse(row) for inverse, row in zip(inverses, rows, strict=True)])

    def _frame_preconditioner(self, weights: Tensor) -> Map:
        usual = weights.median()
        odd = self._odd_samples((weights < usual / _ODD) | (weights > usual * _ODD))
        if odd is not None:
            return odd.preconditioner(usual, weights[odd.samples])
        diagonal = super()._preconditioner(weights[None])
        return lambda row: diagonal(row)[0]

    @cached_property
    def _evidence(self) -> EvidenceGrid:
        return EvidenceGrid(self.modes.variances.array, self.modes.size, self.noise_floor, self.reals_per_sample)

    def _inverse_covariance(self, values: Tensor, noise: Tensor) -> Tensor:
        """`(A C A' + N)⁻¹ y` within the modes, for even noise."""
        totals = torch.add(self.modes.variances.like(noise), noise, alpha=1 / self.reals_per_sample)
        return self.modes.expand(self.modes.project(values) / totals)

    def _image_of(self, white: Tensor) -> Tensor:
        return self._image_of_weights(self.modes.expand(white / self.modes.variances.like(white).sqrt()))

    def _root(self, white: Tensor) -> Tensor:
        return self.modes.expand(white * self.modes.variances.like(white).sqrt())

    def _root_adjoint(self, values: Tensor) -> Tensor:
        return self.modes.project(values) * self.modes.variances.like(values.real).sqrt()

    @property
    def _mode_variances(self) -> Constant:
        return self.modes.variances

    @cached_property
    def _diagonal(self) -> Constant:
        return self.modes.variances
