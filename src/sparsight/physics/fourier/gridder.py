"""The NUFFT for very many samples, which computes its interpolation weights as it goes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.physics.fourier import spreading
from sparsight.physics.fourier.kaiser_bessel import KaiserBessel

T = TypeVar("T")
# Starting a thread takes as long as a unflagged part of this many samples.
_PER_THREAD = 2**15


class Gridder(Operator):
    """The same sum and kernel as `NUFFT`, at 24 bytes a sample. It interpolates on the CPU, whatever the device."""

    def __init__(self, uv: np.ndarray, shape: tuple[int, int], oversampling: float, width: int) -> None:
        super().__init__(shape, len(uv), is_complex=True)
        job = f"a NUFFT of {len(uv):,} samples on {shape[0]}×{shape[1]} pixels"
        require_memory(60 * len(uv) + 32 * oversampling**2 * shape[0] * shape[1], job, "use fewer samples or pixels")
        reach = max(uv.max(), -uv.min()) + 1e-9
        u = KaiserBessel(np.array([0, reach]), shape[1], oversampling, width)
        v = KaiserBessel(np.array([-reach, reach]), shape[0], oversampling, width)
        self._horizontal, self._length, self._width = u.axis(interleaved=True), v.length, width
        self._taper = Constant(v.taper)
        # The grid's columns wrap around the transform's period, so they are a few runs of its bins.
        bins = v.indices % v.length
        self._bins = [slice(run[0], run[-1] + 1) for run in np.split(bins, np.flatnonzero(np.diff(bins) != 1) + 1)]
        self._size = len(u.indices), len(v.indices)
        # A sample at p cells first reaches cell floor(p − width / 2) + 1.
        mapping = np.array([[each.length / (2 * np.pi), 1 - width / 2 - each.indices[0]] for each in (u, v)])
        self._samples = self._sorted(uv, mapping)
        steps = np.arange(spreading.STEPS + 2).clip(max=spreading.STEPS - 1e-6) / spreading.STEPS + width / 2
        self._table = Constant(spreading.kernel_table(np.stack([each.kernel.spread(steps)[1] for each in (u, v)])))

    def _sorted(self, uv: np.ndarray, mapping: np.ndarray) -> np.ndarray:
        samples, runs, (rows, columns) = np.empty(len(uv), spreading.SAMPLE), self._runs(), self._size
        counts = np.stack(_on_threads(lambda run: spreading.count_tiles(uv[run], mapping, rows, columns), runs), axis=1)
        starts = (counts.cumsum().reshape(counts.shape) - counts).T.copy()
        _on_threads(
            lambda run, own: spreading.place_samples(uv[run], run.start, mapping, columns, own, samples), runs, starts
        )
        return samples

    def measure(self, images: Tensor) -> Tensor:
        return torch.stack([self._interpolate(self._to_grid(image).detach().cpu()) for image in images]).to(
            images.device
        )

    def back_project(self, values: Tensor) -> Tensor:
        return torch.stack([self._from_grid(self._spread(frame).to(values.device)) for frame in values.cpu()])

    def _to_grid(self, image: Tensor) -> Tensor:
        (rows, _), height = self._size, len(image)
        lines = self._horizontal.analyse(image.contiguous() * self._taper.like(image)[:, None]).T.contiguous()
        sums = torch.view_as_complex(lines.view(height, rows, 2)).T
        padded = sums.new_zeros(rows, self._length)
        padded[:, : height - height // 2], padded[:, -(height // 2) :] = sums[:, height // 2 :], sums[:, : height // 2]
        spectrum = torch.fft.ifft(padded, norm="forward")
        return torch.view_as_real(torch.cat([spectrum[:, run] for run in self._bins], dim=1)).flatten(1)

    def _from_grid(self, grid: Tensor) -> Tensor:
        (rows, _), height = self._size, self.shape[0]
        cells = torch.view_as_complex(grid.view(rows, -1, 2))
        spectrum = cells.new_zeros(rows, self._length)
        for run, part in zip(self._bins, cells.split([run.stop - run.start for run in self._bins], dim=1), strict=True):
            spectrum[:, run].add_(part)
        lines, sums = torch.fft.fft(spectrum).T, cells.new_empty(height, rows)
        sums[: height // 2], sums[height // 2 :] = lines[-(height // 2) :], lines[: height - height // 2]
        return self._horizontal.synthesise(torch.view_as_real(sums).flatten(1).T).mul_(self._taper.like(grid)[:, None])

    def _interpolate(self, grid: Tensor) -> Tensor:
        values, table, loop = grid.new_empty(self.count, 2), self._table.like(grid), spreading.loops(self._width)[0]
        _on_threads(lambda run: loop(grid.numpy(), self._samples[run], table.numpy(), values.numpy()), self._runs())
        return torch.view_as_complex(values)

    def _spread(self, frame: Tensor) -> Tensor:
        values = torch.view_as_real(frame.detach().contiguous())
        table, loop = self._table.like(values).numpy(), spreading.loops(self._width)[1]

        grid = np.zeros((self._size[0], 2 * self._size[1]), table.dtype)

        def band(run: slice) -> tuple[int, np.ndarray]:
            """Neighbouring runs share rows, so only the first may write to the grid itself."""
            top, bottom = spreading.rows_spanned(samples := self._samples[run])
            rows = grid[top : bottom + self._width]
            rows = np.zeros(rows.shape, rows.dtype) if run.start else rows
            loop(rows, samples, table, values.numpy(), top)
            return top, rows

        for top, rows in _on_threads(band, self._runs())[1:]:
            grid[top : top + len(rows)] += rows
        return torch.from_numpy(grid)

    def _runs(self) -> list[slice]:
        """A run of the samples for each of torch's threads."""
        length = -(-self.count // min(torch.get_num_threads(), self.count // _PER_THREAD + 1))
        return [slice(first, first + length) for first in range(0, self.count, length)]


def _on_threads(work: Callable[..., T], *parts: Iterable) -> list[T]:
    first, *rest = zip(*parts, strict=True)
    with ThreadPoolExecutor(len(rest) + 1) as pool:
        others = [pool.submit(work, *each) for each in rest]
        return [work(*first), *(each.result() for each in others)]
