"""Measurements together with the instrument that took them."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparsight.data.sky import Sky
from sparsight.errors import InputError
from sparsight.instruments.base import require_instrument, to_numpy
from sparsight.instruments.kinds import Instrument


@dataclass(init=False, eq=False)
class Observation:
    """One frame (M,) or many (..., M), checked and converted once.

    Frames may also be given in the shape in which the instrument records them, and are then flattened.
    `sigma` is the noise of a sample (the total, for a complex one), and `flags` is true where a sample is to be
    ignored. Both broadcast against `values`: (frames, 1) is per frame and (M,) per sample. Under a flag, values and
    sigmas may be anything. A sigma of 0 means no noise. `first_frame` numbers the frames in messages, for a part of a
    longer file. `sky` places the image of a telescope's file.
    """

    values: np.ndarray
    instrument: Instrument
    sigma: np.ndarray | None
    flags: np.ndarray | None
    sky: Sky | None

    def __init__(
        self,
        values: ArrayLike,
        instrument: Instrument,
        sigma: ArrayLike | None = None,
        flags: ArrayLike | None = None,
        *,
        sky: Sky | None = None,
        first_frame: int = 0,
    ) -> None:
        require_instrument(instrument)
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            flags = np.ma.getmaskarray(values) | (False if flags is None else _as_array("flags", flags).astype(bool))
        self.instrument, self.sky = instrument, sky
        values = _as_array("values", values)
        if instrument.holds_frames(values.shape, values.dtype):
            if sigma is not None:
                each = _fitted("sigma", sigma, values.shape, "fiu") * instrument.sigma_unit
                sigma = _as_rows(each, values.shape, instrument)
            if flags is not None:
                flags = _as_rows(_fitted("flags", flags, values.shape, "biu"), values.shape, instrument)
            values = instrument.rows(values)
        self.values = _as_values(values, instrument)
        self.flags = None if flags is None else _fitted("flags", flags, self.values.shape, "biu").astype(bool)
        if (dead := instrument.dead) is not None:
            self.flags = dead | (False if self.flags is None else self.flags)
        self.sigma = None if sigma is None else _fitted("sigma", sigma, self.values.shape, "fiu").astype(np.float64)

        self._refuse(~np.isfinite(self.values), "is NaN or infinite: flag it or remove it", first_frame)
        if self.sigma is not None:
            bad = ~(np.isfinite(self.sigma) & (self.sigma >= 0))
            self._refuse(bad, "has a negative, NaN or infinite sigma: correct it or flag the sample", first_frame)
        if self.flags is not None:
            empty = np.broadcast_to(self.flags, self.values.shape).all(axis=-1).ravel()
            if empty.any():
                raise InputError(
                    f"every sample of frame {first_frame + empty.argmax()} is flagged: "
                    "remove the frame, or check that flags are true for the samples to ignore"
                )

    @property
    def frames(self) -> int:
        return self.values.size // self.instrument.count

    @property
    def as_recorded(self) -> np.ndarray:
        """The values with each frame in its recorded shape, such as a picture's (..., H, W)."""
        return self.instrument.as_recorded(self.values)

    @property
    def uneven(self) -> np.ndarray:
        """Which frames have flags, or sigmas that differ from sample to sample, (frames,)."""
        uneven = np.zeros(self.values.shape[:-1], bool)
        if self.flags is not None:
            uneven |= np.atleast_1d(self.flags).any(axis=-1)
        if self.sigma is not None and self.sigma.ndim:
            uneven |= (self.sigma != self.sigma[..., :1]).any(axis=-1)
        return uneven.ravel()

    def frame(self, number: int) -> "Observation":
        """One of its frames, or one channel of a frame, counted along all the leading axes."""
        place, one = np.unravel_index(number, self.values.shape[:-1]), copy.copy(self)
        for name in ("values", "sigma", "flags"):
            if (array := getattr(self, name)) is not None:
                setattr(one, name, np.broadcast_to(array, self.values.shape)[place])
        return one

    def without(self, outliers: np.ndarray, offset: float) -> "Observation":
        """A copy with the `outliers` flagged too, and an `offset` taken from its values."""
        cleaned = copy.copy(self)
        cleaned.values, cleaned.flags = self.values - offset, outliers | (False if self.flags is None else self.flags)
        return cleaned

    def _refuse(self, bad: np.ndarray, cause: str, first_frame: int) -> None:
        if self.flags is not None:
            bad = bad & ~self.flags
        if bad.any():
            frame, sample = divmod(int(np.broadcast_to(bad, self.values.shape).argmax()), self.instrument.count)
            raise InputError(f"sample {sample} of frame {first_frame + frame} {cause}")


