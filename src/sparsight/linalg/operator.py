"""`Operator`: a linear map from images to samples, with shape checks, batching, precision and gradients."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from sparsight.errors import InputError
from sparsight.linalg.linear_maps import Map, apply_linear, is_broad, transposed
from sparsight.memory import keep_freed_blocks

# Batches run in parts of about this many pixels, which keeps the work in cache and the memory flat.
_PIXELS_PER_PART = 2**20


class Operator(nn.Module, ABC):
    """A linear map A from real images (..., H, W) to `count` real or complex samples (..., M).

    A subclass implements `measure`, and `back_project` if it can beat autograd. Callers use `forward`, `adjoint`,
    `normal` and `@`. It computes on its input's device, in float64 if the input or the module is, else in float32.
    """

    _anchor: Tensor

    def __init__(self, shape: tuple[int, int], count: int, is_complex: bool = False) -> None:
        super().__init__()
        keep_freed_blocks()
        self.shape, self.count, self.is_complex = (shape[0], shape[1]), count, is_complex
        # It holds nothing, and records the device and the precision that the module was moved to.
        self.register_buffer("_anchor", torch.empty(0, dtype=torch.float32), persistent=False)

    @abstractmethod
    def measure(self, images: Tensor) -> Tensor:
        """A x for a checked batch, (B, H, W) → (B, M), in its precision and on its device. It must not change x."""

    def back_project(self, values: Tensor) -> Tensor:
        """A' y for a checked batch, (B, M) → (B, H, W)."""
        return transposed(self.measure, values.real.new_zeros(len(values), *self.shape))(values)

    def forward(self, images: Tensor | ArrayLike) -> Tensor:
        """The samples A x."""
        x = self._as_tensor(images)
        if x.shape[-2:] != self.shape or x.is_complex():
            raise InputError(f"this operator takes real images of shape {self.shape}, not {x.dtype} {tuple(x.shape)}")
        return self._run(x.to(self._precision(x)), 2, self._checked_measure, self.back_project)

    def adjoint(self, values: Tensor | ArrayLike) -> Tensor:
        """The real image A' y, for which `Re ⟨A x, y⟩ = ⟨x, A' y⟩`."""
        y = self._as_tensor(values)
        if y.shape[-1:] != (self.count,):
            raise InputError(f"this operator takes {self.count} values per frame, not shape {tuple(y.shape)}")
        if y.is_complex() and not self.is_complex:
            raise InputError(f"this operator takes real values, not {y.dtype}")
        precision = self._precision(y)
        frames = y.to(precision.to_complex() if self.is_complex else precision).resolve_conj()
        return self._run(frames, 1, self.back_project, self.measure)

    def spreads_points(self) -> bool:
        """Whether a point at the centre of the field reaches much of a frame."""
        point = torch.zeros(self.shape)
        point[self.shape[0] // 2, self.shape[1] // 2] = 1
        return is_broad(self(point))

    def normal(self, images: Tensor | ArrayLike, weights: Tensor | ArrayLike | None = None) -> Tensor:
        """The image `A' diag(weights) A x`, for real weights."""
        values = self(images)
        if weights is not None:
            values = values * torch.as_tensor(weights, dtype=values.real.dtype, device=values.device)
        return self.adjoint(values)

    def __matmul__(self, first: "Operator") -> "Operator":
        """The operator that applies `first`, reads its samples as an image, row by row, and then applies this one."""
        return _Composition(self, first)

    def _checked_measure(self, images: Tensor) -> Tensor:
        values = self.measure(images)
        if values.shape[1:] != (self.count,) or values.is_complex() != self.is_complex:
            raise InputError(
                f"{type(self).__name__}.measure gives {values.dtype} {tuple(values.shape)}, but count is {self.count} "
                f"and is_complex is {self.is_complex}: return (B, count), or correct those in its __init__"
            )
        return values

    def _run(self, batch: Tensor, axes: int, forward: Map, adjoint: Map) -> Tensor:
        """Apply `forward` to a batch with any leading axes, whose items have so many `axes`."""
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


class _Composition(Operator):
    def __init__(self, second: Operator, first: Operator) -> None:
        if not isinstance(first, Operator) or first.is_complex or first.count != second.shape[0] * second.shape[1]:
            raise InputError(f"the operator on the right of @ must give the real pixels of an image of {second.shape}")
        super().__init__(first.shape, second.count, second.is_complex)
        self.first, self.second = first, second

    def measure(self, images: Tensor) -> Tensor:
        return self.second(self.first(images).unflatten(1, self.second.shape))

    def back_project(self, values: Tensor) -> Tensor:
        return self.first.adjoint(self.second.adjoint(values).flatten(1))
