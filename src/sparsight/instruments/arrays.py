"""The base of instruments that hold arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsight.settings import Settings


class HoldsArrays(Settings):
    """Compares its arrays by value, and prints only their shapes."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(np.array_equal(value, getattr(other, key)) for key, value in self)

    def __hash__(self) -> int:
        return hash(tuple(value.shape if isinstance(value, np.ndarray) else value for _, value in self))

    def __repr_args__(self) -> Any:
        return [
            (key, f"array{value.shape}" if isinstance(value, np.ndarray) else value)
            for key, value in self
            if value is not None and key != "kind"
        ]


def finite_array(name: str, given: ArrayLike, dtype: type) -> np.ndarray:
    """A read-only copy."""
    array = np.asarray(given)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} holds {array.dtype}: give real numbers")
    with np.errstate(over="ignore"):
        array = np.array(array, dtype, order="C")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise ValueError(f"{name} has NaN or infinite elements, the first in row {row}: fill them in")
    array.flags.writeable = False
    return array
