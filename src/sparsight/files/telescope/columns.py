"""The columns of a table of visibilities get their meanings here: from an option, from a header, or by their order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from sparsight.errors import InputError
from sparsight.files.tables.reader import Table
from sparsight.files.telescope.scatter import compare_with_scatter

# Patterns for a column's name, in lower case and without punctuation.
_NAMES = {
    "u": "uu?|ucoord",
    "v": "vv?|vcoord",
    "w": "ww?|wcoord",
    "real": "(v|vis|data)?re(al)?(v|vis|part)?",
    "imaginary": "(v|vis|data)?im(ag|aginary)?(v|vis|part)?",
    "amplitude": "(i|v|vis)?amp(l|litudes?)?",
    "phase": "(i|v|vis)?(pha(ses?)?|phi)",
    "sigma": "(i|v|vis|re|real|amp)?(sig(mas?)?|err(ors?|s)?|std(dev)?|noise|rms|uncertainty)(re|real)?|ere(al)?",
    "second sigma": "(sig(ma)?|err(or)?|std|e)im(ag)?|im(ag)?(sig(ma)?|err(or)?)",
    "variance": "var(iances?)?",
    "weight": "(v|vis|data)?(weights?|wts?|wgts?)|1sigma[2²]|i(nv(erse)?)?var(iance)?",
    "frequency": "freq(s|uency|uencies)?",
    "wavelength": "wavelengths?|wle",
    "flag": "flag(s|ged)?",
}
# A name, and perhaps its unit: "u (klambda)", "u[m]", "weight (1/Jy^2)", "u (in m)", "u_m", "Re/Jy".
_BRACKETED_UNIT = re.compile(r"(?P<name>.*?)\s*[(\[]\s*(in )?(?P<unit>[^()\[\]]*?)\s*[)\]]")
_TRAILING_UNIT = re.compile(r"(?P<name>.*?)(\s*[/_ ]\s*(in )?(?!err|sig|std)(?P<unit>[^()\[\]/_ ]+))?")
# A line that describes one column: "# Column 3: Re [Jy]", or "#  3 Re".
_NUMBERED = re.compile(r"(?i)\W*(col(umn)?\.?)?\s*(?P<number>\d+)\W+(?P<rest>\w.*)")
# In a sentence or in JSON, a heading is a word with whatever brackets follow it.
_WORD = re.compile(r"\w[\w/]*(?:\s*[\[(][^\])]*[\])])*")
_USUAL = ("u", "v", "real", "imaginary", "sigma")
_PURIFY = ("u", "v", "w", "real", "imaginary", "sigma")
_CAMERA = "for a camera's readings, name the camera with --instrument"
# A rank correlation of this many standard errors is no accident.
_SIGNIFICANT = 4
_FEWEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Columns:
    """These are a table's columns by their meaning, their units in lower case, and notes on how they were found."""

    values: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_columns(table: Table, stated: Sequence[str] | None, is_purify: bool) -> Columns:
    """Name the columns as `stated`, or else as the header does, or else by their order."""
    width = table.values.shape[1]
    if stated is not None:
        return _stated_columns(table, stated)
    if table.names is not None and _missing(table.names) is None:
        return _named_columns(table, table.names, table.units)
    listed = _listed_headings(table.preamble)
    if len(listed) == width:
        if _missing(listed) is not None:
            raise InputError(f"it has no column for {_missing(listed)} among {', '.join(listed[:8])}: {_option(width)}")
        return _named_columns(table, listed)
    for line in reversed(table.preamble):
        words = [word for word in _WORD.findall(line) if word != "and"]
        for is_known, group in groupby(words, lambda word: read_heading(word)[0] is not None):
            run = list(group)
            if is_known and len(run) == width and _missing(run) is None:
                return _named_columns(table, run)
    if table.names is not None:
        raise InputError(
            f"it has no column for {_missing(table.names)} among {', '.join(table.names[:8])}: {_option(width)}; "
            f"{_CAMERA}"
        )
    for line in table.preamble:
        if re.search(r"(?i)\bu\b.*\bv\b.*\b(re|im|amp|pha)", line):
            raise InputError(
                f"the header {line.strip()[:80]!r} does not have one name for each of its {width} columns: "
                f"{_option(width)}"
            )
    return _unnamed_columns(table, is_purify)


