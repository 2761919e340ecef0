"""An interferometer with any uv coverage."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator

from sparsight.instruments.base import Instrument
from sparsight.instruments.limits import MAX_SAMPLES, Shape

# Files hold coordinates in float32, where π rounds up.
BAND_EDGE = np.pi * (1 + 1e-6)
# In radians per pixel. Coordinates stored as float32, or printed to six digits, stay within it.
_UV_TOLERANCE = 1e-5


class Interferometric(Instrument):
    """The base of instruments that sample an image's Fourier transform at the points `uv`."""

    physics_class: ClassVar[str] = "sparsight.physics.fourier.physics:FourierPhysics"
    sample_name: ClassVar[str] = "visibilities"

    if TYPE_CHECKING:

        @property
        def uv(self) -> np.ndarray:
            """The samples' coordinates, (M, 2), in radians per pixel."""

    @property
    def weights_family(self) -> Literal["interferometer"]:
        return "interferometer"

    @property
    def is_complex(self) -> bool:
        return True

    @property
    def optics(self) -> dict[str, float]:
        """What the measurement depends on besides `uv`. It is empty for a plain Fourier transform."""
        return {}

    @property
    def has_coarser_scales(self) -> bool:
        return not self.optics

    def samples(self) -> Mapping[str, np.ndarray]:
        u, v = self.uv.T
        return {"u": u, "v": v}

    def sample_differences(self, other: Instrument) -> list[str]:
        if not isinstance(other, Interferometric):
            return ["other measurements"]
        found = []
        if (gap := np.abs(self.uv - other.uv).max()) > _UV_TOLERANCE:
            found.append(f"uv coordinates up to {gap:.2g} radians per pixel apart")
        if self.optics != other.optics:
            found.append("other optics")
        return found


class Interferometer(Interferometric):
    """Samples `y_k = (HW)^-1/2 Σ x[r, c] exp(−i (u_k (c − W//2) + v_k (r − H//2)))` of a real image.

    `uv` is (M, 2), in radians per pixel, within ±π. `shape` is the image's (H, W).
    """

    empty_sky: ClassVar[bool] = True

    kind: Literal["interferometer"] = "interferometer"
    uv: np.ndarray
    shape: Shape = (256, 256)

    def __init__(self, uv: ArrayLike | None = None, shape: tuple[int, int] = (256, 256), **fields: Any) -> None:
        super().__init__(shape=shape, **(fields if uv is None else fields | {"uv": uv}))

    @field_validator("uv", mode="before")
    @classmethod
    def _check_uv(cls, given: ArrayLike) -> np.ndarray:
        uv = np.asarray(given)
        if uv.dtype.kind not in "fiu" or uv.ndim != 2 or uv.shape[1] != 2 or not len(uv):
            raise ValueError(f"uv holds {uv.dtype} of shape {uv.shape}: give real numbers, one (u, v) row per sample")
        if len(uv) > MAX_SAMPLES:
            raise ValueError(f"uv has {len(uv):,} samples and the limit is {MAX_SAMPLES:,}: average the data first")
        uv = np.array(uv, dtype=np.float64, order="C")
        if not np.isfinite(reach := np.maximum(uv.max(), -uv.min())):
            row = np.flatnonzero(~np.isfinite(uv).all(axis=1))[0]
            raise ValueError(f"uv row {row} is not finite: remove that sample")
        if reach > BAND_EDGE:
            raise ValueError(
                f"uv reaches {reach:.4g} radians per pixel, past the band edge at π: "
                f"use a pixel size at most {np.pi / reach:.4g} times the present one, and scale uv by the same factor"
            )
        uv.flags.writeable = False
        return uv

    @property
    def count(self) -> int:
        """The number of samples in a frame, M."""
        return len(self.uv)

    @property
    def default_method(self) -> str:
        return "primal-dual"

    @property
    def default_settings(self) -> Mapping[str, Any]:
        return {"filled_fields": "wiener"}

    def __repr_args__(self) -> Any:
        return [("count", self.count), ("shape", self.shape)]
