"""The point spread function of an instrument that takes blurred pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

_LOWEST_TRANSFER = 1e-4


@dataclass(frozen=True, eq=False)
class BlurPlot:
    """A plot of a `psf` that blurs images of `shape`, and of a recorded `frame` if there is one."""

    psf: np.ndarray
    shape: tuple[int, int]
    frame: np.ndarray | None = None
    panels: ClassVar[int] = 1

    def draw_panels(self, panels: Sequence[Axes]) -> None:
        """Draw a small version, for a corner of another figure."""
        self._draw_psf(panels[0])

    def figure(self, title: str) -> Figure:
        count = 2 if self.frame is None else 3
        figure = Figure(figsize=(5.2 * count, 4.5), layout="constrained")
        figure.suptitle(title, parse_math=False)
        panels = figure.subplots(1, count)
        figure.colorbar(self._draw_psf(panels[0]), label="share of the peak", shrink=0.8)
        panels[0].set(xlabel="column", ylabel="row")
        figure.colorbar(self._draw_transfer(panels[1]), shrink=0.8)
        if self.frame is not None:
            figure.colorbar(panels[2].imshow(self.frame, "gray"), shrink=0.8)
            panels[2].set(title="the first frame", xlabel="column", ylabel="row")
        return figure

    def _draw_psf(self, axes: Axes) -> AxesImage:
        """Draw it as it lies on the sensor, on a square-root scale that brings out its faint parts."""
        scaled = self.psf / np.abs(self.psf).max()
        axes.set_title("point spread function")
        axes.locator_params(integer=True, nbins=5)
        if scaled.min() < -0.05:
            return axes.imshow(scaled, "RdBu_r", vmin=-1, vmax=1)
        return axes.imshow(scaled, "inferno", PowerNorm(0.5, vmin=0, vmax=1))

    def _draw_transfer(self, axes: Axes) -> AxesImage:
        """Draw the size of its Fourier transform, which shows the detail that survives the blur."""
        size = np.maximum(self.psf.shape, self.shape)
        transfer = np.abs(np.fft.fftshift(np.fft.fft2(self.psf, tuple(size), axes=(0, 1))))
        shown = np.maximum(transfer / transfer.max(), _LOWEST_TRANSFER)
        axes.set(title="modulation transfer function", xlabel="cycles per column", ylabel="cycles per row")
        return axes.imshow(shown, "viridis", LogNorm(_LOWEST_TRANSFER, 1), aspect="auto", extent=(-0.5, 0.5, 0.5, -0.5))
