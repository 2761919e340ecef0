"""Visibilities are read here from a plain table of u, v, real, imaginary and sigma."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from sparsight.data.sky import Sky, read_frequency
from sparsight.errors import InputError
from sparsight.files.arrays import ARRAY_SUFFIXES, read_arrays
from sparsight.files.reading import format_suffix
from sparsight.files.tables.dialect import Mark
from sparsight.files.tables.reader import Table, read_table
from sparsight.files.telescope.columns import Columns, find_columns, read_heading
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.files.telescope.visibilities import Visibilities, check_size

_WAVELENGTHS = {"lambda": 1, "klambda": 1e3, "Mlambda": 1e6, "Glambda": 1e9, "pixel": 1 / (2 * np.pi)}
_SECONDS = {"m": 1 / speed_of_light, "km": 1e3 / speed_of_light, "s": 1}
_JANSKYS = {"jy": 1, "mjy": 1e-3, "ujy": 1e-6, "µjy": 1e-6, "μjy": 1e-6}
_METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "μm": 1e-6, "micron": 1e-6, "nm": 1e-9}
# A comment such as "wavelength[m] = 0.06" or "FREQ: 227.07GHz".
_BAND = re.compile(
    r"""\b(?P<name>wavelength|freq(uency)?)"?\ *([\[(](?P<before>\w+)[\])])?\ *[=:]\ *
    (?P<number>\d+\.?\d*(e[+-]?\d+)?)\ *(?P<after>[^\W\d]*)""",
    re.VERBOSE,
)


def read_visibility_table(path: Path, settings: VisibilitySettings, decimal: Mark | None) -> Visibilities:
    """Read a table's unflagged rows, and convert them to wavelengths, janskys and the sign of UVFITS."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        table = _table_of_arrays(read_arrays(path, fewest=1))
    else:
        table = read_table(path, decimal=decimal, labels=True, flags=True)
    check_size(len(table.values))
    found = find_columns(table, settings.columns, is_purify=format_suffix(path) == ".vis")
    unflagged = _unflagged_rows(found.values, table.lines)
    columns, units = {name: column[unflagged] for name, column in found.values.items()}, found.units
    for first, second in (("u", "v"), ("real", "imaginary"), ("sigma", "second sigma")):
        if units.get(second, "") not in ("", units.get(first)):
            raise InputError(f"its {first} and {second} columns have different units: convert one")

    uv_unit = _uv_unit(units.get("u", ""), settings)
    if not (settings.uv_unit or units.get("u")) and _hints_at_metres(columns, table.preamble):
        raise InputError("u and v have no unit, and could be in metres: give --uv-unit m or --uv-unit lambda")
    hertz = _frequencies(columns, units, settings, table.preamble)
    if uv_unit in _WAVELENGTHS:
        to_wavelengths = np.asarray(_WAVELENGTHS[uv_unit])
    elif hertz is not None:
        to_wavelengths = _SECONDS[uv_unit] * hertz
    else:
        raise InputError(f"u and v in {uv_unit} need the observing frequency: give --frequency, such as 1.4GHz")
    uv = np.stack([columns["u"] * to_wavelengths, columns["v"] * to_wavelengths], axis=1)
    to_janskys = _JANSKYS.get(units.get("real", ""), 1)
    return Visibilities(
        -uv if settings.sign == "minus" else uv,
        to_janskys * (columns["real"] + 1j * columns["imaginary"]),
        _total_sigma(columns, units, to_janskys),
        Sky(
            unit="Jy" if units.get("real") in _JANSKYS else "",
            frequencies=None if hertz is None else (hertz.min(), hertz.max()),
        ),
        # A column of ones stands for no knowledge of the noise.
        absolute="sigma" in columns and bool((columns["sigma"] != 1).any()),
        depth=float(np.abs(columns.get("w", 0) * to_wavelengths).max()),
        in_pixels=uv_unit == "pixel",
        facts={"format": "table", "rows": len(unflagged), "flagged": int((~unflagged).sum())},
        notes=tuple(_notes(found, settings)),
    )


def _table_of_arrays(arrays: dict[str, np.ndarray]) -> Table:
    """Make a column of each array, in the shape of the largest. A complex one makes two.

    A lone matrix is a table without names. An array of another shape is left out, unless its name has a meaning.
    """
    largest = max(arrays.values(), key=np.size)
    if sum(array.size > 1 for array in arrays.values()) == 1 and largest.ndim == 2 and largest.dtype.kind != "c":
        return Table(None, largest.astype(float), np.arange(len(largest)) + 1)
    names, columns = [], []
    for name, array in arrays.items():
        try:
            column = np.broadcast_to(array, largest.shape).ravel()
        except ValueError:
            if read_heading(name)[0] is None:
                continue
            raise InputError(f"{name!r} has shape {array.shape}, and others {largest.shape}: give them one") from None
        names += ["real", "imaginary"] if array.dtype.kind == "c" else [name]
        columns += [column.real, column.imag] if array.dtype.kind == "c" else [column]
    return Table(tuple(names), np.column_stack(columns).astype(float), np.arange(largest.size) + 1)


