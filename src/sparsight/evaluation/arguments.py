"""These functions check the arguments of `evaluate` and `design`, and quote them for a report."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sparsight.errors import InputError
from sparsight.evaluation.entries import function_name

# In dB. Measurements are float32, whose rounding outweighs any weaker noise.
MAX_SNR = 120


def require_whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}: give a whole number, {least} or more")
    return int(value)


def noise_levels(snr: float | Sequence[float]) -> list[float]:
    """Give the levels, distinct and rising. None means no noise, as it does for `simulate`."""
    try:
        levels = sorted({math.inf if each is None else float(each) for each in np.ravel(snr)})
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(abs(each) <= MAX_SNR or each == math.inf for each in levels):
        raise InputError(f"snr is {snr}: give decibels from -{MAX_SNR} to {MAX_SNR}, or inf for no noise")
    return levels


def call_text(images: object, instrument: object, keywords: Mapping[str, Any]) -> str:
    """Quote a call of `evaluate`. Arrays and functions stand as names."""
    arguments = [_quoted(images) if isinstance(images, str | os.PathLike) else "images", _quoted(instrument)]
    arguments += [f"{key}={_quoted(value)}" for key, value in keywords.items() if value is not None and value != []]
    return f"sparsight.evaluate({', '.join(arguments)})"


def _quoted(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_quoted(each)}" for key, each in value.items()) + "}"
    if callable(value) and not hasattr(value, "as_model"):
        return function_name(value)
    return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)
