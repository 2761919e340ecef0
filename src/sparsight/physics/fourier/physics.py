"""The physics of interferometers: any coverage, and SPIDER's."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.instruments.spider import Spider
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.linear_maps import power
from sparsight.linalg.operator import Operator
from sparsight.physics.base import CoarseScale, Physics
from sparsight.physics.fourier.gram import Gram, sample_variances
from sparsight.physics.fourier.modes import FourierModes
from sparsight.physics.fourier.nudft import NUDFT
from sparsight.physics.fourier.nufft import nufft
from sparsight.physics.fourier.optics import Optics
from sparsight.physics.fourier.pipe_menon import PipeMenon
from sparsight.physics.fourier.radon import NURadon
from sparsight.physics.fourier.sub_scale import SubScale, samples_within
from sparsight.physics.fourier.toeplitz import Toeplitz
from sparsight.physics.fourier.weights import RampWeights, SampleWeights
from sparsight.physics.fourier.wiener_filter import FactorisedFilter, IterativeFilter
from sparsight.physics.wiener.eigen_filter import MAX_ROWS
from sparsight.physics.wiener.filter import PartialFilter, WienerFilter
from sparsight.physics.wiener.prior import Prior

_ROUGH = TransformSettings(oversampling=1.25, kernel_width=4)
# At 50 dB, twice this error in the transform costs a Wiener filter about 0.1 dB, and ten times it ruins the image.
_LARGEST_ERROR = 2e-4
# So many samples factorise within a second, and give sigma to about 2 %.
_SAMPLES_FOR_NOISE = 2000


class FourierPhysics(Physics):
    """The samples are values of the image's Fourier transform, at the points `uv`."""

    instrument: Interferometric
    implausible = (
        "there is only noise, or the instrument's model does not explain the data (check the order of the samples, "
        "the instrument's layout, the phase calibration, and sigma)"
    )

    @property
    def cheap_to_check(self) -> bool:
        """Its filter's prior is for a filled field, and would misjudge an empty sky."""
        return False

    @cached_property
    def uv(self) -> np.ndarray:
        return self.instrument.uv

    def _build_operator(self) -> Operator:
        settings, shape = self.settings, self.instrument.shape
        if settings.transform == "nudft":
            return NUDFT(self.uv, shape)
        kind = NURadon if settings.transform == "radon" else nufft
        return kind(self.uv, shape, settings.oversampling, settings.kernel_width)

    @property
    def reach(self) -> tuple[float, float]:
        across, down = np.abs(self.uv).max(axis=0)
        return down, across

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        variances = self._sample_variances(prior)
        if (gram := self._gram) is None:
            return IterativeFilter(self.operator, prior, variances, partial(self._redundant_samples, prior.slope))
        factorise = partial(FourierModes, gram, prior, instrument=self.instrument, transform=self.settings)
        wiener = FactorisedFilter(self.operator, prior, variances, factorise)
        wiener.replayable = not self.instrument.optics
        return wiener

    def _sample_variances(self, prior: Prior) -> np.ndarray:
        return sample_variances(self.uv, prior)

    @cached_property
    def _gram(self) -> Gram | None:
        """The blocks of `A C A'`, if they are small enough to factorise."""
        # No symmetry leaves fewer than a quarter of the samples in a block, short of repeated ones.
        if len(self.uv) > 4 * MAX_ROWS:
            return None
        gram = Gram(self.uv, self.instrument.shape)
        return gram if gram.rows <= MAX_ROWS else None

    def _redundant_samples(self, prior_slope: float) -> PartialFilter | None:
        return None

    def require_accuracy(self) -> None:
        if self._gram is None:
            return
        image = torch.randn(self.operator.shape, generator=torch.Generator().manual_seed(0))
        some = slice(None, None, self.operator.count // 64 + 1)
        exact = NUDFT(self.uv[some], self.operator.shape)(image)
        # Taper and smearing are sums of plain transforms with these settings.
        plain = FourierPhysics._build_operator(self) if self.instrument.optics else self.operator
        if (error := float(power(plain(image)[some] - exact).mean().sqrt())) > _LARGEST_ERROR:
            raise InputError(
                f"at these settings the transform's error is {error:.1e}, and the Wiener filter needs "
                f"{_LARGEST_ERROR:.0e} or less: raise kernel_width or oversampling"
            )

    @cached_property
    def density(self) -> SampleWeights:
        return SampleWeights(self.uv, self.instrument.shape)

    @cached_property
    def inverse_weights(self) -> Callable[[Tensor], Tensor]:
        """Uniform weights (Mars et al.'s eq. 21), or with the NU-Radon transform their ramp filter (eq. 30)."""
        if isinstance(self.operator, NURadon):
            return RampWeights(self.operator.spokes, self.instrument.shape)
        return partial(self.density, weighting="uniform")

    @cached_property
    def overlap_weights(self) -> PipeMenon:
        return PipeMenon(self.uv, self.instrument.shape)

    @cached_property
    def rough_operator(self) -> Operator:
        return self.instrument.physics(_ROUGH).operator

    def short_baselines(self, count: int, prior_slope: float) -> PartialFilter | None:
        return self._filter_of_lowest(np.hypot(*self.uv.T), count, prior_slope)

    def _filter_of_lowest(self, keys: np.ndarray, count: int, prior_slope: float) -> PartialFilter | None:
        """The filter of the `count` samples with the lowest keys, and of any that tie, so that symmetries hold."""
        inside = keys <= np.sort(keys)[:count][-1] + 1e-9
        if inside.mean() > 0.8 or self.instrument.optics:
            return None
        part = Interferometer(self.uv[inside], self.instrument.shape)
        return PartialFilter(part.physics().wiener(prior_slope), np.flatnonzero(inside))

    def normal_convolution(self) -> Toeplitz | None:
        return None if self.instrument.optics else Toeplitz(self.uv, self.instrument.shape)

    def coarse_operator(self, scale: int) -> Operator:
        if not self.instrument.has_coarser_scales:
            return super().coarse_operator(scale)
        return SubScale(self.instrument, scale, self.settings)

    def coarse_scale(self, scale: int) -> CoarseScale | None:
        if not self.instrument.has_coarser_scales or not len(samples_within(self.uv, scale)):
            return None
        operator = SubScale(self.instrument, scale, _ROUGH)
        normal = Toeplitz(self.uv[operator.kept] * 2**scale, operator.shape)
        return CoarseScale(operator, operator.kept, operator.gain, normal)


class SpiderPhysics(FourierPhysics):
    """SPIDER's samples overlap along its spokes, and may see the scene through a taper and over a band."""

    instrument: Spider

    @property
    def cheap_to_check(self) -> bool:
        return self._gram is not None

    def _build_operator(self) -> Operator:
        settings = self.settings
        if not self.instrument.optics:
            return super()._build_operator()
        if settings.transform != "nufft":
            raise InputError(f"the {settings.transform} transform has no taper or smearing: leave transform out")
        return Optics(self.instrument, settings.oversampling, settings.kernel_width)

    def _sample_variances(self, prior: Prior) -> np.ndarray:
        if not self.instrument.optics:
            return super()._sample_variances(prior)
        return power(prior.responses(self.operator, 64)).mean(0).double().numpy()

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        if self.instrument.optics and self._gram is not None:
            self._gram.measure_with(self.operator, self.instrument.sample_bins)
        return super()._build_filter(prior, exact)

    def _redundant_samples(self, prior_slope: float) -> PartialFilter | None:
        """Whole spokes near the diagonals, which reach equally far along both axes."""
        from_diagonal = np.abs(np.arctan2(*np.abs(self.uv.T)) - np.pi / 4)
        return self._filter_of_lowest(from_diagonal, _SAMPLES_FOR_NOISE, prior_slope)
