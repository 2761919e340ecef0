"""An instrument is named, or described by a TOML file with `kind` and the constructor's keywords.

Any field that the instrument's class annotates as `np.ndarray` may be a list, or a path relative to the TOML file.
"""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, get_args

import numpy as np

from sparsight.errors import InputError
from sparsight.files.arrays import read_named_array
from sparsight.files.images.input import PICTURE_SUFFIXES, read_image
from sparsight.files.lab.pattern_input import read_order, read_patterns
from sparsight.files.picture_frames import read_psf_picture
from sparsight.files.reading import first_bytes, reading
from sparsight.instruments.base import Instrument
from sparsight.instruments.convolution import Convolution
from sparsight.instruments.kinds import KINDS, build_instrument
from sparsight.instruments.scan import Scan
from sparsight.instruments.single_pixel import RANDOM, SinglePixel
from sparsight.instruments.walsh import ORDERINGS
from sparsight.settings import suggest

NAMES = ("spider", "single-pixel")
_MAX_BYTES = 2**26


def read_instrument(spec: str | os.PathLike[str]) -> Instrument:
    """Make the instrument that a name in `NAMES`, or a TOML file, describes."""
    fields = _fields(spec)
    with reading(Path(spec), "instrument file"):
        files = _array_files(spec, fields)
        # `variable` says which array of a file is meant, and is no keyword of the constructor.
        variable = str(fields.pop("variable")) if files and "variable" in fields else None
        for key in _array_keys(fields):
            if key in files:
                fields[key] = _read_array(key, files[key], variable, fields)
            elif isinstance(fields[key], list):
                fields[key] = _listed_array(key, fields[key])
        return build_instrument(fields)


def instrument_files(spec: str | os.PathLike[str]) -> list[Path]:
    """List every file that `read_instrument` reads."""
    if spec in NAMES:
        return []
    files = [Path(spec)]
    for path in _array_files(spec, _fields(spec)).values():
        files += path.iterdir() if path.is_dir() else [path]
    return files


def read_toml(path: Path) -> dict[str, Any]:
    """Read any TOML file, in UTF-8 with or without a byte order mark."""
    with reading(path, "TOML file"):
        first_bytes(path)
        if (size := path.stat().st_size) > _MAX_BYTES:
            raise InputError(f"it has {size:,} bytes and the limit is {_MAX_BYTES:,}: keep long arrays in .npy files")
        try:
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text: give a TOML file, saved as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f'it is not valid TOML: {error}: write lines such as key = 1 or key = "text"') from None


def _fields(spec: str | os.PathLike[str]) -> dict[str, Any]:
    if spec in NAMES:
        return {"kind": spec}
    path = Path(spec)
    if not path.suffix and not os.path.exists(path):  # noqa: PTH110 (it is false for a name that is too long)
        raise InputError(
            f"unknown instrument {str(spec)!r}: {suggest(str(spec).lower(), list(NAMES))}, or give a TOML file"
        )
    return read_toml(path)


def _array_keys(fields: dict[str, Any]) -> dict[str, bool]:
    """Find the given keys that the instrument's class takes as arrays, and whether each may be a name instead."""
    declared = KINDS.get(str(fields.get("kind")), Instrument).model_fields
    keys = {}
    for key in fields:
        if key in declared and _allows(declared[key].annotation, np.ndarray):
            keys[key] = _allows(declared[key].annotation, str)
    return keys


def _allows(annotation: Any, wanted: type) -> bool:
    """Tell whether an annotation is `wanted`, or a union or a generic alias such as `NDArray` that holds it."""
    origin = getattr(annotation, "__origin__", annotation)
    return origin is wanted or any(_allows(member, wanted) for member in get_args(annotation))


def _array_files(spec: str | os.PathLike[str], fields: dict[str, Any]) -> dict[str, Path]:
    """Find the files that hold arrays, by key. Where a name would do, a bare word is one, unless it is a folder's."""
    files = {}
    for key, may_be_name in _array_keys(fields).items():
        text = fields[key]
        if not isinstance(text, str):
            continue
        path = Path(spec).parent / text
        is_folder = text not in ("", *ORDERINGS, *RANDOM) and path.is_dir()
        if is_folder or not (may_be_name and re.fullmatch(r"[\w -]*", text)):
            files[key] = path
    return files


def _listed_array(key: str, listed: list[Any]) -> np.ndarray:
    try:
        return np.array(listed)
    except ValueError:
        raise InputError(f"the rows of {key} differ in length: give them all the same") from None


def _read_array(key: str, path: Path, variable: str | None, fields: dict[str, Any]) -> np.ndarray:
    instrument_class = KINDS[fields["kind"]]
    if issubclass(instrument_class, SinglePixel) and key == "order":
        return read_order(path, variable)
    if issubclass(instrument_class, SinglePixel) and key == "patterns":
        scan = Scan(**{name: fields[name] for name in Scan.model_fields if name in fields})
        return read_patterns(path, _stated_shape(fields), variable, scan)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        return read_named_array(path, variable)
    if variable is not None:
        raise InputError(f"{path}: a picture has no variables: leave variable out")
    if issubclass(instrument_class, Convolution) and key == "psf":
        # A stand-in for the psf lets the class check the keys that the real one is read by.
        sensor = Convolution(np.ones((2, 2)), **{name: fields[name] for name in ("dark", "binning") if name in fields})
        return read_psf_picture(path, sensor.dark, sensor.binning)
    return read_image(path)


def _stated_shape(fields: dict[str, Any]) -> tuple[int, ...] | None:
    shape = fields.get("shape")
    if shape is None:
        return None
    if not (isinstance(shape, list) and len(shape) == 2 and all(isinstance(side, int) and side > 0 for side in shape)):
        raise InputError(f"shape is {shape!r}: give the rows and the columns, such as shape = [64, 64]")
    return tuple(shape)
