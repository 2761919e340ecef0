"""What the Wiener posterior says of a layout, with no scene and no network."""

import math

import numpy as np
import torch
from torch import Tensor

from sparsight.instruments.spider import Spider
from sparsight.physics.fourier.physics import operator
from sparsight.physics.wiener.filter import WienerStep
from sparsight.physics.wiener.prior import Prior

_PROBES = 32


class Forecast:
    """The posterior covariance is `P = C − C A' (A C A' + noise)⁻¹ A C`, for a scene of unit contrast.

    `error`, the expected squared error of a pixel, is its trace over the number of pixels. The trace is the mean of
    `z' P z` over fixed random signs z, the same for every layout.
    """

    def __init__(self, spider: Spider, noise: float) -> None:
        self._spider, self._operator = spider, operator(spider)
        step, prior = WienerStep(spider, self._operator), Prior(spider.shape, (np.pi, np.pi))
        signs = torch.randn(_PROBES, *spider.shape, generator=torch.Generator().manual_seed(0)).sign()
        self._noise = torch.full((_PROBES, 1), max(noise, step.noise_floor))
        good = torch.from_numpy(~spider.dead).float().expand(_PROBES, -1) if spider.dead_lenslets else None
        seen = step.prior.covariance(signs)
        values = self._operator(seen)
        self._errors = seen - step(values, self._noise, good)[0]
        self._misfit = lambda: step.misfit(values, self._noise, good)
        self.error = float((signs * (self._errors + prior.covariance(signs) - seen)).double().mean())
        # Real numbers whose signal exceeds their noise; unknown past the size that is factorised.
        self.modes = (
            None if step.modes is None else int((step.modes.variances.array > self._noise[0, 0].item() / 2).sum())
        )

    def gradient(self) -> np.ndarray:
        """Of `error` with respect to the baselines' lengths, per metre, leaving out the change in smearing.

        With `e = P z` and the weights `α = (A C A' + noise)⁻¹ A C z`, a change dA alters `z' P z` by `−2 α' dA e`.
        """
        spider, errors = self._spider, self._errors
        rows, columns = (torch.arange(side) - side // 2 for side in spider.shape)
        u, v = torch.from_numpy(spider.uv).float().T
        stretch = -1j * (u * self._operator(errors * columns) + v * self._operator(errors * rows[:, None]))
        weights: Tensor = self._misfit() / (self._noise / 2)
        per_sample = -2 * (weights.conj() * stretch).real.double().mean(0).numpy() / math.prod(spider.shape)
        by_baseline = per_sample[: spider.count - spider.total_flux].reshape(spider.spokes, -1, spider.bins)
        return by_baseline.sum(axis=(0, 2)) / spider.baseline_lengths
