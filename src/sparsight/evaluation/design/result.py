"""A `Design` is what `design` returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sparsight.errors import visible
from sparsight.evaluation.statistics import Scored
from sparsight.instruments.spider import Spider

METRICS = ("psnr", "ssim")


@dataclass(frozen=True, eq=False)
class Layout(Scored):
    """This is one layout, with its forecast and its `scores`. `example` is what it made of the first image."""

    name: str
    spider: Spider
    snr: float
    modes: int | None
    expected_psnr: float
    example: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """A design compares the other layouts with the first. `truth` is the first of the `images`."""

    layouts: list[Layout]
    images: list[str]
    truth: np.ndarray
    snr: float
    model: str
    warnings: list[str]

    @property
    def scores(self) -> pd.DataFrame:
        """The table of scores.csv, with a row for each layout and image."""
        scores = pd.concat([layout.scores for layout in self.layouts], ignore_index=True)
        return scores.rename(columns={"case": "layout"})[["layout", "image", *METRICS]]

    @property
    def summary(self) -> pd.DataFrame:
        """The table of layouts.csv, with a row for each layout."""
        rows = []
        for layout in self.layouts:
            row = {
                "layout": visible(layout.name),
                "samples": layout.spider.count,
                "directions": layout.spider.directions,
                "snr": layout.snr,
                "modes": layout.modes,
                "expected_psnr": layout.expected_psnr,
            }
            for metric in METRICS:
                gain = layout.mean(metric, self.layouts[0])
                row |= {metric: layout.mean(metric).mean, f"{metric}_gain": gain.mean}
                row |= {f"{metric}_gain_low": gain.low, f"{metric}_gain_high": gain.high}
            rows.append(row)
        return pd.DataFrame(rows).astype({"modes": "Int64"})
