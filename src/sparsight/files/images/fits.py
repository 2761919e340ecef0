"""FITS images. astropy reads them; writing does without it, since its import would slow every `reconstruct`."""

import math
import warnings
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.images.pixels import check_size, plane_shape, to_unit

_BLOCK = 2880


def read_fits(path: Path) -> np.ndarray:
    """The first image in the file, in physical values if it has BSCALE or BZERO."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyUserWarning

    with warnings.catch_warnings(), path.open("rb") as file:
        # Old files often bend the standard in their headers; missing pixels raise an error of their own below.
        warnings.simplefilter("ignore", AstropyUserWarning)
        with fits.open(file, memmap=False) as units:
            for unit in units:
                if unit.is_image and not isinstance(unit, fits.GroupsHDU) and unit.shape and all(unit.shape):
                    shape = plane_shape(unit.shape)
                    check_size(*shape)
                    return to_unit(unit.data.reshape(shape))
    raise InputError("it holds no image, or ends before the image starts: give a whole FITS image")


def allocate_fits(path: Path, shape: tuple[int, ...], extension: str | None = None) -> tuple[int, str]:
    """Add a float32 image, the primary one or a named `extension`. Returns the offset and type of its pixels."""
    cards: list[tuple[str, str | int]] = [("XTENSION", "IMAGE") if extension else ("SIMPLE", True)]
    cards += [("BITPIX", -32), ("NAXIS", len(shape))]
    cards += [(f"NAXIS{axis}", length) for axis, length in enumerate(reversed(shape), 1)]
    cards += [("PCOUNT", 0), ("GCOUNT", 1), ("EXTNAME", extension)] if extension else [("EXTEND", True)]
    header = "".join(_card(key, value) for key, value in cards) + "END"
    with path.open("ab") as file:
        file.write(header.ljust(_padded(len(header))).encode("ascii"))
        offset = file.tell()
        file.truncate(offset + _padded(4 * math.prod(shape)))
    return offset, ">f4"


def _card(key: str, value: str | int) -> str:
    """A header line in the standard's fixed format."""
    text = f"'{value:<8}'" if isinstance(value, str) else f"{'T' if value is True else value:>20}"
    return f"{key:<8}= {text}".ljust(80)


def _padded(length: int) -> int:
    return length + -length % _BLOCK
