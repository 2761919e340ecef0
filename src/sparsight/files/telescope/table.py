"""Reading visibilities from a plain table of u, v, real, imaginary and sigma."""

import re
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from sparsight.data.sky import Sky, read_frequency
from sparsight.errors import InputError
from sparsight.files.table_dialect import Mark
from sparsight.files.tables import Table, read_table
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
_UNNAMED = {4: "u v real imaginary", 5: "u v real imaginary sigma"}
_WAVELENGTHS = {"lambda": 1, "klambda": 1e3, "Mlambda": 1e6, "Glambda": 1e9, "pixel": 1 / (2 * np.pi)}
_SECONDS = {"m": 1 / speed_of_light, "km": 1e3 / speed_of_light, "s": 1}
_JANSKYS = {"jy": 1, "mjy": 1e-3, "ujy": 1e-6, "µjy": 1e-6, "μjy": 1e-6}
# A name, and perhaps its unit: "u (klambda)", "u[m]", "u_m", "Re/Jy".
_HEADING = re.compile(r"(?P<name>.*?)(?:\s*[(\[/_ ]\s*(?P<unit>[^()\[\]/_ ]+)\s*[)\]]?)?")


def read_visibility_table(path: Path, settings: VisibilitySettings, decimal: Mark | None) -> Visibilities:
    table = read_table(path, decimal=decimal, labels=True, flags=True)
    check_size(len(table.values))
    columns, units, unused = _columns(table)
    noise = columns.get("sigma", columns.get("weight"))
    good = (columns.get("flag", 0) == 0) & (columns.get("weight", np.ones(len(table.values))) > 0)
    good = (
        good | np.isnan(columns.get("flag", 0)) | (np.isnan(columns.get("weight", 0)) & (columns.get("flag", 0) == 0))
    )
    for name, column in columns.items():
        if (bad := good & ~np.isfinite(column)).any():
            raise InputError(f"line {table.lines[bad.argmax()]} has no finite {name}: correct, flag or remove that row")
    if not good.any():
        raise InputError("every visibility is flagged: check the weights and flags")
    if noise is not None and (bad := good & (noise <= 0)).any():
        raise InputError(f"line {table.lines[bad.argmax()]} has a sigma of 0 or less: correct it, or remove the row")
    columns = {name: column[good] for name, column in columns.items()}

    stated = units.get("u", "").replace("λ", "lambda").replace("wavelengths", "lambda")
    known = {name.lower(): name for name in (*_WAVELENGTHS, *_SECONDS)}
    if settings.uv_unit is None and stated and stated not in known:
        raise InputError(f"its u column is in {stated!r}, which is not a known unit: give --uv-unit")
    unit = settings.uv_unit or known.get(stated, "lambda")
    hertz = None if settings.frequency is None else read_frequency(settings.frequency)
    if hertz is None and "frequency" in columns:
        hertz = columns["frequency"] * read_frequency(f"1{units['frequency'] or 'Hz'}")
    if settings.frequency is not None and not (settings.uv_unit or stated):
        raise InputError("a frequency converts u and v from a length or a time: say which with --uv-unit")
    for first, second in (("u", "v"), ("real", "imaginary")):
        if units.get(second, "") not in ("", units.get(first)):
            raise InputError(f"its {first} and {second} columns have different units: convert one")
    if unit in _SECONDS and hertz is None:
        raise InputError(f"u and v in {unit} need the observing frequency: give --frequency, such as 1.4GHz")
    scale = _WAVELENGTHS[unit] if unit in _WAVELENGTHS else _SECONDS[unit] * np.asarray(hertz)

    flux = _JANSKYS.get(units.get("real", ""), 1)
    if "sigma" in columns:
        sigma = np.hypot(columns["sigma"], columns.get("second sigma", columns["sigma"])) / np.sqrt(2)
        sigma *= _JANSKYS.get(units.get("sigma", ""), flux)
    else:
        sigma = flux / np.sqrt(columns.get("weight", np.ones(good.sum())))
    assumed = [] if settings.uv_unit or stated else ["u and v in wavelengths (see --uv-unit)"]
    assumed += [] if settings.sign else ["the plus sign of UVFITS; --sign minus turns the image by 180°"]
    return Visibilities(
        np.stack([columns["u"] * scale, columns["v"] * scale], axis=1) * (-1 if settings.sign == "minus" else 1),
        flux * (columns["real"] + 1j * columns["imaginary"]),
        np.sqrt(2) * sigma,
        Sky(
            unit="Jy" if units.get("real") in _JANSKYS else "",
            frequencies=None if hertz is None else (np.min(hertz), np.max(hertz)),
        ),
        # A column of ones stands for no knowledge of the noise.
        absolute="sigma" in columns and bool((columns["sigma"] != 1).any()),
        depth=float(np.abs(columns.get("w", 0) * scale).max()),
        in_pixels=unit == "pixel",
        facts={"format": "table", "rows": len(good), "flagged": int((~good).sum())},
        notes=(f"Assumed {', and '.join(assumed)}.",) * bool(assumed)
        + (f"Left out {', '.join(unused)}.",) * bool(unused),
    )


def _columns(table: Table) -> tuple[dict[str, np.ndarray], dict[str, str], list[str]]:
    """Columns by their meaning, the units that the header gives them in lower case, and the names of other columns."""
    width = table.values.shape[1]
    if table.names is None:
        if re.search(r"(?i)\bu\b.*\bv\b.*\b(re|im|amp|pha)", table.above):
            raise InputError(
                f"the header {table.above.strip()[:80]!r} does not have one name for each of its {width} columns: "
                "write it as u v real imaginary sigma"
            )
        if width not in _UNNAMED:
            raise InputError(
                f"it has {width} column{'s' * (width != 1)} and no header: for visibilities give u, v, real, imaginary "
                "and sigma, or a header that names them; for a camera's readings, name the camera with --instrument"
            )
        return dict(zip(_UNNAMED[width].split(), table.values.T, strict=True)), {}, []
    columns, units, unused = {}, {}, []
    for heading, below, column in zip(table.names, table.units or [""] * width, table.values.T, strict=True):
        text = heading.strip().lower()
        split = _HEADING.fullmatch(text)
        assert split is not None
        for name, unit in ((text, ""), (split["name"], split["unit"] or "")):
            meaning = next(
                (key for key, form in _NAMES.items() if re.fullmatch(form, re.sub(r"[\W_]", "", name))), None
            )
            # Coordinates come before the values, and weights after them.
            meaning = (
                "weight"
                if (meaning, name) == ("w", "w") and "real" in columns and "u" in columns and (column >= 0).all()
                else meaning
            )
            if meaning in columns:
                raise InputError(f"it has two columns for {meaning}: remove one")
            if meaning is not None:
                columns[meaning], units[meaning] = column, unit or below.strip("()[] ").lower()
                break
        else:
            unused += [f"column {heading!r}"] * bool(text)
    if missing := [name for name in _UNNAMED[4].split() if name not in columns]:
        raise InputError(
            f"it has no column for {missing[0]} among {', '.join(table.names[:8])}: for visibilities name them u, v, "
            "real, imaginary and sigma; for a camera's readings, name the camera with --instrument"
        )
    return columns, units, unused
