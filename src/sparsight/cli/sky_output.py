"""The output of `reconstruct` for a telescope's file."""

from pathlib import Path

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.result import Result
from sparsight.data.sky import angle_text
from sparsight.data.sky_image import SkyImage


def in_flux_per_beam(observation: Observation, dirty: Result) -> np.ndarray:
    from sparsight.physics.fourier.restoration import restore

    return restore(observation, dirty).model[None]


class SkyOutput:
    """One frame with its coordinates, and the images that are made from it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: tuple[SkyImage, np.ndarray | None] | None = None

    def add(self, observation: Observation, result: Result) -> None:
        from sparsight.physics.fourier.restoration import restore

        self._found = restore(observation, result), result.std

    def save(self) -> None:
        from sparsight.plots.sky_output import write_sky

        assert self._found is not None
        write_sky(self._path, *self._found)

    def describe(self) -> str:
        assert self._found is not None
        image, cell = self._found[0], self._found[0].sky.cell
        major, minor = (f"{width:.3g} pixels" if cell is None else angle_text(width * cell) for width in image.beam[:2])
        flux = f"{image.model.sum():.4g} {image.sky.unit}".strip()
        extensions = ", with RESTORED, RESIDUAL and PSF" if self._path.suffix.lower() == ".fits" else ""
        model = "a dirty image; " if image.dirty else f"a model with a total flux of {flux}{extensions}; "
        return f"{self._path}: {model}the beam is {major} by {minor} at {image.beam.angle:.0f}°"
