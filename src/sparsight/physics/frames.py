"""`Frames` and `Estimate`: a batch of measurements as methods take it, and what they give back."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.linalg.linear_maps import power

if TYPE_CHECKING:
    from sparsight.physics.wiener.posterior import Posterior

# Relative to a frame's values. No float32 solve tells apart sigmas beyond these, and their squares stay finite.
_SIGMA_RANGE = (1e-9, 1e9)

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True)
class Frames:
    """`values` is (B, M), zero under flags, with a root mean square near 1 so that float32 holds its squares.

    `sigma` is (B, 1) where the noise is even, (B, M) where it is not, and None if unknown. `unflagged` is None if no
    sample is flagged, else (B, M) of ones and zeros.
    """

    values: Tensor
    sigma: Tensor | None = None
    unflagged: Tensor | None = None

    @property
    def even(self) -> bool:
        """Whether every sample of a frame counts the same."""
        return self.unflagged is None and (self.sigma is None or self.sigma.shape[1] == 1)

    def mean(self, per_sample: Tensor) -> Tensor:
        """The mean over unflagged samples, (B, 1)."""
        if self.unflagged is None:
            return per_sample.mean(1, keepdim=True)
        return (per_sample * self.unflagged).sum(1, keepdim=True) / self.unflagged.sum(1, keepdim=True)

    def row(self, number: int) -> "Frames":
        """One frame, as a batch of its own."""
        values, *rest = (self.values, self.sigma, self.unflagged)
        return Frames(values[number, None], *(None if each is None else each[number, None] for each in rest))

    def without(self, flags: Tensor) -> tuple["Frames", float]:
        """One frame with these `flags` too, scaled to a root mean square of 1 again, and the divisor."""
        kept = ~flags if self.unflagged is None else self.unflagged.bool() & ~flags
        values = self.values * kept
        rms = max(float(values.abs().double().square().sum().div(kept.sum()).sqrt()), 1e-30)
        sigma = None if self.sigma is None else (self.sigma / rms).clamp(*_SIGMA_RANGE)
        return Frames(values / rms, sigma, None if kept.all() else kept.to(values.real)), rms

    def inverse_variance(self, sigma: Tensor) -> Tensor:
        """1 / sigma² for each sample, (B, M). It is zero under flags."""
        return (torch.ones_like(self.values.real) if self.unflagged is None else self.unflagged) / sigma.square()

    def precision(self) -> Tensor:
        """1 / sigma², relative to the frame's geometric mean, (B, M); zero under flags."""
        precision = torch.ones_like(self.values.real) if self.unflagged is None else self.unflagged
        if self.sigma is None or self.sigma.shape[1] == 1:
            return precision
        return precision * (self.mean(self.sigma.log()).exp() / self.sigma).square()


@dataclass(frozen=True)
class Estimate:
    """Images (B, H, W) in the units of their `Frames`, with whatever else the method found out.

    - `std` is the error map, and `residual` is `values − A image`, (B, M), where the method has it at hand.
    - `sigma` is the noise that it assumed, (B, 1) or (B, M), and `sigma_source` names the estimator if there was one.
    - `converged`, `fits` and `plausible` are its verdicts on each frame, (B,), as a `Result` has them.
    - `gains` and `outliers`, each (B, M), and `notes` go to the `Result` as they are.
    - `posterior` spares the check on the data a fit of its own.

    A method gives each of the tensors for every batch, or for none.
    """

    image: Tensor
    std: Tensor | None = None
    sigma: Tensor | None = None
    converged: Tensor | None = None
    residual: Tensor | None = None
    fits: Tensor | None = None
    plausible: Tensor | None = None
    sigma_source: str | None = None
    gains: Tensor | None = None
    outliers: Tensor | None = None
    notes: tuple[str, ...] = ()
    posterior: "Posterior | None" = None


def fit_level(values: Tensor, flat: Tensor, weights: Tensor, ridge: Tensor | float) -> Tensor:
    """The multiple of `flat`, the samples of an image of ones, that fits the values by weighted least squares, (B, 1).

    The `ridge` keeps it finite for an instrument that is blind to a flat image.
    """
    information = (weights * power(flat)).sum(-1, keepdim=True) + ridge
    return (weights * (values * flat.conj()).real).sum(-1, keepdim=True) / information


def any_or_recording(truths: Tensor) -> bool:
    """Whether to take a branch that some frames need. An ONNX or CUDA graph cannot ask, so it always does."""
    recording = torch.compiler.is_exporting() or (truths.is_cuda and torch.cuda.is_current_stream_capturing())
    return recording or bool(truths.any())


def normalise(
    observation: Observation, part: slice | np.ndarray, device: torch.device, keep_units: bool = False
) -> tuple[Frames, np.ndarray]:
    """Some of an observation's frames, each divided by its root mean square, and those scales, (B, 1).

    With `keep_units` the scales are 1, and values stay in float64, where a large offset leaves the signal whole.
    """
    shape, instrument = observation.values.shape, observation.instrument

    def rows(array: np.ndarray) -> np.ndarray:
        return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1, shape[-1])[part]

    def tensor(array: np.ndarray | None) -> Tensor | None:
        return None if array is None else torch.from_numpy(array.astype(np.float32)).to(device)

    # Only very long frames are worth keeping in their own precision.
    correction = instrument.offset_and_gain
    wide = keep_units or correction is not None or shape[-1] < 2**16
    single, double = (np.complex64, np.complex128) if instrument.is_complex else (np.float32, np.float64)
    values = np.array(rows(observation.values), double if wide else None, order="C")
    sigma = None if observation.sigma is None else rows(observation.sigma)
    if correction is not None:
        offset, gain = correction
        with np.errstate(invalid="ignore"):
            values = (values - offset) * gain
        sigma = None if sigma is None else sigma * np.where(gain > 0, gain, instrument.typical_gain)

    unflagged = None
    if observation.flags is not None and (flags := rows(observation.flags)).any():
        unflagged, values[flags] = ~flags, 0
        if sigma is not None:
            # Whatever stood under a flag becomes the frame's largest sigma, which keeps even noise even.
            sigma = np.where(flags, np.where(flags, 0, sigma).max(axis=1, keepdims=True), sigma)
    if sigma is not None and (sigma == sigma[:, :1]).all():
        sigma = sigma[:, :1]

    scale = np.ones((len(values), 1))
    if not keep_units:
        count = shape[-1] if unflagged is None else unflagged.sum(axis=1, keepdims=True)
        scale = divide_by_rms(values.view(values.real.dtype), count, np).astype(np.float64)
        values = values.astype(single, copy=False)
        sigma = None if sigma is None else np.clip(sigma / np.where(scale > 0, scale, 1), *_SIGMA_RANGE)
    return Frames(torch.from_numpy(values).to(device), tensor(sigma), tensor(unflagged)), scale


def divide_by_rms(rows: Array, count: np.ndarray | int, library: ModuleType) -> Array:
    """Divide rows of real numbers, in place, by the root mean square of their `count` samples, and return that, (B, 1).

    The `library` is NumPy, which is the quicker on one frame, or torch, which can be traced for an export.
    """
    tiny = library.finfo(rows.dtype).tiny
    # Dividing by the peak first keeps the squares in range.
    peak = library.maximum(library.amax(rows, 1), -library.amin(rows, 1)).clip(min=tiny)[:, None]
    rows /= peak
    rms = library.sqrt(library.einsum("ij,ij->i", rows, rows)[:, None] / count)
    rows /= rms.clip(min=tiny)
    return peak * rms
