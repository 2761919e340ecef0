"""Where a stream's frames come from and its images go: a pipe, a ZeroMQ socket or a folder."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, check_output, output_folder, writing
from sparsight.files.images.input import natural_order
from sparsight.live.records import MAX_BYTES, decode, encode, read_records

# A name for messages, and the array or what was wrong with it.
Arrival = tuple[str, np.ndarray | InputError]
Sink = Callable[[int, np.ndarray], None]

# Few enough that a slow consumer soon slows the producer.
_QUEUED = 16
_POLL_SECONDS, _PATIENCE_SECONDS = 0.02, 2.0


def is_folder(place: str) -> bool:
    return place != "-" and "://" not in place


@contextmanager
def open_source(place: str, follow: bool) -> Iterator[Iterator[Arrival]]:
    if follow and not is_folder(place):
        raise InputError("--follow is for a folder, and other inputs are always followed: leave it out")
    if place == "-":
        if sys.stdin.isatty():
            raise InputError("standard input is a terminal: pipe frames into it, or give --input or --simulate")
        # A buffer of its own, since Python cannot exit while another thread waits on the standard one.
        file = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
        yield ((f"record {number}", record) for number, record in enumerate(read_records(file)))
    elif is_folder(place):
        if not Path(place).is_dir():
            raise InputError(f"{place}: no such folder: give a folder of .npy files, a ZeroMQ address, or -")
        yield _files(Path(place), follow)
    else:
        yield _messages(_socket(place, "PULL"))


@contextmanager
def open_sink(place: str) -> Iterator[Sink]:
    if place == "-":
        if sys.stdout.isatty():
            raise InputError("standard output is a terminal: pipe the images on, or give --output or --view")

        _widen(sys.stdout)

        def write(number: int, image: np.ndarray) -> None:
            # Python's own stream either ignores a short write, or keeps bytes that would block its exit.
            rest = memoryview(encode(image))
            while rest:
                rest = rest[os.write(sys.stdout.fileno(), rest) :]

        yield write
    elif is_folder(place):
        with output_folder(folder := Path(place)):
            check_output(folder / "00000000.npy")
            if any(folder.glob("*.npy")):
                raise InputError(f"{place}: it already holds .npy files, which could be lost: name an empty folder")
            yield lambda number, image: _save(folder / f"{number:08}.npy", image)
    else:
        socket = _socket(place, "PUSH")
        try:
            yield lambda number, image: socket.send(encode(image))
            socket.send(b"")
        except BaseException:
            socket.linger = 0
            raise
        finally:
            socket.close()
            socket.context.term()


def _widen(pipe: TextIO) -> None:
    """A pipe that holds a whole image spares the stream several waits for its reader in each frame."""
    if sys.platform == "linux":
        import fcntl

        # It may be a file, or the system may allow less.
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


def _save(path: Path, image: np.ndarray) -> None:
    with atomic_output(path) as temporary, writing(path):
        temporary.write_bytes(encode(image))


def _socket(address: str, kind: str) -> Any:
    """It listens if the address starts with @, and else connects."""
    try:
        import zmq
    except ImportError:
        raise InputError("ZeroMQ addresses need pyzmq: run pip install 'sparsight[live]'") from None
    socket = zmq.Context().socket(getattr(zmq, kind))
    socket.hwm, socket.maxmsgsize = _QUEUED, 2 * MAX_BYTES
    try:
        (socket.bind if address.startswith("@") else socket.connect)(address.removeprefix("@"))
    except zmq.ZMQError as error:
        socket.context.destroy(linger=0)
        raise InputError(
            f"{address}: cannot be opened ({error.strerror}): write tcp://HOST:PORT to connect, or "
            "@tcp://127.0.0.1:PORT to listen on a free port"
        ) from None
    return socket


def _messages(socket: Any) -> Iterator[Arrival]:
    """Until an empty one."""
    try:
        for number, message in enumerate(iter(socket.recv, b"")):
            yield f"message {number}", decode(message)
    finally:
        socket.context.destroy(linger=0)


def _files(folder: Path, follow: bool) -> Iterator[Arrival]:
    done: set[str] = set()
    while True:
        fresh = _listed(folder, done)
        if follow and fresh:
            # A listing may show a file that came while it was made, and yet miss an earlier one.
            newest = natural_order(fresh[-1])
            fresh = [path for path in _listed(folder, done) if natural_order(path) <= newest]
        done.update(path.name for path in fresh)
        for path in fresh:
            record, deadline = _load(path), time.monotonic() + follow * _PATIENCE_SECONDS
            # Its writer may not have finished.
            while isinstance(record, InputError) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                record = _load(path)
            yield str(path), record
        if not follow:
            return
        time.sleep(0 if fresh else _POLL_SECONDS)


def _listed(folder: Path, done: set[str]) -> list[Path]:
    """The files that are not `done`, in order. Those that have gone are forgotten."""
    names = {each.name for each in os.scandir(folder) if each.name.lower().endswith(".npy") and each.name[0] != "."}
    done &= names
    return sorted((folder / name for name in names - done), key=natural_order)


def _load(path: Path) -> np.ndarray | InputError:
    try:
        return decode(path.read_bytes()) if path.stat().st_size <= 2 * MAX_BYTES else InputError("it is too large")
    except OSError as error:
        return InputError(f"it cannot be read ({error.strerror})")
