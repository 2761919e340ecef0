"""The running counts and latencies of a stream."""

import math
import time
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

# Latencies are counted in bins whose edges are this factor apart, so memory does not grow.
_BIN_RATIO = 1.01
_WARNINGS_KEPT = 100


@dataclass(eq=False)
class StreamTotals:
    """A stream's totals count the `frames` that it imaged, and the records that it `dropped` or skipped as `bad`.

    `unconfirmed` counts the images that were sent to a socket's consumer which then left, and so may be lost.
    `warnings` holds the latest hundred. A latency runs from a record's arrival to the end of its image's write.
    """

    frames: int = 0
    dropped: int = 0
    bad: int = 0
    unconfirmed: int = 0
    warnings: deque[str] = field(default_factory=lambda: deque(maxlen=_WARNINGS_KEPT))
    _start: float = field(default=math.nan, repr=False)
    _end: float = field(default=math.nan, repr=False)
    _latencies: Counter[int] = field(default_factory=Counter, repr=False)

    @property
    def rate(self) -> float:
        """The frames per second, from the first arrival to the last image."""
        return self.frames / (self._end - self._start)

    def latency(self, share: float) -> float:
        """The time in seconds within which this share of the records were imaged, such as 0.5 for the median."""
        if not self._latencies:
            return math.nan
        bins, counts = zip(*sorted(self._latencies.items()), strict=True)
        running = np.cumsum(counts)
        return _BIN_RATIO ** bins[int(np.searchsorted(running, share * running[-1]))]

    def add(self, frames: int, arrived: float) -> None:
        """Count a record of so many frames, which arrived at that `time.perf_counter()` and is finished now."""
        if not self.frames:
            self._start = arrived
        self._end = time.perf_counter()
        self.frames += frames
        self._latencies[round(math.log(self._end - arrived + 1e-9, _BIN_RATIO))] += 1

    def drop(self) -> None:
        self.dropped += 1
