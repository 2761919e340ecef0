"""How `wiener-net` steps back to the data between its stages, and what it tells them of the instrument."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsight.linalg.linear_maps import power, probe_generator
from sparsight.linalg.operator import Operator
from sparsight.methods.table import WienerNetSettings
from sparsight.physics.base import OverlapWeights, Physics
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

# A frame whose short baselines keep less than this share of their weight starts from the exact filter on all samples.
_LEAST_CORE = 0.4
# A scene has both signs if a cell of so many pixels a side lies this many contrasts below zero. Black is then lowered
# by a multiple of the excess, which leaves room for darker details.
_CELL, _MARGIN, _LOWERING = 8, 0.25, 4.0


class Consistency(NamedTuple):
    """`start` is the first image, (B, H, W), and `step(image, number)` the correction before a later stage.

    The rest condition the networks, and are near zero for the usual instrument: the noise and how much is measured,
    each (B, 1), and one number that describes the `instrument`. `depth` is how far black lies below the level.
    """

    start: Tensor
    step: Callable[[Tensor, int], Tensor]
    noise: Tensor
    coverage: Tensor
    instrument: float
    depth: Tensor


class WienerSteps(nn.Module):
    """Each step is the Wiener filter on the residual. The networks are told whether that filter is blocky."""

    # The settings of a model that states none.
    defaults = {"noise_limits": (-2.0, 2.0), "coverage_limits": (-2.5, 1.5)}  # noqa: RUF012

    def __init__(self, wiener: WienerFilter) -> None:
        super().__init__()
        self._wiener, self._pixels = wiener, math.prod(wiener.operator.shape)
        # A pattern's energy, less its mean, turns a sample's noise into a pixel's.
        signs = torch.randn(8, *wiener.operator.shape, generator=probe_generator()).sign()
        self._energy = float(power(wiener.operator(signs - signs.mean((1, 2), keepdim=True))).mean()) + 1e-30

    def forward(self, posterior: Posterior, factors: Tensor, unit: float) -> Consistency:
        """`factors` on the noise are (steps, 1, 1), and corrections come in multiples of `unit`."""

        def step(image: Tensor, number: int) -> Tensor:
            return posterior.correction(posterior.values - self._wiener.operator(image), factors[number]) / unit

        noise = (posterior.typical_noise / self._energy).log() / 3 + 0.5
        measured = self._wiener.degrees_of_freedom(posterior.noise, posterior.frames.unflagged)
        coverage = (measured / (0.1 * self._pixels)).log() / 2
        # The networks have learned that nothing is darker than black, so for a scene with both signs black is lowered.
        start, cell = posterior.mean(), min(_CELL, *self._wiener.operator.shape)
        depth = posterior.level / posterior.contrast
        below_zero = (-functional.avg_pool2d(start[:, None], cell).amin((2, 3)) - depth - _MARGIN).clamp(min=0)
        depth = depth + _LOWERING * below_zero
        return Consistency(start, step, noise, coverage, -0.5 if posterior.wiener.blocky else 0.5, depth)


class DiagonalSteps(nn.Module):
    """Each step takes `A C A'` as diagonal, which costs a third as much. The networks are told the coverage's reach.

    That is enough between stages, where what is left to correct has no strong, correlated modes. With the setting
    `core`, the start is exact only for so many of the shortest baselines, and one such step adds the others. Their
    modes stay in the processor's cache, however many samples there are in all.
    """

    defaults = {"noise_limits": (-3.0, 2.5), "coverage_limits": (-1.0, 1.5)}  # noqa: RUF012

    def __init__(
        self, physics: Physics, wiener: WienerFilter, overlap: OverlapWeights, settings: WienerNetSettings
    ) -> None:
        super().__init__()
        self._wiener, self._overlap, self._pixels = wiener, overlap, math.prod(wiener.operator.shape)
        self._reach = min(max(math.log2(max(*physics.reach, 1e-3) / (math.pi / 2)), -1), 1)
        self._core = None if settings.core is None else physics.short_baselines(settings.core, settings.prior_slope)
        # `evaluate` counts the uses of operators that are submodules.
        self._rough, self._core_operator = physics.rough_operator, self._core and self._core.inner.operator

    def forward(self, posterior: Posterior, factors: Tensor, unit: float) -> Consistency:
        frames, like = posterior.frames, posterior.level
        weights = self._overlap.even.like(like) if frames.even else self._overlap(frames.precision())
        noise_to_signal = posterior.noise * (weights / self._wiener.variances.like(like))
        gains = weights / unit / (1 + factors * noise_to_signal)
        residual = _Residuals(posterior.values, self._wiener.operator, self._rough)

        def step(image: Tensor, number: int) -> Tensor:
            return self._rough.adjoint(residual(image) * gains[number])

        start = posterior.mean(self._core)
        if self._core is not None:
            start = start + self._rough.adjoint(residual(start) * (weights / (1 + noise_to_signal)))
        if self._core is not None and not frames.even:
            lost = self._core.select(frames.precision()).clamp(max=1).mean(1)[:, None, None] < _LEAST_CORE
            if lost.any():
                start = posterior.mean().where(lost, start)
        coverage = (weights.sum(1, keepdim=True).expand_as(like) / self._pixels / 0.05).log()
        return Consistency(
            start, step, posterior.typical_noise.log() / 3, coverage, self._reach, like / posterior.contrast
        )


class _Residuals:
    """The first image's residual is exact. Later images differ little from it, and the rough operator serves them."""

    def __init__(self, values: Tensor, exact: Operator, rough: Operator) -> None:
        self._values, self._exact, self._rough = values, exact, rough
        self._first: tuple[Tensor, Tensor] | None = None

    def __call__(self, image: Tensor) -> Tensor:
        if self._first is None:
            self._first = image, self._values - self._exact(image)
            return self._first[1]
        first_image, first_residual = self._first
        return first_residual - self._rough(image - first_image)
