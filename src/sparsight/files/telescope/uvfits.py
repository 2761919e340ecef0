"""Reading UVFITS (AIPS Memo 117)."""

import re
from typing import Any

import numpy as np
from astropy.io import fits

from sparsight.errors import InputError
from sparsight.files.telescope.visibilities import (
    Visibilities,
    check_size,
    choose_source,
    flux_scale,
    from_correlations,
    parallel_hands,
)

# Cards that `write_uvfits` adds: the pixel size in radians, and the image's height and width.
GRID_CARDS = ("SPSCELL", "SPSROWS", "SPSCOLS")


def read_uvfits(units: fits.HDUList, source: str | None) -> Visibilities:
    header, groups = units[0].header, units[0].data
    axes = {str(header.get(f"CTYPE{n}", n)).strip().upper().split("-")[0]: n for n in range(2, header["NAXIS"] + 1)}
    if missing := [name for name in ("COMPLEX", "STOKES", "FREQ") if name not in axes]:
        raise InputError(f"its random groups have no {missing[0]} axis: give a UVFITS file of visibilities")
    if not header["GCOUNT"]:
        raise InputError("it holds no visibilities: export them again")
    if any("NCP" in name.upper() for name in groups.parnames):
        raise InputError("its u and v are in the NCP projection: convert them to SIN, as AIPS's UVFIX does")

    def parameter(*names: str) -> np.ndarray | None:
        found = [n for n, name in enumerate(groups.parnames) if name.upper().split("-")[0].strip() in names]
        if not found:
            return None
        # astropy would scale in the file's own precision.
        raw = np.ndarray.view(groups, np.ndarray)[groups.dtype.names[found[0]]].astype(np.float64)
        return raw * header.get(f"PSCAL{found[0] + 1}", 1.0) + header.get(f"PZERO{found[0] + 1}", 0.0)

    def axis(name: str) -> np.ndarray:
        n = axes[name]
        steps = np.arange(1, header[f"NAXIS{n}"] + 1) - header.get(f"CRPIX{n}", 1)
        return header[f"CRVAL{n}"] + steps * header.get(f"CDELT{n}", 1)

    u, v, w = (parameter(name) for name in ("UU", "VV", "WW"))
    if u is None or v is None:
        raise InputError("its random groups have no UU and VV parameters: give a UVFITS file of visibilities")
    rows, sky, offsets = _select_source(units, parameter("SOURCE", "ID"), source, axes)
    first, second = _antennas(parameter("ANTENNA1"), parameter("ANTENNA2"), parameter("BASELINE"))
    # Simulators often leave every baseline number the same.
    auto = (u == 0) & (v == 0) if first is None or (first == second).all() else first == second
    rows = np.flatnonzero(rows & ~auto)
    if not len(rows):
        raise InputError("it holds only autocorrelations: export the cross-correlations")

    wanted = [header["NAXIS"] + 1 - axes[name] for name in ("IF", "FREQ", "STOKES", "COMPLEX") if name in axes]
    data = np.moveaxis(groups.data, wanted, range(-len(wanted), 0))
    bands = header[f"NAXIS{axes['IF']}"] if "IF" in axes else 1
    if data[0].size != bands * np.prod(data.shape[-3:]):
        raise InputError("its data have an axis besides IF, FREQ, STOKES and COMPLEX: export one pointing at a time")
    check_size(len(rows) * bands * data.shape[-3])
    data = data.reshape(len(data), bands, *data.shape[-3:])
    codes = np.round(axis("STOKES")).astype(int).tolist()
    places = parallel_hands(codes)
    hands = [data[rows, :, :, place].reshape(len(rows), -1, data.shape[-1]) for place in places]
    setups = parameter("FREQSEL")
    frequencies = _frequencies(units, axis("FREQ"), header, axes, bands, None if setups is None else setups[rows])
    grid = [header.get(card) for card in GRID_CARDS]
    with np.errstate(invalid="ignore"):
        values = [hand[..., 0] + 1j * hand[..., 1] for hand in hands]
    return from_correlations(
        np.stack([u, v, 0 * u if w is None else w], axis=1)[rows],
        (frequencies + offsets).reshape(len(frequencies), -1),
        [codes[place] for place in places],
        values,
        [hand[..., 2] if hand.shape[-1] > 2 else np.isfinite(hand).all(axis=-1).astype(np.float32) for hand in hands],
        sky | {"telescope": str(header.get("TELESCOP", "")).strip()},
        {"format": "UVFITS", "ifs": bands, "autocorrelations": int(auto.sum())},
        flux_scale(header.get("BUNIT"), header.get("POLCONV"), [codes[places[0]]]),
        **({} if None in grid else {"grid": (grid[0], (grid[1], grid[2])), "absolute": True}),
    )


