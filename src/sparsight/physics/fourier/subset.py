"""Some of an interferometer's samples, for work that needs no more and is far quicker on few."""

import numpy as np
import torch
from torch import Tensor

from sparsight.instruments.interferometer import Interferometer, Interferometric
from sparsight.linalg.linear_maps import Constant


class Subset:
    """`instrument` takes these samples alone."""

    def __init__(self, whole: Interferometric, inside: np.ndarray) -> None:
        self.instrument, self._places = Interferometer(whole.uv[inside], whole.shape), Constant(np.flatnonzero(inside))

    def __call__(self, samples: Tensor) -> Tensor:
        """(B, M) → (B, m). One number for a whole frame, (B, 1), stays as it is."""
        if samples.is_complex():
            return torch.view_as_complex(self(torch.view_as_real(samples)))
        return samples if samples.shape[1] == 1 else samples.index_select(1, self._places.like(samples))


def shortest(instrument: Interferometric, count: int) -> Subset | None:
    """The samples that are strongest and overlap the most."""
    return _lowest(instrument, np.hypot(*instrument.uv.T), count)


def diagonal_spokes(instrument: Interferometric, count: int) -> Subset | None:
    """Whole spokes, which reach equally far along both axes. A spoke's samples repeat each other, and so show noise."""
    return _lowest(instrument, np.abs(np.arctan2(*np.abs(instrument.uv.T)) - np.pi / 4), count)


def _lowest(instrument: Interferometric, keys: np.ndarray, count: int) -> Subset | None:
    """`count` samples and any that tie with them, so that symmetries hold. None if that would leave out few."""
    inside = keys <= np.sort(keys)[:count][-1] + 1e-9
    return Subset(instrument, inside) if inside.mean() <= 0.8 and not instrument.optics else None
