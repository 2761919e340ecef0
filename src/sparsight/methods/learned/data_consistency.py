"""How `wiener-net` steps back to the data between its stages, and what it tells them of the instrument."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.kinds import is_hadamard
from sparsight.linalg.operator import Operator
from sparsight.methods.wiener.method import Posterior
from sparsight.physics.fourier.physics import rough_operator
from sparsight.physics.fourier.pipe_menon import Density
from sparsight.physics.fourier.subset import shortest
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.filter import PartialStep, WienerStep


class Guidance(NamedTuple):
    """`start` is the first image, (B, H, W), and `step(image, number)` the correction before a later stage. The rest
    are (B, 1), and near zero for the usual instrument: the noise, how much is measured, and a trait of the instrument.
    """

    start: Tensor
    step: Callable[[Tensor, int], Tensor]
    noise: Tensor
    coverage: Tensor
    trait: float


class CoverageSteps(nn.Module):
    """For interferometers: the Wiener step with `A C A'` taken as diagonal, which costs a third as much. What is left
    to correct between stages has no strong, correlated modes. The trait is how far the coverage reaches.

    With a `core`, the start is exact for only so many of the shortest samples, and such a step adds the others. Those
    modes stay in the processor's cache, however many samples there are in all.
    """

    def __init__(self, instrument: Interferometric, step: WienerStep, core: int | None) -> None:
        super().__init__()
        self._step, self._density = step, Density(instrument.uv, instrument.shape)
        self._pixels = instrument.shape[0] * instrument.shape[1]
        reach = max(float(abs(instrument.uv).max()), 1e-3)
        self._trait = min(max(math.log2(reach / (math.pi / 2)), -1), 1)
        # The first residual is exact. Later changes to the image are small, and 1 % is close enough for them.
        self._rough = rough_operator(instrument)
        subset = None if core is None else shortest(instrument, core)
        self._core = None if subset is None else PartialStep(subset)
        # As a submodule it follows the device, and `evaluate` counts its uses.
        self._core_operator = self._core and self._core.step.operator

    def forward(self, posterior: Posterior, frames: Frames, factors: Tensor, unit: float) -> Guidance:
        """`factors` on the noise are (steps, 1, 1), and corrections come in multiples of `unit`."""
        like = posterior.level
        weights = self._density.even.like(like) if frames.even else self._density(frames.precision())
        # Noise over signal in each sample's cell of the uv plane.
        weakness = posterior.noise * (weights / self._step.variances.like(like))
        gains = weights / unit / (1 + factors * weakness)
        anchor: list[Tensor] = []

        def residual(image: Tensor) -> Tensor:
            if anchor:
                return anchor[1] - self._rough(image - anchor[0])
            anchor.extend([image, posterior.values - self._step.operator(image)])
            return anchor[1]

        def step(image: Tensor, number: int) -> Tensor:
            return self._rough.adjoint(residual(image) * gains[number])

        start = posterior.mean(self._core)
        if self._core is not None:
            start = start + self._rough.adjoint(residual(start) * (weights / (1 + weakness)))
            if not frames.even and (lost := self._core_is_lost(frames)).any():
                start = posterior.mean().where(lost, start)
        coverage = weights.sum(1, keepdim=True).expand_as(like) / self._pixels
        noise = (posterior.typical_noise.log() / 3).clamp(-3.0, 2.5)
        return Guidance(start, step, noise, (coverage / 0.05).log().clamp(-1.0, 1.5), self._trait)

    def _core_is_lost(self, frames: Frames) -> Tensor:
        """(B, 1, 1). Without the shortest samples, only the exact step on all the others finds the broad shapes."""
        assert self._core is not None
        return self._core.subset(frames.precision()).clamp(max=1).mean(1)[:, None, None] < 0.4


class PatternSteps(nn.Module):
    """For cameras: the Wiener step itself. The trait says whether that is the blocky one of Hadamard patterns."""

    def __init__(self, instrument: Instrument, operator: Operator, step: WienerStep) -> None:
        super().__init__()
        self._step, self._pixels = step, instrument.shape[0] * instrument.shape[1]
        self._trait = -0.5 if is_hadamard(instrument) else 0.5
        # A pattern's energy, less its mean, turns a sample's noise into a pixel's.
        signs = torch.randn(8, *instrument.shape, generator=torch.Generator().manual_seed(0)).sign()
        self._energy = float(operator(signs - signs.mean((1, 2), keepdim=True)).square().mean()) + 1e-30

    def forward(self, posterior: Posterior, frames: Frames, factors: Tensor, unit: float) -> Guidance:
        def step(image: Tensor, number: int) -> Tensor:
            return posterior.correction(posterior.values - self._step.operator(image), factors[number]) / unit

        noise = ((posterior.typical_noise / self._energy).log() / 3 + 0.5).clamp(-2.0, 2.0)
        coverage = (self._step.freedom(posterior.noise, frames.unflagged) / (0.1 * self._pixels)).log() / 2
        return Guidance(posterior.mean(), step, noise, coverage.clamp(-2.5, 1.5), self._trait)
