"""Weighted adjoints: the dirty image, the pseudo-inverse and the point spread function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometric
from sparsight.linalg.operator import Operator
from sparsight.methods.classical.lsqr import lsqr
from sparsight.methods.table import DirtySettings, LsqrSettings
from sparsight.physics.fourier.physics import build_operator
from sparsight.physics.fourier.radon import NURadon
from sparsight.physics.fourier.weights import RampWeights, SampleWeights
from sparsight.physics.frames import Estimate, Frames, normalise
from sparsight.physics.hadamard.transform import Hadamard


class Dirty(nn.Module):
    """`A' W y`, with weights whose mean over unflagged samples is 1: for natural weights and even noise, `A' y`."""

    def __init__(self, instrument: Instrument, operator: Operator, settings: DirtySettings) -> None:
        super().__init__()
        self.operator, self.weighting = operator, (settings.weighting, settings.robust)
        self._weights = None
        if settings.weighting != "natural":
            if not isinstance(instrument, Interferometric):
                raise InputError("weighting is a setting for interferometers only: leave it out")
            self._weights = SampleWeights(instrument.uv, instrument.shape)

    def forward(self, frames: Frames) -> Estimate:
        weights = frames.precision()
        if self._weights is not None:
            weights = self._weights(weights, *self.weighting)
        weighted = (
            frames.values if frames.even and self._weights is None else frames.values * (weights / frames.mean(weights))
        )
        # Its scale is not the scene's, so a misfit would mean nothing.
        return Estimate(self.operator.adjoint(weighted), residual=torch.full_like(weights[:, :1], torch.nan))


class PseudoInverse(nn.Module):
    """Mars et al.'s eq. 21, `A' W y` with uniform weights.

    The weights in each measured cell of the Fourier grid, with its mirror cell, sum to 2, so measured frequencies come
    back at unit gain and a fully sampled grid is inverted exactly. The rest are zero, as is the mean if unmeasured.

    With the NU-Radon operator it is their eq. 30, filtered back-projection. The gain is then 1 on average around each
    measured ring of the uv plane: where spokes lie more than a cell apart, they make up for the gaps between them.

    For a camera it is the least-squares image of least norm.
    """

    def __init__(self, instrument: Instrument, operator: Operator, settings: object) -> None:
        super().__init__()
        self.operator, self.weighting = operator, ("uniform", 0.0)
        self._weights: Callable[[Tensor], Tensor] | None = None
        if isinstance(operator, Hadamard):
            self._weights = lambda precision: (precision > 0) / (operator.shape[0] * operator.shape[1])
        elif isinstance(operator, NURadon):
            self._weights = RampWeights(operator.spokes, instrument.shape)
        elif isinstance(instrument, Interferometric):
            self._weights = partial(SampleWeights(instrument.uv, instrument.shape), weighting="uniform")

    def forward(self, frames: Frames) -> Estimate:
        if self._weights is None:
            image, converged = lsqr(self.operator, frames, LsqrSettings())
            return Estimate(image, converged=converged)
        return Estimate(self.operator.adjoint(frames.values * self._weights(frames.precision())))


def psf(
    instrument: Instrument, sigma: ArrayLike | None = None, flags: ArrayLike | None = None, **settings: Any
) -> np.ndarray:
    """The dirty image (H, W) of a point at the centre pixel, scaled to a peak of 1.

    `sigma` and `flags` are per sample, and the keywords are the settings of `dirty`.
    """
    chosen = DirtySettings(**settings)
    dirty = Dirty(instrument, build_operator(instrument, chosen), chosen)
    if not isinstance(instrument, Interferometric):
        raise InputError("only an interferometer blurs every point alike, and so has a point spread function")
    point = Observation(np.ones(instrument.count, np.complex64), instrument, sigma, flags)
    frames, _ = normalise(point, slice(None), torch.device("cpu"))
    image = dirty(frames).image[0].numpy()
    return image / image[instrument.shape[0] // 2, instrument.shape[1] // 2]
