"""`Physics`: everything that a method may ask of an instrument, with defaults that need only its operator."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.linear_maps import Constant, complex_rows
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.physics.wiener.eigen_filter import MAX_ROWS
from sparsight.physics.wiener.filter import PartialFilter, WienerFilter
from sparsight.physics.wiener.matrix_filter import MatrixFilter
from sparsight.physics.wiener.posterior import Posterior
from sparsight.physics.wiener.prior import SLOPE, Prior
from sparsight.physics.wiener.probed_filter import ProbedFilter

Weighting = Literal["natural", "uniform", "robust"]
# An operator is written out as a matrix, and factorised, if that has at most this many elements.
_MOST_ELEMENTS = 2**26
# So many rows factorise in about a second.
_QUICK_ROWS = 2000


class DensityWeights(Protocol):
    def __call__(self, precision: Tensor, weighting: Weighting, robust: float = 0.0) -> Tensor:
        """Weights (B, M) for samples of this `precision`, (B, M), in which zero is a flag."""


class OverlapWeights(Protocol):
    @property
    def even(self) -> Constant:
        """The weights for even noise and no flags, (1, M)."""

    def __call__(self, precision: Tensor) -> Tensor:
        """Weights w, (B, M), for which `A' diag(w) A` is near the projection onto what is measured."""


class NormalConvolution(Protocol):
    def spectrum(self, weights: Tensor) -> Tensor:
        """The Fourier transform of the kernel of `A' diag(weights) A`, over twice the field."""

    def __call__(self, images: Tensor, spectrum: Tensor) -> Tensor:
        """`A' diag(weights) A x`, at a cost that does not depend on the number of samples."""


class CoarseScale(NamedTuple):
    """An `operator` on a downsampled image that gives the samples `kept`, at `gain` times a unitary transform."""

    operator: Operator
    kept: np.ndarray
    gain: float
    normal: NormalConvolution


class NonNegativeFit(NamedTuple):
    """A frame's most probable non-negative image (H, W), its reduced χ², and whether the solve converged."""

    image: Tensor
    chi2: Tensor
    converged: Tensor


# It is given the posterior of a batch, and the number of one frame in it.
NonNegativeSolver = Callable[[Posterior, int], NonNegativeFit]


