"""A telescope's file becomes a `Recording` here: its format, pixel size, field and noise are settled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from sparsight.data.sky import Sky, angle_text, read_angle
from sparsight.errors import InputError
from sparsight.files.arrays import ARRAY_SUFFIXES
from sparsight.files.reading import first_bytes, format_suffix, joint_name, reading
from sparsight.files.recording import Recording
from sparsight.files.tables.dialect import Mark
from sparsight.files.tables.reader import TABLE_SUFFIXES
from sparsight.files.telescope import field
from sparsight.files.telescope.measurement_set import read_measurement_set, read_packed_set
from sparsight.files.telescope.scatter import noise_factor
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.files.telescope.uvdata import read_uvdata
from sparsight.files.telescope.visibilities import Visibilities, join
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.instruments.spider import Spider

_TABLES_ONLY = ("columns", "uv_unit", "frequency", "sign")
_TOO_FEW = (
    "its samples are too few, or too alike, for their scatter to show the noise: give --errors absolute if its sigmas "
    "or weights are true"
)
# Phase centres are one if they lie within this part of a pixel.
_SAME_CENTRE = 0.1
# The scatter is an upper bound on the noise, so stated sigmas that exceed it by this factor cannot be absolute.
_OVERSTATED = 2.0
# True noise makes complex values scatter at most 2.7 times as much as their amplitudes.
_PHASE_NOISE = 4.0
# Data without noise scatter only by rounding. No solve fits them more closely than this part of their amplitude.
_LEAST_NOISE = 1e-3


def open_visibilities(
    paths: Sequence[Path],
    instrument: Instrument | None,
    settings: VisibilitySettings,
    decimal: Mark | None = None,
    *,
    facts_only: bool = False,
) -> Recording:
    """Open one file, or several of one pointing as one frame. Each file's noise is settled on its own.

    An `instrument` that took these samples sets the image's shape, and a `Spider` the pixel size too. With
    `facts_only`, what would keep the data from being imaged is one more fact, and no refusal.
    """
    name = joint_name(paths)
    with reading(name, "file"):
        if instrument is not None and not isinstance(instrument, Interferometric):
            raise InputError("it holds visibilities, which this instrument does not take: leave the instrument out")
        _check_options(paths, settings)
    parts, factors, obstacles = [], [], []
    for path in paths:
        with reading(path, f"{format_suffix(path)} file"):
            part = _read(path, settings, decimal)
            factor = _noise_factor(part, settings)
        if factor == math.inf:
            obstacles.append(f"{path}: {_TOO_FEW}")
            factor = 1.0
        elif factor != 1:
            whose = "the file" if len(paths) == 1 else path.name
            note = f"From the data's scatter, the noise is {factor:.3g} times what {whose} states."
            part = replace(part, sigma=part.sigma * factor, notes=(*part.notes, note))
        parts.append(part)
        factors.append(factor)

    with reading(name, "file"):
        if len({part.in_pixels for part in parts}) > 1:
            raise InputError("only some have u and v in radians per pixel: convert those to wavelengths")
        data = join(parts)
        cell, shape = _grid(data, instrument, settings)
        sky, warnings = _common_sky(paths, parts, data.sky, cell)
        field.check_cell(data, cell, instrument is not None)
        too_wide = field.width_fault(data, cell, shape)
        if too_wide is not None:
            obstacles.insert(0, f"{name}: {too_wide}")
        own = Interferometer(data.uv * (2 * np.pi * cell * np.array([1, -1])), shape)
    if obstacles and not facts_only:
        raise InputError(obstacles[0])

    unit = 1 / math.sqrt(shape[0] * shape[1])
    size = f"{cell:g} of the table's own" if data.in_pixels else angle_text(cell)
    suggested, lengths = field.suggested_cell(data), np.hypot(*data.uv.T)
    facts = data.facts | {
        "visibilities": len(data.uv),
        "baselines_in_wavelengths": None if data.in_pixels else (float(lengths.min()), float(lengths.max())),
        "suggested_cell": suggested if data.in_pixels else angle_text(suggested),
        "noise_over_stated": factors[0] if len(paths) == 1 else factors,
    }
    return Recording(
        name,
        own if instrument is None or differences(own, instrument) else instrument,
        data.values * unit,
        data.sigma * unit,
        sky=sky.model_copy(update={"cell": None if data.in_pixels else cell}),
        sigma_unit=unit,
        facts=facts | ({"obstacles": obstacles} if obstacles else {}),
        notes=(*data.notes, f"{len(data.uv):,} visibilities, onto {shape[0]}×{shape[1]} pixels of {size}."),
        warnings=warnings,
    )


def _is_table(path: Path) -> bool:
    if path.is_dir() or format_suffix(path) not in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES, ".vis"):
        return False
    return not first_bytes(path).startswith(b"SIMPLE")


def _check_options(paths: Sequence[Path], settings: VisibilitySettings) -> None:
    """Refuse an option that applies to none of the files."""
    are_tables = [_is_table(path) for path in paths]
    if all(are_tables) and settings.source is not None:
        raise InputError("a table names no sources: leave out --source")
    for name in _TABLES_ONLY:
        if name in settings.given and not any(are_tables):
            raise InputError(f"its format fixes units and signs: leave out --{name.replace('_', '-')}")


def _read(path: Path, settings: VisibilitySettings, decimal: Mark | None) -> Visibilities:
    if _is_table(path):
        from sparsight.files.telescope.table import read_visibility_table

        return read_visibility_table(path, settings, decimal)
    if (path / "table.dat").exists():
        return read_measurement_set(path, settings.source)
    if path.is_dir() or format_suffix(path) == ".uvh5":
        if not path.is_dir():
            first_bytes(path)
        return read_uvdata(path, settings.source)
    if format_suffix(path) in (".tar", ".tgz"):
        first_bytes(path)
        return read_packed_set(path, settings.source)

    from sparsight.files.fits import fits_kind, open_fits

    with open_fits(path, whole=True) as units:
        kind = fits_kind(units)
        if kind == "idi":
            raise InputError(
                "it is FITS-IDI, a correlator's raw output: load it with CASA's importfitsidi or AIPS's FITLD, "
                "calibrate it, and give the Measurement Set or UVFITS file"
            )
        if kind is None:
            raise InputError("it is a FITS file with no visibilities, such as an image: give UVFITS or OIFITS")
        return resolve_name(f"sparsight.files.telescope.{kind}:read_{kind}")(units, settings.source)


def _common_sky(
    paths: Sequence[Path], parts: Sequence[Visibilities], sky: Sky, cell: float
) -> tuple[Sky, tuple[str, ...]]:
    """Check that files can make one image, and return their `sky` with any warnings. A table has no phase centre."""
    placed = [(path, part.sky) for path, part in zip(paths, parts, strict=True) if part.sky.centre is not None]
    for path, other in placed[1:]:
        apart = _separation(placed[0][1].centre, other.centre)
        if apart > _SAME_CENTRE * cell:
            raise InputError(
                f"the phase centres of {placed[0][0].name} and {path.name} are {angle_text(apart)} apart: shift them "
                "to one, as CASA's phaseshift does, or image each on its own"
            )
    if placed:
        sky = placed[0][1].model_copy(update={"frequencies": sky.frequencies})
    if len({part.sky.unit for part in parts}) == 1:
        return sky, ()
    return sky.model_copy(update={"unit": ""}), (
        "only some of the files are in Jy: check that they have one flux scale",
    )


def _separation(*centres: Any) -> float:
    """Return the chord between two places in degrees, which is their angle in radians if it is small."""
    longitudes, latitudes = np.radians(centres).T
    across = np.diff(np.cos(latitudes) * np.exp(1j * longitudes))
    return float(np.hypot(np.abs(across), np.diff(np.sin(latitudes)))[0])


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


def _noise_factor(data: Visibilities, settings: VisibilitySettings) -> float:
    """Return the factor on the file's sigmas, which is infinite if the scatter is needed and cannot show it."""
    if settings.errors == "absolute" or (settings.errors is None and data.absolute and data.grid is not None):
        return 1.0
    factor = min(noise_factor(data.uv, data.values, data.sigma), data.ceiling)
    # Phases that were never calibrated scatter like noise, but leave the amplitudes steady.
    of_amplitudes = noise_factor(data.uv, np.abs(data.values), data.sigma, subsets=False)
    if _PHASE_NOISE * of_amplitudes < factor:
        factor = 1.5 * of_amplitudes
    if settings.errors is None and data.absolute and _OVERSTATED * factor > 1:
        return 1.0
    return max(factor, _LEAST_NOISE * float(np.median(np.abs(data.values) / data.sigma)))
