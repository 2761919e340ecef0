"""What every measurement operator shares: shape checks, batching, precision and gradients."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from sparsight.errors import InputError
from sparsight.linalg.linear_maps import Map, apply_linear
from sparsight.memory import keep_freed_blocks

# Batches run in parts of about this many pixels, which keeps the work in cache and the memory flat.
_PIXELS_PER_PART = 2**20


class Operator(nn.Module, ABC):
    """A linear map from real images (..., H, W) to measurements (..., M), and its adjoint under the real inner product.

    It computes on its input's device, in float64 if the input or the module is, else in float32.
    """

    is_complex = True
    _anchor: Tensor

    def __init__(self, shape: tuple[int, int], count: int) -> None:
        super().__init__()
        keep_freed_blocks()
        self.shape, self.count = shape, count
        self.register_buffer("_anchor", torch.empty(0, dtype=torch.float32), persistent=False)

    def forward(self, images: Tensor | ArrayLike) -> Tensor:
        x = self._as_tensor(images)
        if x.shape[-2:] != self.shape or x.is_complex():
            raise InputError(f"this operator takes real images of shape {self.shape}, not {x.dtype} {tuple(x.shape)}")
        return self._run(x.to(self._precision(x)), 2, self.measure, self.back_project)

    def adjoint(self, values: Tensor | ArrayLike) -> Tensor:
        y = self._as_tensor(values)
        if y.shape[-1:] != (self.count,):
            raise InputError(f"this operator takes {self.count} values per frame, not shape {tuple(y.shape)}")
        if y.is_complex() and not self.is_complex:
            raise InputError(f"this operator takes real values, not {y.dtype}")
        precision = self._precision(y)
        frames = y.to(precision.to_complex() if self.is_complex else precision).resolve_conj()
        return self._run(frames, 1, self.back_project, self.measure)

    @abstractmethod
    def measure(self, images: Tensor) -> Tensor:
        """(B, H, W) → (B, M)."""

    @abstractmethod
    def back_project(self, values: Tensor) -> Tensor:
        """(B, M) → (B, H, W)."""

    def _run(self, batch: Tensor, axes: int, forward: Map, adjoint: Map) -> Tensor:
        """One item of the `batch` has so many `axes`."""
        if batch.ndim != axes + 1:
            flat = self._run(batch.reshape(-1, *batch.shape[-axes:]), axes, forward, adjoint)
            return flat.reshape(*batch.shape[:-axes], *flat.shape[1:])
        if not (count := batch.shape[0]):
            return forward(batch.new_zeros(1, *batch.shape[1:]))[:0]
        size = max(1, _PIXELS_PER_PART // (self.shape[0] * self.shape[1]))
        if count <= size or not batch.is_cpu:
            return apply_linear(batch, forward, adjoint)
        return torch.cat([apply_linear(part, forward, adjoint) for part in batch.split(size)])

    def _as_tensor(self, given: Tensor | ArrayLike) -> Tensor:
        if isinstance(given, Tensor):
            return given if self._anchor.is_cpu else given.to(self._anchor.device)
        array = np.asarray(given)
        return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"])).to(self._anchor.device)

    def _precision(self, given: Tensor) -> torch.dtype:
        wide = given.dtype in (torch.float64, torch.complex128) or self._anchor.dtype == torch.float64
        return torch.float64 if wide else torch.float32

    def extra_repr(self) -> str:
        return f"shape={self.shape}, count={self.count}"
