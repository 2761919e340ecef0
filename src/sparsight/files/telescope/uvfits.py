"""UVFITS files (AIPS Memo 117) are read here."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from sparsight.errors import InputError
from sparsight.files.telescope.aips_flags import Rows, flagged_by_table
from sparsight.files.telescope.visibilities import (
    Hand,
    Visibilities,
    check_size,
    choose_source,
    from_correlations,
    parallel_hands,
)

# `write_uvfits` adds these cards: the pixel size in radians, and the image's height and width.
GRID_CARDS = ("SPSCELL", "SPSROWS", "SPSCOLS")
# The Julian day that starts 1970.
_EPOCH = 2440587.5

# This is a header, each parameter's name and values, and the data.
_Content = tuple[fits.Header, list[tuple[str, np.ndarray]], np.ndarray]


class _Groups:
    """These are a file's random groups: parameters for each row, and a data array whose axes are known by name.

    AIPS's FITAB writes the same as a binary table, whose header is translated to that of random groups.
    """

    def __init__(self, units: fits.HDUList) -> None:
        self.header, self._parameters, self._data = _from_table(units) if "AIPS UV" in units else _from_groups(units[0])
        numbers = range(2, self.header["NAXIS"] + 1)
        self.axes = {_stem(self.header.get(f"CTYPE{number}", number)): number for number in numbers}
        for name in ("COMPLEX", "STOKES", "FREQ"):
            if name not in self.axes:
                raise InputError(f"its random groups have no {name} axis: give a UVFITS file of visibilities")
        self.count = len(self._data)
        if any("NCP" in name.upper() for name, _ in self._parameters):
            raise InputError("its u and v are in the NCP projection: convert them to SIN, as AIPS's UVFIX does")
        self.bands = self.card("NAXIS", "IF") if "IF" in self.axes else 1

    def parameter(self, *names: str) -> np.ndarray | None:
        """Return the parameter that has one of these names, (rows,), if there is one. One listed twice is a sum."""
        parts = [values for name, values in self._parameters if _stem(name) in names]
        return np.sum(parts, axis=0) if parts else None

    def card(self, key: str, axis: str, default: float | None = None) -> Any:
        """Return a card of an axis, such as CRVAL of FREQ. Without a `default`, it must be there."""
        name = f"{key}{self.axes[axis]}"
        return self.header[name] if default is None else self.header.get(name, default)

    def steps(self, axis: str) -> np.ndarray:
        """Count each element's distance from the axis's reference pixel."""
        return np.arange(1, self.card("NAXIS", axis) + 1) - self.card("CRPIX", axis, 1)

    def coordinates(self, axis: str) -> np.ndarray:
        return self.card("CRVAL", axis) + self.steps(axis) * self.card("CDELT", axis, 1)

    def correlations(self) -> np.ndarray:
        """Return the data as (rows, IFs, channels, Stokes codes, parts): real, imaginary and perhaps weight."""
        names = [name for name in ("IF", "FREQ", "STOKES", "COMPLEX") if name in self.axes]
        # FITS numbers its axes from the last.
        places = [self.header["NAXIS"] + 1 - self.axes[name] for name in names]
        data = np.moveaxis(self._data, places, range(-len(places), 0))
        if data[0].size != self.bands * np.prod(data.shape[-3:]):
            raise InputError(
                "its data have an axis besides IF, FREQ, STOKES and COMPLEX: export one pointing at a time"
            )
        return data.reshape(len(data), self.bands, *data.shape[-3:])


def _from_groups(unit: fits.GroupsHDU) -> _Content:
    if not unit.header["GCOUNT"]:
        raise InputError("it holds no visibilities: export them again")
    header, raw, parameters = unit.header, np.ndarray.view(unit.data, np.ndarray), []
    for place, name in enumerate(unit.data.parnames):
        # astropy would scale in the file's own precision.
        values = raw[raw.dtype.names[place]].astype(np.float64) * header.get(f"PSCAL{place + 1}", 1.0)
        parameters.append((name, values + header.get(f"PZERO{place + 1}", 0.0)))
    return header, parameters, unit.data.data


def _from_table(units: fits.HDUList) -> _Content:
    unit = units["AIPS UV"]
    table, header = unit.data, units[0].header.copy()
    if sum(each.name == "AIPS UV" for each in units) > 1 or "VISIBILITIES" not in table.names or not len(table):
        raise InputError("its AIPS UV tables are not one whole set of visibilities: write it with AIPS's FITTP")
    header.extend(unit.header, update=True)
    column, data = table.names.index("VISIBILITIES") + 1, table["VISIBILITIES"]
    header.update(NAXIS=data.ndim, BUNIT=header.get(f"TUNIT{column}", header.get("BUNIT", "")))
    for axis, length in enumerate(data.shape[:0:-1], 1):
        header[f"NAXIS{axis + 1}"] = length
        for short, card in (("CTYP", "CTYPE"), ("CRVL", "CRVAL"), ("CDLT", "CDELT"), ("CRPX", "CRPIX")):
            if f"{axis}{short}{column}" in header:
                header[f"{card}{axis + 1}"] = header[f"{axis}{short}{column}"]
    if "SCALE" in table.names:
        # Compressed rows are 16-bit parts with one scale and one weight, and a null value for a flag.
        scale, weight = (table[name].reshape(-1, *[1] * (data.ndim - 1)) for name in ("SCALE", "WEIGHT"))
        is_null = data[..., :1] == header.get(f"TNULL{column}", -32767)
        data = np.concatenate([data * scale, np.where(is_null, 0, weight)], axis=-1)
    scalars = [name for name in table.names if table[name].size == len(table) and table[name].dtype.kind in "iuf"]
    return header, [(name, table[name].ravel().astype(np.float64)) for name in scalars], data


class _Source(NamedTuple):
    """A source has the `rows` that are marked, a `centre` in degrees, and perhaps its own offset in each IF, in Hz."""

    rows: np.ndarray
    name: str
    centre: tuple[Any, ...]
    equinox: object
    frequency_offsets: np.ndarray | float = 0.0


def _stem(name: object) -> str:
    """Drop the projection from a name such as UU---SIN."""
    return str(name).upper().split("-")[0].strip()


def read_uvfits(units: fits.HDUList, wanted_source: str | None) -> Visibilities:
    """Read one source's cross-correlations as Stokes I."""
    groups = _Groups(units)
    header = groups.header
    u, v, w = (groups.parameter(name) for name in ("UU", "VV", "WW"))
    if u is None or v is None:
        raise InputError("its random groups have no UU and VV parameters: give a UVFITS file of visibilities")
    source = _choose_source(units, groups, wanted_source)
    first, second, _ = _antennas(groups)
    is_auto = first == second
    # Simulators often leave every baseline number the same.
    if is_auto.all():
        is_auto = (u == 0) & (v == 0)
    rows = np.flatnonzero(source.rows & ~is_auto)
    if not len(rows):
        raise InputError("it holds only autocorrelations: export the cross-correlations")

    check_size(len(rows) * groups.bands * groups.card("NAXIS", "FREQ"))
    data, codes = groups.correlations(), np.round(groups.coordinates("STOKES")).astype(int).tolist()
    flagged = _table_flags(units, groups, data.shape[:-1])
    frequencies = _frequencies(units, groups, rows) + source.frequency_offsets
    visibilities = from_correlations(
        np.stack([u, v, np.zeros_like(u) if w is None else w], axis=1)[rows],
        frequencies.reshape(len(frequencies), -1),
        [_hand(codes[place], data[rows, :, :, place], flagged[rows, :, :, place]) for place in parallel_hands(codes)],
        sky=_sky_fields(source, header),
        facts={"format": "UVFITS", "ifs": groups.bands, "autocorrelations": int(is_auto.sum())},
        unit=header.get("BUNIT"),
        convention=header.get("POLCONV"),
    )
    cell, height, width = (header.get(card) for card in GRID_CARDS)
    if None in (cell, height, width):
        return visibilities
    return replace(visibilities, grid=(cell, (height, width)), absolute=True)