def _listed_headings(preamble: Sequence[str]) -> list[str]:
    """Return the headings from lines that each describe one column by its number."""
    lines = filter(None, map(_NUMBERED.fullmatch, preamble))
    return [_WORD.findall(line["rest"])[0] for line in sorted(lines, key=lambda line: int(line["number"]))]


def _option(width: int) -> str:
    """Show the option for a table of this width."""
    names = _USUAL[:width] if width in (4, 5) else (*_PURIFY, *["skip"] * min(width - len(_PURIFY), 8))
    return f"name the columns of numbers in order, as in --columns {','.join(names)}"


def _missing(headings: Sequence[str]) -> str | None:
    """Name the first column that is needed and not among the headings."""
    meanings = {read_heading(heading)[0] for heading in headings}
    is_polar = meanings & {"amplitude", "phase"} and not meanings & {"real", "imaginary"}
    needed = ("u", "v", "amplitude", "phase") if is_polar else _USUAL[:4]
    return next((name for name in needed if name not in meanings), None)


def _stated_columns(table: Table, stated: Sequence[str]) -> Columns:
    width = table.values.shape[1]
    if len(stated) != width:
        raise InputError(f"--columns has {len(stated)} names, and it has {width} columns of numbers: {_option(width)}")
    for name in stated:
        if name != "skip" and read_heading(name)[0] is None:
            known = ", ".join(name for name in _NAMES if " " not in name)
            raise InputError(f"--columns has the unknown name {name!r}: use {known} or skip")
    if _missing(stated) is not None:
        raise InputError(f"--columns names no column for {_missing(stated)}: {_option(width)}")
    # A header that is named anew keeps its units.
    in_header = [_split_heading(name)[1] if re.search(r"[\[(]", name) else "" for name in table.names or [""] * width]
    in_header = ["" if unit == "v" else unit for unit in in_header]
    return _named_columns(table, ["" if name == "skip" else name for name in stated], table.units or in_header)


def _unnamed_columns(table: Table, is_purify: bool) -> Columns:
    width = table.values.shape[1]
    if width not in (4, 5) and not (is_purify and width == len(_PURIFY)):
        remedy = _option(width) if width > 5 else "give u, v, real, imaginary and sigma"
        raise InputError(
            f"it has {width} column{'' if width == 1 else 's'} and no header: for visibilities {remedy}; {_CAMERA}"
        )
    names = list(_PURIFY if width == len(_PURIFY) else _USUAL[:width])
    found = _named_columns(table, names)
    if _may_be_polar(found.values["real"], found.values["imaginary"]):
        stated = ",".join(names)
        raise InputError(
            f"its values have no names, and look like amplitudes and phases: give --columns "
            f"{stated.replace('real,imaginary', 'amplitude,phase_deg')} (or phase_rad), or else --columns {stated}"
        )
    if width == 4 or not _are_weights(found.values, ",".join(names[:-1])):
        found.notes.append(f"Assumed the columns {', '.join(names)} (see --columns).")
        return found
    found.values["weight"] = found.values.pop("sigma")
    found.notes.append("The scatter shows that its last column holds weights (see --columns).")
    return found


