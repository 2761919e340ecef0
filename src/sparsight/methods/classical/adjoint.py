"""Weighted adjoints: the dirty image, the pseudo-inverse and the point spread function."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.methods.base import Method
from sparsight.methods.classical.lsqr import lsqr
from sparsight.methods.table import DirtySettings, LsqrSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames, normalise


class Dirty(Method):
    """The dirty image is `A' W y`, with weights whose mean over unflagged samples is 1."""

    settings: DirtySettings

    def __init__(self, instrument: Instrument, physics: Physics, settings: DirtySettings) -> None:
        super().__init__(instrument, physics, settings)
        self.weighting = (settings.weighting, settings.robust)
        self._density = None if settings.weighting == "natural" else physics.density
        if settings.weighting != "natural" and self._density is None:
            raise InputError("weighting is a setting for interferometers only: leave it out")

    def forward(self, frames: Frames) -> Estimate:
        values = frames.values
        if self._density is not None or not frames.even:
            weights = frames.precision()
            if self._density is not None:
                weights = self._density(weights, self.settings.weighting, self.settings.robust)
            values = values * (weights / frames.mean(weights))
        # Its scale is not the scene's, so a misfit would mean nothing.
        return Estimate(self.physics.operator.adjoint(values), residual=torch.full_like(values.real[:, :1], torch.nan))


class PseudoInverse(Method):
    """The pseudo-inverse is the adjoint with the physics' inverse weights, or else the least-squares image.

    For an interferometer, measured frequencies come back at unit gain, and the rest are zero.
    """

    def __init__(self, instrument: Instrument, physics: Physics, settings: TransformSettings) -> None:
        super().__init__(instrument, physics, settings)
        self.weighting, self._weights = ("uniform", 0.0), physics.inverse_weights

    def forward(self, frames: Frames) -> Estimate:
        if self._weights is None:
            image, converged = lsqr(self.physics.operator, frames, LsqrSettings())
            return Estimate(image, converged=converged)
        return Estimate(self.physics.operator.adjoint(frames.values * self._weights(frames.precision())))


def psf(
    instrument: Instrument, sigma: ArrayLike | None = None, flags: ArrayLike | None = None, **settings: Any
) -> np.ndarray:
    """The dirty image (H, W) of a point at the centre pixel, scaled to a peak of 1.

    `sigma` and `flags` are per sample, and the keywords are the settings of `dirty`.
    """
    require_instrument(instrument)
    chosen = DirtySettings(**settings)
    dirty = Dirty(instrument, instrument.physics(chosen), chosen)
    if "u" not in instrument.samples():
        raise InputError("only an interferometer has a dirty beam; a Convolution's point spread function is its `psf`")
    point = Observation(np.ones(instrument.count, np.complex64), instrument, sigma, flags)
    frames, _ = normalise(point, slice(None), torch.device("cpu"))
    image = dirty(frames).image[0].numpy()
    return image / image[instrument.shape[0] // 2, instrument.shape[1] // 2]
