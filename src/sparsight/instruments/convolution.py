"""An instrument that blurs: a lensless camera, or a lens that is out of focus."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveInt, model_validator

from sparsight.instruments.base import Instrument, finite_array
from sparsight.instruments.limits import GAIN_RANGE


class Convolution(Instrument):
    """A frame is a picture of the image's own `shape`: SciPy's `fftconvolve(image, psf, "same")`.

    The point spread function `psf` may be of any size, and `shape` defaults to its own. `dark` and `binning` say how
    files of frames are read: the sensor's reading without light is subtracted, and squares of `binning` pixels a side
    are averaged.
    """

    physics_class: ClassVar[str] = "sparsight.physics.convolution.physics:ConvolutionPhysics"
    sample_name: ClassVar[str] = "sensor pixels"

    kind: Literal["convolution"] = "convolution"
    psf: np.ndarray
    dark: float | None = None
    binning: PositiveInt = 1

    def __init__(self, psf: ArrayLike | None = None, shape: tuple[int, int] | None = None, **fields: Any) -> None:
        given: dict[str, Any] = {name: value for name, value in (("psf", psf), ("shape", shape)) if value is not None}
        super().__init__(**given, **fields)

    @model_validator(mode="before")
    @classmethod
    def _read_psf(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "psf" not in fields:
            raise ValueError("setting 'psf' is missing: add the point spread function")
        psf = finite_array("psf", fields["psf"], np.float32)
        if psf.ndim != 2 or not psf.size:
            raise ValueError(f"psf has shape {psf.shape}: give one grey picture, (rows, columns)")
        return {"shape": psf.shape, **fields, "psf": psf}

    @model_validator(mode="after")
    def _check_gain(self) -> Self:
        lowest, highest = GAIN_RANGE
        if not lowest <= (gain := np.abs(self.psf).sum(dtype=float)) <= highest:
            raise ValueError(
                f"the psf's absolute values sum to {gain:.3g}: scale it so that they sum to {lowest:g} to {highest:g}"
            )
        return self

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.shape

    def samples(self) -> Mapping[str, np.ndarray]:
        rows, columns = np.indices(self.shape).reshape(2, -1)
        return {"row": rows, "column": columns}

    def sample_differences(self, other: Instrument) -> list[str]:
        if not isinstance(other, Convolution):
            return ["other measurements"]
        tolerance = 1e-5 * np.abs(self.psf).max()
        same = self.psf.shape == other.psf.shape and np.allclose(self.psf, other.psf, rtol=0, atol=tolerance)
        return [] if same else ["another point spread function"]
