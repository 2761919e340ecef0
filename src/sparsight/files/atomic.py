"""Outputs appear whole or not at all, and are checked before any work is done."""

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sparsight.errors import InputError


class OutputError(InputError, OSError):
    """An output cannot be written. Callers that only care whether a write worked can catch it as an `OSError`."""


_REMEDIES = {
    errno.ENOENT: "create its folder first",
    errno.EEXIST: "name a folder, not a file",
    errno.ENOSPC: "free some space, or write to another disk",
    errno.EDQUOT: "free some space, or write to another disk",
    errno.ENAMETOOLONG: "choose a shorter name",
}


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turn the system's failures in the block into an `OutputError` that names `path`."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "choose a place that you may write to")
        raise OutputError(f"{path}: cannot be written ({error.strerror or error}): {remedy}") from None


def reader_has_gone(error: OSError) -> bool:
    """Whether a write failed because its pipe is closed, which Windows reports as an invalid argument."""
    return isinstance(error, BrokenPipeError) or error.errno == errno.EINVAL


def partial_path(folder: Path, suffix: str = "") -> Path:
    """A new, hidden name in `folder`. On Windows, `tempfile` would try names for ever in a folder that is read-only."""
    return folder / f".{secrets.token_hex(6)}.partial{suffix}"


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Give a temporary path beside `path`, which replaces it when the block ends well and is removed otherwise."""
    with writing(path):
        target = _target(path)
        temporary = partial_path(target.parent, path.suffix)
        try:
            temporary.touch()
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def output_folder(path: Path) -> Iterator[None]:
    """Make a folder and its parents if need be. Those that the block leaves empty are removed again."""
    missing: list[Path] = []
    try:
        with writing(path):
            missing += [folder for folder in (path, *path.parents) if not folder.exists()]
            path.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()


def check_output(path: Path, inputs: Iterable[Path] = (), suffixes: Collection[str] = ()) -> None:
    """Refuse an output that has none of `suffixes`, cannot be written, or is one of `inputs` under any name."""
    with writing(path):
        if path.exists():
            for source in inputs:
                if source.exists() and path.samefile(source):
                    alias = "an input" if source == path else f"the same file as the input {source}"
                    raise InputError(f"{path}: it is {alias}, and inputs are never overwritten: choose another name")
        folder = _target(path).parent
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"{path}: its suffix names no format for this output: end it in {', '.join(suffixes)}")
        trial = partial_path(folder)
        trial.touch()
        trial.unlink()


@contextmanager
def exclusive(path: Path, lock_file: Path) -> Iterator[None]:
    """Keep other runs from writing the output `path` during the block. The lock also ends if the process is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"{path}: another run is writing there: wait, or choose another output") from None
    try:
        yield
    finally:
        # Windows cannot remove an open file, and there the release removes it.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()


def require_space(path: Path, needed: int) -> None:
    """Refuse an output of `needed` bytes that its disk has no room for."""
    with writing(path):
        free = shutil.disk_usage(_target(path).parent).free
    if needed > free:
        raise OutputError(
            f"{path}: it needs {needed / 1e9:,.1f} GB and its disk has {free / 1e9:,.1f} GB free: "
            f"{_REMEDIES[errno.ENOSPC]}"
        )


def _target(path: Path) -> Path:
    """Find the file to replace. A link is written through, and a folder, a device or a read-only file is refused."""
    if path.exists():
        if not path.is_file():
            raise OutputError(f"{path}: it is a {'folder' if path.is_dir() else 'device or pipe'}: name a file")
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path}: it is read-only: choose another name, or allow writing to it")
    return Path(os.path.realpath(path))
