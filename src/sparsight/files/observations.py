"""Observations to and from files. A new format is one module and one row in a table here."""

import os
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sparsight.errors import InputError
from sparsight.files.atomic import check_output
from sparsight.files.instrument_spec import read_instrument
from sparsight.files.log_options import NO_OPTIONS, LogOptions
from sparsight.files.reading import first_bytes, reading
from sparsight.files.recording import Recording
from sparsight.files.tables import TABLE_SUFFIXES
from sparsight.instruments import Instrument, Observation, differences, require_instrument

# Imported on use. A reader maps (path, instrument or None, log options) to a `Recording`; a writer takes
# (path, shape, parts).
READERS = {".npz": "bare_values:open_archive", ".npy": "bare_values:open_npy", ".mat": "bare_values:open_arrays"}
READERS |= dict.fromkeys(TABLE_SUFFIXES, "bare_values:open_table")
WRITERS = {".npz": "npz:write_npz"}


def read(
    path: str | os.PathLike[str], instrument: Instrument | str | os.PathLike[str] | None = None, **log: Any
) -> Observation:
    """The observation in a file. Bare values need an `instrument`: an object, "spider" or a TOML file.

    Other keywords are those of `LogOptions`, for a detector's log.
    """
    if isinstance(instrument, str | os.PathLike):
        instrument = read_instrument(instrument)
    recording = open_recording(Path(path), instrument, log=LogOptions(**log))
    recording.warn()
    return recording.read()


def open_recording(
    path: Path, instrument: Instrument | None = None, default: Instrument | None = None, log: LogOptions = NO_OPTIONS
) -> Recording:
    """A file's frames, not yet read. `instrument` must agree with the file's own; `default` serves if it has none."""
    with reading(path, f"{path.suffix} file"):
        if instrument is not None:
            require_instrument(instrument)
        first_bytes(path)
        if (reader := READERS.get(path.suffix.lower())) is None:
            raise InputError(f"its suffix names no format of measurements: give one of {', '.join(READERS)}")
        instrument = log.applied(instrument)
        recording: Recording = resolve_name(f"sparsight.files.{reader}")(path, instrument or log.applied(default), log)
        if instrument is not None and (found := differences(recording.instrument, instrument)):
            raise InputError(
                f"its own instrument differs from the one given ({'; '.join(found)}): leave the instrument out"
            )
    return recording


def write(path: str | os.PathLike[str], observation: Observation) -> None:
    """Write values, sigmas, flags and the instrument to one .npz file, which appears whole or not at all."""
    if not isinstance(observation, Observation):
        raise InputError(f"{path}: this is a {type(observation).__name__}: give an Observation(values, instrument)")
    write_parts(Path(path), observation.values.shape, [observation])


def write_parts(path: Path, shape: tuple[int, ...], parts: Iterable[Observation]) -> None:
    """`write` for an observation that is made a few frames at a time, and whose values come to `shape`."""
    check_output(path, suffixes=WRITERS)
    resolve_name(f"sparsight.files.{WRITERS[path.suffix.lower()]}")(path, shape, parts)
