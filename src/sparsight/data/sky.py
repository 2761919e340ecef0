"""Where a telescope's image lies on the sky, and angles as astronomers write them."""

import math
import re
from typing import Literal

from pydantic import Field

from sparsight.errors import InputError
from sparsight.settings import Settings

ARCSECOND = math.pi / 648_000
ANGLES = {"deg": 3600 * ARCSECOND, "arcmin": 60 * ARCSECOND, "arcsec": ARCSECOND, "mas": 1e-3 * ARCSECOND}
ANGLES["µas"] = 1e-6 * ARCSECOND
_SPELLINGS = ANGLES | {"uas": ANGLES["µas"], "μas": ANGLES["µas"], "as": ARCSECOND, '"': ARCSECOND}
_SPELLINGS |= {"rad": 1.0, "mrad": 1e-3, "urad": 1e-6, "µrad": 1e-6, "μrad": 1e-6}
_FREQUENCIES = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}


class Sky(Settings):
    """Row 0 of the image is its south edge, column 0 its east edge, and pixel (H//2, W//2) the phase centre."""

    cell: float | None = Field(default=None, gt=0, description="a pixel's side in radians, if the file's units tell")
    centre: tuple[float, float] | None = Field(default=None, description="right ascension and declination, in degrees")
    frame: Literal["ICRS", "FK5", "FK4"] = "ICRS"
    equinox: float | None = None
    unit: str = Field(default="", description="of the flux in a pixel: Jy, or empty if it is relative or unknown")
    source: str = ""
    telescope: str = ""
    frequencies: tuple[float, float] | None = Field(default=None, description="the lowest and the highest, in Hz")


def read_angle(given: object) -> float:
    """Radians, from text such as "0.05mas" or an astropy quantity."""
    return _quantity(given, _SPELLINGS, "an angle", "0.05mas, 2uas or 1.5arcsec")


def read_frequency(given: object) -> float:
    """Hz, from text such as "43GHz"."""
    return _quantity(given, _FREQUENCIES, "a frequency", "1.4GHz or 150MHz")


def _quantity(given: object, units: dict[str, float], what: str, examples: str) -> float:
    found = re.fullmatch(r"\s*(\d*\.?\d+(?:e[+-]?\d+)?|\d+\.)\s*(\S+)\s*", str(given).lower())
    if not found or found[2] not in units or not 0 < float(found[1]) < math.inf:
        raise InputError(f"{str(given)!r} is not {what}: give a positive number and its unit, such as {examples}")
    return float(found[1]) * units[found[2]]


def angle_unit(radians: float) -> str:
    """The largest unit in which an angle is at least 1."""
    return next((name for name, size in ANGLES.items() if radians >= size * (1 - 1e-9)), "µas")


def angle_text(radians: float) -> str:
    unit = angle_unit(radians)
    return f"{radians / ANGLES[unit]:.3g} {unit}"
