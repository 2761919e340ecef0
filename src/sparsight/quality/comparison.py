"""One figure that sets several methods' images beside their truths and the instrument."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sparsight.quality.coverage import draw_coverage, draw_psf
from sparsight.quality.metrics import psnr


class Column(NamedTuple):
    """A method's images (n, H, W) and its time per frame."""

    method: str
    images: np.ndarray
    seconds: float


def comparison_figure(
    truths: np.ndarray, columns: Sequence[Column], uv: np.ndarray, psf: np.ndarray, caption: str
) -> Figure:
    """A row for each of at least three truths (n, H, W) in 0..1, beside the coverage, the PSF and the caption."""
    rows, across = len(truths), 2 + len(columns)
    layout = ConstrainedLayoutEngine(w_pad=0.03, h_pad=0.03, wspace=0, hspace=0)
    figure = Figure(figsize=(2.5 * across + 0.3, 2.5 * rows + 0.3), layout=layout)
    instrument, gallery = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.05, across - 1])[0]

    coverage, spread, text = instrument.subplots(3)
    draw_coverage(coverage, uv, reach=1.1 * np.abs(uv).max() or np.pi)
    coverage.set_title("uv coverage")
    draw_psf(spread, psf)
    spread.set_title("point spread function")
    for axes in (coverage, spread):
        axes.tick_params(labelsize=8)
    text.set_axis_off()
    text.text(0, 0.92, caption, va="top", fontsize=9.5, linespacing=1.5, parse_math=False, in_layout=False)

    grid = gallery.subplots(rows, across - 1, squeeze=False)
    grid[0, 0].set_title("truth")
    for axes, truth in zip(grid[:, 0], truths, strict=True):
        _draw_image(axes, truth)
    for panels, column in zip(grid.T[1:], columns, strict=True):
        panels[0].set_title(f"{column.method}, {1000 * column.seconds:.1f} ms", parse_math=False)
        for axes, image, truth in zip(panels, column.images, truths, strict=True):
            # An image that lacks the scene's mean would be half black; its score is still that of its own values.
            lifted = abs(truth.mean() - image.mean()) > truth.mean() / 2
            _draw_image(axes, image + lifted * (truth.mean() - image.mean()))
            label = f"{psnr(image, truth):.1f} dB" + (", shown with the true mean" if lifted else "")
            box = {"facecolor": "black", "alpha": 0.65, "linewidth": 0, "pad": 3}
            axes.text(0.03, 0.035, label, transform=axes.transAxes, color="white", fontsize=9, bbox=box)
    return figure


def _draw_image(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, "gray", vmin=0, vmax=1)
    axes.set_axis_off()
