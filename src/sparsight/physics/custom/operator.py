"""A user's functions as an `Operator`."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Map, transposed
from sparsight.linalg.operator import Operator
from sparsight.physics.custom.adapters import Functions


@dataclass(frozen=True)
class Signature:
    """How the functions are called: with images of `shape` and `dtype` on `device`, which give frames like `frame`."""

    shape: tuple[int, int]
    dtype: torch.dtype
    device: torch.device
    frame: tuple[int, ...] = ()
    is_complex: bool = False


def call(function: Map, x: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Call a user's function on a copy of x. It runs outside inference mode, so that what it keeps stays usable."""
    with torch.inference_mode(False), torch.no_grad():
        found = function(x.to(device, dtype, copy=True))
    return found.resolve_conj() if isinstance(found, Tensor) else torch.from_numpy(np.array(found))


class FunctionOperator(Operator):
    """The functions always run on their own device and in their own precision, whatever the input's."""

    def __init__(self, functions: Functions, signature: Signature) -> None:
        super().__init__(signature.shape, math.prod(signature.frame), signature.is_complex)
        self._functions, self._signature = functions, signature
        # Autograd's record of the forward function is the same for every batch of one size.
        self._autograd_adjoint = lru_cache(maxsize=3)(self._record)

    def measure(self, images: Tensor) -> Tensor:
        frames = call(self._functions.forward, images, self._signature.device, self._signature.dtype)
        dtype = images.dtype.to_complex() if self.is_complex else images.dtype
        return frames.reshape(len(images), self.count).to(images.device, dtype).contiguous()

    def back_project(self, values: Tensor) -> Tensor:
        signature, adjoint = self._signature, self._functions.adjoint or self._autograd_adjoint(len(values))
        dtype = signature.dtype.to_complex() if self.is_complex else signature.dtype
        images = call(adjoint, values.reshape(len(values), *signature.frame), signature.device, dtype)
        # Images are real, so the real part of a complex adjoint is the adjoint.
        return images.real.reshape(len(values), *self.shape).to(values.device, values.real.dtype).contiguous()

    def __reduce__(self) -> tuple[Any, ...]:
        """Autograd's records cannot be copied, so a copy makes its own."""
        return FunctionOperator, (self._functions, self._signature)

    def _record(self, batch: int) -> Map:
        zeros = torch.zeros(batch, *self.shape, dtype=self._signature.dtype, device=self._signature.device)
        return transposed(lambda images: self._functions.forward(images.clone()), zeros)
