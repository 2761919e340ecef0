"""From a file's samples to one grey plane: size limits, value range, colour, transparency and orientation."""

import math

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


def plane_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """(H, W) of an array that holds a single image, whatever axes of length 1 surround it."""
    sides = shape if len(shape) == 2 else tuple(side for side in shape if side != 1)
    if len(sides) < 2:
        raise InputError(f"it holds an array of shape {shape}, which is no image: give rows and columns")
    if len(sides) > 2:
        raise stack_error(math.prod(sides[:-2]))
    return sides[0], sides[1]


def stack_error(count: int) -> InputError:
    return InputError(f"it holds a stack of {count:,} images: save each as a file of its own")


def full_scale(dtype: np.dtype) -> int:
    """What an array's values are divided by: unsigned integers of up to 16 bits are read as 0..1."""
    return np.iinfo(dtype).max if dtype.kind == "u" and dtype.itemsize <= 2 else 1


def to_unit(samples: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Float32 samples. Unsigned integers of up to 16 `bits` become 0..1; other numbers keep their values."""
    if samples.dtype.kind not in "buif":
        raise InputError(f"its pixels are of type {samples.dtype}: give real numbers")
    if (peak := full_scale(samples.dtype)) > 1:
        return np.divide(samples, 2**bits - 1 if bits else peak, dtype=np.float32)
    return to_float32(samples)


def to_float32(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f" and samples.itemsize > 4:
        peak, limits = np.abs(samples).max(initial=0, where=np.isfinite(samples)), np.finfo(np.float32)
        if peak and not limits.tiny <= peak <= limits.max:
            raise InputError(f"the pixels reach {peak:.3g}, outside the range of float32: use other units")
    return samples.astype(np.float32, copy=False)


def to_grey(channels: np.ndarray, model: str) -> np.ndarray:
    """(H, W) from float channels (H, W, C): ITU-R 601 luma, over black where transparent.

    `model` is L, RGB or CMYK, with an A after it if the next channel is straight alpha. Further channels are ignored.
    """
    colours = model.removesuffix("A")
    if colours == "L":
        grey = channels[..., 0]
    else:
        rgb = channels[..., :3] if colours == "RGB" else (1 - channels[..., :3]) * (1 - channels[..., 3:4])
        red, green, blue = np.moveaxis(rgb, -1, 0)
        # 0.299 R + 0.587 G + 0.114 B, in a form that leaves a grey pixel exactly as it is.
        grey = green + 0.299 * (red - green) + 0.114 * (blue - green)
    return grey * channels[..., len(colours)] if model.endswith("A") else grey


def upright(image: np.ndarray, orientation: object) -> np.ndarray:
    """The image as a viewer shows it, given its EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        image = image.T
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image
