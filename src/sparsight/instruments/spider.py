"""The SPIDER photonic interferometer, in physical units."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from sparsight.instruments.interferometer import BAND_EDGE, Interferometric
from sparsight.instruments.limits import MAX_SAMPLES, Shape

_INNER_RADIUS = 0.052


class Spider(Interferometric):
    """Radial cards of paired lenslets. Lengths are in metres and `pixel_size` in radians.

    Spoke p lies at angle 2πp / spokes. Its lenslets form `lenslets / 2` nested pairs, with baselines
    (1, 3, ..., lenslets − 1) / (lenslets − 1) × `longest_baseline`, unless `baselines` lists others. Each is measured
    at `bins` wavelengths spread evenly over `spectral_range`. Samples run by spoke, then baseline, then wavelength.
    The keywords from `taper` on add physical effects, and are all off by default.
    """

    physics_class: ClassVar[str] = "sparsight.physics.fourier.physics:SpiderPhysics"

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
    inner_radius: PositiveFloat | None = None
    taper: bool = False
    smearing: bool = False
    total_flux: bool = False
    dead_lenslets: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    photons: PositiveFloat | None = None
    read_noise: NonNegativeFloat = 0.0
    gain_error: NonNegativeFloat = 0.0
    phase_error: NonNegativeFloat = 0.0
    seed: NonNegativeInt = 0

    @model_validator(mode="before")
    @classmethod
    def _follow_listed_baselines(cls, fields: dict[str, Any]) -> dict[str, Any]:
        listed = np.asarray(fields.get("baselines", ()))
        if listed.ndim != 1 or not listed.size or listed.dtype.kind not in "fi":
            return fields
        return {"lenslets": 2 * len(listed), "longest_baseline": listed.max(), **fields, "baselines": listed.tolist()}

    @model_validator(mode="after")
    def _check_hardware(self) -> Self:
        listed = self.baselines
        if listed and (self.lenslets != 2 * len(listed) or not np.isclose(self.longest_baseline, max(listed))):
            raise ValueError("baselines disagrees with lenslets or longest_baseline: give baselines alone")
        if self.inner_radius is not None and self.inner_radius < self._least_radius * (1 - 1e-9):
            raise ValueError(
                f"the innermost lenslets of {self.spokes} spokes overlap at inner_radius {self.inner_radius:g} m: "
                f"use {self._least_radius * 1.001:.4g} or more"
            )
        if outside := [each for each in self.dead_lenslets if each[0] >= self.spokes or each[1] >= self.lenslets]:
            raise ValueError(f"there is no lenslet {list(outside[0])}: give [spoke, lenslet], each counted from 0")
        if self.read_noise and self.photons is None:
            raise ValueError("read_noise is in electrons, and needs a budget to compare with: give photons too")
        if (closest := np.diff(self.lenslet_radii).min()) < self.lenslet_diameter * (1 - 1e-9):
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
        return self.spokes * (self.lenslets // 2) * self.bins + self.total_flux

    @property
    def _least_radius(self) -> float:
        return self.lenslet_diameter / (2 * np.sin(np.pi / max(2, self.spokes)))

    @property
    def lenslet_radii(self) -> np.ndarray:
        """Each lenslet's distance from the centre along its card, rising. Pairs are nested about the card's middle."""
        inner, halves = self.inner_radius or max(_INNER_RADIUS, self._least_radius), np.sort(self.baseline_lengths) / 2
        return inner + halves[-1] + np.concatenate([-halves[::-1], halves])

    @property
    def lenslet_positions(self) -> np.ndarray:
        """(spokes, lenslets, 2), in metres."""
        return self._along_spokes(self.lenslet_radii)

    def _along_spokes(self, radii: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * np.arange(self.spokes) / self.spokes
        return np.stack([np.outer(wave(angles), radii) for wave in (np.cos, np.sin)], axis=-1)

    @property
    def directions(self) -> int:
        """Opposite spokes measure the same thing."""
        return self.spokes if self.spokes % 2 else self.spokes // 2

    @property
    def dead(self) -> np.ndarray | None:
        """Which samples have a dead lenslet, (M,), if any."""
        if not self.dead_lenslets:
            return None
        dead, nested = np.zeros((self.spokes, self.lenslets // 2, self.bins), bool), self.baseline_lengths.argsort()
        for spoke, lenslet in self.dead_lenslets:
            dead[spoke, nested[abs(2 * lenslet + 1 - self.lenslets) // 2]] = True
        return np.pad(dead.ravel(), (0, int(self.total_flux)))

    def samples(self) -> Mapping[str, np.ndarray]:
        """`baseline` numbers the pairs of lenslets, and the total-flux channel comes after them."""
        baseline = np.arange(self.count) // self.bins
        return {**super().samples(), "wavelength": self.wavelengths[self.sample_bins], "baseline": baseline}

    @property
    def simulated_gains(self) -> np.ndarray | None:
        """All the bins of a baseline share one complex gain. The total-flux channel's is 1."""
        if not (self.gain_error or self.phase_error):
            return None
        amplitudes, phases = np.random.default_rng(self.seed).standard_normal((2, self.spokes * self.lenslets // 2))
        gains = (1 + self.gain_error * amplitudes) * np.exp(1j * np.radians(self.phase_error) * phases)
        return np.append(gains, 1)[self.samples()["baseline"]]

    @property
    def photon_noise(self) -> float:
        """A sample's N photons meet four detectors a quarter of a fringe apart.

        Their two differences each have a mean of N/2 times a part of the coherence, and a variance of N/2 + 2 read².
        """
        if self.photons is None:
            return 0.0
        photons = 2 * self.photons / self.bins
        return float(np.sqrt((4 * photons + 16 * self.read_noise**2) / np.prod(self.shape)) / photons)

    @property
    def optics(self) -> dict[str, float]:
        """What the measurement depends on besides `uv`; empty for a plain Fourier transform."""
        if not (self.taper or self.smearing):
            return {}
        scale = {"taper's scale": self.taper * self.lenslet_diameter * self.pixel_size / self.wavelengths.mean()}
        return scale | {"smearing": self.smearing * self.bin_width / self.wavelengths.mean(), "bins": self.bins}

    @property
    def bin_width(self) -> float:
        """In metres: the spacing of the wavelengths, or the whole range for a single bin."""
        return (self.spectral_range[1] - self.spectral_range[0]) / max(1, self.bins - 1)

    @property
    def sample_bins(self) -> np.ndarray:
        """Each sample's spectral bin, (M,). The total-flux channel sees through the middle one's optics."""
        bins = np.arange(self.count) % self.bins
        bins[self.count - self.total_flux :] = self.bins // 2
        return bins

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
        uv = self._along_spokes(radii).reshape(-1, 2)
        return np.pad(uv, ((0, 1), (0, 0))) if self.total_flux else uv
