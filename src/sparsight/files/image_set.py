"""The true images that are scored against or trained on, from a folder or from arrays."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, list_images, read_image
from sparsight.files.images.pixels import full_scale, luma, over_black, to_unit
from sparsight.files.images.value_range import has_own_units
from sparsight.files.reading import PathLike
from sparsight.instruments.base import to_numpy

# An 8-bit file holds nothing fainter, so an array whose peak is below this is in units of its own.
_FAINTEST = 1 / 255
_CHANNEL_COUNTS = (1, 3, 4)


class ImageSet:
    """An image set is a numbered list of grey images of any sizes, which are read one at a time. Make one with `of`.

    `files` are the images' paths, and empty for arrays. `label` is what a model records of its training data.
    """

    def __init__(self, images: Sequence[Path | np.ndarray], names: Sequence[str], label: str) -> None:
        self._images, self.names, self.label = list(images), list(names), label
        self.files = [image for image in images if isinstance(image, Path)]

    @staticmethod
    def of(source: "ImageSource") -> "ImageSet":
        """The images of a folder, of an array or tensor (n, H, W) or (H, W), or of a list of arrays of any sizes.

        An image may have 1, 3 or 4 channels, on its last axis or, in a list or a batch, on its first.
        """
        if isinstance(source, ImageSet):
            return source
        if isinstance(source, str | os.PathLike):
            paths = list_images(source)
            return ImageSet(paths, [path.name for path in paths], data_name(Path(source)))
        given = list(source) if isinstance(source, list | tuple) else _split_batch(as_array(source))
        if not given:
            raise InputError("there are no images: give at least one")
        names = [f"image {index}" for index in range(len(given))]
        return ImageSet([_checked(image, name) for image, name in zip(given, names, strict=True)], names, "arrays")

    def __len__(self) -> int:
        return len(self._images)

    def first(self, count: int | None) -> "ImageSet":
        """The first `count` images, or all of them for None."""
        return ImageSet(self._images[:count], self.names[:count], self.label)

    def read(self, index: int) -> np.ndarray:
        """An image as grey float32 (H, W). Unsigned samples of up to 16 bits become 0..1; others keep their values."""
        image = self._images[index]
        if isinstance(image, Path):
            return read_image(image)
        return np.array(luma(over_black(to_unit(image))), np.float32, order="C")

    def truth(self, index: int, shape: tuple[int, int] | None = None) -> np.ndarray:
        """An image on the range 0..1 that scores and training assume, fitted to a field of `shape` if one is given.

        8- and 16-bit images keep their brightness, and so do arrays whose peak is at most 1 already. Any other image,
        such as a file of floats, is in units of its own, and is divided by its peak after it has been fitted.
        """
        whole = self.read(index)
        image = whole if shape is None else fit_image(whole, shape)[0]
        peak = np.abs(image).max()
        return image / peak if peak > 0 and self._has_own_units(index, whole) else image

    def _has_own_units(self, index: int, pixels: np.ndarray) -> bool:
        source = self._images[index]
        if isinstance(source, Path):
            return has_own_units(source)
        return full_scale(source.dtype) == 1 and not _FAINTEST <= np.abs(pixels).max() <= 1


ImageSource = PathLike | ArrayLike | Sequence[ArrayLike] | ImageSet


def data_name(path: Path) -> str:
    """What a model records of its training data. Only the last two names are kept, because models get shared."""
    return "/".join(path.resolve().parts[1:][-2:])


def as_array(given: Any) -> np.ndarray:
    """A NumPy array from anything like one, such as a torch tensor that needs a gradient or lies on a GPU."""
    try:
        return to_numpy(given)
    except ValueError:
        raise InputError("an image is not a regular array: give all of its rows the same length") from None


def _split_batch(array: np.ndarray) -> list[np.ndarray]:
    if array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in _CHANNEL_COUNTS):
        return [array]
    if array.ndim in (3, 4):
        return list(array)
    found = f"have shape {array.shape}" if array.ndim else f"are a {type(array.item()).__name__}"
    raise InputError(f"the images {found}: give a folder, an array (n, H, W) or (H, W), or a list of arrays")


def _checked(given: Any, name: str) -> np.ndarray:
    """An image as (H, W, channels), in its own type."""
    if isinstance(given, str | os.PathLike):
        raise InputError(f"{name} is the path {given}: give its folder, or a list of arrays from `read_image`")
    image = as_array(given)
    if image.dtype.kind not in "buif":
        raise InputError(f"{name} is of type {image.dtype}: give real numbers")
    if image.size == 0:
        raise InputError(f"{name} has no pixels (shape {image.shape}): leave it out")
    if image.ndim == 2:
        image = image[..., None]
    elif image.ndim == 3 and image.shape[-1] not in _CHANNEL_COUNTS and len(image) in _CHANNEL_COUNTS:
        image = np.moveaxis(image, 0, -1)
    if image.ndim != 3 or image.shape[-1] not in _CHANNEL_COUNTS:
        raise InputError(f"{name} has shape {image.shape}: give (H, W), or (H, W, 3) for colour")
    bad = np.argwhere(~np.isfinite(image).all(axis=-1))
    if len(bad):
        where = f"{len(bad):,}, the first at row {bad[0, 0]}, column {bad[0, 1]}"
        raise InputError(f"{name} has NaN or infinite pixels ({where}): fill them in")
    return image
