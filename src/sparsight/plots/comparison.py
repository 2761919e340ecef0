"""One figure that sets several methods' images beside their truths and the instrument."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsight.metrics import psnr
from sparsight.plots.blur import BlurPlot
from sparsight.plots.coverage import CoveragePlot
from sparsight.plots.patterns import PatternPlot

InstrumentPlot = CoveragePlot | BlurPlot | PatternPlot

# In inches: the side of a panel, the gap between two, the room for the titles, the margin, and the room for labels.
_PANEL, _GAP, _TITLE, _MARGIN, _LABELS = 2.45, 0.06, 0.42, 0.14, 0.45


class Column(NamedTuple):
    """A column shows a method's images (n, H, W), with its time for a frame and its error maps."""

    method: str
    images: np.ndarray
    seconds: float
    std: np.ndarray | None = None


def comparison_figure(
    truths: np.ndarray, columns: Sequence[Column], instrument: InstrumentPlot, caption: str
) -> Figure:
    """Draw a row for each of at least three truths (n, H, W) in 0..1, with the instrument and the caption at the left.

    The last method's error maps, if it has any, go at the right.
    """
    maps = columns[-1].std
    rows, across = len(truths), len(columns) + (2 if maps is None else 3)
    figure = Figure(figsize=((_PANEL + _GAP) * across + 2 * _MARGIN, (_PANEL + _GAP) * rows + _TITLE + _MARGIN))

    panels = [_add_panel(figure, row, 0, inset=_LABELS) for row in range(instrument.panels)]
    instrument.draw_panels(panels)
    for axes in panels:
        axes.tick_params(labelsize=8)
    text = _add_panel(figure, instrument.panels, 0, inset=_LABELS)
    text.set_axis_off()
    text.text(0, 1, caption, va="top", fontsize=9.5, linespacing=1.5, parse_math=False)

    for axes, truth in zip(_add_column(figure, 1, rows, "truth"), truths, strict=True):
        _draw_image(axes, truth)
    for place, column in enumerate(columns, start=2):
        panels = _add_column(figure, place, rows, f"{column.method}, {1000 * column.seconds:.1f} ms")
        for axes, image, truth in zip(panels, column.images, truths, strict=True):
            _draw_scored_image(axes, image, truth)
    if maps is not None:
        top = float(f"{np.quantile(maps, 0.995):.2g}")
        for axes, std in zip(_add_column(figure, across - 1, rows, f"its error map, 0 to {top:g}"), maps, strict=True):
            axes.imshow(std, "magma", vmin=0, vmax=top)
    return figure


def _add_panel(figure: Figure, row: int, column: int, inset: float = 0) -> Axes:
    """Add the axes of one cell of the grid, less an `inset` that leaves room for labels."""
    side = _PANEL - inset
    left = _MARGIN + column * (_PANEL + _GAP) + 0.7 * inset
    top = _TITLE + row * (_PANEL + _GAP) + (0.45 * inset if row else 0)
    width, height = figure.get_size_inches()
    return figure.add_axes((left / width, 1 - (top + side) / height, side / width, side / height))


def _add_column(figure: Figure, column: int, rows: int, title: str) -> list[Axes]:
    panels = [_add_panel(figure, row, column) for row in range(rows)]
    panels[0].set_title(title, parse_math=False)
    for axes in panels:
        axes.set_axis_off()
    return panels


def _draw_scored_image(axes: Axes, image: np.ndarray, truth: np.ndarray) -> None:
    label = f"{psnr(image, truth):.1f} dB"
    missing_mean = truth.mean() - image.mean()
    if abs(missing_mean) > truth.mean() / 2:
        # An image that lacks the scene's mean would be half black. Its score is still that of its own values.
        image = image + missing_mean
        label += ", shown with the true mean"
    _draw_image(axes, image)
    box = {"facecolor": "black", "alpha": 0.65, "linewidth": 0, "pad": 3}
    axes.text(0.03, 0.035, label, transform=axes.transAxes, color="white", fontsize=9, bbox=box)


def _draw_image(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, "gray", vmin=0, vmax=1, interpolation="nearest" if max(image.shape) <= 128 else None)
