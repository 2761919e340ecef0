"""Every reader uses these helpers, to raise errors that name the file, the cause and the remedy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparsight.errors import InputError

PathLike = str | os.PathLike[str]

PICKLE_REFUSAL = "pickles can run code and are never loaded: save plain numeric arrays with numpy.save"
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Put `path` in front of every refusal in the block, and turn a decoder's failure into one.

    Decoders fail on damaged files with errors of almost any class, so keep the block to the reading itself.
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
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: not a whole, valid {kind} ({cause}): copy or save it again") from None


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
