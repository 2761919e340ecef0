"""Reconstructing records as they come. Those that are already waiting are solved as one batch, which is quicker."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsight.data.result import Result, fault_notes
from sparsight.errors import InputError
from sparsight.files.bare_values import as_recorded
from sparsight.instruments.base import Instrument
from sparsight.live.backlog import backlog
from sparsight.live.endpoints import Arrival

if TYPE_CHECKING:
    from sparsight.methods.reconstructor import Reconstructor


class Record(NamedTuple):
    """A record is an arrival with its place in the stream and the `time.perf_counter()` at which it was read."""

    number: int
    arrived: float
    name: str
    content: np.ndarray | InputError


class _Rows(NamedTuple):
    """These are a record's values (..., M), with the flags and warnings of their reader, as for saturated pixels."""

    values: np.ndarray
    flags: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def reconstruct_records(
    imager: "Reconstructor",
    arrivals: Iterator[Arrival],
    sigma: float | None,
    batch_limit: int,
    on_drop: Callable[[], None] | None,
) -> Generator[tuple[Record, Result | InputError], None, None]:
    """Yield each record in order, with its result or with what was wrong with it.

    At most `batch_limit` records wait. Then reading pauses or, given `on_drop`, the oldest is dropped.
    """
    records = (Record(number, time.perf_counter(), *arrival) for number, arrival in enumerate(arrivals))
    with closing(backlog(records, batch_limit, on_drop)) as batches:
        for batch in batches:
            results = _solve_batch(imager, batch, sigma) if len(batch) > 1 else None
            if results is None:
                yield from ((record, _solve_alone(imager, record, sigma)) for record in batch)
            else:
                yield from zip(batch, results, strict=True)


def _solve_alone(imager: "Reconstructor", record: Record, sigma: float | None) -> Result | InputError:
    try:
        frames = _read(record, imager.instrument)
        result = imager(frames.values, sigma, frames.flags)
    except InputError as error:
        return error
    return replace(result, warnings=frames.warnings + result.warnings) if frames.warnings else result


def _solve_batch(imager: "Reconstructor", records: list[Record], sigma: float | None) -> list[Result] | None:
    """Solve records of one frame each in one call. This gives None if any is unusual, so that it affects no other."""
    try:
        frames = [_read(record, imager.instrument) for record in records]
        for values, flags, warnings in frames:
            if values.ndim != 1 or values.dtype != frames[0].values.dtype or flags is not None or warnings:
                return None
        batch = imager(np.stack([frame.values for frame in frames]), sigma)
    except InputError:
        return None
    # One frame whose units lie outside float32's range makes every image float64.
    if batch.image.dtype != np.float32:
        return None
    # A method's own note does not say which frame it is about.
    if (batch.notes or ()) != fault_notes(vars(batch)):
        return None
    return [_one_frame(imager, batch, index) for index in range(len(records))]


def _read(record: Record, instrument: Instrument) -> _Rows:
    """Read a record as a .npy file would be read: as rows, as real and imaginary parts, or as recorded frames."""
    if isinstance(record.content, InputError):
        raise record.content
    if record.content.shape == (instrument.count,):
        return _Rows(record.content)
    recording = as_recorded(Path(record.name), instrument, record.content)
    observation = recording.read()
    flags = None if recording.flags is None else observation.flags
    # A warning's remedy names options for files, which a stream lacks.
    return _Rows(observation.values, flags, tuple(text.partition(":")[0] for text in recording.warnings))


def _one_frame(imager: "Reconstructor", batch: Result, index: int) -> Result:
    fields = {name: rows[index] for name, rows in vars(batch).items() if isinstance(rows, np.ndarray)}
    warnings = imager.warnings(fields) if batch.warnings else ()
    notes = fault_notes(fields) or None
    return replace(batch, warnings=warnings, notes=notes, **fields)
