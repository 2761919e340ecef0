"""The SPIDER photonic interferometer, in physical units."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from sparsight.instruments.interferometer import BAND_EDGE
from sparsight.instruments.limits import MAX_SAMPLES, Shape
from sparsight.settings import Settings


class Spider(Settings):
    """Radial cards of paired lenslets. Lengths are in metres and `pixel_size` in radians.

    Spoke p lies at angle 2πp / spokes. Its lenslets form `lenslets / 2` nested pairs, with baselines
    (1, 3, ..., lenslets − 1) / (lenslets − 1) × `longest_baseline`, unless `baselines` lists others. Each is measured
    at `bins` wavelengths spread evenly over `spectral_range`. Samples run by spoke, then baseline, then wavelength.
    """

    is_complex: ClassVar[bool] = True

    kind: Literal["spider"] = "spider"
    spokes: int = Field(default=37, ge=1)
    lenslets: int = Field(default=24, ge=2, le=100_000, multiple_of=2)
    lenslet_diameter: PositiveFloat = 8.75e-3
    longest_baseline: PositiveFloat = 0.5
    baselines: tuple[PositiveFloat, ...] | None = Field(default=None, min_length=1)
    spectral_range: tuple[PositiveFloat, PositiveFloat] = (500e-9, 900e-9)
    bins: int = Field(default=10, ge=1)
    pixel_size: PositiveFloat = 0.25e-6
    shape: Shape = (256, 256)

    @model_validator(mode="before")
    @classmethod
    def _follow_listed_baselines(cls, fields: dict[str, Any]) -> dict[str, Any]:
        listed = np.asarray(fields.get("baselines", ()))
        if listed.ndim != 1 or not listed.size or listed.dtype.kind not in "fi":
            return fields
        return {"lenslets": 2 * len(listed), "longest_baseline": listed.max(), **fields, "baselines": listed.tolist()}

    @model_validator(mode="after")
    def _check_hardware(self) -> Self:
        if self.baselines is None:
            closest = self.longest_baseline / (self.lenslets - 1)
        elif self.lenslets != 2 * len(self.baselines) or not np.isclose(self.longest_baseline, max(self.baselines)):
            raise ValueError("baselines disagrees with lenslets or longest_baseline: give baselines alone")
        else:
            closest = min(self.baselines)
        if closest < self.lenslet_diameter:
            raise ValueError(
                f"lenslets of {self.lenslet_diameter:g} m diameter overlap at {closest:.3g} m apart: "
                "use fewer or smaller lenslets, or longer baselines (lengths are in metres)"
            )
        if not self.spectral_range[0] <= self.spectral_range[1] < 1:
            raise ValueError(f"spectral_range is {self.spectral_range}: give the shortest, then the longest, in metres")
        if self.count > MAX_SAMPLES:
            raise ValueError(f"this layout has {self.count:,} samples and the limit is {MAX_SAMPLES:,}: use fewer")
        if (reach := 2 * np.pi * self.pixel_size * self.longest_baseline / self.wavelengths[0]) > BAND_EDGE:
            raise ValueError(
                f"pixel_size {self.pixel_size:g} is too coarse for the longest baseline: "
                f"use {self.pixel_size * np.pi / reach:.4g} radians or less"
            )
        return self

    @property
    def count(self) -> int:
        """The number of samples in a frame, M."""
        return self.spokes * (self.lenslets // 2) * self.bins

    @property
    def baseline_lengths(self) -> np.ndarray:
        """One spoke's baselines, in metres."""
        if self.baselines is not None:
            return np.array(self.baselines)
        return np.arange(1, self.lenslets, 2) / (self.lenslets - 1) * self.longest_baseline

    @property
    def wavelengths(self) -> np.ndarray:
        """In metres. A single bin lies in the middle of the range."""
        if self.bins == 1:
            return np.array([np.mean(self.spectral_range)])
        return np.linspace(*self.spectral_range, self.bins)

    @property
    def uv(self) -> np.ndarray:
        """(M, 2), in radians per pixel."""
        radii = 2 * np.pi * self.pixel_size * np.outer(self.baseline_lengths, 1 / self.wavelengths).ravel()
        angles = 2 * np.pi * np.arange(self.spokes) / self.spokes
        return np.stack([np.outer(np.cos(angles), radii).ravel(), np.outer(np.sin(angles), radii).ravel()], axis=1)
