"""Measurement Sets are read here with python-casacore, one spectral window at a time."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from sparsight.errors import InputError
from sparsight.files.atomic import require_space
from sparsight.files.reading import import_extra
from sparsight.files.telescope.visibilities import (
    Hand,
    NoStokesI,
    Visibilities,
    check_size,
    choose_source,
    from_correlations,
    join,
    parallel_hands,
)

# These are casacore's numbers for I, Q, U, V, RR, RL, LR, LL, XX, XY, YX and YY, and the codes of UVFITS for them.
_CODES = dict(enumerate([1, 2, 3, 4, -1, -3, -4, -2, -5, -7, -8, -6], 1))
_FRAMES = {"J2000": ("FK5", 2000.0), "B1950": ("FK4", 1950.0), "B1950_VLA": ("FK4", 1950.0), "ICRS": ("ICRS", None)}
_EARTH_FRAMES = ("AZEL", "HADEC", "ITRF")


def read_packed_set(path: Path, source: str | None) -> Visibilities:
    """Read the one Measurement Set in a tar archive, from a temporary copy."""
    with tarfile.open(path) as archive, TemporaryDirectory() as folder:
        require_space(Path(folder) / path.name, sum(member.size for member in archive))
        archive.extractall(folder, filter="data")
        sets = [each.parent for each in Path(folder).rglob("DATA_DESCRIPTION")]
        if len(sets) != 1:
            raise InputError(f"the archive holds {len(sets)} Measurement Sets: unpack it, and name what is to be read")
        return read_measurement_set(sets[0], source)


def read_measurement_set(path: Path, source: str | None) -> Visibilities:
    """Read one field's cross-correlations as Stokes I, from CORRECTED_DATA where there is some, and else DATA."""
    with _open_table(str(path)) as main:
        if "DATA_DESC_ID" not in main.colnames():
            raise InputError("it is a CASA table, but no Measurement Set: give visibilities, not an image or gains")
        if not main.nrows():
            raise InputError("it holds no visibilities: export them again")
        fields, descriptions = main.getcol("FIELD_ID"), main.getcol("DATA_DESC_ID")
        numbers, sky = _choose_field(main, np.unique(fields).tolist(), source)
        is_auto = main.getcol("ANTENNA1") == main.getcol("ANTENNA2")
        is_wanted = np.isin(fields, numbers) & ~is_auto
        if not is_wanted.any():
            raise InputError("it holds only autocorrelations: export the cross-correlations")

        windows, refusals = [], []
        for description in np.unique(descriptions[is_wanted]).tolist():
            with main.selectrows(np.flatnonzero(is_wanted & (descriptions == description))) as rows:
                try:
                    windows.append(_read_window(main, rows, description, sky))
                except NoStokesI as refusal:
                    refusals.append(refusal)
    if not windows:
        raise refusals[0]
    data = join(windows)
    facts = data.facts | {"windows": len(windows), "autocorrelations": int(is_auto.sum())}
    facts["channels"] = sum(window.facts["channels"] for window in windows)
    notes = (f"Left out {len(refusals)} of its spectral windows, for want of unflagged Stokes I.",) if refusals else ()
    return replace(data, facts=facts, notes=notes)


@contextmanager
def _open_table(name: str) -> Iterator[Any]:
    tables = import_extra("casacore.tables", "ms", "Measurement Sets")
    # Reading takes no lock, so it neither waits for an open CASA session nor holds one up.
    with tables.table(name, ack=False, lockoptions="autonoread") as table:
        yield table


def _cells(main: Any, subtable: str, row: int, *columns: str) -> list[Any]:
    with _open_table(main.getkeyword(subtable)) as table:
        if not 0 <= row < table.nrows():
            raise InputError(f"its data refer to row {row} of its {subtable} table, which has none: export it again")
        return [table.getcell(column, row) for column in columns]


def _choose_field(main: Any, present: list[int], wanted: str | None) -> tuple[list[int], dict[str, Any]]:
    """Return the numbers of the fields that are one pointing, and that pointing's place on the sky."""
    fields = {}
    for number in present:
        name, direction = _cells(main, "FIELD", number, "NAME", "PHASE_DIR")
        fields[number] = (name.strip() or str(number), tuple(np.degrees(direction.ravel()[:2]).tolist()))
    numbers = choose_source(fields, wanted)
    name, (longitude, latitude) = fields[numbers[0]]
    with _open_table(main.getkeyword("OBSERVATION")) as table:
        sky = {"source": name, "telescope": table.getcell("TELESCOPE_NAME", 0) if table.nrows() else ""}
    reference = _direction_frame(main, numbers[0])
    if reference.startswith(_EARTH_FRAMES):
        raise InputError("it is not phased to a fixed place on the sky: phase it first")
    if reference in _FRAMES:
        frame, equinox = _FRAMES[reference]
        sky |= {"centre": (longitude % 360, latitude), "frame": frame, "equinox": equinox}
    return numbers, sky


def _direction_frame(main: Any, field: int) -> str:
    """Name the frame of a field's direction, which is stated either for the whole column or for each row."""
    with _open_table(main.getkeyword("FIELD")) as table:
        measure = table.getcolkeywords("PHASE_DIR").get("MEASINFO", {})
        if "VarRefCol" not in measure:
            return measure.get("Ref", "J2000")
        code = table.getcell(measure["VarRefCol"], field)
    names = dict(zip(measure.get("TabRefCodes", [0]), measure.get("TabRefTypes", ["J2000"]), strict=True))
    return names.get(code, str(code))


def _read_window(main: Any, rows: Any, description: int, sky: dict[str, Any]) -> Visibilities:
    """Read the `rows` that share one spectral window and one set of correlations."""
    window, setup = _cells(main, "DATA_DESCRIPTION", description, "SPECTRAL_WINDOW_ID", "POLARIZATION_ID")
    frequencies, window_is_flagged = _cells(main, "SPECTRAL_WINDOW", window, "CHAN_FREQ", "FLAG_ROW")
    (kinds,) = _cells(main, "POLARIZATION", setup, "CORR_TYPE")
    codes = [_CODES.get(kind, kind) for kind in kinds.tolist()]
    places = parallel_hands(codes)
    column = _first_filled(rows, "CORRECTED_DATA", "DATA")
    if column is None:
        raise InputError("it has neither DATA nor CORRECTED_DATA: give an interferometer's visibilities")
    check_size(rows.nrows() * len(frequencies))

    values = rows.getcol(column)
    weights = rows.getcol(_first_filled(rows, "WEIGHT_SPECTRUM") or "WEIGHT").reshape(len(values), -1, len(codes))
    is_flagged = rows.getcol("FLAG_ROW")[:, None, None] | window_is_flagged
    if _first_filled(rows, "FLAG"):
        is_flagged = is_flagged | rows.getcol("FLAG")
    weights = np.broadcast_to(np.where(is_flagged, 0, weights), values.shape)
    keywords = main.getcolkeywords(column)
    return from_correlations(
        rows.getcol("UVW") / speed_of_light,
        frequencies,
        [Hand(codes[place], values[..., place], weights[..., place]) for place in places],
        sky=sky,
        facts={"format": "Measurement Set", "column": column},
        unit=np.ravel(keywords.get("QuantumUnits", keywords.get("UNIT", "")))[0],
        convention=main.getkeywords().get("pyuvdata_polconv"),
    )


def _first_filled(rows: Any, *columns: str) -> str | None:
    """Name the first of some columns that has values. A column may be declared and never written."""
    return next((name for name in columns if name in rows.colnames() and rows.iscelldefined(name, 0)), None)
