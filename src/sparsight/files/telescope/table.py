"""Visibilities are read here from a plain table of u, v, real, imaginary and sigma."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from sparsight.data.sky import Sky, read_frequency
from sparsight.errors import InputError
from sparsight.files.tables.dialect import Mark
from sparsight.files.tables.reader import Table, read_table
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.files.telescope.visibilities import Visibilities, check_size

# Patterns for a column's name, in lower case and without punctuation.
_NAMES = {
    "u": "uu?|ucoord",
    "v": "vv?|vcoord",
    "w": "ww?|wcoord",
    "real": "(v|vis)?re(al)?(v|vis|part)?",
    "imaginary": "(v|vis)?im(ag|aginary)?(v|vis|part)?",
    "sigma": "(i|v|vis|re|real)?(sig(mas?)?|err(ors?|s)?|std(dev)?|noise|rms|uncertainty)(re|real)?|ere(al)?",
    "second sigma": "(sig(ma)?|err(or)?|std|e)im(ag)?|im(ag)?(sig(ma)?|err(or)?)",
    "weight": "weights?|wts?|wgt",
    "frequency": "freq(uency)?",
    "flag": "flag(s|ged)?",
}
_REQUIRED = ("u", "v", "real", "imaginary")
_WAVELENGTHS = {"lambda": 1, "klambda": 1e3, "Mlambda": 1e6, "Glambda": 1e9, "pixel": 1 / (2 * np.pi)}
_SECONDS = {"m": 1 / speed_of_light, "km": 1e3 / speed_of_light, "s": 1}
_JANSKYS = {"jy": 1, "mjy": 1e-3, "ujy": 1e-6, "µjy": 1e-6, "μjy": 1e-6}
# A name, and perhaps its unit: "u (klambda)", "u[m]", "u_m", "Re/Jy".
_HEADING = re.compile(r"(?P<name>.*?)(?:\s*[(\[/_ ]\s*(?P<unit>[^()\[\]/_ ]+)\s*[)\]]?)?")


@dataclass(frozen=True, eq=False)
class _Columns:
    """These are a table's columns by their meaning, their units in lower case, and the headings of other columns."""

    values: dict[str, np.ndarray]
    units: dict[str, str]
    unused: list[str]


def read_visibility_table(path: Path, settings: VisibilitySettings, decimal: Mark | None) -> Visibilities:
    """Read a table's unflagged rows, and convert them to wavelengths, janskys and the sign of UVFITS."""
    table = read_table(path, decimal=decimal, labels=True, flags=True)
    check_size(len(table.values))
    found = _unnamed_columns(table) if table.names is None else _named_columns(table, table.names)
    unflagged = _unflagged_rows(found.values, table.lines)
    columns, units = {name: column[unflagged] for name, column in found.values.items()}, found.units
    for first, second in (("u", "v"), ("real", "imaginary"), ("sigma", "second sigma")):
        if units.get(second, "") not in ("", units.get(first)):
            raise InputError(f"its {first} and {second} columns have different units: convert one")

    uv_unit = _uv_unit(units.get("u", ""), settings)
    hertz = _frequencies(columns, units, settings)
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
        raise InputError(f"line {lines[bad.argmax()]} has a sigma of 0 or less: correct it, or remove the row")
    return ~is_flagged


def _uv_unit(in_header: str, settings: VisibilitySettings) -> str:
    if settings.uv_unit is not None:
        return settings.uv_unit
    if not in_header:
        if settings.frequency is not None:
            raise InputError("a frequency converts u and v from a length or a time: say which with --uv-unit")
        return "lambda"
    spelt_out = in_header.replace("λ", "lambda").replace("wavelengths", "lambda")
    for unit in (*_WAVELENGTHS, *_SECONDS):
        if unit.lower() == spelt_out:
            return unit
    raise InputError(f"its u column is in {spelt_out!r}, which is not a known unit: give --uv-unit")


