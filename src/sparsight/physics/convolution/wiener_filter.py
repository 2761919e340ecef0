"""The Wiener filter of a convolution."""

from functools import cached_property

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import Constant, power, real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.error_budget import BROAD
from sparsight.physics.wiener.evidence import EvidenceGrid
from sparsight.physics.wiener.hyperparameters import NoiseEstimate, scored_contrast
from sparsight.physics.wiener.posterior import Posterior
from sparsight.physics.wiener.prior import Prior
from sparsight.physics.wiener.probed_filter import ProbedFilter

_DRAWS = 16
# The share of each side over which a picture is faded out, at both ends together.
_TAPERED = 0.25
# Up to this share of flagged pixels, their neighbours stand in for them in the spectrum.
_FEW_FLAGS = 0.02


class ConvolutionFilter(ProbedFilter):
    """The Fourier coefficients of a blurred picture are nearly independent, which is Whittle's approximation.

    So the noise and the contrast come from one FFT, with no iteration. The image still takes conjugate gradients, since
    no transform is exact at the sensor's edges.
    """

    def __init__(self, operator: Operator, prior: Prior) -> None:
        responses = prior.responses(operator, _DRAWS)
        super().__init__(operator, prior, responses)
        # Behind a diffuser even a point lights much of the sensor, and each solve of a search would be slow.
        self.screen_suffices = operator.spreads_points()
        window = np.outer(*map(_tukey_window, operator.shape))
        # White noise keeps its sigma in each real and imaginary part.
        self._window = Constant(window * np.sqrt(2 / np.square(window).mean()))
        variances = power(self._fourier_coefficients(responses)).mean(0).double().numpy().repeat(2) / 2
        self._spectral_variances = Constant(variances)
        self._evidence = EvidenceGrid(variances, len(variances), self.noise_floor, reals_per_sample=1)

    def estimate_noise(self, frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
        if (spectrum := self._spectrum(centred, frames.unflagged)) is None:
            return super().estimate_noise(frames, level, centred)
        return self._evidence.noise(spectrum, None)

    def estimate_contrast(self, frames: Frames, level: Tensor, centred: Tensor, sigma: Tensor) -> Tensor:
        if (spectrum := self._spectrum(centred, frames.unflagged)) is None:
            return super().estimate_contrast(frames, level, centred, sigma)
        even = frames.mean(sigma.square()).sqrt()
        return scored_contrast(self, self._spectral_variances, Frames(spectrum), level, spectrum, even)

    def error_parts(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """Each frequency is filtered by itself. Flags and uneven sigmas count as even noise of their mean weight."""
        weights = self._weights(noise, unflagged).expand(len(noise), self.operator.count)
        signal = self._spectral_variances.like(noise)[::2] * self._typical_weight(weights)
        missed, spectra = 1 / (1 + signal), self._broad_and_fine_power.like(noise)
        broad = missed @ spectra[0]
        return torch.stack([broad, missed.square() @ spectra[1], (missed * (1 - missed)) @ spectra[1]], dim=1)

    @cached_property
    def _broad_and_fine_power(self) -> Constant:
        """Each Fourier coefficient's share of a pixel's variance under the prior, where it is broad and where fine."""
        down, across = np.abs(np.fft.fftfreq(self.operator.shape[0])), np.fft.rfftfreq(self.operator.shape[1])
        shares = self.prior.power(down, across) * np.where(across > 0, 2, 1) / self.operator.count
        broad = np.outer(np.sinc(BROAD * down), np.sinc(BROAD * across)) ** 2
        return Constant(np.stack([shares * broad, shares * (1 - broad)]).reshape(2, -1))

    def screening_scores(self, posterior: Posterior, residual: Tensor | None) -> Tensor:
        """An inexact model leaves a smooth misfit, so each pixel is compared with its neighbours."""
        if residual is None:
            return super().screening_scores(posterior, None)
        unflagged = posterior.frames.unflagged
        pictures = (residual if unflagged is None else residual * unflagged).view(-1, 1, *self.operator.shape)
        details = (pictures - functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)).flatten(1)
        return (details if unflagged is None else details * unflagged).square() / posterior.noise

    def _fourier_coefficients(self, values: Tensor) -> Tensor:
        pictures = values.unflatten(1, self.operator.shape) * self._window.like(values)
        return torch.fft.rfft2(pictures, norm="ortho").flatten(1)

    def _spectrum(self, values: Tensor, unflagged: Tensor | None) -> Tensor | None:
        """The real and imaginary parts of the tapered pictures' Fourier transforms, or None with too many flags."""
        if unflagged is not None:
            if unflagged.mean(1).min() < 1 - _FEW_FLAGS:
                return None
            nearest = [_nearest_unflagged(each.reshape(self.operator.shape)) for each in unflagged.cpu().numpy()]
            values = values.gather(1, torch.from_numpy(np.stack(nearest)).to(values.device))
        return real_rows(self._fourier_coefficients(values))


def _tukey_window(side: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    return np.sin(np.pi / 2 * np.minimum(1, from_edge / (_TAPERED / 2 * side))) ** 2


def _nearest_unflagged(unflagged: np.ndarray) -> np.ndarray:
    """For each pixel, the flat index of the nearest one that is not flagged."""
    places = scipy.ndimage.distance_transform_edt(unflagged == 0, return_distances=False, return_indices=True)
    return np.ravel_multi_index(tuple(places), unflagged.shape).ravel()
