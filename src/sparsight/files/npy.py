"""NumPy's .npy arrays are read and written here in parts, alone or inside an .npz archive. No pickle is loaded."""

import math
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self

import numpy as np
from numpy.lib import format as npy_format

from sparsight.errors import InputError
from sparsight.files.reading import PICKLE_REFUSAL, decoding
from sparsight.memory import require_memory


class Pickled(InputError):
    """An array holds Python objects, which are never loaded."""


class StoredArray:
    """A stored array is an array on disk that is known by its header.

    Its parts are read and not mapped where they can be, since mapped pages count as memory in use.
    """

    def __init__(self, opener: Callable[[], AbstractContextManager[IO[bytes]]], size: int) -> None:
        self._open = opener
        with opener() as file, decoding():
            old = npy_format.read_magic(file) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            self.shape, self._column_major, self.dtype = read_header(file)
            self._start = file.tell()
        if self.dtype.hasobject:
            raise Pickled(f"it holds pickled Python objects; {PICKLE_REFUSAL}")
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
        """Yield up to `count` frames at a time, where the first `leading` axes number the frames in row-major order."""
        if self._column_major:
            with self._mapped() as mapped:
                yield from gather_frames(mapped, leading, count)
            return
        frames, frame_shape = math.prod(self.shape[:leading]), self.shape[leading:]
        with self._open() as file:
            # Seeking in an archive would switch off its checksum.
            file.read(self._start)
            for first in range(0, frames, count):
                elements = min(count, frames - first) * math.prod(frame_shape)
                data = file.read(elements * self.dtype.itemsize)
                yield np.frombuffer(data, self.dtype, elements).reshape(-1, *frame_shape)

    @contextmanager
    def _mapped(self) -> Iterator[np.ndarray]:
        """Map a column-major array, whose frames are scattered over the file. An archive's is unpacked first."""
        with self._open() as file, TemporaryFile() as unpacked:
            is_packed = isinstance(file, zipfile.ZipExtFile)
            if is_packed:
                shutil.copyfileobj(file, unpacked)
            yield np.memmap(unpacked if is_packed else file, self.dtype, "r", self._start, self.shape, "F")


def gather_frames(array: np.ndarray, leading: int, count: int) -> Iterator[np.ndarray]:
    """Yield copies of up to `count` frames at a time, from an array whose first `leading` axes number the frames."""
    if not leading:
        array, leading = array[None], 1
    frames = math.prod(array.shape[:leading])
    for first in range(0, frames, count):
        yield array[np.unravel_index(np.arange(first, min(first + count, frames)), array.shape[:leading])]


@contextmanager
def _open_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def write_header(file: IO[bytes], shape: tuple[int, ...], dtype: str) -> None:
    """Start an array whose elements follow in row-major order."""
    npy_format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})


def archive_members(path: Path) -> dict[str, zipfile.ZipInfo]:
    """List the members of an .npz file, by the names that NumPy gives them."""
    with zipfile.ZipFile(path) as archive:
        return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
