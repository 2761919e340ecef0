"""The loop of a stream, and its running figures."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.files.bare_values import as_recorded
from sparsight.live.backlog import backlog
from sparsight.live.endpoints import Arrival, Sink

if TYPE_CHECKING:
    from sparsight.methods.reconstructor import Reconstructor

# Latencies are counted in bins this far apart, so memory does not grow.
_BIN = 1.01


class _Record(NamedTuple):
    number: int
    arrived: float
    name: str
    content: np.ndarray | InputError


@dataclass
class Figures:
    """A latency runs from a record's arrival to the end of its image's write."""

    frames: int = 0
    dropped: int = 0
    bad: int = 0
    first: float = math.nan
    last: float = math.nan
    bins: Counter[int] = field(default_factory=Counter)

    def add(self, frames: int, arrived: float) -> None:
        self.first, self.last = self.first if self.frames else arrived, time.perf_counter()
        self.frames += frames
        self.bins[round(math.log(self.last - arrived + 1e-9, _BIN))] += 1

    def drop(self) -> None:
        self.dropped += 1

    @property
    def rate(self) -> float:
        return self.frames / (self.last - self.first)

    def latency(self, share: float) -> float:
        """In seconds."""
        bins = sorted(self.bins.items())
        totals = np.cumsum([count for _, count in bins])
        return _BIN ** bins[int(np.searchsorted(totals, share * totals[-1]))][0] if bins else math.nan


def pump(
    imager: "Reconstructor",
    source: Iterator[Arrival],
    sink: Sink | None,
    figures: Figures,
    *,
    sigma: float | None = None,
    latest: bool = False,
    read_ahead: bool = True,
    on_result: Callable[[int, Result], bool] = lambda number, result: True,
    on_fault: Callable[[str], None] = lambda _: None,
) -> None:
    """Until the source ends or `on_result` returns false. Records keep their numbers, so skipped ones leave gaps.

    With `read_ahead`, records that are already waiting are solved together, which is quicker.
    """
    arrivals = (_Record(number, time.perf_counter(), *arrival) for number, arrival in enumerate(source))
    most = imager.frames_per_pass if read_ahead and not latest else 1
    with closing(backlog(arrivals, most, figures.drop if latest else None)) as groups:
        for group in groups:
            for record, shared in zip(group, _together(imager, group, sigma), strict=True):
                try:
                    result = shared or imager(_values(imager, record), sigma)
                except InputError as error:
                    figures.bad += 1
                    on_fault(f"{record.name} is skipped: {str(error).removeprefix(f'{record.name}: ')}")
                    continue
                if sink is not None:
                    sink(record.number, result.image)
                figures.add(np.size(result.sigma), record.arrived)
                if not on_result(record.number, result):
                    return


def _values(imager: "Reconstructor", record: _Record) -> np.ndarray:
    if isinstance(content := record.content, InputError):
        raise content
    whole = content.shape == (imager.instrument.count,)
    return content if whole else as_recorded(Path(record.name), imager.instrument, content).read().values


def _together(imager: "Reconstructor", group: list[_Record], sigma: float | None) -> list[Result | None]:
    """Each record's result from one call. If any is unusual, they all need calls of their own, and this gives None."""
    with suppress(InputError):
        frames = [_values(imager, record) for record in group] if len(group) > 1 else []
        if len({(frame.shape, frame.dtype) for frame in frames}) == 1 and frames[0].ndim == 1:
            batch = imager(np.stack(frames), sigma)
            if batch.image.dtype == np.float32:
                return [_frame(imager, batch, index) for index in range(len(group))]
    return [None] * len(group)


def _frame(imager: "Reconstructor", batch: Result, index: int) -> Result:
    parts = {name: rows[index] for name, rows in vars(batch).items() if isinstance(rows, np.ndarray)}
    warnings = imager.warnings(parts["converged"], parts["fits"], parts["plausible"]) if batch.warnings else ()
    return replace(batch, warnings=warnings, **parts)