class Physics:
    """An instrument's operator, its simulator, its Wiener filter, and the shortcuts that it offers to methods.

    A family of instruments overrides what it can do faster. A shortcut that it lacks is None.
    """

    # What to say of data that fail the check against this physics.
    implausible = (
        "there is only noise, or the instrument's model does not explain the data (check the order of the samples, "
        "the instrument's description, and sigma)"
    )

    def __init__(self, instrument: Instrument, settings: TransformSettings) -> None:
        self.instrument, self.settings = instrument, settings
        self.operator = self._build_operator()
        self._filters: dict[tuple[float, bool], WienerFilter] = {}

    def _build_operator(self) -> Operator:
        if changed := self.settings.changed_transform:
            raise InputError(f"{changed[0]} is a setting for interferometers only: leave it out")
        operator, instrument = self._make_operator(), self.instrument
        ours, theirs = ((each.shape, each.count, each.is_complex) for each in (instrument, operator))
        if ours != theirs:
            raise InputError(f"the instrument's shape, count and is_complex are {ours}, and its operator's {theirs}")
        # An instrument is fixed, so nothing in its operator is trained.
        return operator.requires_grad_(False)

    def _make_operator(self) -> Operator:
        return self.instrument.make_operator()

    @torch.no_grad()
    def observe(
        self,
        images: Tensor | np.ndarray,
        snr: ArrayLike,
        generator: np.random.Generator | Sequence[np.random.Generator],
        sigma: np.ndarray | None = None,
    ) -> Observation:
        """Simulate frames of images (B, H, W), with the instrument's own errors, and Gaussian noise at `snr` dB.

        `snr` is one number or (B,), and a `sigma`, (B, 1), replaces the level that it gives. The noise comes from one
        `generator`, or from one for each image.
        """
        instrument, clean = self.instrument, self.operator(images).cpu()
        if sigma is None:
            sigma = noise_level(clean, torch.tensor(np.array(snr, float)).reshape(-1, 1)).numpy()
        if instrument.photon_noise:
            flux = torch.as_tensor(images.sum((1, 2))).abs().cpu().numpy()
            sigma = np.hypot(sigma, instrument.photon_noise * flux[:, None])
        values = clean.numpy()
        for factors in (instrument.simulated_gains, None if instrument.dead is None else ~instrument.dead):
            values = values if factors is None else values * factors
        generators = generator if isinstance(generator, Sequence) else [generator] * len(values)
        noise = np.stack([unit_noise(each, (instrument.count,), instrument.is_complex) for each in generators])
        values = (values + sigma * noise).astype(np.complex64 if instrument.is_complex else np.float32)
        # Each channel of an image is observed as an image of its own.
        leading = (-1,) if instrument.channels == 1 else (-1, instrument.channels)
        return Observation(values.reshape(*leading, instrument.count), instrument, np.reshape(sigma, (*leading, 1)))

    def wiener(self, prior_slope: float = SLOPE, exact: bool = True) -> WienerFilter:
        """The Wiener filter, which is set up once. Unless it must be `exact`, a much cheaper one may stand in."""
        if (key := (prior_slope, exact)) not in self._filters:
            needed = 200 * max(self.instrument.shape) ** 2 + 300 * self.instrument.count
            require_memory(needed, "the Wiener filter", "use fewer pixels or samples")
            self._filters[key] = self._build_filter(Prior(self.instrument.shape, self.reach, prior_slope), exact)
        return self._filters[key]

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        rows = self.operator.count * (1 + self.operator.is_complex)
        if rows <= MAX_ROWS and rows * math.prod(self.operator.shape) <= _MOST_ELEMENTS:
            return MatrixFilter(self.operator, prior, self.patterns())
        return ProbedFilter(self.operator, prior)

    def patterns(self, count: int | None = None) -> np.ndarray:
        """The first `count` rows of the operator's real matrix, as images. A complex sample has two rows."""
        reals = self.operator.count * (1 + self.operator.is_complex)
        parts = []
        for rows in torch.arange(min(count or reals, reals)).split(64):
            units = torch.nn.functional.one_hot(rows, reals).float()
            parts.append(self.operator.adjoint(complex_rows(units) if self.operator.is_complex else units))
        return torch.cat(parts).numpy()

    @property
    def reach(self) -> tuple[float, float]:
        """The highest frequency that is measured down and across the image, in radians per pixel."""
        return math.pi, math.pi

    @property
    def cheap_to_check(self) -> bool:
        """Whether a Wiener filter is cheap enough to set up only to check the data of another method."""
        rows = self.operator.count * (1 + self.operator.is_complex)
        return rows <= _QUICK_ROWS and rows * math.prod(self.operator.shape) <= _MOST_ELEMENTS

    @cached_property
    def sees_offset(self) -> bool:
        """Whether a constant may add to all samples, as ambient light does behind broad patterns."""
        if self.operator.is_complex or self.instrument.offset_and_gain is not None:
            return False
        # Behind a narrow blur a constant is a flat image but for the edges, which say too little.
        return self.operator.spreads_points()

    def require_accuracy(self) -> None:
        """Refuse an operator whose approximations a Wiener filter would amplify as it does noise."""

    @cached_property
    def density(self) -> DensityWeights | None:
        """Uniform and robust weights, where samples have a density."""
        return None

    @cached_property
    def inverse_weights(self) -> Callable[[Tensor], Tensor] | None:
        """From precisions to the weights w for which `A' diag(w)` is the pseudo-inverse, where there are such."""
        return None

    @cached_property
    def overlap_weights(self) -> OverlapWeights | None:
        """Weights with which `A C A'` may be taken as diagonal, for steps that are cheaper than the Wiener filter's."""
        return None

    @cached_property
    def rough_operator(self) -> Operator:
        """A cheaper operator with an error under 1 %, for hints to a network and for small changes to an image."""
        return self.operator

    def short_baselines(self, count: int, prior_slope: float) -> PartialFilter | None:
        """The Wiener filter of about `count` samples that hold the broad shapes, if that leaves out many."""
        return None

    def normal_convolution(self) -> NormalConvolution | None:
        """`A' diag(w) A` as a convolution, where it is one."""
        return None

    def coarse_operator(self, scale: int) -> Operator:
        """The operator on pixels 2^scale times as wide."""
        raise InputError("only an interferometer without taper or smearing has coarser scales: leave scale out")

    def coarse_scale(self, scale: int) -> CoarseScale | None:
        """A rough operator on pixels 2^scale times as wide, if any sample lies within their band."""
        return None

    @property
    def nonnegative_solver(self) -> NonNegativeSolver | None:
        """A fast way to the Wiener estimate under the constraint that no pixel is negative."""
        return None

    def with_mean_in_one_sample(self) -> tuple[np.ndarray, Operator] | None:
        """Where all samples respond strongly to the image's mean: a reflection that gathers that in the first one.

        It gives the unit normal of the reflection, (M,), and the operator followed by it.
        """
        return None


def noise_level(values: Tensor, snr: Tensor | float) -> Tensor:
    """Each frame's sigma, (..., 1): `10^(−snr/20)` times `‖y‖ / √M` for complex values, or `mean |y|` for real ones."""
    order = 2 if values.is_complex() else 1
    size = torch.linalg.vector_norm(values, order, dim=-1, keepdim=True) / values.shape[-1] ** (1 / order)
    return size * 10 ** (-snr / 20)


def unit_noise(generator: np.random.Generator, shape: tuple[int, ...], is_complex: bool) -> np.ndarray:
    """Gaussian noise with a sigma of 1, which complex values share between their two parts."""
    if not is_complex:
        return generator.standard_normal(shape)
    return generator.standard_normal((*shape, 2)).view(np.complex128)[..., 0] / math.sqrt(2)
