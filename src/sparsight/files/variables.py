"""The arrays of numbers in a .npy, .npz or MATLAB file, by name, and the choice among them."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sparsight.errors import InputError
from sparsight.files.npy import StoredArray
from sparsight.files.reading import first_bytes, reading
from sparsight.files.tables import TABLE_SUFFIXES, read_table
from sparsight.memory import require_memory
from sparsight.settings import suggest

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_LISTED = 12

Found = TypeVar("Found")


class Misfit(InputError):
    """An array's shape is not the one that is looked for, so another array of the file may be meant."""


def read_named_array(
    path: Path, variable: str | None, fit: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Read the array that an instrument file names: a text table, or the one variable that `fit` accepts."""
    with reading(path, f"{path.suffix} file"):
        first_bytes(path)
        if path.suffix.lower() in TABLE_SUFFIXES:
            variables = {"": read_table(path).values}
        elif path.suffix.lower() in ARRAY_SUFFIXES:
            variables = read_variables(path)
        else:
            raise InputError(f"its suffix names no format of arrays: give {', '.join(ARRAY_SUFFIXES + TABLE_SUFFIXES)}")
        return choose_variable(variables, variable, fit, 'with variable = "NAME" in the instrument file')[1]


def read_variables(path: Path) -> dict[str, np.ndarray]:
    """Arrays of two numbers or more. A field of a MATLAB struct is `name.field`; a .npy file's array has no name."""
    first_bytes(path)
    if (suffix := path.suffix.lower()) == ".npy":
        return {"": StoredArray.from_file(path).read()}
    found = dict(_numeric(_read_mat(path) if suffix == ".mat" else _read_npz(path), ""))
    if not found:
        raise InputError(
            "it holds no array of numbers: save the data as a plain numeric array, not as a table or another object"
        )
    return found


def choose_variable(
    variables: dict[str, np.ndarray], name: str | None, fit: Callable[[np.ndarray], Found], remedy: str
) -> tuple[str, Found]:
    """The name of the one array for which `fit` raises no `Misfit`, and what it gave. `remedy` says how to name one."""
    if name is not None:
        if "" in variables:
            raise InputError(f"it has no variables, so it has none named {name!r}: leave that out")
        if not (matches := [each for each in variables if name == each] or _any_case(name, variables)):
            raise InputError(f"it has no array named {name!r}: {suggest(name, list(variables))}")
        variables = {each: variables[each] for each in matches}
    fitting: dict[str, Found | InputError] = {}
    misfits = {}
    for each, array in variables.items():
        try:
            fitting[each] = fit(array)
        except Misfit as error:
            misfits[each] = error
        except InputError as error:
            fitting[each] = error
    if len(fitting) > 1:
        raise InputError(f"several of its arrays fit ({_listing(variables, list(fitting))}): choose one {remedy}")
    chosen = next(iter(fitting), None) or max(misfits or fitting, key=lambda each: variables[each].size)
    outcome = (misfits | fitting)[chosen]
    if not isinstance(outcome, InputError):
        return chosen, outcome
    others = "" if fitting or len(misfits) == 1 else f"none of its arrays fits ({_listing(variables, list(misfits))}); "
    raise InputError(f"{others}{f'in {chosen!r}, ' if chosen else ''}{outcome}")


def _any_case(name: str, variables: dict[str, np.ndarray]) -> list[str]:
    return [each for each in variables if each.casefold() == name.casefold()]


def _listing(variables: dict[str, np.ndarray], names: list[str]) -> str:
    shown = [f"{name} {'×'.join(map(str, variables[name].shape))}" for name in names[:_LISTED]]
    return ", ".join(shown + ["..."] * (len(names) > _LISTED))


def _read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    return {member.filename.removesuffix(".npy"): StoredArray.from_archive(path, member).read() for member in members}


def _read_mat(path: Path) -> dict[str, Any]:
    from pymatreader import read_mat

    require_memory(3 * path.stat().st_size, "reading this MATLAB file", "save only the variables that are needed")
    # It warns of every object that it cannot decode, and none of those is used.
    with warnings.catch_warnings(action="ignore"):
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
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 1:
        yield name, value
