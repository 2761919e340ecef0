"""The metrics say how close images are to their truths, with one score per image, on a data range of 1.

Every metric takes `(image, truth)` of equal shape (..., H, W), and returns a number for one image or an array with the
leading axes. Nothing is rescaled to fit, so bring a truth to 0..1 before observing it.
"""

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.files.image_set import as_array
from sparsight.files.images.pixels import full_scale

Scores = np.float64 | np.ndarray

_SSIM_WINDOW = 7


def rmse(image: ArrayLike, truth: ArrayLike) -> Scores:
    """The root mean square error is `√mean((image − truth)²)`."""
    first, second = _pair(image, truth)
    return np.sqrt(np.square(first - second).mean(axis=(-2, -1)))


def psnr(image: ArrayLike, truth: ArrayLike) -> Scores:
    """The peak signal-to-noise ratio is `−20 log10(rmse)`, in dB. It is infinite where the two are equal."""
    with np.errstate(divide="ignore"):
        return -20 * np.log10(rmse(image, truth))


def ssim(image: ArrayLike, truth: ArrayLike) -> Scores:
    """The structural similarity is scikit-image's, with its default 7×7 window."""
    from skimage.metrics import structural_similarity

    first, second = _pair(image, truth)
    if min(first.shape[-2:]) < _SSIM_WINDOW:
        raise InputError(f"the images have shape {first.shape}: SSIM needs at least {_SSIM_WINDOW} pixels a side")
    scores = np.empty(first.shape[:-2])
    for index in np.ndindex(scores.shape):
        scores[index] = structural_similarity(first[index], second[index], win_size=_SSIM_WINDOW, data_range=1)
    return scores[()]


def _pair(image: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = _as_float(image), _as_float(truth)
    if first.shape != second.shape or first.ndim < 2:
        raise InputError(f"the images have shape {first.shape} and the truths {second.shape}: give equal (..., H, W)")
    return first, second


def _as_float(given: ArrayLike) -> np.ndarray:
    """8- and 16-bit arrays are read as 0..1, as their files are."""
    array = as_array(given)
    return np.divide(array, full_scale(array.dtype), dtype=np.float64)
