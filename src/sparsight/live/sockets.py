"""These are a stream's ZeroMQ sockets. An empty message ends a stream, in either direction.

An address with @ in front listens, and any other connects. Senders wait in short spells, so Ctrl-C works on Windows.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sparsight.errors import InputError
from sparsight.live.backlog import WAIT_SECONDS
from sparsight.live.records import MAX_BYTES

# It is called with a record's number and its bytes.
Send = Callable[[int, bytes], None]
# It is told how many records may be lost, and the numbers of the first and the last.
LossCallback = Callable[[int, int, int], None]

# Few enough that a slow consumer soon slows the producer.
_QUEUED = 16
_WAIT_MILLISECONDS = int(1000 * WAIT_SECONDS)


def pulled(address: str) -> Iterator[bytes]:
    """Open a PULL socket at once, and give its messages."""
    socket = _attach(_new_socket("PULL"), address)

    def messages() -> Iterator[bytes]:
        try:
            yield from iter(socket.recv, b"")
        finally:
            socket.context.destroy(linger=0)

    return messages()


@contextmanager
def pushing(address: str, on_loss: LossCallback) -> Iterator[Send]:
    """Send through a PUSH socket. Nothing confirms a record, so a consumer that leaves loses those on their way."""
    pusher = _Pusher(address, on_loss)
    with _flushing(pusher.socket):
        yield pusher.send
        pusher.end()


@contextmanager
def replying(address: str) -> Iterator[Send]:
    """Send through a REP socket. A record is sent again until a request confirms it, by holding its number."""
    socket = _new_socket("REP")
    # A reply to a consumer that has left must not wait for the next one, which has not asked for it.
    socket.immediate = True
    _attach(socket, address)
    asked = False

    def reply(message: bytes) -> None:
        if not asked:
            _request(socket)
        socket.send(message)

    def send(number: int, record: bytes) -> None:
        nonlocal asked
        reply(record)
        while _request(socket) != b"%d" % number:
            socket.send(record)
        asked = True

    with _flushing(socket):
        yield send
        reply(b"")


def _request(socket: Any) -> bytes:
    while not socket.poll(_WAIT_MILLISECONDS):
        pass
    return socket.recv_multipart()[0]


class _Pusher:
    """A pusher sends records, and tells `on_loss` of those that went out before a consumer left."""

    def __init__(self, address: str, on_loss: LossCallback) -> None:
        self.socket = _new_socket("PUSH")
        import zmq

        self._events = self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        _attach(self.socket, address)
        self._on_loss = on_loss
        self._consumers = 0
        # These describe the records since the last loss.
        self._count = self._first = self._last = 0

    def send(self, number: int, record: bytes) -> None:
        self._wait_for_room()
        self.socket.send(record)
        if self._count == 0:
            self._first = number
        self._count, self._last = self._count + 1, number

    def end(self) -> None:
        self._wait_for_room()
        self.socket.disable_monitor()
        self._events.close()
        self.socket.send(b"")

    def _wait_for_room(self) -> None:
        import zmq

        while not self.socket.poll(_WAIT_MILLISECONDS, zmq.POLLOUT):
            self._read_events()
        self._read_events()

    def _read_events(self) -> None:
        import zmq
        from zmq.utils.monitor import recv_monitor_message

        while self._events.poll(0):
            if recv_monitor_message(self._events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._consumers += 1
            # A connection that ends before its handshake, as a tunnel's does while nobody listens, took nothing.
            elif self._consumers:
                self._consumers -= 1
                if self._count:
                    self._on_loss(self._count, self._first, self._last)
                self._count = 0


@contextmanager
def _flushing(socket: Any) -> Iterator[None]:
    """Close a socket after the block, and if that ended well, wait until its messages have left."""
    try:
        yield
    except BaseException:
        socket.context.destroy(linger=0)
        raise
    socket.close()
    flush = threading.Thread(target=socket.context.term, daemon=True)
    flush.start()
    while flush.is_alive():
        flush.join(WAIT_SECONDS)


def _new_socket(kind: str) -> Any:
    try:
        import zmq
    except ImportError:
        raise InputError("ZeroMQ addresses need pyzmq: run pip install 'sparsight[live]'") from None
    socket = zmq.Context().socket(getattr(zmq, kind))
    socket.hwm, socket.maxmsgsize = _QUEUED, 2 * MAX_BYTES
    return socket


def _attach(socket: Any, address: str) -> Any:
    """Bind or connect a socket, and return it."""
    import zmq

    try:
        if address.startswith("@"):
            socket.bind(address[1:])
        else:
            socket.connect(address)
    except zmq.ZMQError as error:
        socket.context.destroy(linger=0)
        lacks_ipc = address.lstrip("@").startswith("ipc:") and not zmq.has("ipc")
        cause = "this system has no ipc://" if lacks_ipc else error.strerror
        raise InputError(
            f"{address}: cannot be opened ({cause}): write tcp://HOST:PORT to connect, or "
            "@tcp://127.0.0.1:PORT to listen on a free port"
        ) from None
    return socket
