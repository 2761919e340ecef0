"""An instrument that is known only from pairs of measurements and images."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt, model_validator

from sparsight.instruments.base import Instrument, finite_array
from sparsight.instruments.scan import Scan
from sparsight.instruments.transform import TransformSettings

if TYPE_CHECKING:
    from sparsight.physics.base import Physics


class Learned(Instrument, Scan):
    """One frame has the shape `frame`, and is handled as a row of `count` real numbers.

    A linear model that was fitted to pairs is `(values − offset) · gain = matrix · x`, with `matrix` (count, H, W). The
    gains even out the channels' noise, bring the matrix near 1, and are zero for dead channels. `noise` is its
    typical error. `design` is the `design_digest` of the camera that the pairs were said to come from.
    The keywords of `Scan` say how the training log became frames, so that later logs are read in the same way.
    """

    physics_class: ClassVar[str] = "sparsight.physics.matrix:MatrixPhysics"
    from_pairs: ClassVar[bool] = True
    sample_name: ClassVar[str] = "readings"

    kind: Literal["unknown"] = "unknown"
    frame: tuple[PositiveInt, ...]
    complex_frames: bool = False
    design: str | None = None
    matrix: np.ndarray | None = None
    offset: np.ndarray | None = None
    gain: np.ndarray | None = None
    noise: PositiveFloat | None = None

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

    def designed_as(self, nominal: Instrument) -> Self:
        """A copy that remembers the design of the instrument that its pairs are said to come from."""
        return self.model_copy(update={"design": nominal.design_digest})

    def fitted(self, matrix: np.ndarray, offset: np.ndarray, gain: np.ndarray, noise: float) -> Self:
        """A copy with the linear model that was fitted to its pairs."""
        fields: dict[str, Any] = self.model_dump() | {"matrix": matrix, "offset": offset, "gain": gain, "noise": noise}
        return type(self)(**fields)

    def physics(self, settings: TransformSettings | None = None) -> "Physics":
        """Its physics is that of the matrix alone, so the values that it simulates need no offset or gain."""
        return Instrument.physics(self.model_copy(update={"offset": None, "gain": None}), settings)

    @property
    def weights_family(self) -> Literal["camera"]:
        return "camera"

    @property
    def count(self) -> int:
        return math.prod(self.frame) * (1 + self.complex_frames)

    @property
    def has_physics(self) -> bool:
        return self.matrix is not None

    @property
    def default_method(self) -> str:
        return "wiener"

    @property
    def design_digest(self) -> str | None:
        return self.design

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.frame

    @property
    def sigma_unit(self) -> float:
        return 0.5**0.5 if self.complex_frames else 1.0

    @property
    def offset_and_gain(self) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self.offset is None or self.gain is None else (self.offset, self.gain)

    @property
    def usual_noise(self) -> float | None:
        return self.noise

    @property
    def typical_gain(self) -> float:
        return 1.0 if self.gain is None else float(np.median(self.gain[self.gain > 0]))

    def holds_frames(self, shape: tuple[int, ...], dtype: np.dtype) -> bool:
        """Whether an array ends in frames that still have to be made rows. Complex ones may be flat already."""
        as_recorded = shape[-len(self.frame) :] == self.frame
        if self.complex_frames:
            return dtype.kind == "c" and (as_recorded or shape[-1:] == (math.prod(self.frame),))
        return dtype.kind != "c" and as_recorded and len(self.frame) > 1

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """(..., *frame) → (..., count). A complex value gives its two parts, and a flag or a sigma goes to both."""
        flat = super().rows(frames) if frames.shape[-len(self.frame) :] == self.frame else frames
        if flat.dtype.kind == "c":
            return np.ascontiguousarray(flat, np.complex128).view(np.float64)
        return np.repeat(flat, 2, axis=-1) if self.complex_frames else flat

    def as_recorded(self, rows: np.ndarray) -> np.ndarray:
        return super().as_recorded(rows[..., ::2] + 1j * rows[..., 1::2] if self.complex_frames else rows)
