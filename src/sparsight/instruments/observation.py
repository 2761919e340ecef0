"""Measurements together with the instrument that took them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.instruments.kinds import Instrument


@dataclass(init=False, eq=False)
class Observation:
    """One frame (M,) or many (..., M), checked and converted once.

    `sigma` is the total noise of a complex sample, and `flags` is true where a sample is to be ignored. Both broadcast
    against `values`: (frames, 1) is per frame and (M,) per sample. Under a flag, values and sigmas may be anything.
    A sigma of 0 means no noise. `first_frame` numbers the frames in messages, for a part of a longer file.
    """

    values: np.ndarray
    instrument: Instrument
    sigma: np.ndarray | None
    flags: np.ndarray | None
    sky: None

    def __init__(
        self,
        values: ArrayLike,
        instrument: Instrument,
        sigma: ArrayLike | None = None,
        flags: ArrayLike | None = None,
        *,
        first_frame: int = 0,
    ) -> None:
        if not isinstance(instrument, Instrument):
            raise InputError(f"the instrument is a {type(instrument).__name__}: give a Spider or an Interferometer")
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            flags = np.ma.getmaskarray(values) | (False if flags is None else np.asarray(flags, dtype=bool))
        self.instrument, self.sky = instrument, None
        self.values = _as_values(values, instrument)
        self.flags = None if flags is None else _fitted("flags", flags, self.values.shape, "biu").astype(bool)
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
        if shape[-2:] == (count, 2) and dtype.kind != "c":
            remedy = "combine real and imaginary parts as values[..., 0] + 1j * values[..., 1]"
        elif count in shape:
            remedy = "transpose them, so that each row is a frame"
        else:
            remedy = "name the instrument that took these data"
        raise InputError(f"the values have shape {shape}, but this instrument takes {count} per frame: {remedy}")
    if dtype.kind != "c":
        raise InputError("the values are real, but visibilities are complex: give real + 1j * imaginary")


def _as_array(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} is not a regular array: give every frame the same length") from error


def _as_values(given: ArrayLike, instrument: Instrument) -> np.ndarray:
    values = _as_array("values", given)
    check_layout(values.shape, values.dtype, instrument)
    return np.ascontiguousarray(values, dtype=np.complex64 if values.itemsize == 8 else np.complex128)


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