def _frequencies(
    columns: dict[str, np.ndarray], units: dict[str, str], settings: VisibilitySettings
) -> np.ndarray | None:
    """Return the stated frequency in Hz, or else each row's own, if any."""
    if settings.frequency is not None:
        return np.asarray(read_frequency(settings.frequency))
    if "frequency" in columns:
        return columns["frequency"] * read_frequency(f"1{units['frequency'] or 'Hz'}")
    return None


def _total_sigma(columns: dict[str, np.ndarray], units: dict[str, str], to_janskys: float) -> np.ndarray:
    """A table gives the sigma of a real or an imaginary part, or a weight that is one over its square."""
    if "sigma" not in columns:
        return to_janskys * np.sqrt(2 / columns.get("weight", np.ones_like(columns["u"])))
    unit = units.get("sigma", "")
    if unit == "%" or (units.get("real") in _JANSKYS and unit not in ("", *_JANSKYS)):
        raise InputError(f"its sigma column is in {unit!r}, which is not a known unit: give it in that of the values")
    return np.hypot(columns["sigma"], columns.get("second sigma", columns["sigma"])) * _JANSKYS.get(unit, to_janskys)


def _notes(found: _Columns, settings: VisibilitySettings) -> Iterator[str]:
    assumed = []
    if not (settings.uv_unit or found.units.get("u")):
        assumed.append("u and v in wavelengths (see --uv-unit)")
    if not settings.sign:
        assumed.append("the plus sign of UVFITS; --sign minus turns the image by 180°")
    if assumed:
        yield f"Assumed {', and '.join(assumed)}."
    if found.unused:
        yield f"Left out {', '.join(f'column {heading!r}' for heading in found.unused)}."


def _unnamed_columns(table: Table) -> _Columns:
    width = table.values.shape[1]
    if re.search(r"(?i)\bu\b.*\bv\b.*\b(re|im|amp|pha)", table.above):
        raise InputError(
            f"the header {table.above.strip()[:80]!r} does not have one name for each of its {width} columns: "
            "write it as u v real imaginary sigma"
        )
    if width not in (4, 5):
        raise InputError(
            f"it has {width} column{'' if width == 1 else 's'} and no header: for visibilities give u, v, real, "
            "imaginary and sigma, or a header that names them; for a camera's readings, name the camera with "
            "--instrument"
        )
    return _Columns(dict(zip((*_REQUIRED, "sigma"), table.values.T, strict=False)), {}, [])


def _named_columns(table: Table, headings: tuple[str, ...]) -> _Columns:
    found = _Columns({}, {}, [])
    for heading, unit_below, column in zip(headings, table.units or [""] * len(headings), table.values.T, strict=True):
        meaning, unit = _read_heading(heading)
        # Coordinates come before the values, and weights after them.
        if meaning == "w" and heading.lower()[:2] not in ("ww", "wc") and found.values.keys() >= {"u", "real"}:
            meaning = "weight" if (column >= 0).all() else "w"
        if meaning in found.values:
            raise InputError(f"it has two columns for {meaning}: remove one")
        if meaning is not None:
            found.values[meaning], found.units[meaning] = column, unit or unit_below.strip("()[] ").lower()
        elif heading:
            found.unused.append(heading)
    for name in _REQUIRED:
        if name not in found.values:
            raise InputError(
                f"it has no column for {name} among {', '.join(headings[:8])}: for visibilities name them u, v, real, "
                "imaginary and sigma; for a camera's readings, name the camera with --instrument"
            )
    return found


def _read_heading(heading: str) -> tuple[str | None, str]:
    """Return what a column holds, if that is known, and the unit that follows its name."""
    text = heading.strip().lower()
    parts = _HEADING.fullmatch(text)
    assert parts is not None
    for name, unit in ((text, ""), (parts["name"], parts["unit"] or "")):
        for meaning, pattern in _NAMES.items():
            if re.fullmatch(pattern, re.sub(r"[^\w%]|_", "", name)):
                return meaning, unit
    return None, ""
