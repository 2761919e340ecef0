"""What an interferometer samples, and how it blurs a point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sparsight.data.sky import Sky

# More points than this only darken the plot.
_MAX_POINTS = 100_000
_TICKS = ((-np.pi, -np.pi / 2, 0, np.pi / 2, np.pi), ("−π", "−π/2", "0", "π/2", "π"))
_BLUE = "#1a5276"


@dataclass(frozen=True, eq=False)
class CoveragePlot:
    """A plot of the samples `uv` (M, 2), their `psf`, and any `amplitudes` (M,), in the units of any `sky`."""

    uv: np.ndarray
    psf: np.ndarray
    amplitudes: np.ndarray | None = None
    sky: Sky | None = None
    panels: ClassVar[int] = 2

    def draw_panels(self, panels: Sequence[Axes]) -> None:
        """Draw a small version, for a corner of another figure."""
        plane, spread = panels
        draw_coverage(plane, self.uv, reach=1.1 * np.abs(self.uv).max() or np.pi)
        plane.set_title("uv coverage")
        draw_psf(spread, self.psf)
        spread.set_title("point spread function")

    def figure(self, title: str) -> Figure:
        count = 3 if self.amplitudes is None else 4
        figure = Figure(figsize=(4.5 * count, 4.5), layout="constrained")
        figure.suptitle(title, parse_math=False)
        panels = figure.subplots(1, count)
        plane, spread, cuts = panels[0], panels[-2], panels[-1]

        if self.sky is None or self.sky.cell is None:
            uv, unit = self.uv, "radians per pixel"
            draw_coverage(plane, uv, reach=max(np.pi, np.abs(uv).max()))
        else:
            uv, unit = _in_wavelengths(self.uv, self.sky.cell)
            draw_coverage(plane, uv, reach=1.25 * np.abs(uv).max(), in_radians=False)
        plane.set(title=f"uv coverage, {len(uv):,} samples", xlabel=f"u ({unit})", ylabel=f"v ({unit})")
        plane.legend(loc="upper right", reverse=True, markerscale=(20 / _dot_area(len(uv))) ** 0.5)
        if self.amplitudes is not None:
            self._draw_amplitudes(panels[1], np.hypot(*uv.T), self.amplitudes, unit)

        ticks = [-1, -0.1, -0.01, 0, 0.01, 0.1, 1]
        figure.colorbar(draw_psf(spread, self.psf), ticks=ticks, format="%g", shrink=0.9)
        spread.set(title="point spread function", xlabel="columns from the centre", ylabel="rows from the centre")
        _draw_cuts(cuts, self.psf)
        return figure

    def _draw_amplitudes(self, axes: Axes, baselines: np.ndarray, amplitudes: np.ndarray, unit: str) -> None:
        label = "amplitude"
        if self.sky is not None:
            # A visibility in the sky's flux units is √(HW) times a sample.
            amplitudes = amplitudes * np.sqrt(self.psf.size)
            label = f"amplitude ({self.sky.unit})" if self.sky.unit else label
        step = len(baselines) // _MAX_POINTS + 1
        axes.scatter(baselines[::step], amplitudes[::step], 2 * _dot_area(len(baselines)), _BLUE, lw=0, rasterized=True)
        axes.set(title="amplitude against baseline", xlabel=f"baseline ({unit})", ylabel=label, ylim=(0, None))


def draw_coverage(axes: Axes, uv: np.ndarray, reach: float = np.pi, in_radians: bool = True) -> None:
    """Draw samples (M, 2) out to ±`reach`, with the mirror points that a real image implies in a lighter colour."""
    shown = uv if len(uv) <= _MAX_POINTS else np.random.default_rng(0).choice(uv, _MAX_POINTS, replace=False)
    size = _dot_area(len(uv))
    axes.scatter(-shown[:, 0], -shown[:, 1], s=size, color="#f0b27a", linewidths=0, label="mirrored", rasterized=True)
    axes.scatter(shown[:, 0], shown[:, 1], s=size, color=_BLUE, linewidths=0, label="measured", rasterized=True)
    if in_radians:
        axes.set_xticks(*_TICKS)
        axes.set_yticks(*_TICKS)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")


def draw_psf(axes: Axes, psf: np.ndarray) -> AxesImage:
    """Draw a PSF with a peak of 1, on a scale that is logarithmic beyond ±0.01 so that its sidelobes show."""
    height, width = psf.shape
    left, bottom = -(width // 2) - 0.5, -(height // 2) - 0.5
    norm = SymLogNorm(0.01, vmin=-1, vmax=1)
    return axes.imshow(psf, "RdBu_r", norm, origin="lower", extent=(left, left + width, bottom, bottom + height))


def _draw_cuts(axes: Axes, psf: np.ndarray) -> None:
    row, column = psf.shape[0] // 2, psf.shape[1] // 2
    axes.axhline(0, color="0.8", linewidth=0.8)
    axes.plot(np.arange(psf.shape[1]) - column, psf[row], color=_BLUE, label="along a row")
    axes.plot(np.arange(psf.shape[0]) - row, psf[:, column], "--", color="#dc7633", label="along a column")
    reach = min(32, max(row, column))
    axes.set(title="cuts through the peak", xlabel="pixels from the centre", xlim=(-reach, reach))
    axes.legend(loc="upper right")


def _in_wavelengths(uv: np.ndarray, cell: float) -> tuple[np.ndarray, str]:
    """Convert from radians per pixel to the multiple of a wavelength that suits the longest baseline, and name it."""
    wavelengths = uv * [1, -1] / (2 * np.pi * cell)
    thousands = int(np.clip(np.log10(np.abs(wavelengths).max()) // 3, 0, 3))
    return wavelengths / 1000**thousands, ("λ", "kλ", "Mλ", "Gλ")[thousands]


def _dot_area(count: int) -> float:
    return min(max(4000 / count, 0.3), 12)
