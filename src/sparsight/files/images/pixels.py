"""An image's pixels are checked and converted here: their number, their range of values and their colour."""

import numpy as np

from sparsight.errors import InputError
from sparsight.instruments.limits import MAX_SIDE
from sparsight.memory import require_memory

MAX_PIXELS = MAX_SIDE**2


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Refuse an image by its header, before any of it is decoded."""
    if height < 1 or width < 1:
        raise InputError(f"the image has no pixels ({height}×{width}): save it again")
    if height * width > MAX_PIXELS:
        raise InputError(f"the image is {height}×{width}, and the limit is {MAX_PIXELS:,} pixels: shrink or crop it")
    require_memory(height * width * (12 * channels + 8), f"reading this {height}×{width} image", "shrink or crop it")


def full_scale(dtype: np.dtype) -> int:
    """Return what an array's values are divided by: unsigned integers of up to 16 bits are read as 0..1."""
    return np.iinfo(dtype).max if dtype.kind == "u" and dtype.itemsize <= 2 else 1


def to_unit(samples: np.ndarray) -> np.ndarray:
    """Convert to float32. Unsigned integers of up to 16 bits become 0..1, and other numbers keep their values."""
    white = full_scale(samples.dtype)
    return np.divide(samples, white, dtype=np.float32) if white > 1 else to_float32(samples)


def to_float32(samples: np.ndarray) -> np.ndarray:
    """Convert to float32, and refuse values that it cannot hold."""
    if samples.dtype.kind not in "buif":
        raise InputError(f"its pixels are of type {samples.dtype}: give real numbers")
    if samples.dtype.kind == "f" and samples.itemsize > 4:
        peak, limits = np.abs(samples).max(initial=0, where=np.isfinite(samples)), np.finfo(np.float32)
        if peak and not limits.tiny <= peak <= limits.max:
            raise InputError(f"the pixels reach {peak:.3g}, outside the range of float32: use other units")
    return samples.astype(np.float32, copy=False)


def over_black(channels: np.ndarray, white: int = 1) -> np.ndarray:
    """Lay float channels (H, W, C) over black, if the last of 2 or 4 is straight alpha that is opaque at `white`."""
    if channels.shape[-1] in (2, 4):
        return channels[..., :-1] * (channels[..., -1:] / white)
    return channels


def luma(channels: np.ndarray) -> np.ndarray:
    """Return the grey level (H, W) of one channel (H, W, 1), or of red, green and blue by the weights of ITU-R 601."""
    if channels.shape[-1] == 1:
        return channels[..., 0]
    red, green, blue = np.moveaxis(channels, -1, 0)
    # 0.299 R + 0.587 G + 0.114 B, in a form that leaves a grey pixel exactly as it is.
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def require_finite(image: np.ndarray) -> None:
    bad = ~np.isfinite(image)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            f"it has NaN or infinite pixels ({bad.sum():,}, the first at row {row}, column {column}): fill them in"
        )