def _unflagged_rows(columns: dict[str, np.ndarray], lines: np.ndarray) -> np.ndarray:
    """Mark the rows that have neither a flag nor a weight of 0 or less, and check that those are complete."""
    # A missing flag or weight is NaN, which flags nothing here and is refused below.
    is_flagged = np.zeros(len(lines), bool)
    if "flag" in columns:
        is_flagged |= np.abs(columns["flag"]) > 0
    if "weight" in columns:
        is_flagged |= columns["weight"] <= 0
    for name, column in columns.items():
        bad = ~is_flagged & ~np.isfinite(column)
        if bad.any():
            raise InputError(f"line {lines[bad.argmax()]} has no finite {name}: correct, flag or remove that row")
    if is_flagged.all():
        raise InputError("every visibility is flagged: check the weights and flags")
    bad = ~is_flagged & (columns.get("sigma", 1) <= 0)
    if bad.any():
        raise InputError(
            f"line {lines[bad.argmax()]} has a sigma of 0 or less: correct it, or name weights with --columns"
        )
    return ~is_flagged


def _uv_unit(in_header: str, settings: VisibilitySettings) -> str:
    if settings.uv_unit is not None:
        return settings.uv_unit
    if not in_header:
        if settings.frequency is not None:
            raise InputError("a frequency converts u and v from a length or a time: say which with --uv-unit")
        return "lambda"
    spelt_out = re.sub("met(re|er)s?", "m", re.sub("λ|wavelengths|lambdas", "lambda", in_header)).replace("kilo", "k")
    for unit in (*_WAVELENGTHS, *_SECONDS):
        if unit.lower() == spelt_out:
            return unit
    raise InputError(f"its u column is in {spelt_out!r}, which is not a known unit: give --uv-unit")


def _hints_at_metres(columns: dict[str, np.ndarray], preamble: tuple[str, ...]) -> bool:
    """A table that gives its wavelength does so for its baselines to be converted."""
    text = "\n".join(preamble).lower()
    has_wavelength = "wavelength" in columns or any(band["name"] == "wavelength" for band in _BAND.finditer(text))
    return has_wavelength or re.search(r"\bin met(re|er)s", text) is not None


def _frequencies(
    columns: dict[str, np.ndarray], units: dict[str, str], settings: VisibilitySettings, preamble: tuple[str, ...]
) -> np.ndarray | None:
    """Return the stated frequency in Hz, or else each row's own, or else the header's, if any."""
    if settings.frequency is not None:
        return np.asarray(read_frequency(settings.frequency))
    if "frequency" in columns:
        return columns["frequency"] * read_frequency(f"1{units['frequency'] or 'Hz'}")
    if "wavelength" in columns and units["wavelength"] in _METRES:
        return speed_of_light / (columns["wavelength"] * _METRES[units["wavelength"]])
    stated = set()
    for band in _BAND.finditer("\n".join(preamble).lower()):
        number, unit = float(band["number"]), band["before"] or band["after"]
        if number and band["name"] == "wavelength" and unit in _METRES:
            stated.add(speed_of_light / (number * _METRES[unit]))
        elif number and re.fullmatch("[kmgt]?hz", unit):
            stated.add(read_frequency(f"{number}{unit}"))
    return np.asarray(max(stated)) if stated and max(stated) < 1.001 * min(stated) else None


def _total_sigma(columns: dict[str, np.ndarray], units: dict[str, str], to_janskys: float) -> np.ndarray:
    """A table gives the sigma of a real or an imaginary part, or a weight that is one over its square."""
    if "sigma" not in columns:
        return to_janskys * np.sqrt(2 / columns.get("weight", np.ones_like(columns["u"])))
    unit = units.get("sigma", "")
    if unit == "%" or (units.get("real") in _JANSKYS and unit not in ("", *_JANSKYS)):
        raise InputError(f"its sigma column is in {unit!r}, which is not a known unit: give it in that of the values")
    return np.hypot(columns["sigma"], columns.get("second sigma", columns["sigma"])) * _JANSKYS.get(unit, to_janskys)


def _notes(found: Columns, settings: VisibilitySettings) -> Iterator[str]:
    assumed = []
    if not (settings.uv_unit or found.units.get("u")):
        assumed.append("u and v in wavelengths (see --uv-unit)")
    if not settings.sign:
        assumed.append("the plus sign of UVFITS; --sign minus turns the image by 180°")
    if assumed:
        yield f"Assumed {', and '.join(assumed)}."
    yield from found.notes
