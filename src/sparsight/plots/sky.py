"""The picture of a telescope's image: east to the left, north up."""

import numpy as np
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy.constants import speed_of_light

from sparsight.data.sky import ANGLES, angle_unit
from sparsight.data.sky_image import SkyImage
from sparsight.errors import visible


def sky_figure(image: SkyImage) -> Figure:
    """The model and the restored image around the emission, and the residual over the whole field."""
    sky, (height, width) = image.sky, image.model.shape
    unit = "pixels" if sky.cell is None else angle_unit(sky.cell * width / 4)
    step = 1.0 if sky.cell is None else sky.cell / ANGLES[unit]
    east, south = step * (width // 2 + 0.5), -step * (height // 2 + 0.5)
    panels = image.planes()
    figure = Figure(figsize=(max(7, 5 * len(panels)), 4.7), layout="constrained")
    centre = "" if sky.centre is None else f"centre {sky.centre[0]:.6f}°, {sky.centre[1]:+.6f}° ({sky.frame})"
    hertz = sum(sky.frequencies or ()) / 2
    band = f"{speed_of_light / hertz * 1e6:.3g} µm" if hertz > 1e13 else f"{hertz / 1e9:.4g} GHz" if hertz else ""
    parts = (sky.source, band, "" if image.dirty else f"total flux {image.model.sum():.3g} {sky.unit}".strip(), centre)
    figure.suptitle(visible(", ".join(filter(None, parts))), parse_math=False)

    top, bottom, left, right = _emission(image)
    for axes, (title, (plane, per)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        peak, signed = float(np.abs(plane).max()) or 1.0, title in ("residual", "dirty")
        norm = Normalize(-peak, peak) if signed else AsinhNorm(0.2 * peak, 0, peak)
        extent = (east, east - step * width, south, south + step * height)
        shown = axes.imshow(plane, "RdBu_r" if signed else "inferno", norm, origin="lower", extent=extent)
        bar = figure.colorbar(shown, ticks=MaxNLocator(6), format="%.3g", label=f"{sky.unit or 'flux'}/{per}")
        bar.minorticks_off()
        axes.set(title=title, xlabel=f"offset to the east ({unit})", ylabel=f"offset to the north ({unit})")
        if not signed:
            axes.set(xlim=(east - step * left, east - step * right), ylim=(south + step * bottom, south + step * top))
        if title == "restored":
            major, minor, angle = image.beam
            inset = step * (major / 2 + 0.03 * (right - left))
            corner = (axes.get_xlim()[0] - inset, axes.get_ylim()[0] + inset)
            axes.add_patch(Ellipse(corner, step * minor, step * major, angle=-angle, fill=False, color="white"))
    return figure


def _emission(image: SkyImage) -> tuple[float, float, float, float]:
    """The edges, in pixels, of a square around the bright parts: top, bottom, left and right."""
    rows, columns = np.nonzero(image.restored >= 0.07 * image.restored.max())
    if not len(rows):
        return len(image.model), 0, 0, image.model.shape[1]
    half = 0.65 * max(np.ptp(rows), np.ptp(columns)) + 2 * image.beam.major
    edges = []
    for found, side in zip((rows, columns), image.model.shape, strict=True):
        low = float(np.clip((found.min() + found.max()) / 2 - half, 0, max(0, side - 2 * half)))
        edges.append((low, min(side, low + 2 * half)))
    return edges[0][1], edges[0][0], edges[1][0], edges[1][1]
