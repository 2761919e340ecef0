"""The two kinds of method that the runner calls: a `Reconstructor`, and a user's own function."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.evaluation.score_table import CALLS
from sparsight.files.image_set import as_array
from sparsight.files.images.pixels import full_scale
from sparsight.instruments.identity import fingerprint

if TYPE_CHECKING:
    from torch import Tensor

    from sparsight.methods.reconstructor import Reconstructor


class BuiltInMethod:
    """A built-in method wraps a `Reconstructor`. `operator_calls` counts its last call's full-scale transforms."""

    def __init__(self, imager: "Reconstructor") -> None:
        self.imager = imager
        self.operator_calls = dict.fromkeys(CALLS, 0)
        # Every use of an operator, by any route, ends in one of these two.
        for operator in imager.operators:
            for name, column in zip(("measure", "back_project"), CALLS, strict=True):
                setattr(operator, name, self._counted(getattr(operator, name), column))

    def __call__(self, observation: Observation) -> Result:
        self.operator_calls = dict.fromkeys(CALLS, 0)
        # Bare values are passed, because the method may know only the instrument's design and not its errors.
        return self.imager(observation.values, observation.sigma)

    def digest(self) -> str:
        """A text that is the same for methods that compute the same thing, whatever their labels and files."""
        model = self.imager.as_model()
        digest = hashlib.sha256(json.dumps([model.method, model.settings], sort_keys=True).encode())
        for name, array in sorted(model.weights.items()):
            digest.update(name.encode() + array.tobytes())
        if model.instrument.from_pairs:
            digest.update(fingerprint(model.instrument).encode())
        return digest.hexdigest()[:16]

    def _counted(self, transform: Callable[["Tensor"], "Tensor"], column: str) -> Callable[["Tensor"], "Tensor"]:
        def counted(batch: "Tensor") -> "Tensor":
            self.operator_calls[column] += len(batch)
            return transform(batch)

        return counted


class UserMethod:
    """A user's method is a function from an `Observation` of one frame to an array, a tensor or a `Result`."""

    def __init__(self, function: Callable[[Observation], Any]) -> None:
        self._function = function
        # It has operators of its own, if any, which cannot be counted.
        self.operator_calls = dict.fromkeys(CALLS, math.nan)

    def __call__(self, observation: Observation) -> Result:
        shape = observation.instrument.shape
        start = time.perf_counter()
        try:
            given = self._function(observation)
        except Exception as error:
            raise InputError(f"it raised {type(error).__name__} ({error}): correct it, or leave it out") from error
        if not isinstance(given, Result):
            given = Result(given, None, math.nan, math.nan, converged=True, warnings=(), seconds=0, method="")
        # The copy waits for a GPU to finish, so it is part of the time.
        image = _as_image(given.image, shape, "image")
        seconds = time.perf_counter() - start
        std = None if given.std is None else _as_image(given.std, shape, "std")
        return replace(given, image=image, std=std, seconds=seconds)


Method = BuiltInMethod | UserMethod


def _as_image(given: Any, shape: tuple[int, int], name: str) -> np.ndarray:
    """Leading axes of length 1 are dropped, and 8- and 16-bit samples are read as 0..1."""
    array = as_array(given)
    if array.dtype.kind not in "buif":
        kind = array.dtype if array.ndim else type(given).__name__
        raise InputError(f"its {name} is of type {kind}: return real numbers of shape {shape}")
    if array.shape[-2:] != shape or array.size != math.prod(shape):
        raise InputError(f"its {name} has shape {array.shape}: return one of shape {shape}")
    return np.divide(array.reshape(shape), full_scale(array.dtype), dtype=np.float64)
