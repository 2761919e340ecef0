"""The complex visibilities of OIFITS 1 and 2 are read here."""

import numpy as np
from astropy.io import fits
from scipy.constants import speed_of_light

from sparsight.data.sky import Sky
from sparsight.errors import InputError
from sparsight.files.telescope.differential import Triangles, fail_to_close, lack_their_mean
from sparsight.files.telescope.visibilities import Visibilities, check_size, choose_source

_COLUMNS = ("VISAMP", "VISAMPERR", "VISPHI", "VISPHIERR", "FLAG")


def read_oifits(units: fits.HDUList, source: str | None) -> Visibilities:
    """Read one target's OI_VIS tables."""
    tables = [unit for unit in units if unit.name == "OI_VIS" and len(unit.data)]
    if not tables:
        others = ", ".join(sorted({unit.name for unit in units} & {"OI_VIS2", "OI_T3"})) or "no measurements"
        raise InputError(
            f"it has no OI_VIS table, only {others}, and so no visibility phases: "
            "use an imager that fits squared amplitudes and closure phases"
        )
    observed = np.concatenate([unit.data["TARGET_ID"].ravel() for unit in tables])
    # A column with TDIM = (1) has an axis of its own.
    about = {name: np.ravel(units["OI_TARGET"].data[name]) for name in ("TARGET_ID", "TARGET", "RAEP0", "DECEP0")}
    targets = [dict(zip(about, row, strict=True)) for row in zip(*about.values(), strict=True) if row[0] in observed]
    keys = choose_source({n: (str(row["TARGET"]).strip(), None) for n, row in enumerate(targets)}, source)
    target, numbers = targets[keys[0]], [targets[key]["TARGET_ID"] for key in keys]
    tables = [unit for unit in tables if np.isin(unit.data["TARGET_ID"], numbers).any()]
    for column, what in (("VISPHI", "phases"), ("VISAMP", "amplitudes")):
        if not any(np.nan_to_num(unit.data[column]).any() for unit in tables):
            raise InputError(
                f"its {column} column is empty, so it has no visibility {what}: use a closure-phase imager"
            )
    check_size(sum(unit.data["VISAMP"].size for unit in tables))
    for card, what in (("PHITYP", "phases"), ("AMPTYP", "amplitudes")):
        if any(_kind(unit, card) == "differential" for unit in tables):
            raise InputError(f"its visibility {what} are differential ({card}): an image needs absolute ones")
    fluxes = {_kind(unit, "AMPTYP") == "correlated flux" for unit in tables}
    if len(fluxes) > 1:
        raise InputError("some of its amplitudes are normalised and some are correlated fluxes: keep one kind")

    parts = [_samples(units, unit, numbers) for unit in tables]
    uv, values, sigma, waves, good = (np.concatenate(each) for each in zip(*parts, strict=True))
    if not good.any():
        raise InputError("every visibility is flagged: check the FLAG column, which is true for samples to discard")
    uv, values, sigma, waves = (each[good] for each in (uv, values, sigma, waves))
    absolute = bool((sigma > 0).any())
    sigma = np.where(sigma > 0, sigma, np.median(sigma[sigma > 0]) if absolute else 1)
    if any(_kind(unit, "PHITYP") != "absolute" for unit in tables):
        _refuse_differential_phases(units, tables, numbers, uv, values, sigma)
    notes: tuple[str, ...] = ()
    if fluxes == {False} and np.median(np.abs(values)) <= 1:
        uv, values, sigma = np.vstack([uv, [0, 0]]), np.append(values, 1), np.append(sigma, sigma.min() / 3)
        notes = ("Its amplitudes are normalised, so a sample at zero spacing holds the total flux at 1.",)
    sky = Sky(
        centre=(float(target["RAEP0"]) % 360, float(target["DECEP0"])),
        unit="Jy" if fluxes == {True} and str(tables[0].columns["VISAMP"].unit).lower() == "jy" else "",
        source=str(target["TARGET"]).strip(),
        telescope=str(tables[0].header.get("ARRNAME", "")).strip(),
        frequencies=(speed_of_light / waves.max(), speed_of_light / waves.min()),
    )
    facts = {
        "format": "OIFITS",
        "tables": len(tables),
        "channels": len(np.unique(waves)),
        "flagged": int((~good).sum()),
    }
    return Visibilities(uv, values, sigma, sky, absolute, facts=facts, notes=notes)


