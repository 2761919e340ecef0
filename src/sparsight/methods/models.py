"""Model files: one safetensors file of weights, with a JSON header that says what they are. Needs no torch."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.kinds import build_instrument, default_instrument
from sparsight.methods.table import METHODS
from sparsight.settings import suggest

FORMAT = 1
DEFAULT_MODEL = "natural"
SHIPPED = Path(__file__).with_name("weights")
_INSTRUMENT = "instrument/"


@dataclass(frozen=True, eq=False)
class Model:
    """`training` records the data, the recipe and the budget; its `parent` is the same record of the starting model."""

    method: str
    settings: dict[str, Any]
    instrument: Instrument
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    training: dict[str, Any] | None = None


def write_model(path: Path, model: Model, half: bool = False) -> None:
    """`half` stores float32 weights as float16, except those too large for it."""
    fields, arrays = instrument_fields(model.instrument)
    header = {
        "format": FORMAT,
        "method": model.method,
        "settings": model.settings,
        "instrument": fields,
        "training": model.training,
    }
    tensors = {_INSTRUMENT + name: array for name, array in arrays.items()}
    for name, array in model.weights.items():
        narrow = half and array.dtype == np.float32 and np.abs(array).max() < np.finfo(np.float16).max
        tensors[name] = np.require(array, np.float16 if narrow else None, "C")
    with atomic_output(path) as temporary:
        temporary.write_bytes(save(tensors, {"sparsight": json.dumps(header)}))


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"{path}: no such file: check the path")
    try:
        with safe_open(path, "numpy") as file:
            if "sparsight" not in (metadata := file.metadata() or {}):
                raise InputError("it holds another program's weights: use a model made by `sparsight train`")
            header = json.loads(metadata["sparsight"])
            if header["format"] > FORMAT:
                raise InputError(f"its format, {header['format']}, is newer than this release: upgrade sparsight")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it cannot be iterated)
        arrays = {
            name.removeprefix(_INSTRUMENT): tensors.pop(name) for name in list(tensors) if name.startswith(_INSTRUMENT)
        }
        if not all(np.isfinite(array).all() for array in tensors.values()):
            raise InputError("some of its weights are NaN or infinite: copy the file again, or train again")
        instrument = build_instrument(header["instrument"] | arrays)
        return Model(header["method"], dict(header["settings"]), instrument, tensors, header["training"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not a whole sparsight model ({error}): copy it again, or use one made by `sparsight train`; "
            "pickles such as .pt and .ckpt files can run code, and are never loaded"
        ) from None


def _shipped_folder(instrument: Instrument | None) -> Path:
    return SHIPPED / (instrument or default_instrument()).weights_family


def shipped_models(method: str, instrument: Instrument | None = None) -> list[str]:
    """The names of a method's shipped weights, for this kind of instrument or else for interferometers."""
    paths = _shipped_folder(instrument).glob(f"{method}.*.safetensors")
    return sorted(path.stem.removeprefix(f"{method}.") for path in paths)


def is_name(model: str | os.PathLike[str]) -> bool:
    """Whether `model` names shipped weights. Anything with a dot or a folder in it is a file."""
    return isinstance(model, str) and Path(model).stem == model


def find_model(model: str | os.PathLike[str], method: str, instrument: Instrument | None = None) -> Path:
    """The file of a shipped model of `method`, or the user's own."""
    if not is_name(model):
        return Path(model)
    if model not in (names := shipped_models(method, instrument)):
        if (own := Path(f"{model}.safetensors")).is_file():
            raise InputError(f"no model {model!r} is shipped: for the file of that name, give {own}")
        if model in METHODS:
            raise InputError(f"{model} is a method, not a model: give it as the method")
        remedy = f"{suggest(str(model), names)}, or give" if names else "make one with `sparsight train`, and give"
        raise InputError(
            f"no model {model!r} is shipped for {method} on this kind of instrument: {remedy} a .safetensors file"
        )
    return _shipped_folder(instrument) / f"{method}.{model}.safetensors"
