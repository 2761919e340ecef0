"""Telling instruments apart: their stored fields, a fingerprint of those, and their differences in words."""

import hashlib
import json
from typing import Any

import numpy as np

from sparsight.instruments.base import Instrument


def instrument_fields(instrument: Instrument) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The fields that fit in JSON, and those that are arrays. `build_instrument` takes their union."""
    arrays = {name: value for name, value in instrument if isinstance(value, np.ndarray)}
    return instrument.model_dump(mode="json", exclude=set(arrays)), arrays


def fingerprint(instrument: Instrument) -> str:
    """A text that is the same for instruments with the same fields."""
    fields, arrays = instrument_fields(instrument)
    digest = hashlib.sha256(json.dumps(fields).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def differences(first: Instrument, second: Instrument) -> list[str]:
    """What differs between two instruments, in words. It is empty if they take the same measurements."""
    if first.from_pairs or second.from_pairs:
        return _differences_from_learned(first, second)
    if first.count != second.count:
        samples = [f"{first.count} samples against {second.count}"]
    else:
        samples = first.sample_differences(second)
    if not samples and first.shape == second.shape:
        return []
    return _unequal(instrument_fields(first)[0], instrument_fields(second)[0]) + samples


def _differences_from_learned(first: Instrument, second: Instrument) -> list[str]:
    """A learned instrument may be any with the same sizes, but not a camera of another design than its own."""
    sizes = [
        {"shape": each.shape, "real numbers a frame:": each.count * (1 + each.is_complex)} for each in (first, second)
    ]
    if found := _unequal(*sizes):
        return found
    learned, other = (first, second) if first.from_pairs else (second, first)
    if other.from_pairs or learned.design_digest is None or other.design_digest in (None, learned.design_digest):
        return []
    return ["other patterns"]


def _unequal(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    shared = [key for key in ours if key in theirs and key != "digest"]
    return [f"{key} {ours[key]} against {theirs[key]}" for key in shared if ours[key] != theirs[key]]
