"""One figure that sets several methods' images beside their truths and the instrument."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometric
from sparsight.metrics import psnr
from sparsight.plots.coverage import draw_coverage, draw_psf
from sparsight.plots.patterns import draw_patterns

# In inches.
_PANEL, _GAP, _TITLE, _MARGIN = 2.45, 0.06, 0.42, 0.14


class Column(NamedTuple):
    """A method's images (n, H, W) with its time per frame and its error maps."""

    method: str
    images: np.ndarray
    seconds: float
    std: np.ndarray | None = None


def comparison_figure(
    truths: np.ndarray, columns: Sequence[Column], instrument: Instrument, psf: np.ndarray | None, caption: str
) -> Figure:
    """A row for each of at least three truths (n, H, W) in 0..1, beside the instrument, its PSF and the caption."""
    step = _PANEL + _GAP
    maps = columns[-1].std
    across = 1 + len(columns) + (maps is not None)
    width, height = step * (1 + across) + 2 * _MARGIN, step * len(truths) + _TITLE + _MARGIN
    figure = Figure(figsize=(width, height))

    def panel(row: int, column: int, inset: float = 0) -> Axes:
        """The axes of a cell, less an `inset` that leaves room for labels."""
        left, top, side = _MARGIN + column * step, _TITLE + row * step, _PANEL - inset
        left, top = left + 0.7 * inset, top + (0.45 * inset if row else 0)
        return figure.add_axes((left / width, 1 - (top + side) / height, side / width, side / height))

    if isinstance(instrument, Interferometric) and psf is not None:
        coverage, spread, text = (panel(row, 0, inset=0.45) for row in range(3))
        draw_coverage(coverage, instrument.uv, reach=1.1 * np.abs(instrument.uv).max() or np.pi)
        coverage.set_title("uv coverage")
        draw_psf(spread, psf)
        spread.set_title("point spread function")
        for axes in (coverage, spread):
            axes.tick_params(labelsize=8)
    else:
        assert not isinstance(instrument, Interferometric)
        draw_patterns(panel(0, 0, inset=0.2), instrument, across=4)
        text = panel(1, 0, inset=0.2)
    text.set_axis_off()
    text.text(0, 1, caption, va="top", fontsize=9.5, linespacing=1.5, parse_math=False)

    grid = np.array([[panel(row, 1 + index) for index in range(across)] for row in range(len(truths))])
    grid[0, 0].set_title("truth")
    for axes, truth in zip(grid[:, 0], truths, strict=True):
        _draw_image(axes, truth)
    for panels, column in zip(grid.T[1:], columns, strict=False):
        panels[0].set_title(f"{column.method}, {1000 * column.seconds:.1f} ms", parse_math=False)
        for axes, image, truth in zip(panels, column.images, truths, strict=True):
            # An image that lacks the scene's mean would be half black; its score is still that of its own values.
            lifted = abs(truth.mean() - image.mean()) > truth.mean() / 2
            _draw_image(axes, image + lifted * (truth.mean() - image.mean()))
            label = f"{psnr(image, truth):.1f} dB" + (", shown with the true mean" if lifted else "")
            box = {"facecolor": "black", "alpha": 0.65, "linewidth": 0, "pad": 3}
            axes.text(0.03, 0.035, label, transform=axes.transAxes, color="white", fontsize=9, bbox=box)
    if maps is not None:
        top = float(f"{np.quantile(maps, 0.995):.2g}")
        grid[0, -1].set_title(f"its error map, 0 to {top:g}")
        for axes, std in zip(grid[:, -1], maps, strict=True):
            axes.imshow(std, "magma", vmin=0, vmax=top)
            axes.set_axis_off()
    return figure


def _draw_image(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, "gray", vmin=0, vmax=1, interpolation="nearest" if max(image.shape) <= 128 else None)
    axes.set_axis_off()
