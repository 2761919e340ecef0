"""Bare values are measurements in a file that says nothing of its instrument: an array, a table or a detector's log."""

from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.arrays import Misfit
from sparsight.files.lab.detector_log import open_log, read_scans
from sparsight.files.lab.log_options import NO_OPTIONS, LogOptions
from sparsight.files.lab.pair_sums import Camera
from sparsight.files.lab.scans import Scans, Sheet
from sparsight.files.npy import StoredArray
from sparsight.files.picture_frames import holds_pictures, open_picture_array
from sparsight.files.recording import Array, Recording, whole
from sparsight.instruments.base import Instrument


def open_bare_values(path: Path, instrument: Instrument | None, options: LogOptions) -> Recording:
    """Open a .npy file, a text table, or the array of a .mat or .npz file that fits the instrument or is named."""
    stored = StoredArray.from_file(path) if path.suffix.lower() == ".npy" else None
    if instrument is None:
        content = "bare values" if stored is None else f"bare values of shape {stored.shape}"
        raise InputError(
            f"it holds {content} and no instrument: name the instrument that took them, as with --instrument spider"
        )
    if isinstance(instrument, Camera) and instrument.frame_shape == (instrument.count,):
        return open_log(path, instrument, options)
    if stored is not None:
        return as_recorded(path, instrument, stored, options)

    def find(sheet: Sheet) -> Scans:
        values = sheet.values
        frames_are_columns = values.ndim == 2 and len(values) == instrument.count != values.shape[1]
        if frames_are_columns and (values.dtype.kind == "c" or values.shape[1] == 1):
            values = values.T
        try:
            as_recorded(path, instrument, values)
        except InputError as error:
            raise Misfit(str(error)) from None
        return Scans(values)

    values = read_scans(path, options, find).readings
    return as_recorded(path, instrument, values, options.model_copy(update={"variable": None, "decimal": None}))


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