def _antennas(first: Any, second: Any, baseline: np.ndarray | None) -> tuple[Any, Any]:
    if first is not None and second is not None:
        return first, second
    if baseline is None:
        return None, None
    # The fraction numbers the subarray, and arrays of more than 255 antennas count from 65536 in steps of 2048.
    number = np.floor(baseline + 1e-3).astype(np.int64)
    large = number > 65536
    return np.divmod(number - 65536 * large, np.where(large, 2048, 256))


def _select_source(
    units: fits.HDUList, numbers: np.ndarray | None, wanted: str | None, axes: dict[str, int]
) -> tuple[np.ndarray, dict[str, Any], Any]:
    """The source's rows, its fields of `Sky`, and its own offsets in frequency."""
    header = units[0].header
    equinox, offsets = header.get("EQUINOX", header.get("EPOCH")), np.zeros((1, 1))
    if numbers is not None and "AIPS SU" in units:
        table, numbers = units["AIPS SU"].data, np.round(numbers)
        names = {
            n: (str(row["SOURCE"]).strip(), (row["RAEPO"], row["DECEPO"]))
            for n, row in enumerate(table)
            if row["ID. NO."] in numbers
        }
        chosen = table[(keys := choose_source(names, wanted))[0]]
        rows, name, centre = (
            np.isin(numbers, table["ID. NO."][keys]),
            chosen["SOURCE"],
            (chosen["RAEPO"], chosen["DECEPO"]),
        )
        equinox = chosen["EPOCH"] if "EPOCH" in table.names else equinox
        offsets = np.reshape(chosen["FREQOFF"], (-1, 1)) if "FREQOFF" in table.names else offsets
    else:
        name = str(header.get("OBJECT", "")).strip()
        found = [1] if numbers is None else np.unique(numbers).tolist()
        (number,) = choose_source({n: (f"{n:g}" if found[1:] else name, n) for n in found}, wanted)
        rows = np.ones(header["GCOUNT"], bool) if numbers is None else numbers == number
        centre = tuple(
            header.get(f"CRVAL{axes[key]}") if key in axes else header.get(f"OBS{key}") for key in ("RA", "DEC")
        )
    year = float(digits[0]) if (digits := re.search(r"\d{4}(\.\d*)?", str(equinox))) else None
    frame = str(header.get("RADESYS", "")).strip().upper()
    if frame not in ("ICRS", "FK5", "FK4"):
        frame = "ICRS" if year is None else "FK4" if year < 1984 else "FK5"
    place = None if None in centre else (float(centre[0]) % 360, float(centre[1]))
    sky = {"source": str(name).strip(), "centre": place, "frame": frame, "equinox": None if frame == "ICRS" else year}
    return rows, sky, offsets


def _frequencies(
    units: fits.HDUList, channels: np.ndarray, header: Any, axes: dict[str, int], bands: int, setups: np.ndarray | None
) -> np.ndarray:
    """Of each row, or of all alike, (rows or 1, IFs, channels)."""
    if "AIPS FQ" not in units:
        if bands > 1:
            raise InputError("it has several IFs but no AIPS FQ table of their frequencies: export it again")
        return channels[None, None]
    table, n = units["AIPS FQ"].data, axes["FREQ"]
    shifts, widths = (np.reshape(table[name], (len(table), bands, 1)).astype(float) for name in ("IF FREQ", "CH WIDTH"))
    step = header.get(f"CDELT{n}", 1)
    if "SIDEBAND" in table.names and (widths > 0).all():
        # Some writers keep the direction of an IF in its sideband, or only in the header, and not in its width.
        sides = np.reshape(table["SIDEBAND"], widths.shape)
        widths = widths * (np.where(sides < 0, -1, 1) if len(np.unique(sides)) > 1 else np.sign(step))
    steps = np.arange(1, len(channels) + 1) - header.get(f"CRPIX{n}", 1)
    each = header[f"CRVAL{n}"] + shifts + steps * np.where(widths == 0, step, widths)
    if setups is None or len(table) == 1:
        return each[:1]
    return each[(np.round(setups)[:, None] == table["FRQSEL"]).argmax(axis=1)]
