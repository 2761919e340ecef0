"""Instruments by name, or from a TOML file with `kind` and the constructor's keywords."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.errors import InputError
from sparsight.files.npy import StoredArray
from sparsight.files.reading import first_bytes, reading
from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import build_instrument
from sparsight.instruments.scan import Scan
from sparsight.instruments.single_pixel import RANDOM
from sparsight.instruments.walsh import ORDERINGS
from sparsight.settings import suggest

NAMES = ("spider", "single-pixel")
# Keys whose value may be the name of a file, relative to the TOML file.
_ARRAY_KEYS = ("uv", "patterns", "order")
_MAX_BYTES = 2**26


def read_instrument(spec: str | os.PathLike[str]) -> Instrument:
    """The instrument that a name in `NAMES`, or a TOML file, describes."""
    fields = _fields(spec)
    with reading(Path(spec), "instrument file"):
        for key, path in _array_files(spec, fields).items():
            fields[key] = _read_array(key, path, fields)
        return build_instrument(fields)


def instrument_files(spec: str | os.PathLike[str]) -> list[Path]:
    """Every file that `read_instrument` reads."""
    if spec in NAMES:
        return []
    paths = _array_files(spec, _fields(spec)).values()
    return [Path(spec), *(file for path in paths for file in (path.iterdir() if path.is_dir() else [path]))]


def read_toml(path: Path) -> dict[str, Any]:
    """Any TOML file, in UTF-8 with or without a byte order mark."""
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


def _read_array(key: str, path: Path, fields: dict[str, Any]) -> np.ndarray:
    """A camera's `variable` says which array of the file is meant, and is used up here."""
    if key == "uv":
        with reading(path, ".npy file"):
            first_bytes(path)
            return StoredArray.from_file(path).read()
    from sparsight.files.lab.pattern_input import read_order, read_patterns

    variable = str(fields.pop("variable")) if "variable" in fields else None
    if key == "order":
        return read_order(path, variable)
    scan = Scan(**{name: fields[name] for name in Scan.model_fields if name in fields})
    shape = fields.get("shape")
    usable = isinstance(shape, list) and len(shape) == 2 and all(isinstance(side, int) and side > 0 for side in shape)
    if shape is not None and not usable:
        raise InputError(f"shape is {shape!r}: give the rows and the columns, such as shape = [64, 64]")
    return read_patterns(path, shape and tuple(shape), variable, scan)


def _array_files(spec: str | os.PathLike[str], fields: dict[str, Any]) -> dict[str, Path]:
    texts = {key: fields[key] for key in _ARRAY_KEYS if isinstance(fields.get(key), str)}
    paths = {key: Path(spec).parent / text for key, text in texts.items()}
    # A bare word is the name of a family of patterns, or else of a folder.
    word = texts.get("patterns", ".")
    if word in (*ORDERINGS, *RANDOM) or (re.fullmatch(r"[\w -]*", word) and not (word and paths["patterns"].is_dir())):
        del paths["patterns"]
    return paths
