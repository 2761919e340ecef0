"""An instrument that is known only from pairs of measurements and images."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from sparsight.instruments.arrays import finite_array
from sparsight.instruments.limits import Shape
from sparsight.instruments.scan import Scan


class Unknown(Scan):
    """One frame has the shape `frame`, and is handled as a row of `count` real numbers.

    A linear model that was fitted to pairs is `(values − offset) · gain = matrix · x`, with `matrix` (count, H, W). The
    gains even out the channels' noise, bring the matrix near 1, and are zero for dead channels. `design` is the
    `design_digest` of the camera that the pairs were said to come from. The keywords of `Scan` say how the training log
    became frames, so that later logs are read in the same way.
    """

    is_complex: ClassVar[bool] = False

    kind: Literal["unknown"] = "unknown"
    shape: Shape
    frame: tuple[PositiveInt, ...]
    complex_frames: bool = False
    design: str | None = None
    matrix: np.ndarray | None = None
    offset: np.ndarray | None = None
    gain: np.ndarray | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_arrays(cls, fields: dict[str, Any]) -> dict[str, Any]:
        types = {"matrix": np.float32, "offset": np.float64, "gain": np.float64}
        return fields | {
            key: finite_array(key, fields[key], types[key]) for key in types if fields.get(key) is not None
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        shapes = [None if array is None else array.shape for array in (self.matrix, self.offset, self.gain)]
        if shapes not in ([None] * 3, fitting := [(self.count, *self.shape), (self.count,), (self.count,)]):
            raise ValueError(f"matrix, offset and gain have shapes {shapes}: give {fitting}, or none of them")
        return self

    @property
    def count(self) -> int:
        return math.prod(self.frame) * (1 + self.complex_frames)

    @property
    def typical_gain(self) -> float:
        return 1.0 if self.gain is None else float(np.median(self.gain[self.gain > 0]))

    def holds_frames(self, shape: tuple[int, ...], dtype: np.dtype) -> bool:
        """Whether an array ends in whole frames as they were recorded, which still have to be made rows."""
        rows = len(self.frame) == 1 and not self.complex_frames
        return not rows and shape[-len(self.frame) :] == self.frame and (dtype.kind == "c") == self.complex_frames

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """(..., *frame) → (..., count). A complex value gives its two parts, and a flag or a sigma goes to both."""
        flat = frames.reshape(*frames.shape[: frames.ndim - len(self.frame)], -1)
        if flat.dtype.kind == "c":
            return np.ascontiguousarray(flat, np.complex128).view(np.float64)
        return np.repeat(flat, 2, axis=-1) if self.complex_frames else flat
