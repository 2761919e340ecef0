"""Measurements as a plain .npy array, which says nothing of its instrument."""

from pathlib import Path

from sparsight.errors import InputError
from sparsight.files.npy import StoredArray
from sparsight.files.recording import Recording
from sparsight.instruments import Instrument


def open_npy(path: Path, instrument: Instrument | None) -> Recording:
    """Complex (..., M), or real (..., M, 2) with the real part first."""
    values = StoredArray.from_file(path)
    if instrument is None:
        raise InputError(
            f"it holds bare values of shape {values.shape} and no instrument: name the instrument that took them, "
            "as with --instrument spider"
        )
    pairs = values.dtype.kind in "fiu" and values.shape[-2:] == (instrument.count, 2)
    return Recording(path, instrument, values, pairs=pairs)
