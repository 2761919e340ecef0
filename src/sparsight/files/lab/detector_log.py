"""A detector's log is opened here. `scans` finds the scans in its table or array, and `corrections` makes values."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.arrays import ARRAY_SUFFIXES, Misfit, choose_array, read_arrays
from sparsight.files.lab.corrections import correct
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.lab.pair_sums import Camera
from sparsight.files.lab.scans import Scans, Sheet, find_scans, is_counter
from sparsight.files.lab.tdms import read_tdms
from sparsight.files.npy import StoredArray
from sparsight.files.reading import format_suffix
from sparsight.files.recording import Recording
from sparsight.files.tables.dialect import AmbiguousNumbers
from sparsight.files.tables.reader import TABLE_SUFFIXES, read_table

_LOG_SUFFIXES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES, ".tdms")
# A larger .npy file of finished values stays on disk, and is not searched for clipping.
_BYTES_IN_MEMORY = 2**26


def open_log(path: Path, camera: Camera, options: LogOptions) -> Recording:
    """Read the log of a single-pixel camera, or of an instrument that was learned from pairs."""
    if path.suffix.lower() == ".npy":
        stored = StoredArray.from_file(path)
        rows_are_scans = stored.shape[-1:] == (camera.scan_length(camera.count),)
        if rows_are_scans and stored.nbytes > _BYTES_IN_MEMORY and not (options.stated or camera.scan_fields):
            return Recording(path, camera, stored)
        # An array's own axes stay as they are, even where it is square or holds a single frame.
        if rows_are_scans and stored.dtype.kind in "iuf" and not (options.frames or options.column or options.variable):
            return correct(path, Scans(stored.read()), camera, options)
    scans = read_scans(path, options, lambda sheet: find_scans(sheet, camera, camera.count, options))
    return correct(path, scans, camera, options)


def read_scans(path: Path, options: LogOptions, find: Callable[[Sheet], Scans]) -> Scans:
    """Return what `find` makes of the file's table, or of the one array that it does not refuse as a `Misfit`."""
    if format_suffix(path) in TABLE_SUFFIXES or path.suffix.lower() == ".tdms":
        return find(_read_sheet(path, options))
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        raise InputError(f"its suffix names no format of measurements: give one of {', '.join(_LOG_SUFFIXES)}")
    arrays = read_arrays(path)

    def fit(array: np.ndarray) -> Scans:
        if len(arrays) > 1 and options.variable is None and array.ndim == 1 and is_counter(array.real):
            raise Misfit("there are only times or counters: give the detector's readings")
        return find(Sheet(array))

    name, scans = choose_array(arrays, options.variable, fit, "with --variable NAME")
    return replace(scans, notes=(f"read the variable {name!r}", *scans.notes)) if len(arrays) > 1 else scans


def _read_sheet(path: Path, options: LogOptions) -> Sheet:
    if options.variable is not None:
        raise InputError("it has columns, not variables: give --column in place of --variable")
    if path.suffix.lower() == ".tdms":
        return read_tdms(path, options)
    try:
        table = read_table(path, decimal=options.decimal, labels=True, ragged=options.partial, overloads=True)
    except AmbiguousNumbers as error:
        raise InputError(f"{error}; or give --decimal comma or --decimal point") from None
    # In a whole scan, the count of the readings shows that one is lost. In one that may stop early, nothing does.
    if options.partial and table.values.shape[1] == 1:
        if 0 < len(table.gaps) < len(table.values) / 2:
            raise InputError(f"line {table.gaps[0]:,} is empty, and may be a lost reading: fill it in, or remove it")
        above = table.preamble[-1] if table.preamble else ""
        if re.search(r"\d[.,]\d|\s-?\d{2,}\s*$", above.partition("#")[0]):
            raise InputError(f"{above.strip()[:40]!r} may be a spoilt first reading: correct it, or remove it")
    return Sheet(table.values, table.names, table.has_channels)
