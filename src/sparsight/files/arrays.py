"""The arrays of a .npy, .npz or MATLAB file are read here by name, and the one that is meant is chosen."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sparsight.errors import InputError
from sparsight.files.npy import Pickled, StoredArray, archive_members
from sparsight.files.reading import decoding, first_bytes, format_suffix, reading
from sparsight.files.tables.reader import TABLE_SUFFIXES, read_table
from sparsight.memory import require_memory
from sparsight.settings import suggest

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_LISTED = 12

Found = TypeVar("Found")


class Misfit(InputError):
    """An array's shape is not the one that is looked for, so another array of the file may be meant."""


def read_named_array(
    path: Path,
    variable: str | None,
    fit: Callable[[np.ndarray], np.ndarray] = np.asarray,
    remedy: str = 'with variable = "NAME" in the instrument file',
) -> np.ndarray:
    """Read a text table, or the one variable that `fit` accepts. `remedy` says how to name one of several."""
    with reading(path, f"{path.suffix} file"):
        first_bytes(path)
        if format_suffix(path) in TABLE_SUFFIXES:
            variables = {"": read_table(path).values}
        elif path.suffix.lower() in ARRAY_SUFFIXES:
            variables = read_arrays(path)
        else:
            raise InputError(f"its suffix names no format of arrays: give {', '.join(ARRAY_SUFFIXES + TABLE_SUFFIXES)}")
        return choose_array(variables, variable, fit, remedy)[1]


def read_arrays(path: Path, fewest: int = 2) -> dict[str, np.ndarray]:
    """Read the arrays of `fewest` numbers or more. A struct's field is `name.field`, and a .npy file's name is ""."""
    first_bytes(path)
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return {"": StoredArray.from_file(path).read()}
    variables = _read_mat(path) if suffix == ".mat" else _read_npz(path)
    found = {name: array for name, array in _numeric(variables, "") if array.size >= fewest}
    if not found:
        raise InputError(
            "it holds no array of numbers: save the data as a plain numeric array, not as a table or another object"
        )
    return found


def choose_array(
    arrays: dict[str, np.ndarray], wanted: str | None, fit: Callable[[np.ndarray], Found], remedy: str
) -> tuple[str, Found]:
    """Return the name of the one array for which `fit` raises no `Misfit`, and what `fit` gave.

    `remedy` says how to name the `wanted` array.
    """
    if wanted is not None:
        arrays = _named(arrays, wanted)
    fitting: dict[str, Found | InputError] = {}
    misfits = {}
    for name, array in arrays.items():
        try:
            fitting[name] = fit(array)
        except Misfit as error:
            misfits[name] = error
        except InputError as error:
            fitting[name] = error
    if len(fitting) > 1:
        raise InputError(f"several of its arrays fit ({_listing(arrays, list(fitting))}): choose one {remedy}")
    # If none fits, the largest is most likely the one that was meant.
    name = next(iter(fitting)) if fitting else max(misfits, key=lambda each: arrays[each].size)
    outcome = (misfits | fitting)[name]
    if not isinstance(outcome, InputError):
        return name, outcome
    message = f"in {name!r}, {outcome}" if name else str(outcome)
    if not fitting and len(misfits) > 1:
        message = f"none of its arrays fits ({_listing(arrays, list(misfits))}); {message}"
    raise InputError(message)


def _named(arrays: dict[str, np.ndarray], wanted: str) -> dict[str, np.ndarray]:
    """Keep the array of the `wanted` name, or else those that have it in another letter case."""
    if "" in arrays:
        raise InputError(f"it has no variables, so it has none named {wanted!r}: leave that out")
    if wanted in arrays:
        return {wanted: arrays[wanted]}
    matches = {name: array for name, array in arrays.items() if name.casefold() == wanted.casefold()}
    if not matches:
        raise InputError(f"it has no array named {wanted!r}: {suggest(wanted, list(arrays))}")
    return matches


def _listing(arrays: dict[str, np.ndarray], names: list[str]) -> str:
    listing = ", ".join(f"{name} {'×'.join(map(str, arrays[name].shape))}" for name in names[:_LISTED])
    return f"{listing}, ..." if len(names) > _LISTED else listing


def _read_npz(path: Path) -> dict[str, Any]:
    """Pass over pickled members, as which NumPy saves a dictionary of units or settings."""
    arrays = {}
    for name, member in archive_members(path).items():
        with suppress(Pickled):
            if member.filename.endswith(".npy"):
                arrays[name] = StoredArray.from_archive(path, member).read()
    return arrays


def _read_mat(path: Path) -> dict[str, Any]:
    from pymatreader import read_mat

    require_memory(3 * path.stat().st_size, "reading this MATLAB file", "save only the variables that are needed")
    # It warns of every object that it cannot decode, and none of those is used.
    with warnings.catch_warnings(action="ignore"), decoding(OSError):
        return {name: value for name, value in sorted(read_mat(path).items()) if not name.startswith(("__", "#"))}


def _numeric(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        for key, member in value.items():
            if not key.startswith("_"):
                yield from _numeric(member, f"{name}.{key}" if name else key)
        return
    if hasattr(value, "toarray"):
        require_memory(8 * np.prod(value.shape, dtype=float), f"the sparse matrix {name}", "use fewer patterns")
        value = value.toarray()
    # A cell array, or a field of a struct array, is a stack if its members have one shape.
    if isinstance(value, list) and all(isinstance(each, np.ndarray | int | float) for each in value):
        value = np.array(value) if len({np.shape(each) for each in value}) == 1 else None
    if isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "biufc":
        yield name, np.asarray(value)
