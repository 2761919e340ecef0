"""Plots of what an interferometer samples, and of how it blurs a point."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sparsight.data.sky import Sky

# More points than this only darken the plot.
_MAX_POINTS = 100_000
_TICKS = ((-np.pi, -np.pi / 2, 0, np.pi / 2, np.pi), ("−π", "−π/2", "0", "π/2", "π"))


def draw_coverage(axes: Axes, uv: np.ndarray, reach: float = np.pi, in_radians: bool = True) -> None:
    """Samples (M, 2) out to ±`reach`, with the mirror points that a real image implies in a lighter colour."""
    shown = uv if len(uv) <= _MAX_POINTS else np.random.default_rng(0).choice(uv, _MAX_POINTS, replace=False)
    size = _dot_area(len(uv))
    axes.scatter(-shown[:, 0], -shown[:, 1], s=size, color="#f0b27a", linewidths=0, label="mirrored", rasterized=True)
    axes.scatter(shown[:, 0], shown[:, 1], s=size, color="#1a5276", linewidths=0, label="measured", rasterized=True)
    if in_radians:
        axes.set_xticks(*_TICKS)
        axes.set_yticks(*_TICKS)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")


def _dot_area(count: int) -> float:
    return min(max(4000 / count, 0.3), 12)


def draw_psf(axes: Axes, psf: np.ndarray) -> AxesImage:
    """A PSF with a peak of 1, on a scale that is logarithmic beyond ±0.01 so that its sidelobes show."""
    height, width = psf.shape
    left, bottom = -(width // 2) - 0.5, -(height // 2) - 0.5
    norm = SymLogNorm(0.01, vmin=-1, vmax=1)
    return axes.imshow(psf, "RdBu_r", norm, origin="lower", extent=(left, left + width, bottom, bottom + height))


def coverage_figure(
    uv: np.ndarray, psf: np.ndarray, title: str, amplitudes: np.ndarray | None = None, sky: Sky | None = None
) -> Figure:
    """The uv coverage, the PSF, cuts through its peak, and any amplitudes against baseline, in the `sky`'s units."""
    count = 3 + (amplitudes is not None)
    figure = Figure(figsize=(4.5 * count, 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    plane, *lengths, spread, cuts = figure.subplots(1, count)

    unit, reach = "radians per pixel", np.pi
    if sky is not None and sky.cell is not None:
        uv = uv * [1, -1] / (2 * np.pi * sky.cell)
        thousands = int(np.clip(np.log10(np.abs(uv).max()) // 3, 0, 3))
        uv, unit = uv / 1000**thousands, ("λ", "kλ", "Mλ", "Gλ")[thousands]
        reach = 1.25 * np.abs(uv).max()
    draw_coverage(plane, uv, reach, in_radians=reach == np.pi)
    plane.set(title=f"uv coverage, {len(uv):,} samples", xlabel=f"u ({unit})", ylabel=f"v ({unit})")
    if amplitudes is not None:
        some = slice(None, None, len(uv) // _MAX_POINTS + 1)
        heights = amplitudes[some] * (1 if sky is None else np.sqrt(psf.size))
        lengths[0].scatter(np.hypot(*uv[some].T), heights, 2 * _dot_area(len(uv)), "#1a5276", lw=0, rasterized=True)
        label = f"amplitude ({sky.unit})" if sky is not None and sky.unit else "amplitude"
        lengths[0].set(title="amplitude against baseline", xlabel=f"baseline ({unit})", ylabel=label, ylim=(0, None))
    plane.legend(loc="upper right", reverse=True, markerscale=(20 / _dot_area(len(uv))) ** 0.5)

    figure.colorbar(draw_psf(spread, psf), ticks=[-1, -0.1, -0.01, 0, 0.01, 0.1, 1], format="%g", shrink=0.9)
    spread.set(title="point spread function", xlabel="columns from the centre", ylabel="rows from the centre")

    row, column = psf.shape[0] // 2, psf.shape[1] // 2
    cuts.axhline(0, color="0.8", linewidth=0.8)
    cuts.plot(np.arange(psf.shape[1]) - column, psf[row], color="#1a5276", label="along a row")
    cuts.plot(np.arange(psf.shape[0]) - row, psf[:, column], "--", color="#dc7633", label="along a column")
    reach = min(32, max(row, column))
    cuts.set(title="cuts through the peak", xlabel="pixels from the centre", xlim=(-reach, reach))
    cuts.legend(loc="upper right")
    return figure
