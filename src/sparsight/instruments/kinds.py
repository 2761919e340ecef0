"""Instruments by their `kind`: to and from plain fields, and how two of them differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsight.errors import InputError
from sparsight.instruments.interferometer import Interferometer
from sparsight.instruments.spider import Spider
from sparsight.settings import suggest

Instrument = Spider | Interferometer

KINDS: dict[str, type[Instrument]] = {"spider": Spider, "interferometer": Interferometer}

# In radians per pixel. Coordinates stored as float32, or printed to six digits, stay within it.
_UV_TOLERANCE = 1e-5


def build_instrument(fields: Mapping[str, Any]) -> Instrument:
    """The instrument that `kind` and the constructor's keywords describe."""
    if "kind" not in fields:
        raise InputError(f"the instrument has no 'kind': {suggest('', list(KINDS))}")
    if (kind := str(fields["kind"])) not in KINDS:
        raise InputError(f"unknown instrument kind {kind!r}: {suggest(kind, list(KINDS))}")
    return KINDS[kind](**fields)


def instrument_fields(instrument: Instrument) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The fields that fit in JSON, and those that are arrays. `build_instrument` takes their union."""
    arrays = {name: value for name, value in instrument if isinstance(value, np.ndarray)}
    return instrument.model_dump(mode="json", exclude=set(arrays)), arrays


def differences(first: Instrument, second: Instrument) -> list[str]:
    """What differs between two instruments, in words; empty if they take the same measurements."""
    same_samples = first.count == second.count and np.allclose(first.uv, second.uv, rtol=0, atol=_UV_TOLERANCE)
    if same_samples and first.shape == second.shape:
        return []
    ours, theirs = instrument_fields(first)[0], instrument_fields(second)[0]
    found = [f"{key} {ours[key]} against {theirs[key]}" for key in ours if key in theirs and ours[key] != theirs[key]]
    if first.count != second.count:
        found.append(f"{first.count} samples against {second.count}")
    elif not same_samples:
        found.append(f"uv coordinates up to {np.abs(first.uv - second.uv).max():.2g} radians per pixel apart")
    return found
