"""Memory: refusing jobs that cannot fit before they start, and keeping freed blocks at hand."""

from pathlib import Path

import numpy as np
import psutil

from sparsight.errors import InputError

# Inside a container the machine's own figure overstates what a process may take.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    available = int(psutil.virtual_memory().available)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(available, int(limit)) if limit.isdigit() else available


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
