"""Operators on coarser copies of the image (Mars et al., section 4.2)."""

import numpy as np
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.operator import Operator


def samples_within(uv: np.ndarray, scale: int) -> np.ndarray:
    """The indices of the samples that pixels 2^scale times as wide can hold: |u| and |v| both within π / 2^scale."""
    return np.flatnonzero((np.abs(uv) * 2**scale <= np.pi * (1 + 1e-9)).all(axis=1))


def coarse_shape(shape: tuple[int, int], scale: int) -> tuple[int, int]:
    return max(2, -(-shape[0] // 2**scale)), max(2, -(-shape[1] // 2**scale))


class SubScale(Operator):
    """Measures an image whose pixels are 2^scale times as wide, with the same centre pixel, at the samples `kept`.

    A smooth image and its band-limited, downsampled copy of the same brightness give the same values there.
    `gain` is this operator's factor over the unitary transform at its own size.
    """

    def __init__(self, instrument: Interferometric, scale: int, settings: TransformSettings) -> None:
        kept, shape = samples_within(instrument.uv, scale), coarse_shape(instrument.shape, scale)
        if not len(kept):
            raise InputError(f"no sample lies within the band of scale {scale}: use a finer scale")
        super().__init__(shape, len(kept), is_complex=True)
        self.kept = kept
        self.gain = 4**scale * float(np.sqrt(np.prod(shape) / np.prod(instrument.shape)))
        self._unitary = Interferometer(instrument.uv[kept] * 2**scale, shape).physics(settings).operator

    def measure(self, images: Tensor) -> Tensor:
        return self._unitary.measure(images) * self.gain

    def back_project(self, values: Tensor) -> Tensor:
        return self._unitary.back_project(values * self.gain)
