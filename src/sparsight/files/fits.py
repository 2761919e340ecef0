"""FITS files are opened here, once their headers are known to describe a file that astropy can load."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from astropy.io import fits

from sparsight.files.reading import Damaged, decoding, open_unpacked

_BLOCK = 2880
# The standard allows this many axes, and this many columns.
_MOST = 999


@contextmanager
def open_fits(path: Path, whole: bool = False) -> Iterator[fits.HDUList]:
    """Open a FITS file, which may be compressed. With `whole`, refuse one that ends within its last unit."""
    # Old files bend the standard in their headers.
    with warnings.catch_warnings(action="ignore"):
        with open_unpacked(path) as file:
            _check_units(file, whole)
        with path.open("rb") as file, fits.open(file, memmap=None if whole else False) as units:
            yield units


def fits_kind(units: fits.HDUList) -> str | None:
    """Name the format of a FITS file's visibilities, if it has some."""
    if "UV_DATA" in units:
        return "idi"
    if units[0].header.get("GROUPS") or "AIPS UV" in units:
        return "uvfits"
    return "oifits" if any(unit.name.startswith("OI_") for unit in units) else None


def _check_units(file: IO[bytes], whole: bool) -> None:
    """Walk through the headers. astropy loops over whatever count they state, and finds missing data only later."""
    if file.read(6) != b"SIMPLE":
        raise Damaged("it does not start as FITS files do")
    start, has_more = 0, True
    while has_more:
        with decoding():
            file.seek(start)
            size = _data_size(fits.Header.fromfile(file))
            start = file.tell() + _BLOCK * math.ceil(size / _BLOCK)
            file.seek(start - 1)
        if not file.read(1) and whole:
            raise Damaged("it is truncated")
        has_more = file.read(8) == b"XTENSION"


def _data_size(header: fits.Header) -> int:
    for card in ("NAXIS", "TFIELDS", "ZNAXIS"):
        if not 0 <= header.get(card, 0) <= _MOST:
            raise Damaged(f"{card} is {header[card]}, and FITS allows 0 to {_MOST}")
    sides = [header[f"NAXIS{number}"] for number in range(1, header["NAXIS"] + 1)]
    groups, parameters = header.get("GCOUNT", 1), header.get("PCOUNT", 0)
    if min(*sides, groups, parameters) < 0:
        raise Damaged("a header states a negative length")
    # Random groups mark themselves with a first axis of length 0.
    if header.get("GROUPS") and sides[:1] == [0]:
        sides = sides[1:]
    return abs(header["BITPIX"]) // 8 * groups * (parameters + math.prod(sides)) if sides else 0
