"""Where a stream's frames come from and its images go: a pipe, a ZeroMQ socket, a folder or Python."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, check_output, exclusive, output_folder, reader_has_gone, writing
from sparsight.files.image_set import as_array
from sparsight.files.images.input import natural_order
from sparsight.files.reading import PathLike
from sparsight.live import sockets
from sparsight.live.records import MAX_BYTES, decode, encode, read_records

# A name for messages, and the array or what was wrong with it.
Arrival = tuple[str, np.ndarray | InputError]
Sink = Callable[[int, np.ndarray], None]

_POLL_SECONDS, _PATIENCE_SECONDS = 0.02, 2.0


@contextmanager
def open_source(source: PathLike | Iterable[ArrayLike], follow: bool) -> Iterator[Iterator[Arrival]]:
    """Open standard input ("-"), a ZeroMQ address, a folder or an iterable of frames, and give its arrivals."""
    place = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if follow and (place is None or not _is_folder(place)):
        raise InputError("--follow is for a folder, and other inputs are always followed: leave it out")
    if place is None:
        if not isinstance(source, Iterable):
            raise InputError(f"the input is a {type(source).__name__}: give an iterable of frames, or a folder")
        yield ((f"frame {number}", _copy(frame)) for number, frame in enumerate(source))
    elif place == "-":
        if sys.stdin.isatty():
            raise InputError("standard input is a terminal: pipe frames into it, or give --input or --simulate")
        # A buffer of its own, since Python cannot exit while another thread waits on the standard one.
        file = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
        yield ((f"record {number}", record) for number, record in enumerate(read_records(file)))
    elif _is_folder(place):
        if not Path(place).is_dir():
            raise InputError(f"{place}: no such folder: give a folder of .npy files, a ZeroMQ address, or -")
        yield _files(Path(place), follow)
    else:
        messages = sockets.pulled(place)
        yield ((f"message {number}", decode(message)) for number, message in enumerate(messages))


@contextmanager
def open_sink(place: str, acknowledge: bool = False, on_loss: sockets.LossCallback = lambda *_: None) -> Iterator[Sink]:
    """Open standard output ("-"), a ZeroMQ address or a folder, and give the function that sends it an image.

    `acknowledge` and `on_loss` are for an address: see `sockets`. The sink raises `BrokenPipeError` if its pipe closes.
    """
    if place == "-":
        if sys.stdout.isatty():
            raise InputError("standard output is a terminal: pipe the images on, or give --output or --view")
        _widen(sys.stdout)
        yield _write_to_standard_output
    elif _is_folder(place):
        folder = Path(place)
        with output_folder(folder):
            check_output(folder / "00000000.npy")
            with exclusive(folder, folder / ".stream.lock"):
                if any(folder.glob("*.npy")):
                    raise InputError(f"{place}: it already holds .npy files, which could be lost: name an empty folder")
                yield lambda number, image: _save(folder / f"{number:08}.npy", image)
    else:
        with sockets.replying(place) if acknowledge else sockets.pushing(place, on_loss) as send:
            yield lambda number, image: send(number, encode(image, number))


def is_address(place: PathLike | None) -> bool:
    return place is not None and "://" in os.fspath(place)


def _is_folder(place: str) -> bool:
    return place != "-" and not is_address(place)


def _copy(frame: object) -> np.ndarray | InputError:
    """Copy a frame from Python, because it may have to wait while its producer fills the same buffer again."""
    if np.ma.is_masked(frame) or isinstance(frame, Observation):
        return InputError(
            "a stream takes no flags or sigmas with its frames: give plain values, or use a Reconstructor"
        )
    try:
        return as_array(frame).copy()
    except InputError as error:
        return error


def _write_to_standard_output(number: int, image: np.ndarray) -> None:
    # Python's own stream either ignores a short write, or keeps bytes that would block its exit.
    rest = memoryview(encode(image, number))
    try:
        while rest:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except OSError as error:
        if reader_has_gone(error):
            raise BrokenPipeError from None
        with writing("standard output"):
            raise


def _widen(pipe: TextIO) -> None:
    """Let a pipe hold a whole image, which spares the stream several waits for its reader in each frame."""
    if sys.platform == "linux":
        import fcntl

        # It may be a file, or the system may allow less.
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


def _save(path: Path, image: np.ndarray) -> None:
    with atomic_output(path) as temporary, writing(path):
        temporary.write_bytes(encode(image))


def _files(folder: Path, follow: bool) -> Iterator[Arrival]:
    """Yield a folder's .npy files in natural order, and with `follow` also those that come later."""
    if not follow:
        yield from ((str(path), _load(path)) for path in _new_files(folder, set()))
        return
    seen: set[str] = set()
    while True:
        fresh = _new_files(folder, seen)
        if not fresh:
            time.sleep(_POLL_SECONDS)
            continue
        # A listing may show a file that came while it was made, and yet miss an earlier one.
        newest = natural_order(fresh[-1])
        for path in _new_files(folder, seen):
            if natural_order(path) <= newest:
                seen.add(path.name)
                yield str(path), _load_when_whole(path)


def _new_files(folder: Path, seen: set[str]) -> list[Path]:
    """List the files that are not in `seen`, in order. Those that have gone are removed from `seen`."""
    names = {each.name for each in os.scandir(folder) if each.name.lower().endswith(".npy") and each.name[0] != "."}
    seen.intersection_update(names)
    return sorted((folder / name for name in names - seen), key=natural_order)


def _load_when_whole(path: Path) -> np.ndarray | InputError:
    """Try again for a while if a file is bad, since its writer may not have finished."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    record = _load(path)
    while isinstance(record, InputError) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        record = _load(path)
    return record


def _load(path: Path) -> np.ndarray | InputError:
    try:
        return decode(path.read_bytes()) if path.stat().st_size <= 2 * MAX_BYTES else InputError("it is too large")
    except OSError as error:
        return InputError(f"it cannot be read ({error.strerror})")
