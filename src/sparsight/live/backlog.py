"""Reading ahead on a thread of its own, so that a stream can take all the records that wait, or only the newest."""

import threading
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

T = TypeVar("T")

# A reader that is waiting for input cannot be stopped, but one that is making a frame must not be cut off by the exit.
_PARTING_SECONDS = 0.2


def backlog(arrivals: Iterator[T], most: int, on_drop: Callable[[], None] | None) -> Generator[list[T], None, None]:
    """Lists of 1 to `most` arrivals. When that many wait, reading pauses or, given `on_drop`, the oldest is dropped."""
    if most == 1 and on_drop is None:
        yield from ([arrival] for arrival in arrivals)
        return
    waiting: list[T] = []
    ended: list[BaseException | None] = []
    change = threading.Condition()

    def read() -> None:
        failure = None
        try:
            for arrival in arrivals:
                with change:
                    if on_drop is not None and len(waiting) == most and not ended:
                        del waiting[0]
                        on_drop()
                    waiting.append(arrival)
                    change.notify()
                    change.wait_for(lambda: on_drop or len(waiting) < most or ended)
                    if ended:
                        break
        except BaseException as error:
            failure = error
        with change:
            ended.append(failure)
            change.notify()

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        while True:
            with change:
                change.wait_for(lambda: waiting or ended)
                # Kernels are kept for each size of batch, so only powers of two are taken.
                count = 1 << len(waiting).bit_length() >> 1
                taken, waiting[:] = waiting[:count], waiting[count:]
                change.notify()
            if not taken:
                break
            yield taken
    finally:
        with change:
            ended.append(None)
            change.notify()
        reader.join(_PARTING_SECONDS)
    if ended[0] is not None:
        raise ended[0]