def _hand(code: int, data: np.ndarray, flagged: np.ndarray) -> Hand:
    """Make a hand from data (rows, IFs, channels, parts). Without weights, whatever is finite counts alike."""
    parts = data.reshape(len(data), -1, data.shape[-1])
    with np.errstate(invalid="ignore"):
        values = parts[..., 0] + 1j * parts[..., 1]
    weights = parts[..., 2] if parts.shape[-1] > 2 else np.isfinite(values).astype(np.float32)
    return Hand(code, values, np.where(flagged.reshape(weights.shape), 0, weights))


def _antennas(groups: _Groups) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's two antennas and its subarray. The antennas are 0 if the file does not number them."""
    first, second, subarray, baseline = (
        groups.parameter(name) for name in ("ANTENNA1", "ANTENNA2", "SUBARRAY", "BASELINE")
    )
    if first is not None and second is not None:
        return first, second, np.ones(groups.count) if subarray is None else subarray
    if baseline is None:
        baseline = np.zeros(groups.count)
    # The fraction numbers the subarray, and arrays of more than 255 antennas count from 65536 in steps of 2048.
    number = np.floor(baseline + 1e-3).astype(np.int64)
    is_large = number > 65536
    first, second = np.divmod(np.where(is_large, number - 65536, number), np.where(is_large, 2048, 256))
    return first, second, np.round(100 * (baseline - number)) + 1