def _may_be_polar(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether the first column is never negative, while the second goes far beyond it or spans one turn."""
    is_finite = np.isfinite(first) & np.isfinite(second)
    first, second = first[is_finite], second[is_finite]
    if len(first) < _FEWEST_ROWS or first.min() < 0:
        return False
    return np.abs(second).max() > 2 * first.max() or any(
        0.9 < np.ptp(second) / turn < 1.001 for turn in (2 * np.pi, 360)
    )


def _are_weights(columns: dict[str, np.ndarray], other_names: str) -> bool:
    """Tell whether an unnamed last column holds weights and not sigmas. Where the signs disagree, refuse.

    The values scatter less where a weight is high, and never much less than a sigma says.
    """
    rows = np.column_stack([columns[name] for name in _USUAL])
    u, v, real, imaginary, last = rows[np.isfinite(rows).all(axis=1) & (rows[:, -1] > 0)].T
    if not len(last) or np.ptp(last) == 0:
        return False
    trend, ratio = compare_with_scatter(np.stack([u, v], axis=1), real + 1j * imaginary, last)
    falls_with_scatter, is_too_large = trend < -_SIGNIFICANT, ratio < 0.3 and trend < _SIGNIFICANT
    if falls_with_scatter != is_too_large:
        raise InputError(
            f"its last column has no name, and could hold weights or sigmas: give --columns {other_names},weight or "
            f"--columns {other_names},sigma"
        )
    return falls_with_scatter


def _named_columns(table: Table, headings: Sequence[str], units: Sequence[str] | None = None) -> Columns:
    found, unused = Columns(), []
    # Beside Iamp, as eht-imaging writes it, V is a Stokes parameter and not the visibility.
    has_stokes = any(heading.lower().startswith("iamp") for heading in headings)
    for heading, unit_below, column in zip(headings, units or [""] * len(headings), table.values.T, strict=True):
        meaning, unit = read_heading(heading)
        if has_stokes and re.match("v(amp|pha|sig)", heading.lower()):
            meaning = None
        # Coordinates come before the values, and weights after them.
        if meaning == "w" and heading.lower()[:2] not in ("ww", "wc") and found.values.keys() >= {"u", "real"}:
            meaning = "weight" if (column >= 0).all() else "w"
        if meaning in found.values:
            raise InputError(f"it has two columns for {meaning}: {_option(len(headings))}")
        if meaning is not None:
            found.values[meaning], found.units[meaning] = column, unit or unit_below.strip("()[] ").lower()
        elif heading:
            unused.append(f"column {heading!r}")
    if unused:
        found.notes.append(f"Left out {', '.join(unused)}.")
    if "variance" in found.values:
        variance = found.values.pop("variance")
        found.values.setdefault("sigma", np.sqrt(np.maximum(variance, 0)))
    amplitude, phase = found.values.pop("amplitude", None), found.values.pop("phase", None)
    if "real" not in found.values and amplitude is not None and phase is not None:
        radians = _in_radians(phase, found.units["phase"], headings)
        found.values.update(real=amplitude * np.cos(radians), imaginary=amplitude * np.sin(radians))
        found.units["real"] = found.units["amplitude"]
    return found


def _in_radians(phase: np.ndarray, unit: str, headings: Sequence[str]) -> np.ndarray:
    if re.fullmatch("rad(ians?)?", unit):
        return phase
    if re.fullmatch("d|°|deg(rees?)?", unit):
        return np.radians(phase)
    meanings = [read_heading(heading)[0] or "skip" for heading in headings]
    example = ",".join(meanings).replace("phase", "phase_deg")
    raise InputError(f"its phases could be in degrees or in radians: give --columns {example}, or phase_rad in it")


def _split_heading(heading: str) -> tuple[str, str]:
    text = heading.strip().lower()
    parts = _BRACKETED_UNIT.fullmatch(text) or _TRAILING_UNIT.fullmatch(text)
    assert parts is not None
    return parts["name"], parts["unit"] or ""


def read_heading(heading: str) -> tuple[str | None, str]:
    """Return what a column holds, if that is known, and the unit that follows its name."""
    for name, unit in ((heading.lower(), ""), _split_heading(heading)):
        for meaning, pattern in _NAMES.items():
            if re.fullmatch(pattern, re.sub(r"[^\w%]|_", "", name)):
                return meaning, unit
    return None, ""
