"""Instruments by their `kind`: to and from plain fields, and how two of them differ."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsight.errors import InputError
from sparsight.instruments.interferometer import Interferometer
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.spider import Spider
from sparsight.instruments.unknown import Unknown
from sparsight.settings import suggest

# These have uv coverage and complex values. The others have patterns, known or not, and real values.
Interferometric = Spider | Interferometer
Instrument = Spider | Interferometer | SinglePixel | Unknown

KINDS: dict[str, type[Instrument]] = {
    "spider": Spider,
    "interferometer": Interferometer,
    "single-pixel": SinglePixel,
    "unknown": Unknown,
}

# In radians per pixel. Coordinates stored as float32, or printed to six digits, stay within it.
_UV_TOLERANCE = 1e-5


def require_instrument(given: object) -> None:
    if not isinstance(given, Instrument):
        raise InputError(
            f"the instrument is a {type(given).__name__}: give a Spider, an Interferometer or a SinglePixel"
        )


def has_physics(instrument: Instrument) -> bool:
    """Whether there is a model of how it measures."""
    return not isinstance(instrument, Unknown) or instrument.matrix is not None


def optics(instrument: Instrument) -> dict[str, float]:
    """How an interferometer's measurement differs from a plain Fourier transform, if it does."""
    return instrument.optics if isinstance(instrument, Spider) else {}


def usual_snr(instrument: Instrument) -> float:
    """The noise that a simulation adds unless it is told, in dB."""
    return np.inf if isinstance(instrument, Spider) and instrument.photons else 30.0


def is_hadamard(instrument: Instrument) -> bool:
    return isinstance(instrument, SinglePixel) and instrument.walsh is not None


def build_instrument(fields: Mapping[str, Any]) -> Instrument:
    """The instrument that `kind` and the constructor's keywords describe."""
    # Only training makes an unknown one.
    offered = [kind for kind in KINDS if kind != "unknown"]
    if "kind" not in fields:
        raise InputError(f"the instrument has no 'kind': {suggest('', offered)}")
    if (kind := str(fields["kind"])) not in KINDS:
        raise InputError(f"unknown instrument kind {kind!r}: {suggest(kind, offered)}")
    return KINDS[kind](**fields)


def instrument_fields(instrument: Instrument) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The fields that fit in JSON, and those that are arrays. `build_instrument` takes their union."""
    arrays = {name: value for name, value in instrument if isinstance(value, np.ndarray)}
    return instrument.model_dump(mode="json", exclude=set(arrays)), arrays


def fingerprint(instrument: Instrument) -> str:
    """The same for instruments with the same fields."""
    fields, arrays = instrument_fields(instrument)
    digest = hashlib.sha256(json.dumps(fields).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def design_digest(camera: SinglePixel) -> str:
    """The same for cameras that are meant to show the same patterns."""
    nominal = camera.nominal
    patterns = nominal.matrix.astype(np.float16) if nominal.walsh is None else nominal.walsh.astype(np.int64)
    return hashlib.sha256(patterns.tobytes()).hexdigest()[:16]


def differences(first: Instrument, second: Instrument) -> list[str]:
    """What differs between two instruments, in words; empty if they take the same measurements.

    An `Unknown` one may be any instrument with the same sizes, but not a camera of another design than its own.
    """
    if isinstance(first, Unknown) or isinstance(second, Unknown):
        sizes = [
            {"shape": each.shape, "real numbers a frame:": each.count * (1 + each.is_complex)}
            for each in (first, second)
        ]
        return _unequal(*sizes) or ["other patterns"] * (_other_design(first, second) or _other_design(second, first))
    if first.count != second.count:
        samples = [f"{first.count} samples against {second.count}"]
    elif isinstance(first, Interferometric) and isinstance(second, Interferometric):
        gap = np.abs(first.uv - second.uv).max()
        samples = [f"uv coordinates up to {gap:.2g} radians per pixel apart"] if gap > _UV_TOLERANCE else []
        samples += ["other optics"] if optics(first) != optics(second) else []
    elif isinstance(first, SinglePixel) and isinstance(second, SinglePixel):
        samples = [] if first.shape == second.shape and _same_patterns(first, second) else ["other patterns"]
    else:
        samples = ["other measurements"]
    if not samples and first.shape == second.shape:
        return []
    return _unequal(instrument_fields(first)[0], instrument_fields(second)[0]) + samples


def stands_for(design: Instrument, actual: Instrument) -> bool:
    """Whether `actual` is the camera `design`, but for errors that were simulated."""
    return isinstance(actual, SinglePixel) and actual != actual.nominal and not differences(design, actual.nominal)


def _other_design(learned: Instrument, camera: Instrument) -> bool:
    if not (isinstance(learned, Unknown) and learned.design and isinstance(camera, SinglePixel)):
        return False
    return learned.design != design_digest(camera)


def _unequal(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    return [f"{key} {ours[key]} against {theirs[key]}" for key in ours if key in theirs and ours[key] != theirs[key]]


def _same_patterns(first: SinglePixel, second: SinglePixel) -> bool:
    if first == second:
        return True
    if first.walsh is not None and second.walsh is not None:
        return np.array_equal(first.walsh, second.walsh)
    matrix = first.matrix
    return np.allclose(matrix, second.matrix, rtol=0, atol=1e-5 * np.abs(matrix).max())
