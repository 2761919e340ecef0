"""From a model of the sky to the images that astronomers expect beside it."""

import math

import numpy as np
import scipy.ndimage
import scipy.signal
import torch
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.data.result import Result
from sparsight.data.sky import Sky
from sparsight.data.sky_image import BLUR_VARIANCE, Beam, SkyImage, pixel_blur
from sparsight.errors import InputError
from sparsight.instruments.interferometer import Interferometric
from sparsight.linalg.linear_maps import power
from sparsight.physics.fourier.nufft import nufft
from sparsight.physics.frames import normalise

_SIDE, _PIXELS_PER_SIGMA = 49, 5


def restore(observation: Observation, model: Result | ArrayLike, robust: float = 0.0) -> SkyImage:
    """The model of one frame, with its restored image, its residual and the point spread function.

    Those three are in flux per beam, with Briggs's weights for `robust`. The `Result` of `dirty` or `pseudo-inverse` is
    only scaled to flux per beam, with the weights that it was made with.
    """
    instrument = observation.instrument
    image = np.asarray(model.image if isinstance(model, Result) else model, dtype=np.float64)
    if (
        not isinstance(instrument, Interferometric)
        or observation.frames != 1
        or image.size != math.prod(instrument.shape)
    ):
        raise InputError("restoring takes one frame of an interferometer and its image: give those")
    image = image.reshape(instrument.shape)
    if isinstance(model, Result) and model.outliers is not None:
        observation = observation.without(model.outliers, 0.0)
    frames, scale = normalise(observation, slice(None), torch.device("cpu"))
    dirty = model.weighting if isinstance(model, Result) else None
    physics = instrument.physics()
    assert physics.density is not None
    weights = physics.density(frames.precision(), *(dirty or ("robust", robust)))[0]
    weights, transform, unit = weights / weights.sum(), physics.operator, scale.item() or 1.0
    left, blurred = frames.values[0], False
    if not dirty:
        # The model may show the sky as it is, or blurred by a pixel.
        seen = transform((image / unit).astype(np.float32))
        choices = (left - seen, left - seen / torch.from_numpy(pixel_blur(instrument.uv)).float())
        sharp, soft = (float(weights @ power(each)) for each in choices)
        left = choices[blurred := soft < sharp]
    psf = transform.adjoint(weights).numpy() * math.sqrt(image.size)
    residual = transform.adjoint(weights * left).numpy().astype(np.float64) * (image.size * unit)
    beam = _fit_beam(instrument.uv, weights)
    sky = observation.sky or Sky()
    if dirty:
        return SkyImage(residual, residual, residual, psf, beam, sky, dirty=True)
    # A model that is already blurred needs that much less of the beam.
    major, minor = (
        max(width**2 - blurred * 8 * math.log(2) * BLUR_VARIANCE, width**2 / 2) ** 0.5 for width in beam[:2]
    )
    kernel = Beam(major, minor, beam.angle).kernel(max(image.shape)) * (beam.major * beam.minor / (major * minor))
    restored = scipy.signal.fftconvolve(image, kernel, mode="same") + residual
    return SkyImage(image, restored, residual, psf, beam, sky)


def _fit_beam(uv: np.ndarray, weights: torch.Tensor) -> Beam:
    """The Gaussian that best fits the main lobe above half of its peak, sampled finely whatever the pixel size."""
    moments = (uv.T * weights.numpy()) @ uv
    strengths, axes = np.linalg.eigh(moments)
    # On this grid the lobe is round at its peak. Coverage along one line is given some width.
    to_pixels = axes / (_PIXELS_PER_SIGMA * np.sqrt(np.maximum(strengths, 1e-4 * strengths[1] + 1e-12)))
    wrapped = (uv @ to_pixels + np.pi) % (2 * np.pi) - np.pi
    lobe = nufft(wrapped, (_SIDE, _SIDE), 1.5, 8).adjoint(weights).numpy() * _SIDE
    islands = scipy.ndimage.label(lobe > 0.5)[0]
    rows, columns = np.nonzero(islands == islands[_SIDE // 2, _SIDE // 2])
    x, y, heights = columns - _SIDE // 2, rows - _SIDE // 2, lobe[rows, columns]
    terms = np.stack([x * x, 2 * x * y, y * y], axis=1) * heights[:, None]
    a, b, c = np.linalg.lstsq(terms, -2 * np.log(heights) * heights)[0]
    curvatures, turn = np.linalg.eigh([[a, b], [b, c]])
    covariance = (to_pixels @ turn / np.maximum(curvatures, _SIDE**-2.0)) @ (to_pixels @ turn).T
    variances, directions = np.linalg.eigh(covariance)
    minor, major = np.sqrt(8 * np.log(2) * variances)
    angle = np.degrees(np.arctan2(-directions[0, 1], directions[1, 1]))
    return Beam(float(major), float(minor), float((angle + 90) % 180 - 90))
