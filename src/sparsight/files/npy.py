"""NumPy's .npy format, alone or inside an .npz archive, read and written in parts. Pickles are never loaded."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.lib import format as npy_format

from sparsight.errors import InputError
from sparsight.files.reading import PICKLE_REFUSAL
from sparsight.memory import require_memory

# A column-major file scatters each frame over its whole length, so one pass gathers this many bytes of frames.
_BYTES_PER_PASS = 2**26


class StoredArray:
    """An array on disk, known by its header. Parts are read, not mapped: mapped pages count as memory in use."""

    def __init__(self, opener: Callable[[], AbstractContextManager[IO[bytes]]], size: int) -> None:
        self._open = opener
        with opener() as file:
            old = npy_format.read_magic(file) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            self.shape, self._column_major, self.dtype = read_header(file)
            self._start = file.tell()
        if self.dtype.hasobject:
            raise InputError(f"it holds pickled Python objects; {PICKLE_REFUSAL}")
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or size - self._start < self.nbytes:
            raise EOFError(f"it is truncated: {size - self._start:,} of {self.nbytes:,} bytes of data are there")
        if size - self._start > self.nbytes:
            raise InputError("more data follows its first array: stack the frames, and save them with one numpy.save")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(lambda: path.open("rb"), path.stat().st_size)

    @classmethod
    def from_archive(cls, path: Path, member: zipfile.ZipInfo) -> Self:
        return cls(partial(_open_member, path, member.filename), member.file_size)

    def read(self) -> np.ndarray:
        require_memory(2 * self.nbytes, f"reading an array of shape {self.shape}", "split the file")
        with self._open() as file:
            return npy_format.read_array(file)

    def parts(self, leading: int, count: int) -> Iterator[np.ndarray]:
        """Arrays of up to `count` frames each, where the first `leading` axes number the frames in row-major order."""
        frames, frame_shape = math.prod(self.shape[:leading]), self.shape[leading:]
        if self._column_major:
            # An archive's checksum is compared only when a member is read straight through.
            with self._open() as file:
                while file.read(2**20):
                    pass
            step = count * max(1, _BYTES_PER_PASS * frames // (self.nbytes * count))
            for first in range(0, frames, step):
                block = self._gather(leading, np.arange(first, min(first + step, frames)))
                yield from (block[start : start + count].copy() for start in range(0, len(block), count))
            return
        with self._open() as file:
            # Seeking in an archive would switch off its checksum.
            file.read(self._start)
            for first in range(0, frames, count):
                yield self._take(file, min(count, frames - first) * math.prod(frame_shape)).reshape(-1, *frame_shape)

    def _gather(self, leading: int, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` frames of a column-major array, which stores one sample of every frame after another."""
        outer, inner = self.shape[:leading] or (1,), self.shape[leading:]
        places = np.ravel_multi_index(np.unravel_index(wanted, outer), outer, order="F")
        low, high = int(places.min()), int(places.max()) + 1
        block = np.empty((math.prod(inner), len(wanted)), self.dtype)
        with self._open() as file:
            for sample, row in enumerate(block):
                file.seek(self._start + (sample * math.prod(outer) + low) * self.dtype.itemsize)
                row[:] = self._take(file, high - low)[places - low]
        return block.reshape(*inner[::-1], -1).T

    def _take(self, file: IO[bytes], count: int) -> np.ndarray:
        return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)


@contextmanager
def _open_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def write_header(file: IO[bytes], shape: tuple[int, ...], dtype: str) -> None:
    """Start an array whose elements follow in row-major order."""
    npy_format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})


def archive_members(path: Path) -> dict[str, zipfile.ZipInfo]:
    """The arrays of an .npz file, by name."""
    with zipfile.ZipFile(path) as archive:
        return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
