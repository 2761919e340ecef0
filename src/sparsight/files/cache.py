"""Arrays that are slow to compute are kept in the user's cache folder."""

import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from sparsight.files.atomic import atomic_output

MAX_BYTES = 2 * 10**9

Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    return Path(os.environ.get("SPARSIGHT_CACHE") or platformdirs.user_cache_path("sparsight")) / "factorisations"


def cached_arrays(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays stored under `key`, computed first if they are missing or damaged.

    A second process that wants the same key waits for the first. A cache that cannot be written only costs time.
    """
    path = cache_folder() / f"{key}.npz"
    if (arrays := _read(path)) is not None:
        return arrays
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Keys share sixteen locks, so lock files never pile up and never need removing.
            stack.enter_context(FileLock(path.with_name(f"{key[0]}.lock")))
        if (arrays := _read(path)) is None:
            arrays = compute()
            with suppress(OSError):
                with atomic_output(path) as temporary:
                    np.savez(temporary, allow_pickle=False, key=key, names=list(arrays), **arrays)
                _evict(path.parent)
    return arrays


def _read(path: Path) -> Arrays | None:
    """The zip format's checksums catch damaged contents, and the stored key and names a damaged or foreign index."""
    try:
        with zipfile.ZipFile(path) as archive:

            def member(name: str) -> np.ndarray:
                with archive.open(f"{name}.npy") as file:
                    array = np.lib.format.read_array(file)
                    # The checksum is only compared at the end of a member.
                    file.read()
                    return array

            arrays = {str(name): member(name) for name in member("names")} if member("key") == path.stem else None
    except Exception:
        return None
    with suppress(OSError):
        path.touch()
    return arrays


def _evict(folder: Path) -> None:
    """Remove the entries that were used least recently until the rest fit."""
    entries = sorted(((path.stat(), path) for path in folder.glob("*.npz")), key=lambda entry: -entry[0].st_mtime)
    total = 0
    for status, path in entries:
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
