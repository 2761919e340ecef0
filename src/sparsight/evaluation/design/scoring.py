"""Layouts are scored one after another, on the same scenes and at the same noise."""

import math
from collections.abc import Mapping

import numpy as np

from sparsight.data.observation import Observation
from sparsight.evaluation.design.result import Layout
from sparsight.evaluation.entries import Entry
from sparsight.evaluation.runner import Case, run
from sparsight.instruments.spider import Spider
from sparsight.physics.base import noise_level
from sparsight.physics.fourier.forecast import Forecast, scene_contrast


class LayoutScorer:
    """The scorer runs one method, the `entry`, on any layout. The method is not told the noise.

    The `first` layout sets each image's noise, and measures the scenes' median contrast, which the forecasts assume.
    """

    def __init__(
        self, first: Spider, truths: Mapping[str, np.ndarray], snr: float, seed: int, entry: Entry, device: str | None
    ) -> None:
        self._truths, self._seed, self._entry, self._device = truths, seed, entry, device
        scenes = np.stack(list(truths.values()))
        clean = first.physics().operator(scenes)
        self._sigma = noise_level(clean, snr).numpy()
        contrast = np.asarray(scene_contrast(Observation(clean.numpy(), first, self._sigma)))
        self._contrast = float(np.median(contrast[np.ptp(scenes, axis=(1, 2)) > 0]))

    def score(self, name: str, spider: Spider) -> Layout:
        # A layout with a photon budget has only its own noise.
        case = Case(name, spider.physics(), math.inf, self._seed, sigma=None if spider.photons else self._sigma)
        scores = run([case], {self._entry.label: self._entry.set_up(spider, self._device)}, self._truths, examples=1)
        forecast = Forecast(spider, self.relative_noise(scores["sigma"]))
        return Layout(
            scores=scores.drop(columns="example"),
            name=name,
            spider=spider,
            snr=float(20 * np.log10(np.median(scores["signal"] / (scores["sigma"] + 1e-30)))),
            modes=forecast.modes,
            expected_psnr=-10 * math.log10(self._contrast**2 * max(forecast.error, 1e-12)),
            example=scores["example"][0].image,
        )

    def relative_noise(self, sigma: np.ndarray) -> float:
        """Give a sample's variance for a scene of unit contrast, from each image's sigma."""
        return float(np.median(sigma) / self._contrast) ** 2
