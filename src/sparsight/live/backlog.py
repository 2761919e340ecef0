"""Reading ahead on a thread of its own, so that a stream can take all the records that wait, or only the newest."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

# A reader that is waiting for input cannot be stopped, but one that is making a frame must not be cut off by the exit.
_JOIN_SECONDS = 0.2
# On Windows, Ctrl-C interrupts neither a read nor a wait for a lock. So the main thread only waits, in short spells.
_CTRL_C_STOPS_READS = sys.platform != "win32"
WAIT_SECONDS = 0.1


def backlog(source: Iterator[T], limit: int, on_drop: Callable[[], None] | None) -> Generator[list[T], None, None]:
    """Yield lists of the 1 to `limit` items that are waiting.

    When `limit` items wait, reading pauses. Given `on_drop`, reading goes on and the oldest item is dropped instead.
    """
    if limit == 1 and on_drop is None and _CTRL_C_STOPS_READS:
        yield from ([item] for item in source)
        return
    queue = _Queue[T](limit, on_drop)
    reader = threading.Thread(target=queue.fill, args=(source,), daemon=True)
    reader.start()
    try:
        yield from iter(queue.take, [])
    finally:
        queue.close()
        reader.join(_JOIN_SECONDS)
    if queue.failure is not None:
        raise queue.failure


class _Queue(Generic[T]):
    """A bounded queue that one thread fills and another empties, and that either may close."""

    def __init__(self, limit: int, on_drop: Callable[[], None] | None) -> None:
        self._limit, self._on_drop = limit, on_drop
        self._waiting: list[T] = []
        self._closed = False
        self._change = threading.Condition()
        self.failure: BaseException | None = None

    def fill(self, source: Iterator[T]) -> None:
        """Read until the source ends or fails, or the queue is closed."""
        try:
            for item in source:
                self._put(item)
                if self._closed:
                    break
        except BaseException as error:
            self.failure = error
        self.close()

    def take(self) -> list[T]:
        """Wait for items and remove them. The list is empty once the queue is closed and drained."""
        with self._change:
            while not (self._waiting or self._closed):
                self._change.wait(WAIT_SECONDS)
            if not self._waiting:
                return []
            # Kernels are kept for each size of batch, so only powers of two are taken.
            count = 2 ** (len(self._waiting).bit_length() - 1)
            taken, self._waiting = self._waiting[:count], self._waiting[count:]
            self._change.notify()
            return taken

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()

    def _put(self, item: T) -> None:
        with self._change:
            if self._on_drop is not None and len(self._waiting) == self._limit and not self._closed:
                del self._waiting[0]
                self._on_drop()
            self._waiting.append(item)
            self._change.notify()
            if self._on_drop is None:
                self._change.wait_for(lambda: len(self._waiting) < self._limit or self._closed)
