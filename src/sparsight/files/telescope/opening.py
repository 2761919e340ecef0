"""A telescope's file becomes a `Recording` here: its format, pixel size, field and noise are settled."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from sparsight.data.sky import angle_text, read_angle
from sparsight.errors import InputError
from sparsight.files.reading import first_bytes
from sparsight.files.recording import Recording
from sparsight.files.tables.dialect import Mark
from sparsight.files.tables.reader import TABLE_SUFFIXES
from sparsight.files.telescope import field
from sparsight.files.telescope.scatter import noise_factor
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.files.telescope.visibilities import Visibilities
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.instruments.spider import Spider

if TYPE_CHECKING:
    from astropy.io.fits import HDUList

_TABLES_ONLY = ("uv_unit", "frequency", "sign")
# The scatter is an upper bound on the noise, so stated sigmas that exceed it by this factor cannot be absolute.
_OVERSTATED = 2.0
# True noise makes complex values scatter at most 2.7 times as much as their amplitudes.
_PHASE_NOISE = 4.0


def open_visibilities(
    path: Path, instrument: Instrument | None, settings: VisibilitySettings, decimal: Mark | None = None
) -> Recording:
    """An `instrument` that took these samples sets the image's shape, and a `Spider` the pixel size too."""
    if instrument is not None and not isinstance(instrument, Interferometric):
        raise InputError("it holds visibilities, which this instrument does not take: leave the instrument out")
    data = _read(path, settings, decimal)
    cell, shape = _grid(data, instrument, settings)
    field.check_field(data, cell, shape, instrument is not None)
    own = Interferometer(data.uv * (2 * np.pi * cell * np.array([1, -1])), shape)
    factor, noise_note = _noise(data, settings)
    unit = 1 / math.sqrt(shape[0] * shape[1])
    size = f"{cell:g} of the table's own" if data.in_pixels else angle_text(cell)
    suggested = field.suggested_cell(data)
    facts = data.facts | {
        "visibilities": len(data.uv),
        "baselines_in_wavelengths": None if data.in_pixels else _range(np.hypot(*data.uv.T)),
        "suggested_cell": suggested if data.in_pixels else angle_text(suggested),
        "noise_over_stated": factor,
    }
    return Recording(
        path,
        own if instrument is None or differences(own, instrument) else instrument,
        data.values * unit,
        data.sigma * (factor * unit),
        sky=data.sky.model_copy(update={"cell": None if data.in_pixels else cell}),
        sigma_unit=unit,
        facts=facts,
        notes=(
            *data.notes,
            f"{len(data.uv):,} visibilities, onto {shape[0]}×{shape[1]} pixels of {size}.",
            *noise_note,
        ),
    )


def _range(lengths: np.ndarray) -> tuple[float, float]:
    return float(lengths.min()), float(lengths.max())


def _read(path: Path, settings: VisibilitySettings, decimal: Mark | None) -> Visibilities:
    if not path.is_dir() and not first_bytes(path).startswith((b"SIMPLE", b"\x1f\x8b")):
        if path.suffix.lower() not in (*TABLE_SUFFIXES, ".vis"):
            raise ValueError("it does not start as FITS files do")
        from sparsight.files.telescope.table import read_visibility_table

        if settings.source is not None:
            raise InputError("a table names no sources: leave out --source")
        return read_visibility_table(path, settings, decimal)
    for name in _TABLES_ONLY:
        if name in settings.given:
            raise InputError(f"its format fixes units and signs: leave out --{name.replace('_', '-')}")
    if path.is_dir():
        from sparsight.files.telescope.measurement_set import read_measurement_set

        return read_measurement_set(path, settings.source)

    with open_fits(path) as units:
        kind = fits_kind(units)
        if kind is None:
            raise InputError(
                "it is a FITS file with no visibilities, such as an image or FITS-IDI: give UVFITS or OIFITS"
            )
        return resolve_name(f"sparsight.files.telescope.{kind}:read_{kind}")(units, settings.source)


@contextmanager
def open_fits(path: Path) -> Iterator["HDUList"]:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyUserWarning

    first_bytes(path)
    with warnings.catch_warnings():
        # Old files bend the standard in their headers. Missing data are another matter.
        warnings.simplefilter("ignore", AstropyUserWarning)
        warnings.filterwarnings("error", "File may have been truncated")
        with path.open("rb") as file, fits.open(file, lazy_load_hdus=False) as units:
            yield units


def fits_kind(units: "HDUList") -> str | None:
    if units[0].header.get("GROUPS"):
        return "uvfits"
    return "oifits" if any(unit.name.startswith("OI_") for unit in units) else None


def _grid(
    data: Visibilities, instrument: Interferometric | None, settings: VisibilitySettings
) -> tuple[float, tuple[int, int]]:
    """Choose the pixel size and the shape. Options come first, then the instrument, the file, and the suggestions."""
    cell, shape = data.grid or (None, None)
    if instrument is not None:
        shape = instrument.shape
        if data.in_pixels:
            cell = 1.0
        elif isinstance(instrument, Spider):
            cell = instrument.pixel_size
    if settings.cell is not None:
        stated = _cell(settings.cell, data.in_pixels)
        # The file's shape goes with its own pixel size.
        if instrument is None and cell is not None and not math.isclose(cell, stated):
            shape = None
        cell = stated
    cell, shape = cell or field.suggested_cell(data), settings.size or shape
    if shape is None:
        side = field.suggested_side(data, cell)
        shape = (side, side)
    return cell, shape


def _cell(given: object, in_pixels: bool) -> float:
    if not in_pixels:
        return read_angle(given)
    try:
        cell = float(str(given))
    except ValueError:
        cell = math.nan
    if not 0 < cell < math.inf:
        raise InputError(
            f"u and v are in radians per pixel, so --cell {given} should be a plain number of those pixels"
        )
    return cell


def _noise(data: Visibilities, settings: VisibilitySettings) -> tuple[float, tuple[str, ...]]:
    """Return the factor on the file's sigmas, and a note if it is not 1."""
    if settings.errors == "absolute" or (settings.errors is None and data.absolute and data.grid is not None):
        return 1.0, ()
    factor = min(noise_factor(data.uv, data.values, data.sigma), data.ceiling)
    # Phases that were never calibrated scatter like noise, but leave the amplitudes steady.
    of_amplitudes = noise_factor(data.uv, np.abs(data.values), data.sigma, subsets=False)
    if _PHASE_NOISE * of_amplitudes < factor:
        factor = 1.5 * of_amplitudes
    if settings.errors is None and data.absolute and _OVERSTATED * factor > 1:
        return 1.0, ()
    if factor == math.inf:
        raise InputError(
            "its samples are too few, or too alike, for their scatter to show the noise: "
            "give --errors absolute if its sigmas or weights are true"
        )
    return factor, (f"From the data's scatter, the noise is {factor:.3g} times what the file states.",)
