"""The picture of a telescope's image: east to the left, north up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy.constants import speed_of_light

from sparsight.data.sky import ANGLES, angle_unit
from sparsight.data.sky_image import Beam, SkyImage
from sparsight.errors import visible

# Above this frequency, in hertz, a band is named by its wavelength.
_INFRARED = 1e13


def sky_figure(image: SkyImage) -> Figure:
    """Draw the model and the restored image around the emission, and the residual over the whole field."""
    sky, planes = image.sky, image.planes()
    figure = Figure(figsize=(max(7, 5 * len(planes)), 4.7), layout="constrained")
    figure.suptitle(visible(_title(image)), parse_math=False)

    height, width = image.model.shape
    unit = "pixels" if sky.cell is None else angle_unit(sky.cell * width / 4)
    pixel = 1.0 if sky.cell is None else sky.cell / ANGLES[unit]
    east, south = pixel * (width // 2 + 0.5), -pixel * (height // 2 + 0.5)
    extent = (east, east - pixel * width, south, south + pixel * height)
    rows, columns = _around_emission(image)

    panels = figure.subplots(1, len(planes), squeeze=False)[0]
    for axes, (title, (plane, per)) in zip(panels, planes.items(), strict=True):
        peak = float(np.abs(plane).max()) or 1.0
        if title in ("residual", "dirty"):
            shown = axes.imshow(plane, "RdBu_r", Normalize(-peak, peak), origin="lower", extent=extent)
        else:
            shown = axes.imshow(plane, "inferno", AsinhNorm(0.2 * peak, 0, peak), origin="lower", extent=extent)
            axes.set(xlim=east - pixel * columns, ylim=south + pixel * rows)
        bar = figure.colorbar(shown, ticks=MaxNLocator(6), format="%.3g", label=f"{sky.unit or 'flux'}/{per}")
        bar.minorticks_off()
        axes.set(title=title, xlabel=f"offset to the east ({unit})", ylabel=f"offset to the north ({unit})")
        if title == "restored":
            _draw_beam(axes, image.beam, pixel)
    return figure


def _title(image: SkyImage) -> str:
    sky = image.sky
    parts = [sky.source] if sky.source else []
    hertz = sum(sky.frequencies or ()) / 2
    if hertz > _INFRARED:
        parts.append(f"{speed_of_light / hertz * 1e6:.3g} µm")
    elif hertz:
        parts.append(f"{hertz / 1e9:.4g} GHz")
    if not image.dirty:
        parts.append(f"total flux {image.model.sum():.3g} {sky.unit}".strip())
    if sky.centre is not None:
        parts.append(f"centre {sky.centre[0]:.6f}°, {sky.centre[1]:+.6f}° ({sky.frame})")
    return ", ".join(parts)


def _draw_beam(axes: Axes, beam: Beam, pixel: float) -> None:
    """Outline the beam in the lower left corner. `pixel` is a pixel's size in the axes' unit."""
    (east, west), (south, _) = axes.get_xlim(), axes.get_ylim()
    inset = pixel * beam.major / 2 + 0.03 * (east - west)
    centre = (east - inset, south + inset)
    axes.add_patch(
        Ellipse(centre, pixel * beam.minor, pixel * beam.major, angle=-beam.angle, fill=False, color="white")
    )


def _around_emission(image: SkyImage) -> list[np.ndarray]:
    """Find a square around the bright parts: its first and last row, and its first and last column."""
    bright = np.nonzero(image.restored >= 0.07 * image.restored.max())
    if not len(bright[0]):
        return [np.array([0, side]) for side in image.model.shape]
    half = 0.65 * max(np.ptp(bright[0]), np.ptp(bright[1])) + 2 * image.beam.major
    edges = []
    for places, side in zip(bright, image.model.shape, strict=True):
        middle = (places.min() + places.max()) / 2
        low = np.clip(middle - half, 0, max(0, side - 2 * half))
        edges.append(np.array([low, min(side, low + 2 * half)]))
    return edges
