"""Memory: refusing jobs that cannot fit before they start, and keeping freed blocks at hand."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from sparsight.errors import InputError

_OWN_GROUPS, _GROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of control groups: the files of the limit and the use, and the statistics of cached files.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}


def available_bytes() -> int:
    """The memory that this process may still take, within the machine's, its container's and its own limits."""
    rooms = [int(psutil.virtual_memory().available)]
    if sys.platform == "linux":
        rooms += [*_room_in_process(), *_room_in_groups()]
    return max(0, min(rooms))


def _room_in_process() -> Iterator[int]:
    """Yield what is left under `ulimit -v` and `ulimit -d`."""
    process = psutil.Process()
    used = process.memory_info()
    for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        limit = process.rlimit(resource)[0]
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _room_in_groups() -> Iterator[int]:
    """Yield what is left in each control group around the process, such as a container's or a batch job's."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit_file, use_file, cache_keys = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = _GROUP_ROOT / controller / group
            # A container hides the groups above its own, and a group without a limit says "max".
            with suppress(OSError, ValueError):
                room = int((folder / limit_file).read_text()) - int((folder / use_file).read_text())
                statistics = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield room + sum(int(statistics.get(key, 0)) for key in cache_keys)


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Raise `InputError` if `job` needs more bytes than are free. Jobs under 64 MB are not worth the look-up."""
    if needed > 2**26 and needed > (available := available_bytes()):
        raise InputError(
            f"{job} needs {needed / 1e9:,.1f} GB of memory and {available / 1e9:,.1f} GB is free: {remedy}"
        )


def keep_freed_blocks() -> None:
    """Stop glibc from handing every frame's arrays back to the system, only to fault them in again for the next.

    It raises its thresholds for that to the size of the largest block freed so far, up to 32 MB. Elsewhere this is
    harmless: the block is never touched.
    """
    np.empty(31 * 2**20, np.uint8)
