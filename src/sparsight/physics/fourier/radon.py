"""The NU-Radon transform: the measurement sum of radial coverage, by the Fourier slice theorem."""

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import SparseMatrix, complex_rows
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.physics.fourier.kaiser_bessel import KaiserBessel
from sparsight.physics.fourier.projection import Detector, Projection
from sparsight.physics.fourier.spokes import Spokes


class NURadon(Operator):
    """Mars et al.'s eq. 28: a Radon transform, then a one-dimensional NUFFT of each projection along its spoke.

    Both stages interpolate with a Kaiser-Bessel kernel of `width` cells, on grids oversampled at least `oversampling`
    times, and both kernels' smoothing is divided out. The result is the direct sum over the whole field.
    """

    def __init__(self, uv: np.ndarray, shape: tuple[int, int], oversampling: float, width: int) -> None:
        super().__init__(shape, len(uv), is_complex=True)
        job = f"a NU-Radon transform of {len(uv):,} samples on {shape[0]}×{shape[1]} pixels"
        for_samples = len(uv) * (100 * width + 200)
        require_memory(for_samples, job, "use fewer samples, or a narrower kernel")
        self.spokes = spokes = Spokes.find(uv, shape)
        count = len(spokes.angles)
        reach = np.zeros(count)
        np.maximum.at(reach, spokes.owners, np.abs(spokes.radii))
        detector = Detector(spokes.angles, reach, shape, oversampling, width)
        require_memory(for_samples + detector.bytes, f"{job} and {count:,} spokes", "use transform='nufft'")
        self._projection = Projection(detector)

        # In radians per cell of each sample's own detector.
        frequencies = spokes.radii * detector.pitches[spokes.owners]
        grid = KaiserBessel(np.abs(frequencies), detector.length, oversampling, width)
        self._axis = grid.axis(interleaved=True)
        gains = detector.kernel.taper(frequencies / (2 * np.pi)) * np.sqrt(detector.length / (shape[0] * shape[1]))
        # Real parts come from the cosine sums and imaginary parts from the sine sums: (M, 2, width).
        parts = np.stack([gains, -np.sign(frequencies) * gains], axis=1)
        weights = parts[:, :, None] * grid.weights[:, None, :]
        sums = 2 * (grid.starts[:, None, None] + np.arange(width)) + np.arange(2)[:, None]
        cells = sums * count + spokes.owners[:, None, None]
        self._interpolate = SparseMatrix(
            scipy.sparse.csr_array(
                (weights.ravel(), cells.ravel(), np.arange(2 * len(uv) + 1) * width),
                shape=(2 * len(uv), 2 * len(grid.indices) * count),
            )
        )

    def measure(self, images: Tensor) -> Tensor:
        frames = len(images)
        sums = self._axis.analyse(self._projection.project(images).flatten(0, 1).contiguous())
        parts = self._interpolate(sums.reshape(-1, frames))
        return complex_rows(parts.T)

    def back_project(self, values: Tensor) -> Tensor:
        frames = len(values)
        sums = self._interpolate.T(torch.view_as_real(values).reshape(frames, -1).T)
        projections = self._axis.synthesise(sums.view(-1, len(self.spokes.angles) * frames))
        return self._projection.back_project(projections.unflatten(0, (-1, frames)))
