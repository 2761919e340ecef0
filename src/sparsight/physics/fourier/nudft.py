"""The exact non-uniform discrete Fourier transform."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator

_ELEMENTS_PER_PART = 2**21


class NUDFT(Operator):
    """The direct sum, in O(HWM) time and little memory. Phases are formed in float64 at any precision."""

    def __init__(self, uv: np.ndarray, shape: tuple[int, int]) -> None:
        super().__init__(shape, len(uv), is_complex=True)
        self._uv = Constant(np.asarray(uv, dtype=np.float64))

    def _waves(self, batch: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """For each part of the samples, exp(−i v r) / √H as (m, H) and exp(−i u c) / √W as (m, W)."""
        uv = self._uv.like(batch.new_empty(0, dtype=torch.float64))
        size = max(1, _ELEMENTS_PER_PART // (len(batch) * max(self.shape)))

        def wave(frequencies: Tensor, side: int) -> Tensor:
            phase = torch.outer(frequencies, side // 2 - torch.arange(side, dtype=uv.dtype, device=uv.device))
            return (torch.complex(phase.cos(), phase.sin()) / side**0.5).to(batch.dtype)

        for start in range(0, self.count, size):
            part = slice(start, start + size)
            yield part, wave(uv[part, 1], self.shape[0]), wave(uv[part, 0], self.shape[1])

    def measure(self, images: Tensor) -> Tensor:
        x = images.to(images.dtype.to_complex())
        return torch.cat([((rows @ x) * columns).sum(-1) for _, rows, columns in self._waves(x)], dim=-1)

    def back_project(self, values: Tensor) -> Tensor:
        images = values.real.new_zeros(len(values), *self.shape)
        for part, rows, columns in self._waves(values):
            images += (rows.T @ (values[:, part, None].conj() * columns)).real
        return images
