"""Whether an image file's type fixes its range of values."""

import warnings
from pathlib import Path

import numpy as np

from sparsight.files.images.input import image_format
from sparsight.files.images.pixels import full_scale
from sparsight.files.npy import StoredArray
from sparsight.files.reading import reading


def has_own_units(path: Path) -> bool:
    """True where `read_image` keeps the file's values, as for floats; false where it reads them as 0..1."""
    kind = image_format(path).name
    with reading(path, f"{kind} image"):
        dtype = _sample_type(path, kind)
    return dtype.kind != "b" and full_scale(dtype) == 1


def _sample_type(path: Path, kind: str) -> np.dtype:
    if kind == ".npy":
        return StoredArray.from_file(path).dtype
    if kind == "TIFF":
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            return np.dtype(tiff.pages.first.dtype)
    if kind == "FITS":
        from astropy.io import fits

        # Only the decoded pixels tell their type, which depends on BSCALE and BZERO.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file, fits.open(file, memmap=False) as units:
            return next(unit.data.dtype for unit in units if unit.is_image and unit.shape and all(unit.shape))
    return np.dtype(np.uint8)
