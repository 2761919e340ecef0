"""The NUFFT for very many samples, which computes its interpolation weights as it goes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from sparsight.memory import require_memory
from sparsight.operators import spreading
from sparsight.operators.base import Operator
from sparsight.operators.kaiser_bessel import KaiserBessel
from sparsight.operators.linear import Constant

T = TypeVar("T")
# Starting a thread takes as long as a good part of this many samples.
_PER_THREAD = 2**15


class Gridder(Operator):
    """The same sum and kernel as `NUFFT`, at 24 bytes a sample. It interpolates on the CPU, whatever the device."""

    def __init__(self, uv: np.ndarray, shape: tuple[int, int], oversampling: float, width: int) -> None:
        super().__init__(shape, len(uv))
        job = f"a NUFFT of {len(uv):,} samples on {shape[0]}×{shape[1]} pixels"
        require_memory(60 * len(uv) + 32 * oversampling**2 * shape[0] * shape[1], job, "use fewer samples or pixels")
        reach = max(uv.max(), -uv.min()) + 1e-9
        u = KaiserBessel(np.array([0, reach]), shape[1], oversampling, width)
        v = KaiserBessel(np.array([-reach, reach]), shape[0], oversampling, width)
        self._horizontal, self._length, self._width = u.axis(interleaved=True), v.length, width
        self._taper, self._bins = Constant(v.taper[:, None]), Constant(v.indices % v.length)
        self._size = len(u.indices), len(v.indices)
        # A sample at p cells first reaches cell floor(p − width / 2) + 1.
        mapping = np.array([[each.length / (2 * np.pi), 1 - width / 2 - each.indices[0]] for each in (u, v)])
        self._samples = np.empty(len(uv), spreading.SAMPLE)
        spreading.sort_samples(uv, mapping, *self._size, self._samples)
        steps = np.arange(spreading.STEPS + 2).clip(max=spreading.STEPS - 1e-6) / spreading.STEPS + width / 2
        self._table = Constant(spreading.kernel_table(np.stack([each.kernel.spread(steps)[1] for each in (u, v)])))

    def _forward(self, images: Tensor) -> Tensor:
        return torch.stack([self._interpolate(self._to_grid(image).detach().cpu()) for image in images]).to(
            images.device
        )

    def _adjoint(self, values: Tensor) -> Tensor:
        return torch.stack([self._from_grid(self._spread(frame).to(values.device)) for frame in values.cpu()])

    def _to_grid(self, image: Tensor) -> Tensor:
        (rows, _), height = self._size, len(image)
        sums = self._horizontal.analyse(image.contiguous()).view(rows, 2, height).mT * self._taper.like(image)
        padded = image.new_zeros(rows, self._length, 2)
        padded[:, : height - height // 2], padded[:, -(height // 2) :] = sums[:, height // 2 :], sums[:, : height // 2]
        spectrum = torch.fft.ifft(torch.view_as_complex(padded), norm="forward")
        return torch.view_as_real(spectrum.gather(1, self._bins.like(image).expand(rows, -1))).flatten(1)

    def _from_grid(self, grid: Tensor) -> Tensor:
        (rows, _), height = self._size, self.shape[0]
        cells = torch.view_as_complex(grid.view(rows, -1, 2))
        spectrum = cells.new_zeros(rows, self._length).scatter_add_(1, self._bins.like(grid).expand(rows, -1), cells)
        lines = torch.fft.fft(spectrum).T
        sums = torch.view_as_real(torch.cat([lines[-(height // 2) :], lines[: height - height // 2]]).contiguous())
        return self._horizontal.synthesise(sums.flatten(1).mul_(self._taper.like(grid)).T)

    def _interpolate(self, grid: Tensor) -> Tensor:
        values, table, loop = grid.new_empty(self.count, 2), self._table.like(grid), spreading.loops(self._width)[0]
        self._on_threads(lambda samples: loop(grid.numpy(), samples, table.numpy(), values.numpy()))
        return torch.view_as_complex(values)

    def _spread(self, frame: Tensor) -> Tensor:
        values = torch.view_as_real(frame.detach().contiguous())
        table, loop = self._table.like(values).numpy(), spreading.loops(self._width)[1]

        grid = np.zeros((self._size[0], 2 * self._size[1]), table.dtype)

        def band(samples: np.ndarray) -> tuple[int, np.ndarray]:
            """Neighbouring runs share rows, so only the first may write to the grid itself."""
            top, bottom = spreading.rows_spanned(samples)
            rows = grid[top : bottom + self._width]
            rows = rows if np.may_share_memory(samples, self._samples[:1]) else np.zeros(rows.shape, rows.dtype)
            loop(rows, samples, table, values.numpy(), top)
            return top, rows

        for top, rows in self._on_threads(band)[1:]:
            grid[top : top + len(rows)] += rows
        return torch.from_numpy(grid)

    def _on_threads(self, work: Callable[[np.ndarray], T]) -> list[T]:
        """Each of torch's number of threads takes a run of the sorted samples."""
        first, *rest = np.array_split(self._samples, min(torch.get_num_threads(), self.count // _PER_THREAD + 1))
        with ThreadPoolExecutor(len(rest) + 1) as pool:
            others = pool.map(work, rest)
            return [work(first), *others]