def _table_flags(units: fits.HDUList, groups: _Groups, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the samples that the newest AIPS FG table flags, as AIPS itself does by default."""
    tables = [unit for unit in units if unit.name == "AIPS FG"]
    if not tables:
        return np.broadcast_to(False, shape)
    source, setup = groups.parameter("SOURCE", "ID"), groups.parameter("FREQSEL")
    source, setup = (np.ones(groups.count) if each is None else np.round(each) for each in (source, setup))
    rows = Rows(_days(units, groups), *_antennas(groups), source, setup)
    return flagged_by_table(max(tables, key=lambda unit: unit.ver).data, rows, shape)


def _days(units: fits.HDUList, groups: _Groups) -> np.ndarray:
    """Return each row's time in days from the start of the reference date, or else of the first row's date."""
    days = groups.parameter("DATE", "_DATE")
    if days is None:
        raise InputError("it has a flag table but no times: apply the flags, as AIPS's SPLIT does")
    if days.max() < _EPOCH / 2:
        return days
    date = str(groups.header.get("DATE-OBS") or ("AIPS AN" in units and units["AIPS AN"].header.get("RDATE")))
    if re.match(r"\d{4}-\d\d-\d\d", date):
        return days - _EPOCH - (datetime.fromisoformat(date[:10]) - datetime(1970, 1, 1)).days
    return days - (np.floor(days.min() - 0.5) + 0.5)


def _choose_source(units: fits.HDUList, groups: _Groups, wanted: str | None) -> _Source:
    """Find the source in the AIPS SU table, or else in the header."""
    header, numbers = groups.header, groups.parameter("SOURCE", "ID")
    equinox = header.get("EQUINOX", header.get("EPOCH"))
    if numbers is not None and "AIPS SU" in units:
        table, numbers = units["AIPS SU"].data, np.round(numbers)
        present = {
            place: (str(row["SOURCE"]).strip(), (row["RAEPO"], row["DECEPO"]))
            for place, row in enumerate(table)
            if row["ID. NO."] in numbers
        }
        places = choose_source(present, wanted)
        row = table[places[0]]
        return _Source(
            np.isin(numbers, table["ID. NO."][places]),
            *present[places[0]],
            row["EPOCH"] if "EPOCH" in table.names else equinox,
            np.reshape(row["FREQOFF"], (-1, 1)) if "FREQOFF" in table.names else 0.0,
        )
    # Several sources without a table are known by their numbers.
    name = str(header.get("OBJECT", "")).strip()
    numbers = np.ones(groups.count) if numbers is None else numbers
    distinct = np.unique(numbers).tolist()
    (number,) = choose_source({each: (f"{each:g}" if len(distinct) > 1 else name, each) for each in distinct}, wanted)
    cards = [f"CRVAL{groups.axes[axis]}" if axis in groups.axes else f"OBS{axis}" for axis in ("RA", "DEC")]
    return _Source(numbers == number, name, tuple(header.get(card) for card in cards), equinox)


def _sky_fields(source: _Source, header: fits.Header) -> dict[str, Any]:
    digits = re.search(r"\d{4}(\.\d*)?", str(source.equinox))
    year = float(digits[0]) if digits else None
    frame = str(header.get("RADESYS", "")).strip().upper()
    if frame not in ("ICRS", "FK5", "FK4"):
        frame = "ICRS" if year is None else "FK4" if year < 1984 else "FK5"
    right_ascension, declination = source.centre
    return {
        "source": source.name,
        "centre": None if None in source.centre else (float(right_ascension) % 360, float(declination)),
        "frame": frame,
        "equinox": None if frame == "ICRS" else year,
        "telescope": str(header.get("TELESCOP", "")).strip(),
    }


def _frequencies(units: fits.HDUList, groups: _Groups, rows: np.ndarray) -> np.ndarray:
    """Return the frequencies of each of `rows`, or of all alike, as (rows or 1, IFs, channels)."""
    if "AIPS FQ" not in units:
        if groups.bands > 1:
            raise InputError("it has several IFs but no AIPS FQ table of their frequencies: export it again")
        return groups.coordinates("FREQ")[None, None]
    table = units["AIPS FQ"].data
    shape = (len(table), groups.bands, 1)
    shifts, widths = (np.reshape(table[name], shape).astype(float) for name in ("IF FREQ", "CH WIDTH"))
    header_width = groups.card("CDELT", "FREQ", 1)
    if "SIDEBAND" in table.names and (widths > 0).all():
        # Some writers keep the direction of an IF in its sideband, or only in the header, and not in its width.
        sidebands = np.reshape(table["SIDEBAND"], shape)
        widths *= np.where(sidebands < 0, -1, 1) if len(np.unique(sidebands)) > 1 else np.sign(header_width)
    widths = np.where(widths == 0, header_width, widths)
    of_each_setup = groups.card("CRVAL", "FREQ") + shifts + groups.steps("FREQ") * widths
    setups = groups.parameter("FREQSEL")
    if setups is None or len(table) == 1:
        return of_each_setup[:1]
    return of_each_setup[(np.round(setups[rows])[:, None] == table["FRQSEL"]).argmax(axis=1)]