def check_layout(shape: tuple[int, ...], dtype: np.dtype, instrument: Instrument) -> None:
    """Refuse values whose shape or type cannot be frames of this instrument, before any is read."""
    count = instrument.count
    if dtype.kind not in "cfiu":
        raise InputError(f"the values are of type {dtype}: give numbers")
    if 0 in shape:
        raise InputError(f"there are no values (shape {shape}): give at least one frame of {count}")
    if not shape or shape[-1] != count:
        if shape[-2:] == (count, 2) and dtype.kind != "c" and instrument.is_complex:
            remedy = "combine real and imaginary parts as values[..., 0] + 1j * values[..., 1]"
        elif count in shape:
            remedy = "transpose them, so that each row is a frame"
        elif math.prod(shape[-2:]) == count:
            remedy = "if the last two axes are one frame, flatten them in the order in which the samples were taken"
        else:
            remedy = "name the instrument that took these data"
        size = "×".join(map(str, instrument.frame_shape)) if len(instrument.frame_shape) > 1 else count
        raise InputError(f"the values have shape {shape}, but this instrument takes {size} per frame: {remedy}")
    if instrument.channels > 1 and shape[-2:-1] != (instrument.channels,):
        raise InputError(f"the values have shape {shape}: give (..., {instrument.channels}, {count}), a row a channel")
    if instrument.is_complex and dtype.kind != "c":
        raise InputError(
            f"the values are real, but these {instrument.sample_name} are complex: give real + 1j * imaginary"
        )
    if dtype.kind == "c" and not instrument.is_complex:
        raise InputError("the values are complex, but this instrument's are real: name the one that took these data")


def _as_array(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return to_numpy(given)
    except ValueError as error:
        raise InputError(f"{name} is not a regular array: give every frame the same length") from error


def _as_rows(array: np.ndarray, shape: tuple[int, ...], instrument: Instrument) -> np.ndarray:
    """Sigmas or flags that go with recorded frames of `shape`, to go with their rows. One number stays one."""
    return array.reshape(()) if array.size == 1 else instrument.rows(np.broadcast_to(array, shape))


def _as_values(values: np.ndarray, instrument: Instrument) -> np.ndarray:
    check_layout(values.shape, values.dtype, instrument)
    single, double = (np.complex64, np.complex128) if instrument.is_complex else (np.float32, np.float64)
    return np.ascontiguousarray(values, dtype=single if np.can_cast(values.dtype, single) else double)


def _fitted(name: str, given: ArrayLike, shape: tuple[int, ...], kinds: str) -> np.ndarray:
    array = _as_array(name, given)
    if array.dtype.kind not in kinds:
        raise InputError(f"{name} is of type {array.dtype}: give {'true or false' if 'b' in kinds else 'real numbers'}")
    check_broadcast(name, array.shape, shape)
    return array


def check_broadcast(name: str, own: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Refuse sigmas or flags whose shape does not broadcast to that of the values."""
    if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False)):
        raise InputError(
            f"{name} has shape {own}, which does not fit values of shape {shape}: "
            f"give one number, one per sample {shape[-1:]}, one per frame {(*shape[:-1], 1)}, or one per value"
        )
