"""A recording is an observation that may stay on disk, and is read whole or a few frames at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any
from warnings import warn

import numpy as np

from sparsight.data.observation import Observation, check_broadcast, check_layout
from sparsight.data.sky import Sky
from sparsight.files.npy import StoredArray, gather_frames
from sparsight.files.reading import reading
from sparsight.instruments.base import Instrument

Array = StoredArray | np.ndarray

_SAMPLES_PER_PART = 2**20


@dataclass
class Report:
    """A report collects a recording's `notes` and `warnings` while it is read. Each text is kept once."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


@dataclass(frozen=True, eq=False)
class Recording:
    """A recording is what a reader found in `path`. The arrays are those of `Observation`, each on disk or in memory.

    With `pairs`, the values are real, (..., M, 2): the real part, then the imaginary one. `notes` say what the
    reader did to the data, and `warnings` what the user should look into. `facts` are for `inspect`, and
    `sigma_unit` turns a sigma in the file's units into one for these values.
    """

    path: Path
    instrument: Instrument
    values: Array
    sigma: Array | None = None
    flags: Array | None = None
    pairs: bool = False
    sky: Sky | None = None
    sigma_unit: float = 1.0
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_layout(self.shape, np.dtype(complex) if self.pairs else self.values.dtype, self.instrument)
        for name, array in (("sigma", self.sigma), ("flags", self.flags)):
            check_broadcast(name, () if array is None else array.shape, self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """This is the shape of the values, with pairs made complex, (..., M)."""
        return self.values.shape[:-1] if self.pairs else self.values.shape

    @property
    def frames(self) -> int:
        return math.prod(self.shape[:-1])

    def warn(self) -> None:
        """Raise `warnings` as Python's own, from the caller's caller."""
        for text in self.warnings:
            warn(f"{self.path}: {text}", stacklevel=3)

    def read(self) -> Observation:
        with reading(self.path, "observation"):
            sigma, flags = (None if array is None else whole(array) for array in (self.sigma, self.flags))
            return Observation(self._complex(whole(self.values)), self.instrument, sigma, flags, sky=self.sky)

    def parts(self, frames: int = _SAMPLES_PER_PART) -> Iterator[Observation]:
        """Yield checked observations (n, M) of at most `frames` frames and about a million samples, in order."""
        count = max(1, min(frames, _SAMPLES_PER_PART // self.instrument.count))
        frame_shape = self.values.shape[len(self.shape) - 1 :]
        with reading(self.path, "observation"):
            for first, values, sigma, flags in zip(
                range(0, self.frames, count),
                self._rows(self.values, frame_shape, count),
                self._noise_rows(self.sigma, count),
                self._noise_rows(self.flags, count),
                strict=False,
            ):
                yield Observation(self._complex(values), self.instrument, sigma, flags, sky=self.sky, first_frame=first)

    def check(self) -> None:
        """Read every frame once, so that a fault near the end is found before the long work starts."""
        for _ in self.parts():
            pass

    def _noise_rows(self, array: Array | None, count: int) -> Iterator[np.ndarray | None]:
        if array is None:
            return repeat(None)
        if math.prod(array.shape[:-1]) == 1:
            return repeat(whole(array).reshape(-1))
        return self._rows(array, array.shape[-1:], count)

    def _rows(self, array: Array, frame_shape: tuple[int, ...], count: int) -> Iterator[np.ndarray]:
        leading = len(array.shape) - len(frame_shape)
        if isinstance(array, StoredArray) and math.prod(array.shape[:leading]) == self.frames:
            return array.parts(leading, count)
        every_frame = np.broadcast_to(whole(array), (*self.shape[:-1], *frame_shape))
        return gather_frames(every_frame, len(self.shape) - 1, count)

    def _complex(self, values: np.ndarray) -> np.ndarray:
        if not self.pairs:
            return values
        single = values.dtype.kind == "f" and values.itemsize <= 4
        parts = np.array(values, np.float32 if single else np.float64, order="C")
        return parts.view(np.complex64 if single else np.complex128)[..., 0]


def whole(array: Array) -> np.ndarray:
    """Load an array if it is still on disk."""
    return array.read() if isinstance(array, StoredArray) else array
