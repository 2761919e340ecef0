"""A batch of measurements as the solvers and networks take it, and what they give back."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.instruments.learned import Learned

# Relative to a frame's values. No float32 solve tells apart sigmas beyond these, and their squares stay finite.
_SIGMA_RANGE = (1e-9, 1e9)


@dataclass(frozen=True)
class Frames:
    """`values` is (B, M), zero under flags, with a root mean square near 1 so that float32 holds its squares.

    `sigma` is (B, 1) where the noise is even, (B, M) where it is not, and None if unknown. `unflagged` is None if no sample
    is flagged, else (B, M) of ones and zeros.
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

    def precision(self) -> Tensor:
        """1 / sigma², relative to the frame's geometric mean, (B, M); zero under flags."""
        precision = torch.ones_like(self.values.real) if self.unflagged is None else self.unflagged
        if self.sigma is None or self.sigma.shape[1] == 1:
            return precision
        return precision * (self.mean(self.sigma.log()).exp() / self.sigma).square()


@dataclass(frozen=True)
class Estimate:
    """Images (B, H, W) in the units of their `Frames`, with whatever else the method found out.

    `sigma` is the noise that the method assumed, (B, 1) or (B, M); `converged` is (B,), or None where nothing
    iterates; `residual` is `values − A image`, (B, M), where the method has it at hand; `fits` is (B,), and false
    where the method found that no image explains the data; `plausible` is its verdict on Hadamard data.
    """

    image: Tensor
    std: Tensor | None = None
    sigma: Tensor | None = None
    converged: Tensor | None = None
    residual: Tensor | None = None
    fits: Tensor | None = None
    plausible: Tensor | None = None


def power(values: Tensor) -> Tensor:
    """|values|², several times faster than through `abs`."""
    return (values * values.conj()).real


def any_or_recording(truths: Tensor) -> bool:
    """Whether to take a branch that some frames need. An ONNX or CUDA graph cannot ask, so it always does."""
    recording = torch.compiler.is_exporting() or (truths.is_cuda and torch.cuda.is_current_stream_capturing())
    return recording or bool(truths.any())


def real_rows(values: Tensor) -> Tensor:
    """(B, M) as real numbers: (B, 2M) for complex values."""
    return torch.view_as_real(values).flatten(1) if values.is_complex() else values


def normalise(
    observation: Observation, part: slice | np.ndarray, device: torch.device, keep_units: bool = False
) -> tuple[Frames, np.ndarray]:
    """Some of an observation's frames, each divided by its root mean square, and those scales, (B, 1).

    With `keep_units` the scales are 1, and values stay in float64, where a large offset leaves the signal whole.
    """
    shape, instrument = observation.values.shape, observation.instrument

    def rows(array: np.ndarray) -> np.ndarray:
        return (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1, shape[-1])[part]

    # Only very long frames are worth keeping in their own precision.
    wide = keep_units or isinstance(instrument, Learned) or shape[-1] < 2**16
    double = np.complex128 if instrument.is_complex else np.float64
    values, unflagged = np.array(rows(observation.values), double if wide else None, order="C"), None
    sigma = None if observation.sigma is None else rows(observation.sigma)
    if isinstance(instrument, Learned) and instrument.offset is not None and instrument.gain is not None:
        with np.errstate(invalid="ignore"):
            values = (values - instrument.offset) * instrument.gain
        sigma = (
            None if sigma is None else sigma * np.where(instrument.gain > 0, instrument.gain, instrument.typical_gain)
        )
    if observation.flags is not None and (flags := rows(observation.flags)).any():
        unflagged = ~flags
        values[flags] = 0
        if sigma is not None:
            sigma = np.where(flags, np.where(flags, 0, sigma).max(axis=1, keepdims=True), sigma)
    scale = np.ones((len(values), 1)) if keep_units else _divide_by_size(values, unflagged)
    if sigma is not None:
        even = (sigma == sigma[:, :1]).all()
        sigma = (sigma[:, :1] if even else sigma) / np.where(scale > 0, scale, 1)
        sigma = sigma if keep_units else np.clip(sigma, *_SIGMA_RANGE)

    def tensor(array: np.ndarray | None) -> Tensor | None:
        return None if array is None else torch.from_numpy(array.astype(np.float32)).to(device)

    if not keep_units:
        values = values.astype(np.complex64 if instrument.is_complex else np.float32, copy=False)
    return Frames(torch.from_numpy(values).to(device), tensor(sigma), tensor(unflagged)), scale


def _divide_by_size(values: np.ndarray, unflagged: np.ndarray | None) -> np.ndarray:
    """Divide each frame, in place, by the root mean square of its unflagged values, and return those."""
    parts = values.view(values.real.dtype)
    # Dividing by the peak first keeps the squares in range.
    peak = np.maximum(parts.max(axis=1), -parts.min(axis=1))[:, None].clip(min=np.finfo(parts.dtype).tiny)
    parts /= peak
    count = values.shape[1] if unflagged is None else unflagged.sum(axis=1, keepdims=True)
    size = np.sqrt(np.einsum("ij,ij->i", parts, parts).astype(np.float64)[:, None] / count)
    parts /= np.where(size > 0, size, 1).astype(parts.dtype)
    return peak * size
