"""A model of the sky, with the images that go with it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsight.data.sky import Sky

# In square pixels. A point half way between two pixels has 0.25.
BLUR_VARIANCE = 0.4


class Beam(NamedTuple):
    """A Gaussian's full widths at half maximum, in pixels, and its major axis in degrees from north through east."""

    major: float
    minor: float
    angle: float

    def kernel(self, most: int) -> np.ndarray:
        """With a peak of 1, out to where it vanishes or to `most` pixels from its centre."""
        reach, turn = min(most, int(2.5 * self.major) + 1), np.radians(self.angle)
        north, west = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        along, across = north * np.cos(turn) - west * np.sin(turn), north * np.sin(turn) + west * np.cos(turn)
        return 2 ** (-4 * ((along / self.major) ** 2 + (across / self.minor) ** 2))


@dataclass(frozen=True, eq=False)
class SkyImage:
    """`model` is flux per pixel. `restored`, the model convolved with the `beam` plus the `residual`, is per beam.

    A `dirty` image is no model. It stands in `model` and `restored` alike, in flux per beam.
    """

    model: np.ndarray
    restored: np.ndarray
    residual: np.ndarray
    psf: np.ndarray
    beam: Beam
    sky: Sky
    dirty: bool = False

    def planes(self) -> dict[str, tuple[np.ndarray, str]]:
        """The images by name, each with what its flux is counted per."""
        if self.dirty:
            return {"dirty": (self.model, "beam")}
        return {
            "model": (self.model, "pixel"),
            "restored": (self.restored, "beam"),
            "residual": (self.residual, "beam"),
        }


def pixel_blur(uv: np.ndarray) -> np.ndarray:
    """The factor on each visibility, (M,), that blurs the sky by about a pixel.

    No non-negative pixels add up to a point between them, so a fit to a bright one lays a false pedestal under it.
    Once it is blurred, a point anywhere is a sum of non-negative pixels, with the same flux and centre.
    """
    return np.exp(-BLUR_VARIANCE / 2 * np.einsum("ij,ij->i", uv, uv))
