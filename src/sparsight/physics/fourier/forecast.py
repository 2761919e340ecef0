"""What the Wiener posterior says of a layout, with no scene and no network."""

import math

import numpy as np
import torch

from sparsight.data.observation import Observation
from sparsight.instruments.spider import Spider
from sparsight.physics.frames import normalise
from sparsight.physics.wiener.eigen_filter import EigenFilter
from sparsight.physics.wiener.posterior import Posterior
from sparsight.physics.wiener.prior import Prior

_PROBES = 32


class Forecast:
    """The posterior covariance is `P = C − C A' (A C A' + noise)⁻¹ A C`, for a scene of unit contrast.

    `error`, the expected squared error of a pixel, is its trace over the number of pixels. The trace is the mean of
    `z' P z` over fixed random signs z, the same for every layout.
    """

    def __init__(self, spider: Spider, noise: float) -> None:
        physics = spider.physics()
        self._spider, self._operator, self._wiener = spider, physics.operator, physics.wiener()
        wiener, whole_prior = self._wiener, Prior(spider.shape, (np.pi, np.pi))
        signs = torch.randn(_PROBES, *spider.shape, generator=torch.Generator().manual_seed(0)).sign()
        self._noise = torch.full((_PROBES, 1), max(noise, wiener.noise_floor))
        self._unflagged = None if spider.dead is None else torch.from_numpy(~spider.dead).float().expand(_PROBES, -1)
        in_band = wiener.prior.covariance(signs)
        self._values = self._operator(in_band)
        self._errors = in_band - wiener(self._values, self._noise, self._unflagged).image
        beyond_band = whole_prior.covariance(signs) - in_band
        self.error = float((signs * (self._errors + beyond_band)).double().mean())
        # The real numbers whose signal exceeds their noise are known only where the layout is factorised.
        self.modes: int | None = None
        if isinstance(wiener, EigenFilter):
            self.modes = int((wiener.modes.variances.array > self._noise[0, 0].item() / 2).sum())

    def gradient(self) -> np.ndarray:
        """Of `error` with respect to the baselines' lengths, per metre, leaving out the change in smearing.

        With `e = P z` and the weights `α = (A C A' + noise)⁻¹ A C z`, a change dA alters `z' P z` by `−2 α' dA e`.
        """
        spider, errors = self._spider, self._errors
        rows, columns = (torch.arange(side) - side // 2 for side in spider.shape)
        u, v = torch.from_numpy(spider.uv).float().T
        stretch = -1j * (u * self._operator(errors * columns) + v * self._operator(errors * rows[:, None]))
        weights = self._wiener.misfit(self._values, self._noise, self._unflagged) / (self._noise / 2)
        per_sample = -2 * (weights.conj() * stretch).real.double().mean(0).numpy() / math.prod(spider.shape)
        by_baseline = per_sample[: spider.count - spider.total_flux].reshape(spider.spokes, -1, spider.bins)
        return by_baseline.sum(axis=(0, 2)) / spider.baseline_lengths


def scene_contrast(observation: Observation) -> np.ndarray:
    """The prior's contrast that each frame shows, (B, 1), in the units of its scene."""
    frames, scale = normalise(observation, slice(None), torch.device("cpu"))
    return Posterior(observation.instrument.physics().wiener(), frames).contrast.numpy() * scale
