"""The images of a comparison, and the seeds of their noise. Nothing here imports torch."""

import hashlib
import os
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, read_image
from sparsight.files.images.value_range import has_own_units
from sparsight.metrics import unit_peak

_MAX_NAMED = 10


def read_truth(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """The image fitted to the field. Scores take 1 as the peak, so one in units of its own is divided by its peak."""
    image = fit_image(read_image(path), shape)[0]
    return unit_peak(image) if has_own_units(path) else image


def noise_generator(path: Path, seed: int) -> np.random.Generator:
    """It depends on the seed and the file's name alone, so every noise level scales the same draw."""
    return np.random.default_rng([int.from_bytes(hashlib.sha256(os.fsencode(path.name)).digest()), seed])


class Survey:
    """Reads every image once, so that all the unreadable ones are named before any long work."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._faults: list[str] = []

    def add(self, path: Path) -> None:
        try:
            image = read_image(path)
        except InputError as error:
            self._faults.append(str(error))
        else:
            self._digests[path.name] = hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:16]

    def digests(self) -> dict[str, str]:
        """A digest of the pixels, by file name."""
        if len(self._faults) > 1:
            more = [f"and {len(self._faults) - _MAX_NAMED:,} more"] if self._faults[_MAX_NAMED:] else []
            listed = "; ".join(self._faults[:_MAX_NAMED] + more)
            raise InputError(f"{len(self._faults):,} images cannot be read: {listed}")
        if self._faults:
            raise InputError(self._faults[0])
        return self._digests