def _kind(unit: fits.BinTableHDU, card: str) -> str:
    return str(unit.header.get(card, "")).strip().lower()


def _refuse_differential_phases(
    units: fits.HDUList,
    tables: list[fits.BinTableHDU],
    targets: list[int],
    uv: np.ndarray,
    values: np.ndarray,
    sigma: np.ndarray,
) -> None:
    remedy = "an image needs absolute ones, so use an imager that fits squared amplitudes and closure phases"
    if any(lack_their_mean(unit.data["VISPHI"].reshape(len(unit.data), -1)) for unit in tables):
        raise InputError(f"its visibility phases are differential, as each row's mean is 0: {remedy}")
    parts = [_triangles(units, unit, targets) for unit in units if unit.name == "OI_T3" and len(unit.data)]
    if parts and fail_to_close(uv, values, sigma, Triangles(*map(np.concatenate, zip(*parts, strict=True)))):
        raise InputError(f"its visibility phases are differential, as they miss its closure phases: {remedy}")


def _wavelengths(units: fits.HDUList, unit: fits.BinTableHDU) -> np.ndarray:
    name = unit.header.get("INSNAME")
    matches = [each for each in units if each.name == "OI_WAVELENGTH" and each.header.get("INSNAME") == name]
    if not matches:
        raise InputError(f"it has no OI_WAVELENGTH table for instrument {name!r}: export it again")
    return matches[0].data["EFF_WAVE"].ravel().astype(float)


def _triangles(units: fits.HDUList, unit: fits.BinTableHDU, targets: list[int]) -> Triangles:
    """Return the unflagged closure phases of an OI_T3 table."""
    waves, rows = _wavelengths(units, unit), unit.data[np.isin(unit.data["TARGET_ID"].ravel(), targets)]
    phases, errors, flags = (np.ravel(rows[column]) for column in ("T3PHI", "T3PHIERR", "FLAG"))
    first, second = (np.column_stack([rows[f"U{n}COORD"], rows[f"V{n}COORD"]]) for n in (1, 2))
    metres = np.stack([first, second, -first - second], axis=1)
    sides = (-metres[:, None] / waves[:, None, None]).reshape(-1, 3, 2)
    good = (flags == 0) & np.isfinite(phases) & np.isfinite(errors) & np.isfinite(sides).all(axis=(1, 2))
    return Triangles(sides[good], np.radians(phases[good]), np.radians(errors[good]))


def _samples(units: fits.HDUList, unit: fits.BinTableHDU, targets: list[int]) -> tuple[np.ndarray, ...]:
    """Return a table's uv coordinates, values, sigmas and wavelengths, and which of them are not flagged."""
    waves, rows = _wavelengths(units, unit), unit.data[np.isin(unit.data["TARGET_ID"].ravel(), targets)]
    amplitude, amplitude_error, phase, phase_error, flags = (
        np.reshape(rows[column], (len(rows), len(waves))).astype(float) for column in _COLUMNS
    )
    # The format's exponent has the minus sign.
    uv = -np.column_stack([rows["UCOORD"], rows["VCOORD"]])[:, None].astype(float) / waves[:, None]
    with np.errstate(invalid="ignore"):
        values = amplitude * np.exp(1j * np.radians(phase))
        sigma = np.hypot(amplitude_error, amplitude * np.radians(phase_error))
    # NaN is the format's own mark for a value that was not measured.
    good = (flags == 0) & np.isfinite(values) & np.isfinite(sigma) & np.isfinite(uv).all(axis=-1)
    return uv.reshape(-1, 2), values.ravel(), sigma.ravel(), np.tile(waves, len(rows)), good.ravel()
