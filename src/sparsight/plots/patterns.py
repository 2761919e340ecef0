"""Plots of what a single-pixel camera shows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel


def draw_patterns(axes: Axes, camera: SinglePixel | Learned, across: int) -> None:
    """The first `across²` patterns, in reading order and on one grey scale."""
    count = min(across**2, camera.count)
    matrix = (camera.model_copy(update={"count": count}) if isinstance(camera, SinglePixel) else camera).matrix
    assert matrix is not None
    (height, width), gap = camera.shape, max(1, max(camera.shape) // 12)
    tiles = np.full((across * across, height + gap, width + gap), np.nan)
    tiles[:count, :height, :width] = matrix[:count]
    sheet = tiles.reshape(across, across, height + gap, width + gap).swapaxes(1, 2).reshape(across * (height + gap), -1)
    axes.imshow(sheet[:-gap, :-gap], "gray", vmin=min(0, np.nanmin(sheet)), interpolation="nearest")
    axes.set(xticks=[], yticks=[], facecolor="#7fa6c4", title=f"the first {count} of {camera.count:,} patterns")


def pattern_figure(camera: SinglePixel | Learned, title: str) -> Figure:
    figure = Figure(figsize=(7, 7.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    draw_patterns(figure.subplots(), camera, across=8)
    return figure
