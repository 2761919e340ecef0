"""The loop of a stream, and its running figures."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sparsight.errors import InputError
from sparsight.files.bare_values import as_recorded
from sparsight.instruments import Result
from sparsight.live.endpoints import Arrival, Sink

if TYPE_CHECKING:
    from sparsight.methods.reconstructor import Reconstructor

# Latencies are counted in bins this far apart, so memory does not grow.
_BIN = 1.01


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
    on_result: Callable[[int, Result], bool] = lambda number, result: True,
    on_fault: Callable[[str], None] = lambda _: None,
) -> None:
    """Until the source ends or `on_result` returns false. Records keep their numbers, so skipped ones leave gaps."""
    arrivals = ((number, time.perf_counter(), *arrival) for number, arrival in enumerate(source))
    for number, arrived, name, record in _newest(arrivals, figures) if latest else arrivals:
        try:
            if isinstance(record, InputError):
                raise record
            whole = record.shape == (imager.instrument.count,)
            result = imager(record if whole else as_recorded(Path(name), imager.instrument, record).read(), sigma)
        except InputError as error:
            figures.bad += 1
            on_fault(f"{name} is skipped: {str(error).removeprefix(f'{name}: ')}")
            continue
        if sink is not None:
            sink(number, result.image)
        figures.add(np.size(result.sigma), arrived)
        if not on_result(number, result):
            return


def _newest(arrivals: Iterator[tuple], figures: Figures) -> Iterator[tuple]:
    """Reads on a thread of its own, and keeps only the last record that has not been taken."""
    waiting: list[tuple] = []
    ended: list[BaseException | None] = []
    change = threading.Condition()

    def read() -> None:
        failure = None
        try:
            for arrival in arrivals:
                with change:
                    figures.dropped += len(waiting)
                    waiting[:] = [arrival]
                    change.notify()
        except BaseException as error:
            failure = error
        with change:
            ended.append(failure)
            change.notify()

    threading.Thread(target=read, daemon=True).start()
    while True:
        with change:
            change.wait_for(lambda: waiting or ended)
            if not waiting:
                break
            arrival = waiting.pop()
        yield arrival
    if ended[0] is not None:
        raise ended[0]
