"""Arrays as .npy records, one after another. Headers repeat, so each is made or parsed once."""

import io
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from sparsight.errors import InputError
from sparsight.files.npy import write_header
from sparsight.files.reading import PICKLE_REFUSAL

MAX_BYTES = 2**30
_MAGIC = npy_format.MAGIC_PREFIX
_LONGEST_HEADER = 10_000


class _Source:
    """A source is a file that cannot seek, but to which bytes can be put back."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ahead = file, b""

    def read(self, count: int) -> bytes:
        start, self._ahead = self._ahead[:count], self._ahead[count:]
        return start + self._file.read(count - len(start))

    def put_back(self, data: bytes) -> None:
        self._ahead = data + self._ahead


def encode(array: np.ndarray, number: int | None = None) -> bytes:
    """An array as a record. Any `number` ends the header's padding as a Python comment, which NumPy skips."""
    header = _header(array.shape, array.dtype.str)
    if number is not None:
        # NumPy leaves about 20 spaces at least, so that an array can grow.
        comment = b"# %d\n" % number
        header = header[: -len(comment)] + comment
    return header + array.tobytes()


def read_records(file: IO[bytes]) -> Iterator[np.ndarray | InputError]:
    """Yield each record, or what was wrong in its place. After damage, carry on from the next record's start."""
    source = _Source(file)
    while start := source.read(len(_MAGIC)):
        if start != _MAGIC:
            yield InputError("it is not a .npy record: write each frame with numpy.save")
            while start != _MAGIC:
                byte = source.read(1)
                if not byte:
                    return
                start = start[1:] + byte
        try:
            yield _read_record(source)
        except InputError as error:
            yield error


def decode(message: bytes) -> np.ndarray | InputError:
    records = list(read_records(io.BytesIO(message)))
    return records[0] if len(records) == 1 else InputError("it is not one .npy record: send one array at a time")


def _read_record(file: _Source) -> np.ndarray:
    """Read what follows a record's magic bytes."""
    version = file.read(2)
    size = file.read(2 if version == b"\1\0" else 4)
    length = int.from_bytes(size, "little")
    if length > _LONGEST_HEADER:
        raise InputError("its header is damaged: write each frame with numpy.save")
    shape, column_major, dtype = _parse_header(size + file.read(length), version)
    needed = math.prod(shape) * dtype.itemsize
    data = file.read(needed)
    # A producer that died and started again leaves the next record inside this one.
    cut = data.find(_MAGIC + version)
    if cut >= 0:
        file.put_back(data[cut:])
        data = data[:cut]
    if len(data) < needed:
        raise InputError(f"it ends after {len(data):,} of {needed:,} bytes: send it whole")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if column_major else "C")


@lru_cache(maxsize=16)
def _parse_header(header: bytes, version: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy_format.read_array_header_1_0 if version == b"\1\0" else npy_format.read_array_header_2_0
    try:
        shape, column_major, dtype = read(io.BytesIO(header))
    except Exception:
        raise InputError("its header is damaged: write each frame with numpy.save") from None
    if dtype.hasobject:
        raise InputError(f"it holds Python objects; {PICKLE_REFUSAL}")
    if min(shape, default=0) < 0 or not 0 < math.prod(shape) * dtype.itemsize <= MAX_BYTES:
        raise InputError(f"it has shape {shape}, and a record holds 1 to {MAX_BYTES:,} bytes: send one frame at a time")
    return shape, column_major, dtype


@lru_cache(maxsize=16)
def _header(shape: tuple[int, ...], dtype: str) -> bytes:
    buffer = io.BytesIO()
    write_header(buffer, shape, dtype)
    return buffer.getvalue()
