"""Measurements in a file that says nothing of its instrument: an array, or a detector's log."""

import zipfile
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.corrections import prepare
from sparsight.files.lab.log_layout import Scans, Sheet, find_scans
from sparsight.files.lab.log_options import NO_OPTIONS, LogOptions
from sparsight.files.lab.logs import read_log
from sparsight.files.npy import StoredArray
from sparsight.files.npz import open_npz
from sparsight.files.picture_frames import holds_pictures, open_picture_array
from sparsight.files.recording import Array, Recording, whole
from sparsight.files.variables import Misfit
from sparsight.instruments.base import Instrument
from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel

# A larger .npy file of finished values stays on disk, and is not searched for clipping.
_BYTES_IN_MEMORY = 2**26


def open_npy(path: Path, instrument: Instrument | None, options: LogOptions = NO_OPTIONS) -> Recording:
    """(..., M), or a detector's log. Visibilities may also be real, (..., M, 2), with the real part first."""
    values = StoredArray.from_file(path)
    instrument = _required(instrument, f"bare values of shape {values.shape}")
    if isinstance(instrument, SinglePixel | Learned) and _is_log(instrument):
        fits = values.shape[-1:] == (instrument.scan_length(instrument.count),)
        if fits and values.nbytes > _BYTES_IN_MEMORY and not (options.stated or instrument.scan_fields):
            return Recording(path, instrument, values)
        # An array's own axes stay as they are, even where it is square or holds a single frame.
        if fits and values.dtype.kind in "iuf" and not (options.frames or options.column or options.variable):
            return _prepared(path, Scans(values.read()), instrument, options)
        return open_arrays(path, instrument, options)
    return as_recorded(path, instrument, values, options)


def open_archive(path: Path, instrument: Instrument | None, options: LogOptions = NO_OPTIONS) -> Recording:
    """An .npz file is an observation, or else a set of arrays like a MATLAB file."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    own = {"format.npy", "instrument.npy"} & set(names) and "values.npy" in names
    if instrument is None or own or any(name.endswith(".pkl") for name in names):
        options.allow_only()
        return open_npz(path)
    return open_arrays(path, instrument, options)


def open_arrays(path: Path, instrument: Instrument | None, options: LogOptions = NO_OPTIONS) -> Recording:
    """The one array of the file that fits the instrument, or the one that is named."""
    camera = _required(instrument, "bare values")
    if isinstance(camera, SinglePixel | Learned) and _is_log(camera):
        return open_table(path, camera, options)
    rest = options.model_copy(update={"variable": None, "decimal": None})

    def find(sheet: Sheet) -> Scans:
        values = sheet.values
        is_upright = values.ndim == 2 and len(values) == camera.count != values.shape[1]
        if is_upright and (values.dtype.kind == "c" or values.shape[1] == 1):
            values = values.T
        try:
            as_recorded(path, camera, values)
        except InputError as error:
            raise Misfit(str(error)) from None
        return Scans(values)

    return as_recorded(path, camera, read_log(path, options, find).readings, rest)


def open_table(path: Path, instrument: Instrument | None, options: LogOptions = NO_OPTIONS) -> Recording:
    """The log of a single-pixel camera, or of an instrument that was learned from pairs."""
    if not isinstance(instrument, SinglePixel | Learned):
        return open_arrays(path, instrument, options)
    scans = read_log(path, options, lambda sheet: find_scans(sheet, instrument, instrument.count, options))
    return _prepared(path, scans, instrument, options)


def _prepared(path: Path, scans: Scans, camera: SinglePixel | Learned, options: LogOptions) -> Recording:
    if not scans.readings.size:
        raise InputError(f"there are no values (shape {scans.readings.shape}): give at least one scan")
    found = prepare(scans, camera, options)
    return Recording(
        path, camera, found.values, found.sigma, found.flags, notes=tuple(found.notes), warnings=tuple(found.warnings)
    )


def as_recorded(path: Path, instrument: Instrument, values: Array, options: LogOptions = NO_OPTIONS) -> Recording:
    """Make a recording of rows (..., M), or of frames in the shape in which the instrument records them.

    Complex values may also be real, with one more axis that holds the real part and then the imaginary one.
    """
    if holds_pictures(instrument, values):
        return open_picture_array(path, instrument, whole(values), options)
    options.allow_only()
    if instrument.holds_frames(values.shape, values.dtype):
        return Recording(path, instrument, instrument.rows(whole(values)), sigma_unit=instrument.sigma_unit)
    may_be_parts = instrument.is_complex and values.dtype.kind in "fiu" and values.shape[-1:] == (2,)
    if may_be_parts and instrument.holds_frames(values.shape[:-1], values.dtype):
        real, imaginary = np.moveaxis(whole(values), -1, 0)
        return Recording(path, instrument, instrument.rows(real + 1j * imaginary))
    return Recording(path, instrument, values, pairs=may_be_parts and values.shape[-2:-1] == (instrument.count,))


def _is_log(camera: SinglePixel | Learned) -> bool:
    """Whether a frame is one series of real readings."""
    return isinstance(camera, SinglePixel) or (len(camera.frame) == 1 and not camera.complex_frames)


def _required(instrument: Instrument | None, content: str) -> Instrument:
    if instrument is None:
        raise InputError(
            f"it holds {content} and no instrument: name the instrument that took them, as with --instrument spider"
        )
    return instrument
