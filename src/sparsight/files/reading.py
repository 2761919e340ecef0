"""Every reader uses these helpers, to raise errors that name the file, the cause and the remedy."""

import bz2
import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from sparsight.errors import InputError

PathLike = str | os.PathLike[str]

PICKLE_REFUSAL = "pickles can run code and are never loaded: save plain numeric arrays with numpy.save"
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Damaged(Exception):
    """A file is cut short, or breaks the rules of its format. The message says how."""


_DAMAGE = (Damaged, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, tarfile.ReadError)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Put `path` in front of every refusal in the block, and turn any other failure into one.

    The file is called damaged only for an error that means so. Any other may be a library's fault, or ours.
    """
    try:
        yield
    except InputError as error:
        # Blocks for one file may lie within one another.
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except PermissionError:
        raise InputError(f"{path}: you may not read it: change its permissions") from None
    except MemoryError:
        raise InputError(f"{path}: it does not fit in memory: use a smaller file") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: not a whole, valid {kind} ({_cause(error)}): copy or save it again") from None
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: the system cannot read it ({error.strerror}): check the path") from None
        raise InputError(
            f"{path}: sparsight could not read this {kind.strip()} ({type(error).__name__}: {_cause(error)}): if other "
            "programs open it, save it from one in another format, and report this as a fault of sparsight"
        ) from error


@contextmanager
def decoding(kind: type[Exception] = Exception) -> Iterator[None]:
    """Take failures of a `kind` as damage. The block must hold only a decoder that no valid file makes fail so."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except kind as error:
        raise Damaged(_cause(error)) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def import_extra(module: str, extra: str, files: str) -> Any:
    """Import the library for some `files`, or say which of the package's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{files} need a library ({error}): run pip install 'sparsight[{extra}]'") from None


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    """List one path, or several."""
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"this {type(given).__name__} names no file: give a path, or a list of telescopes' files")
    return [Path(path) for path in paths]


def joint_name(paths: Sequence[Path]) -> Path:
    """Name one file or several, for the start of a message."""
    return paths[0] if len(paths) == 1 else Path(f"{paths[0]} and {len(paths) - 1:,} more")


def format_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, from before that of any compression."""
    is_compressed = path.suffix.lower() in (".gz", ".bz2", ".xz")
    return Path(path.stem if is_compressed else path.name).suffix.lower()


def open_unpacked(path: Path) -> IO[bytes]:
    """Open a file, through gzip, bzip2 or xz if it is compressed."""
    start = first_bytes(path)
    return next((opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), open)(path, "rb")


def first_bytes(path: Path) -> bytes:
    """Return the start of a file, by which formats are told apart. Refuse what is missing, empty or a pickle."""
    if not path.exists():
        raise InputError("no such file: check the path")
    if not path.is_file():
        raise InputError(f"it is a {'folder' if path.is_dir() else 'device or pipe'}: name a file")
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise InputError("the file is empty: copy or save it again")
    if start.startswith(_PICKLE_STARTS):
        raise InputError(f"it is a pickle; {PICKLE_REFUSAL}")
    return start
