"""The first patterns of an instrument: the rows of its operator, drawn as images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Patterns along a side of the sheet, in a figure of its own and in a panel of another.
_FIGURE_SIDE, _PANEL_SIDE = 8, 4
PATTERNS_SHOWN = _FIGURE_SIDE**2


@dataclass(frozen=True, eq=False)
class PatternPlot:
    """A plot of the `first` patterns (n, H, W) out of `count`. Of complex patterns, these are the real parts."""

    first: np.ndarray
    count: int
    is_complex: bool = False
    panels: ClassVar[int] = 1

    def draw_panels(self, panels: Sequence[Axes]) -> None:
        """Draw a small version, for a corner of another figure."""
        self._draw(panels[0], _PANEL_SIDE)
        panels[0].title.set_fontsize(10)

    def figure(self, title: str) -> Figure:
        figure = Figure(figsize=(7, 7.8), layout="constrained")
        figure.suptitle(title, parse_math=False)
        self._draw(figure.subplots(), _FIGURE_SIDE)
        return figure

    def _draw(self, axes: Axes, side: int) -> None:
        """Draw up to `side²` patterns, in reading order and on one grey scale."""
        shown = self.first[: side**2]
        height, width = shown.shape[1:]
        gap = max(1, max(height, width) // 12)
        sheet = np.full((side * (height + gap) - gap, side * (width + gap) - gap), np.nan)
        for number, pattern in enumerate(shown):
            row, column = divmod(number, side)
            top, left = row * (height + gap), column * (width + gap)
            sheet[top : top + height, left : left + width] = pattern
        axes.imshow(sheet, "gray", vmin=min(0, shown.min()), interpolation="nearest")
        axes.set(xticks=[], yticks=[], facecolor="#7fa6c4", title=f"the first {len(shown)} of {self.count:,} patterns")
        if self.is_complex:
            axes.set_xlabel("real parts")
