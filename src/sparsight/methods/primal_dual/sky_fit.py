"""What an image of a real sky needs beyond one convex problem: a window around its sources, and some leniency."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from sparsight.data.sky_image import pixel_blur
from sparsight.linalg.linear_maps import Constant, power
from sparsight.linalg.operator import Operator
from sparsight.methods.primal_dual.pdhg import Fit, Misfit

# In standard deviations of the dirty image's noise. Noise alone passes it in a few places, and by little.
_DETECTION = 3.5
_DETECTION_ITERATIONS = 150
# The window's margin around a detection, in standard deviations of the beam.
_MARGIN = 5
# In simulations, points on pixels leave under 2 % more flux in the first image, and points between them 5 % or more.
_FALSE_FLUX, _FAR_OFF = 0.025, 2.0


class Solve(Protocol):
    def __call__(self, misfit: Misfit, extra: Tensor | None = None, most: int | None = None) -> tuple[Tensor, Tensor]:
        """Images and which converged, with `extra` standard deviations of pull on each pixel, in `most` iterations."""


class SkyFit:
    """It detects the sources in a first, short solve, and keeps flux out of the sky that lies far from them."""

    def __init__(
        self, uv: np.ndarray, operator: Operator, misfit: Callable[[Tensor, Tensor], Misfit], solve: Solve, gain: float
    ) -> None:
        self._operator, self._misfit, self._solve, self._gain_error = operator, misfit, solve, gain
        self._blur = Constant(pixel_blur(uv))
        self._margin = _MARGIN / (np.sqrt(np.einsum("ij,ij->", uv, uv) / uv.size) + 1e-9)

    def __call__(self, values: Tensor, precision: Tensor) -> Fit:
        """Fit the values. Where χ² is too high, a further solve allows for gain errors and sources between pixels."""
        misfit, count = self._misfit(values, precision), (precision > 0).sum(1, keepdim=True)
        outside = _DETECTION * self._empty_sky(misfit)
        image, converged = self._solve(misfit, outside)
        chi2 = misfit.chi_squared(residual := values - self._operator(image)) / count
        if not (poor := chi2 > 1.05 + 3 / count.sqrt()).any():
            return Fit(image, residual, chi2, converged)
        blur = self._blur.like(precision)
        lenient = self._misfit(values, precision / (1 + precision * power(self._gain_error * values)))
        blurred = replace(lenient, values=values * blur, precision=lenient.precision / blur.square())
        blurred_image, blurred_converged = self._solve(blurred, _DETECTION * self._empty_sky(blurred))
        blurred_residual = values - self._operator(blurred_image) / blur
        sharp_chi2, blurred_chi2 = (lenient.chi_squared(each) / count for each in (residual, blurred_residual))
        blurred_fits = (blurred_chi2 < sharp_chi2) | (blurred_chi2 < 1 + 3 / count.sqrt())
        # The penalty raises χ² too, so the blur is worth its cost only if the first image has false flux or is far off.
        false_flux = image.sum((1, 2)) > (1 + _FALSE_FLUX) * blurred_image.sum((1, 2))
        better = poor & blurred_fits & (false_flux[:, None] | (sharp_chi2 > _FAR_OFF))
        image, converged = (
            blurred_image.where(better[..., None], image),
            blurred_converged.where(better[:, 0], converged),
        )
        return Fit(image, blurred_residual.where(better, residual), blurred_chi2.where(better, sharp_chi2), converged)

    def _empty_sky(self, misfit: Misfit) -> Tensor:
        """1 far from anything that is detected, else 0, (B, H, W).

        Positivity turns noise into flux, so a penalty weak enough to leave sources whole would fill the field with it.
        """
        everywhere = misfit.precision.new_full((1, 1, 1), _DETECTION)
        found = self._solve(misfit, everywhere, _DETECTION_ITERATIONS)[0].cpu().numpy()
        # A peak of noise that passes leaves well under a standard deviation of flux, within a beam.
        noise = (found[0].size / (2 * misfit.precision.sum(1).cpu().numpy())) ** 0.5
        side = min(max(found.shape), int(self._margin)) | 1
        empty = []
        for image, least in zip(found, noise, strict=True):
            detected = (scipy.ndimage.uniform_filter(image, side, mode="constant") * side**2 > least) & (image > 0)
            empty.append(~scipy.ndimage.maximum_filter(detected, 2 * side + 1))
        return torch.from_numpy(np.stack(empty)).to(misfit.precision)
