"""Measurements as a plain .npy array, which says nothing of its instrument."""

from pathlib import Path

from sparsight.errors import InputError
from sparsight.files.npy import StoredArray
from sparsight.files.recording import Recording
from sparsight.instruments import Instrument, Unknown


def open_npy(path: Path, instrument: Instrument | None) -> Recording:
    """(..., M). Visibilities may also be real, (..., M, 2), with the real part first."""
    values = StoredArray.from_file(path)
    if instrument is None:
        raise InputError(
            f"it holds bare values of shape {values.shape} and no instrument: name the instrument that took them, "
            "as with --instrument spider"
        )
    if isinstance(instrument, Unknown) and instrument.holds_frames(values.shape, values.dtype):
        return Recording(path, instrument, instrument.rows(values.read()))
    pairs = instrument.is_complex and values.dtype.kind in "fiu" and values.shape[-2:] == (instrument.count, 2)
    return Recording(path, instrument, values, pairs=pairs)
